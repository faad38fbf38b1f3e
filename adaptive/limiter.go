// Package adaptive limits concurrent calls to a dependency, and finds the limit by itself.
//
// A [Limiter] admits calls up to its limit and queues the rest. A [Controller] moves the limit from
// the calls' latencies and outcomes, to keep the dependency full but its queue short. The default,
// [Auto], needs no settings. The package knows nothing of HTTP, so it can guard any function.
package adaptive

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/brief"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/line"
	"github.com/weir/weir/internal/refusal"
	"github.com/weir/weir/internal/watch"
)

// ErrLimitExceeded is the error of a call that the limiter refused.
var ErrLimitExceeded = refusal.New("adaptive: concurrency limit exceeded")

// A Limiter admits calls up to a limit that moves. Most callers want [Limiter.Do] or
// [Limiter.Acquire]. It is safe for concurrent use, runs nothing while nobody waits, and needs no
// closing. Make one with [New].
type Limiter struct {
	// What every call writes comes first, to share a cache line with the lock.
	mu      brief.Mutex
	permits permits

	controller Controller
	decision   Decision
	queue      queue
	queueing   bool // the last dispatch left waiters, or an overload to see the end of
	shedder    shedder
	crowd      line.Crowd
	lastEnded  clock.Instant // when a call last had its outcome while somebody waited
	scouting   scouting
	atMaxSince clock.Instant // zero unless Config.Max permits have been held ever since somebody waited
	timer      *time.Timer
	timerAt    clock.Instant // zero while the timer is stopped
	unheard    Change        // for onChange, once the lock is released

	settings

	output atomic.Uint64 // see Permit.Progress
	counts counts
	bell   watch.Bell // for the live page
}

// New returns a limiter, or an error that names the wrong field of cfg.
func New(cfg Config) (*Limiter, error) {
	s, err := cfg.settings()
	if err != nil {
		return nil, err
	}
	controller, err := s.algorithm.NewController(s.limits)
	if err != nil {
		return nil, err
	}
	l := &Limiter{settings: s, controller: controller, shedder: s.newShedder(), decision: Decision{Limit: s.limits.Initial}}
	l.queue.PatientLast = true
	return l, nil
}

// TryAcquire returns a permit if one is free, and otherwise [ErrLimitExceeded]. It never waits.
func (l *Limiter) TryAcquire() (*Permit, error) {
	p := &Permit{limiter: l}
	now := l.lock()
	admitted := l.admitAtOnce(now, p)
	if !admitted {
		l.counts.refused++
	}
	l.unlock(now, p)
	if !admitted {
		return nil, ErrLimitExceeded
	}
	return p, nil
}

// TryInto makes p a permit if one is free, and reports whether it did. It saves an allocation for
// a caller that keeps the permit inside a struct of its own, and falls back to one of the other
// methods: a failure is not counted as a refusal. A Permit serves once, and must not be copied.
func (l *Limiter) TryInto(p *Permit) bool {
	now := l.lock()
	if p.limiter != nil || l.queue.Len() > 0 || l.full() {
		l.unlock(now, nil)
		return false
	}
	p.limiter = l
	l.admit(now, p)
	l.unlock(now, p)
	return true
}

// Acquire returns a permit, waiting for one as long as that is worthwhile. With no sign of
// overload callers wait in order, within [Config.MaxWait]. Under overload, if more keep coming than
// can be served, they wait for about as long as a call takes. The error is [ErrLimitExceeded] or that of ctx.
func (l *Limiter) Acquire(ctx context.Context) (*Permit, error) { return l.acquire(ctx, false) }

// Wait returns a permit, waiting in order until ctx ends. It never refuses, so it suits batch jobs.
func (l *Limiter) Wait(ctx context.Context) (*Permit, error) { return l.acquire(ctx, true) }

// Do runs fn under a permit from [Limiter.Acquire] and returns its error. No error is [Answered],
// a timeout or any error past ctx's deadline is [Overloaded], and any other error or a panic is
// [Ignored]. To judge errors differently, use Acquire.
func (l *Limiter) Do(ctx context.Context, fn func(context.Context) error) error {
	p, err := l.Acquire(ctx)
	if err != nil {
		return err
	}
	return p.run(ctx, fn)
}

// Reset tells the controller that the dependency is back from an outage, so that it need not climb
// from the limit to which the outage drove it. Calls in flight keep their permits but are not samples.
func (l *Limiter) Reset() {
	now := l.lock()
	l.permits.forget()
	l.observe(now, &Event{Kind: Reset})
	l.unlock(now, nil)
}

// Pardon tells the controller that the refusals so far were not about load: they came from a rate
// limit or one broken route, which other means now deal with. [Auto] undoes its cuts for them and
// forgets the cap that they showed.
func (l *Limiter) Pardon() {
	now := l.lock()
	l.permits.forget()
	l.observe(now, &Event{Kind: Pardoned})
	l.unlock(now, nil)
}

// lock takes the lock, tells the controller what time has done since the last call, and returns the time.
func (l *Limiter) lock() clock.Instant {
	now := clock.Read()
	l.mu.Lock()
	return l.catchUp(now)
}

// lockAt is lock for a caller that can do with an earlier time, which saves reading the clock
// unless there are waiters to serve.
func (l *Limiter) lockAt(earlier clock.Instant) clock.Instant {
	l.mu.Lock()
	if l.queue.Len() > 0 || l.queueing {
		return l.catchUp(clock.Read())
	}
	return earlier
}

func (l *Limiter) catchUp(now clock.Instant) clock.Instant {
	l.permits.cool(now)
	for l.decision.AgeAfter > 0 {
		p := l.permits.age(now, l.decision.AgeAfter)
		if p == nil {
			break
		}
		l.observe(now, &Event{Kind: Aged, Call: p.call, Latency: p.latency(now)})
	}
	return now
}

// unlock serves and sheds waiters, releases the lock, and then runs the hook. If the hook panics,
// unclaimed is released, as its caller will never see it.
func (l *Limiter) unlock(now clock.Instant, unclaimed *Permit) {
	if l.queueing || l.queue.Len() > 0 {
		l.dispatch(now)
	}
	if l.unheard.From == l.unheard.To {
		l.mu.Unlock()
		return
	}
	change, onChange := l.unheard, l.onChange
	l.unheard = Change{}
	l.mu.Unlock()
	defer func() {
		if unclaimed != nil {
			unclaimed.Release(Ignored)
		}
	}()
	onChange(change)
	unclaimed = nil
}

func (l *Limiter) observe(now clock.Instant, e *Event) {
	e.InFlight, e.Queued, e.MeanHold = l.permits.used(), l.queue.Len(), l.permits.hold.mean
	e.uncounted, e.slowWork, e.usualHold = l.permits.held()-e.InFlight, l.permits.slowWork(), l.permits.life.mean
	e.completed, e.output, e.flowing = l.permits.completed, l.output.Load(), l.permits.flowing
	if e.Queued > 0 || e.Kind == Blocked {
		e.lag, e.allowed = l.queue.delay(now), l.queue.allowed
	}
	c, isAuto := l.controller.(*auto)
	if !isAuto {
		l.apply(now, l.controller.Observe(now.Time(), *e))
	} else if c.observe(now, e); c.changed {
		c.changed = false
		l.apply(now, c.decision())
	} else {
		l.permits.overtaken = c.mix.overtaken
	}
}

func (l *Limiter) apply(now clock.Instant, d Decision) {
	d.Limit = l.limits.within(d.Limit)
	if d.Limit != l.decision.Limit {
		change := Change{At: now.Time(), From: l.decision.Limit, To: d.Limit, Reason: d.Reason, Baseline: d.Baseline, Latency: d.Latency}
		l.counts.note(change)
		if l.onChange != nil {
			change.From = cmp.Or(l.unheard.From, change.From)
			l.unheard = change
		}
	}
	l.decision, l.permits.overtaken, l.permits.atCapacity = d, d.Overtaken, d.AtCapacity
}
