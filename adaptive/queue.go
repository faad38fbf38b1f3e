package adaptive

import (
	"time"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/line"
)

// A waiter is a caller in line. It is patient if it came through [Limiter.Wait].
type waiter = line.Waiter[ticket]

// A ticket is what the limiter keeps for a waiter.
type ticket struct {
	since    clock.Instant
	deadline time.Time // zero if it has none
	permit   *Permit   // given out if the waiter is served
}

// queue is the limiter's line, with what its shedder needs to know of it. A tenant is charged for
// the time in which its calls count against the limit.
type queue struct {
	line.Line[ticket]
	allowed time.Duration // by the deadline of the latest to join, or 0
	spilled bool          // since the shedder last looked, the first in line gave up, a turn came too late, or there was no room
}

// giveUp takes out w, which has waited for as long as it can.
func (q *queue) giveUp(w *waiter) {
	q.spilled = q.spilled || !w.Patient && w == q.Oldest(q.Next(false).Priority)
	q.Remove(w)
}

// late notes if w, which is being served, has waited away the time that a call takes. Such callers
// give up in flight and free their permits early, so the line would neither grow nor lose anybody.
func (q *queue) late(now clock.Instant, w *waiter, hold time.Duration) {
	if t := &w.Value; !w.Patient && !t.deadline.IsZero() && t.deadline.Sub(now.Time()) < min(hold, now.Sub(t.since)) {
		q.spilled = true
	}
}

// delay is the longest present wait among those who may be refused.
func (q *queue) delay(now clock.Instant) (d time.Duration) {
	for p := Low; p <= High && q.Refusable() > 0; p++ {
		if w := q.Oldest(int8(p)); w != nil {
			d = max(d, now.Sub(w.Value.since))
		}
	}
	return d
}

// settle charges p's tenant, if p waited, for the time that it has counted against the limit.
func (q *queue) settle(now clock.Instant, p *Permit) {
	if p.waiter != nil {
		q.Settle(p.waiter, int64(now.Sub(p.start)))
		p.waiter = nil
	}
}
