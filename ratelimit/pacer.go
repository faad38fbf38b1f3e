package ratelimit

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/gcra"
	"github.com/weir/weir/internal/priority"
	"github.com/weir/weir/internal/refusal"
	"github.com/weir/weir/internal/tenant"
	"github.com/weir/weir/ratelimit/internal/silent"
)

// ErrPaced matches every [PacedError].
var ErrPaced = refusal.New("ratelimit: no quota left")

// PacedError is a Pacer's refusal.
type PacedError struct {
	RetryAfter time.Duration // an estimate of when there will be room
}

func (e *PacedError) Error() string {
	return fmt.Sprintf("%v: retry after %v", ErrPaced, e.RetryAfter.Round(time.Millisecond))
}

// Unwrap returns [ErrPaced].
func (e *PacedError) Unwrap() error { return ErrPaced }

// PacerStats is a snapshot of a [Pacer]. Its counters are cumulative.
type PacerStats struct {
	Rate        float64   // calls a second, the lowest of the learned and the known rates; 0 if none
	PausedUntil time.Time // when the wait that the server asked for ends; zero if there is none
	Queued      int       // callers that wait now

	Pauses  uint64 // pauses begun by the server's refusals
	Refused uint64 // callers who got a PacedError
	Tokens  TokenStats
}

// A Pacer keeps a client within a quota that someone else enforces. Use one for each quota, which
// usually means each dependency and credential.
//
// Take a [Turn] before each call, most often with Acquire, and tell it what the server said. A
// Pacer with no known limit holds nobody up until the server shows one, and lets go again once
// that has stopped mattering. Its methods are safe for concurrent use.
//
// A call's cost is its tokens; pass 0 if there is no limit on them. Callers that must wait stand in
// one line, by the priority that adaptive.WithPriority put in their contexts. Within a priority,
// tenants share the quota by what their calls cost.
type Pacer struct {
	origin time.Time // the rules count time from here

	active   atomic.Bool   // some rule applies; while none does, a permit takes no lock
	watching atomic.Bool   // rules.silent wants to hear of each call that is sent
	epoch    atomic.Uint32 // moves on at news that makes the permits already given stale

	mu                sync.Mutex
	maxWait, maxPause time.Duration
	maxQueue          int
	rules             *paceRules // nil unless active
	pauses, refused   uint64

	// Every call writes these. The fields above keep them off the cache line of the flags.
	given, sent, ended     atomic.Int64 // calls so far; the first two number them
	reserved, used, waited atomic.Uint64
}

// Forever is the wait limit of a caller who waits until its context ends, and is never refused.
const Forever time.Duration = math.MaxInt64

// TryAcquire returns a permit if one is free now, and a [*PacedError] if not. Like Acquire and Wait,
// it returns [ErrCost] for a negative cost or one above a configured limit. It takes only the
// priority and the tenant from ctx.
func (p *Pacer) TryAcquire(ctx context.Context, cost int) (Turn, error) {
	return p.Reserve(ctx, Cost{Tokens: cost}, 0)
}

// Acquire waits for a permit for at most MaxWait, and at most half of the time to the context's
// deadline, which leaves the other half for the call. It returns a [*PacedError] as soon as it is
// clear that this is not enough, and the context's error if that ends first. While callers are
// being refused, the line is kept about 2 s long and the newest are served first.
func (p *Pacer) Acquire(ctx context.Context, cost int) (Turn, error) {
	return p.Reserve(ctx, Cost{Tokens: cost}, year)
}

// Wait waits for a permit until the context ends. It never refuses.
func (p *Pacer) Wait(ctx context.Context, cost int) (Turn, error) {
	return p.Reserve(ctx, Cost{Tokens: cost}, Forever)
}

// Reserve is the general form of the three methods above, for a call with input and output. With a
// wait limit of 0 it is TryAcquire, and with [Forever] it is Wait. With any other it is Acquire, and
// waits no longer than that.
func (p *Pacer) Reserve(ctx context.Context, c Cost, waitLimit time.Duration) (t Turn, err error) {
	err = p.ReserveInto(ctx, &t, c, waitLimit)
	return t, err
}

// ReserveInto is [Pacer.Reserve] for a caller that keeps the permit inside a struct of its own,
// which saves copying it. After an error t is the zero Turn.
func (p *Pacer) ReserveInto(ctx context.Context, t *Turn, c Cost, waitLimit time.Duration) error {
	if *t = (Turn{}); min(c.Tokens, c.Input, c.Output) < 0 {
		return fmt.Errorf("%w: %d is negative", ErrCost, min(c.Tokens, c.Input, c.Output))
	}
	// The epoch is read first: if the Pacer wakes in between, the permit is stale, as it should be.
	t.pacer, t.cost, t.epoch = p, c.bounded(), p.epoch.Load()
	if !p.active.Load() {
		t.number = p.given.Add(1)
	} else if err := p.admit(ctx, t, waitLimit); err != nil {
		*t = Turn{}
		return err
	}
	if size := t.cost.Size(); size > 0 {
		if p.reserved.Add(uint64(size)); t.waited {
			p.waited.Add(uint64(size))
		}
	}
	return nil
}

// bounded keeps c just above the highest limit, so that sums of costs cannot overflow.
func (c Cost) bounded() Cost {
	const most = min(gcra.MaxCount+1, math.MaxInt/4)
	return Cost{min(max(c.Tokens, 0), most), min(max(c.Input, 0), most), min(max(c.Output, 0), most)}
}

// Delay returns how long a call of the given cost would wait if it came now, with the priority and
// the tenant of ctx. It takes nothing, and no lock while no limit applies. It does not ask the store
// of a shared quota, and goes by its latest answer.
func (p *Pacer) Delay(ctx context.Context, cost int) time.Duration {
	if !p.active.Load() {
		return 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.now()
	if p.relax(now); p.rules == nil {
		return 0
	}
	c := Cost{Tokens: cost}.bounded()
	ahead := p.rules.ahead(priority.From(ctx), tenant.From(ctx), c)
	return max(0, p.rules.due(p.given.Load(), ahead, c, now)-now)
}

// Forgive drops the pause and all that was learned from refusals, for a caller who has found that
// they were not about this quota. Limits that were configured or stated stay, and so does a pause
// that is already in a shared store.
func (p *Pacer) Forgive() {
	if !p.active.Load() {
		return
	}
	p.update(func(r *paceRules, _ time.Duration) {
		r.learned, r.silent, r.advice.wary = learnedPace{}, silent.Finder{}, false
	})
}

// Stats returns a snapshot.
func (p *Pacer) Stats() PacerStats {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := PacerStats{Pauses: p.pauses, Refused: p.refused, Tokens: TokenStats{p.reserved.Load(), p.used.Load(), p.waited.Load()}}
	now := p.now()
	if p.relax(now); p.rules == nil {
		return s
	}
	r := p.rules
	s.Queued, s.Rate = r.line.Len()+r.shared.waiting(priority.Low), r.rate()
	if until := max(r.resume(), min(r.advice.reset, r.advice.due(p.given.Load(), 0))); until > now {
		s.PausedUntil = time.Now().Add(until - now)
	}
	return s
}

// Idle reports whether the Pacer has no waiters and knows nothing that would hold up a call, so
// that a program with one for each credential can drop it without loss.
func (p *Pacer) Idle() bool {
	if !p.active.Load() {
		return true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.now()
	p.relax(now)
	r := p.rules
	return r == nil || r.quiet(now) && !slices.ContainsFunc(r.accounts, func(a *account) bool { return a.owed(now) > 0 })
}

func (p *Pacer) now() time.Duration { return clock.Now().Sub(p.origin) }

func (p *Pacer) activate() *paceRules {
	if p.rules == nil {
		p.rules = new(paceRules)
		p.active.Store(true)
	}
	return p.rules
}

// relax forgets what has stopped mattering, and returns to the fast path if that is everything.
func (p *Pacer) relax(now time.Duration) {
	r := p.rules
	if r == nil || r.line.Len() > 0 {
		return
	}
	if r.forget(now); !r.silent.On() && p.watching.Load() {
		p.watching.Store(false)
	}
	if r.quiet(now) && len(r.accounts) == 0 && r.shared == nil {
		p.rules = nil
		p.active.Store(false)
	}
}
