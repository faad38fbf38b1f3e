package adaptive

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/bridge"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/list"
)

// A Permit is one call's place in a limiter. Release it when the call ends.
// Its methods are safe for concurrent use.
type Permit struct {
	limiter *Limiter
	start   clock.Instant
	offset  atomic.Int64 // the time spent paused; while paused, the complement of the latency so far

	// Guarded by the limiter's lock.
	node      list.Node[Permit]
	waiter    *waiter // until its tenant has been charged, if it waited
	call      uint64
	outcome   Outcome
	stage     stage
	out       bool
	standing  standing
	flowing   bool // it was answered with more to come
	usual     bool // it was answered as fast as usual
	dismissed bool // the controller has been told to forget it
}

// A stage is how much the controller has heard of a call.
type stage uint8

const (
	started stage = iota
	aged
	reported
)

// Report gives the call's outcome while the permit is still in use, as when a response's headers
// have come and its body is still streaming. The latency is the time until now. Only the first
// report counts.
func (p *Permit) Report(o Outcome) {
	l := p.limiter
	now := l.lock()
	if p.out && p.stage != reported {
		if o == Answered {
			l.permits.flow(p)
		}
		l.report(now, p, o, p.latency(now))
	}
	l.unlock(now, nil)
}

// ReportLatency is [Permit.Report] of an answer whose latency the caller has measured in its own way.
func (p *Permit) ReportLatency(latency time.Duration) {
	l := p.limiter
	now := l.lock()
	if p.out && p.stage != reported {
		l.permits.flow(p)
		l.report(now, p, Answered, max(0, latency))
	}
	l.unlock(now, nil)
}

// Release returns the permit; later calls do nothing. After [Permit.Report] the outcome matters
// only if it is [Overloaded] and the report was not, as when a stream breaks off.
//
// The place of an overloaded call stays taken until an answer would have come, at most 5 s.
// Otherwise one spare permit would turn all excess demand into instant refusals by the dependency.
func (p *Permit) Release(o Outcome) {
	l := p.limiter
	var now clock.Instant
	// Only for an answer: from the other outcomes the controller learns how long a pause can last.
	if offset := p.offset.Load(); offset < 0 && o == Answered {
		now = l.lockAt(p.start.Add(time.Duration(^offset))) // its latency is known already
	} else {
		now = l.lock()
	}
	l.release(now, p, o)
	l.unlock(now, nil)
}

// Disown takes the call out of the limiter's hands, for one that has turned out to say nothing
// about the dependency as a whole. It no longer counts against the limit, and the controller
// forgets it as if it had been [Ignored]. A later Report or Release does nothing.
func (p *Permit) Disown() {
	l := p.limiter
	now := l.lock()
	if p.out {
		l.dismiss(now, p)
	}
	p.outcome = Ignored
	l.release(now, p, Ignored)
	l.unlock(now, nil)
}

// Progress says that the call has yielded n more units of output, such as a model's tokens. Their
// rate shows [Auto] whether a higher limit pays, long before the calls end.
func (p *Permit) Progress(n int) { p.limiter.output.Add(uint64(max(n, 0))) }

// Started is when the permit was given.
func (p *Permit) Started() time.Time { return p.start.Time() }

func init() { bridge.Offer(func(p *Permit) clock.Instant { return p.start }) }

// Latency is the time since the permit was given, less its pauses. It reads no clock while paused.
func (p *Permit) Latency() time.Duration {
	if offset := p.offset.Load(); offset < 0 {
		return time.Duration(^offset)
	}
	return p.unpaused(clock.Read().Sub(p.start))
}

// Pause stops the call's latency from growing until [Permit.Resume], for time that says nothing
// about the dependency, such as a wait for a client's slow upload. Pauses do not nest.
func (p *Permit) Pause() {
	if paused := p.offset.Load(); paused >= 0 {
		p.offset.CompareAndSwap(paused, ^max(0, int64(clock.Read().Sub(p.start))-paused))
	}
}

// Resume ends a pause, if there is one.
func (p *Permit) Resume() {
	if offset := p.offset.Load(); offset < 0 {
		p.offset.CompareAndSwap(offset, max(0, int64(clock.Read().Sub(p.start))-^offset))
	}
}

func (p *Permit) latency(now clock.Instant) time.Duration { return p.unpaused(now.Sub(p.start)) }

// unpaused is the call's latency at the given age.
func (p *Permit) unpaused(age time.Duration) time.Duration {
	offset := time.Duration(p.offset.Load())
	if offset < 0 {
		return ^offset
	}
	return max(0, age-offset)
}

func (p *Permit) run(ctx context.Context, fn func(context.Context) error) error {
	outcome := Ignored
	defer func() { p.Release(outcome) }()
	err := fn(ctx)
	var timeout interface{ Timeout() bool }
	if err == nil {
		outcome = Answered
	} else if errors.As(err, &timeout) && timeout.Timeout() || errors.Is(ctx.Err(), context.DeadlineExceeded) {
		outcome = Overloaded // a context's own cause, or a driver's word for giving up, need not look like a timeout
	}
	return err
}

func (l *Limiter) report(now clock.Instant, p *Permit, o Outcome, latency time.Duration) {
	if after := l.decision.AgeAfter; p.stage == reported {
		latency = 0 // a stream's length is not latency
	} else if latency > after && after > 0 && p.stage != aged && l.permits.known(p) {
		// A pause made it look young when it was checked for age.
		l.observe(now, &Event{Kind: Aged, Call: p.call, Latency: latency})
	}
	if p.stage, p.outcome = reported, o; l.queue.Len() > 0 {
		l.lastEnded = now
	}
	switch o {
	case Answered:
		l.counts.latency.add(latency)
		if p.call == l.scouting.call {
			l.scoutAnswered(p, latency)
		}
	case Overloaded:
		l.counts.dropped++
	}
	if l.permits.known(p) {
		l.observe(now, &Event{Kind: Finished, Call: p.call, Outcome: o, Latency: latency})
		if p.usual = l.permits.overtaken == p.call; o == Answered {
			l.passed(p, latency)
		}
	}
	l.excuse(now)
}

func (l *Limiter) release(now clock.Instant, p *Permit, o Outcome) {
	if !p.out {
		return
	}
	if p.stage != reported || o == Overloaded && p.outcome != Overloaded {
		l.report(now, p, o, p.latency(now))
	}
	l.queue.settle(l.permits.retire(now, p), p)
	if p.call == l.scouting.call && p.outcome == Answered {
		l.scoutEnded(now, p)
	}
}
