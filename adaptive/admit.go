package adaptive

import (
	"context"
	"time"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/defaults"
	"github.com/weir/weir/internal/line"
)

func (l *Limiter) acquire(ctx context.Context, patient bool) (*Permit, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	p := &Permit{limiter: l}
	now := l.lock()
	if l.admitAtOnce(now, p) {
		l.unlock(now, p)
		return p, nil
	}
	deadline, _ := ctx.Deadline()
	w := line.NewWaiter(ctx, ticket{since: now, deadline: deadline, permit: p})
	w.Patient, w.Cost = patient, int64(l.permits.hold.mean)
	l.enqueue(w)
	limit := l.waitLimit(ctx, patient)

	claimed := false
	defer func() { // also when the hook panics
		if !claimed {
			l.abandon(w)
		}
	}()
	l.unlock(now, nil)
	if !w.Await(ctx, limit) && ctx.Err() == nil {
		l.expire(w)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if claimed = true; !w.Served() {
		return nil, ErrLimitExceeded
	}
	return p, nil
}

// admitAtOnce admits p if a permit is free and nobody is ahead of it.
func (l *Limiter) admitAtOnce(now clock.Instant, p *Permit) bool {
	l.serve(now)
	if l.full() {
		l.observe(now, &Event{Kind: Blocked})
		l.excuse(now)
		if l.serve(now); l.full() && (l.queue.Len() > 0 || !l.takeScout(now)) {
			return false
		}
	}
	l.admit(now, p)
	return true
}

func (l *Limiter) full() bool {
	return l.permits.used() >= l.decision.Limit || l.permits.held() >= l.limits.Max
}

func (l *Limiter) admit(now clock.Instant, p *Permit) {
	l.bell.Ring()
	l.permits.issue(now, p)
	l.crowd.See(now, l.permits.used()+l.queue.Refusable())
	if s := &l.scouting; (s.completed > 0 || s.cleared) && p.call != s.call {
		s.completed, s.cleared = 0, false
	}
	l.observe(now, &Event{Kind: Started, Call: p.call})
}

func (l *Limiter) enqueue(w *waiter) {
	if l.queue.allowed = 0; !w.Value.deadline.IsZero() {
		l.queue.allowed = max(1, w.Value.deadline.Sub(w.Value.since.Time()))
	}
	if l.queue.Push(w); !w.Patient && l.queue.Refusable() > l.maxQueue {
		l.queue.spilled = true
		l.refuse(l.queue.Displaced(w))
	}
}

func (l *Limiter) refuse(w *waiter) {
	l.queue.Remove(w)
	l.counts.refused++
}

// waitLimit is the longest wait for a caller with ctx, or 0 if only the end of ctx limits it.
func (l *Limiter) waitLimit(ctx context.Context, patient bool) time.Duration {
	switch _, hasDeadline := ctx.Deadline(); {
	case patient:
		return 0
	case l.maxWait == 0 && !hasDeadline:
		return defaults.LocalWait
	}
	return l.maxWait
}

// expire refuses w, whose wait limit has passed, unless it has just left the line.
func (l *Limiter) expire(w *waiter) {
	now := l.lock()
	if w.Waiting() {
		l.queue.giveUp(w)
		l.counts.refused++
	}
	l.unlock(now, nil)
}

// abandon takes w out of the line, or passes on the permit that it was given too late.
func (l *Limiter) abandon(w *waiter) {
	now := l.lock()
	if w.Waiting() {
		l.queue.giveUp(w)
	} else if w.Served() {
		l.release(now, w.Value.permit, Ignored)
	}
	l.unlock(now, nil)
}

// serve gives free permits to waiters.
func (l *Limiter) serve(now clock.Instant) {
	for l.queue.Len() > 0 {
		scout := l.full()
		if scout && !l.takeScout(now) {
			return
		}
		w := l.queue.Next(scout || l.shedder.overloaded())
		l.counts.wait.add(max(0, now.Sub(w.Value.since)))
		l.queue.late(now, w, l.permits.hold.mean)
		w.Value.permit.waiter = w
		l.admit(now, w.Value.permit)
		l.queue.Serve(w) // last, as it wakes the caller
	}
}

// dispatch serves the waiters that fit, sheds those whose wait is hopeless, and plans the next look.
func (l *Limiter) dispatch(now clock.Instant) {
	l.serve(now)
	if due := l.stallDue(now); !due.IsZero() && !now.Before(due) {
		l.scouting.stalled = now
		l.observe(now, &Event{Kind: Stalled})
		l.serve(now)
	}
	state := pressure{queue: &l.queue, inFlight: l.permits.used(), limit: l.decision.Limit, crowd: l.crowd.Size(), waitLimit: l.waitUnderOverload(now)}
	state.atCapacity = l.decision.AtCapacity
	state.atMax = state.limit == l.limits.Max || l.permits.held() >= l.limits.Max
	if maxAge, highest := l.shedder.review(now, state); maxAge > 0 {
		for p := Low; p <= highest; p++ {
			for w := state.victim(p); w != nil && now.Sub(w.Value.since) >= maxAge; w = state.victim(p) {
				l.refuse(w)
			}
		}
	}
	l.queueing = l.queue.Len() > 0 || l.shedder.overloaded() || !l.atMaxSince.IsZero()
	if l.queue.Len() > 0 {
		l.wakeAt(now, earlier(earlier(l.shedder.due(now, state), l.permits.nextCooled()), earlier(l.scoutDue(now), l.stallDue(now))))
	} else if !l.timerAt.IsZero() {
		l.timer.Stop()
		l.timerAt = 0
	}
}

// waitUnderOverload is how long callers should wait if they keep growing in number, or 0 if there
// is no overload. A limit that stays full at Config.Max is one, however well the dependency answers.
func (l *Limiter) waitUnderOverload(now clock.Instant) time.Duration {
	if l.permits.held() < l.limits.Max {
		l.atMaxSince = 0
	} else if l.atMaxSince.IsZero() {
		l.atMaxSince = now
	}
	switch hold := l.permits.hold.mean; {
	case l.decision.Patience == 0 && !l.atMaxSince.IsZero() && now.Sub(l.atMaxSince) > pinnedHolds*hold:
		return hold
	case underused(l.permits.used(), float64(l.decision.Limit)):
		return 0 // the controller hears nothing while traffic is light, so its view may be stale
	}
	return l.decision.Patience
}

// wakeAt makes sure of a dispatch no later than at. One too early is harmless.
func (l *Limiter) wakeAt(now, at clock.Instant) {
	if at.IsZero() || !l.timerAt.IsZero() && !at.Before(l.timerAt) {
		return
	}
	l.timerAt = at
	if l.timer != nil {
		l.timer.Reset(at.Sub(now))
		return
	}
	l.timer = time.AfterFunc(at.Sub(now), func() {
		now := l.lock()
		l.timerAt = 0
		l.unlock(now, nil)
	})
}
