package adaptive

import "time"

// A waiter is a caller in the queue. Whoever removes it closes done.
type waiter struct {
	node     node[waiter]
	priority Priority
	patient  bool // in Wait: never refused, and never overtaken within its priority
	since    time.Time
	queued   bool
	permit   *Permit // nil if refused
	done     chan struct{}
}

// queue holds the waiters, in one lane for each priority and kind. Every operation is O(1)
// for each waiter that it touches.
type queue struct {
	lanes        [3]struct{ bounded, patient list[waiter] } // by priority, from Low
	len, bounded int
	spilled      bool // since the shedder last looked, the first in line gave up or there was no room
}

func (q *queue) lane(p Priority, patient bool) *list[waiter] {
	if patient {
		return &q.lanes[p-Low].patient
	}
	return &q.lanes[p-Low].bounded
}

func (q *queue) push(w *waiter) {
	q.lane(w.priority, w.patient).push(&w.node, w)
	w.queued = true
	q.len++
	if !w.patient {
		q.bounded++
	}
}

func (q *queue) remove(w *waiter) {
	q.lane(w.priority, w.patient).remove(&w.node)
	w.queued = false
	q.len--
	if !w.patient {
		q.bounded--
	}
}

// giveUp notes that w is about to leave unserved, of its own accord.
func (q *queue) giveUp(w *waiter) { q.spilled = q.spilled || !w.patient && w == q.next(false) }

// next returns the waiter to serve, or nil. Under overload the newest goes first: it has the most
// time left, and serving in order would make every caller late.
func (q *queue) next(overloaded bool) *waiter {
	for p := High; p >= Low; p-- {
		switch bounded, patient := q.lane(p, false), q.lane(p, true); {
		case bounded.newest != nil && overloaded:
			return bounded.newest.value
		case bounded.oldest != nil:
			return bounded.oldest.value
		case patient.oldest != nil:
			return patient.oldest.value
		}
	}
	return nil
}

// oldest returns the waiter of priority p that has waited longest and may be refused, or nil.
func (q *queue) oldest(p Priority) *waiter {
	if n := q.lane(p, false).oldest; n != nil {
		return n.value
	}
	return nil
}

// victim returns the waiter that gives up its place in a full queue to one of priority p, or nil.
func (q *queue) victim(p Priority) *waiter {
	for lower := Low; lower < p; lower++ {
		if w := q.oldest(lower); w != nil {
			return w
		}
	}
	return nil
}

// delay is the longest present wait among those who may be refused.
func (q *queue) delay(now time.Time) (d time.Duration) {
	for p := Low; p <= High && q.bounded > 0; p++ {
		if w := q.oldest(p); w != nil {
			d = max(d, now.Sub(w.since))
		}
	}
	return d
}
