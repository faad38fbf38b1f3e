package guard

import (
	"cmp"
	"context"
	"time"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/defaults"
	"github.com/weir/weir/internal/line"
	"github.com/weir/weir/internal/priority"
)

// A waitingLine is where calls wait for whichever endpoint first has room.
//
// The balancer cannot admit a call on its behalf, so it wakes the next to look for itself, and the
// call keeps its place until it has found room. It keeps order and sheds as a limiter's line does,
// and takes the endpoints' limiters' word for whether there is overload.
type waitingLine struct {
	line.Line[ticket]
	since clock.Instant // it was last empty
	woken *waiter       // it has yet to finish looking

	// A look that found nothing is not repeated until a member returns from the bench, or againAt.
	looking, seen uint64 // the count of returns as the present look began, and the last that failed
	againAt       clock.Instant
	timer         *time.Timer
	dueAt         clock.Instant // zero while the timer is stopped

	flood       line.Flood
	crowd       line.Crowd
	spilled     bool
	waitLimit   time.Duration // the shortest that an overloaded limiter has lately given
	waitLimitAt clock.Instant
}

type waiter = line.Waiter[ticket]

type ticket struct {
	since clock.Instant
	wake  chan struct{}
}

const defaultMaxQueue = 10_000

func (b *balancer) joinLine(c *Call) *waiter {
	w := line.NewWaiter(c.lineContext(), ticket{since: clock.Read(), wake: make(chan struct{}, 1)})
	w.Patient = c.mode == Batch
	b.lock()
	defer b.unlock()
	q := &b.waiting
	if q.Len() == 0 {
		q.since = b.now
	}
	if q.Push(w); !w.Patient && q.Refusable() > cmp.Or(c.cfg.Limiter.MaxQueue, defaultMaxQueue) {
		q.spilled = true
		q.refuse(q.Displaced(w))
	}
	return w
}

func (q *waitingLine) refuse(w *waiter) {
	q.Remove(w)
	wake(w)
}

func wake(w *waiter) {
	select {
	case w.Value.wake <- struct{}{}:
	default:
	}
}

// leaveLine takes w, which may be nil, out of the line if it is still there.
func (b *balancer) leaveLine(w *waiter, served bool) {
	if w == nil {
		return
	}
	b.lock()
	defer b.unlock()
	q := &b.waiting
	if q.woken == w {
		q.woken = nil
	}
	switch {
	case !w.Waiting():
	case served:
		q.Serve(w)
	default:
		q.spilled = q.spilled || !w.Patient && w == q.Oldest(q.Next(false).Priority)
		q.Remove(w)
	}
}

// await returns when w is to look for room again, or with an error if it is to wait no more. If
// quota is not 0, some endpoint will have the quota for it by then.
func (c *Call) await(b *balancer, w *waiter, quota time.Duration) error {
	ctx, cancel := c.ctx, context.CancelFunc(func() {})
	if !w.Patient {
		ctx, cancel = c.waitContext()
	}
	defer cancel()
	var expired <-chan time.Time
	_, bounded := c.ctx.Deadline()
	if limit := c.cfg.Limiter.MaxWait; !w.Patient && (limit > 0 || !bounded) {
		expired = time.After(cmp.Or(limit, defaults.LocalWait) - clock.Read().Sub(w.Value.since))
	}

	b.lock()
	if q := &b.waiting; q.woken == w {
		q.woken, q.seen = nil, q.looking
		q.againAt = b.now.Add(min(max(cmp.Or(quota, maxLook), minLook), maxLook))
	}
	waiting := w.Waiting()
	if b.unlock(); !waiting {
		return adaptive.ErrLimitExceeded
	}
	defer c.noteWait(StageLimiter, clock.Read())
	select {
	case <-w.Value.wake:
	case <-expired:
		return adaptive.ErrLimitExceeded
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	b.lock()
	defer b.unlock()
	if !w.Waiting() {
		return adaptive.ErrLimitExceeded
	}
	b.waiting.looking = b.returns
	return nil
}

// dispatch sheds a flood, wakes the next waiter if it may find room, and plans the next look.
func (b *balancer) dispatch() {
	q := &b.waiting
	if q.Len() == 0 && q.dueAt.IsZero() && !q.flood.Suspected() {
		return
	}
	b.shed()
	switch {
	case q.Len() == 0:
		q.againAt = 0
		b.lookAt(0)
	case q.woken != nil:
	case q.seen != b.returns || !b.now.Before(q.againAt):
		q.woken = q.Next(q.flood.Suspected())
		wake(q.woken)
	default:
		due := q.againAt
		if len(b.bench) > 0 && b.bench[0].until.Before(due) {
			due = b.bench[0].until
		}
		if q.dueAt.IsZero() || due.Before(q.dueAt) {
			b.lookAt(due)
		}
	}
}

// lookAt plans a dispatch, or none if at is zero.
func (b *balancer) lookAt(at clock.Instant) {
	q := &b.waiting
	switch q.dueAt = at; {
	case at.IsZero() && q.timer != nil:
		q.timer.Stop()
	case at.IsZero():
	case q.timer != nil:
		q.timer.Reset(at.Sub(b.now))
	default:
		q.timer = time.AfterFunc(at.Sub(b.now), func() {
			b.lock()
			defer b.unlock()
			q.dueAt = 0
		})
	}
}

// noteOverload takes the wait limit of a limiter that is full. While calls wait, each is asked
// again within maxLook, so its word is not kept for much longer.
func (q *waitingLine) noteOverload(now clock.Instant, waitLimit time.Duration) {
	if waitLimit > 0 && (waitLimit <= q.waitLimit || now.Sub(q.waitLimitAt) > maxLook) {
		q.waitLimit, q.waitLimitAt = waitLimit, now
	}
}

// shed refuses those who have waited for too long, if the callers are a flood.
func (b *balancer) shed() {
	q := &b.waiting
	load := line.Load{Admitted: b.inFlight, Refusable: q.Refusable(), Crowd: q.crowd.Size(), Spilled: q.spilled}
	if q.spilled = false; b.now.Sub(q.waitLimitAt) <= 3*maxLook {
		load.WaitLimit = q.waitLimit
	}
	for at := int8(priority.Low); at <= priority.High; at++ {
		if w := q.Oldest(at); w != nil {
			load.Delay = max(load.Delay, b.now.Sub(w.Value.since))
		}
	}
	maxAge := q.flood.Review(b.now, load)
	for at := int8(priority.Low); at <= priority.High && maxAge > 0; at++ {
		for w := q.Victim(at, b.inFlight); w != nil && b.now.Sub(w.Value.since) >= maxAge; w = q.Victim(at, b.inFlight) {
			q.refuse(w)
		}
	}
}
