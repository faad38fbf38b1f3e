package adaptive

import (
	"cmp"
	"time"
)

// CoDel tells overload from a queue that does not drain: the limiter is overloaded once the least
// queue delay over an Interval is above Target, and until an Interval passes with no one shed.
// It then serves the newest caller first and sheds any, except [High] ones, that has waited for
// twice the Target.
type CoDel struct {
	// Target is the acceptable standing delay. The default is 5 ms.
	Target time.Duration

	// Interval is how long a burst may take to drain. The default is 100 ms.
	Interval time.Duration
}

// A shedder is the policy by which waiters are refused before their time is up.
type shedder interface {
	// review runs after every change to the queue, and on the limiter's timer. Waiters of a priority
	// up to highest that have waited for maxAge are refused; a maxAge of 0 refuses nobody.
	review(now time.Time, q *queue, patience time.Duration) (maxAge time.Duration, highest Priority)

	// due is when the next review is needed if nothing else happens, or zero for never.
	due(now time.Time, q *queue) time.Time

	overloaded() bool
}

func newShedder(c *CoDel) (shedder, error) {
	if c == nil {
		return &growthShedder{}, nil
	}
	err := cmp.Or(notNegative("Config.CoDel.Target", c.Target), notNegative("Config.CoDel.Interval", c.Interval))
	return &codelShedder{CoDel: CoDel{
		Target:   cmp.Or(c.Target, 5*time.Millisecond),
		Interval: cmp.Or(c.Interval, 100*time.Millisecond),
	}}, err
}

// minPatience keeps a garbage collection or a busy scheduler from passing for overload.
const minPatience = 10 * time.Millisecond

// growthShedder sheds when the controller has seen overload and the queue is growing.
// A burst that is draining will be served, however long it is.
type growthShedder struct {
	patience time.Duration
	next     time.Time // of the next look at the queue; zero if it is not being watched
	mark     int       // the queue's length at the first look or the last shedding; 0 before
}

func (s *growthShedder) review(now time.Time, q *queue, patience time.Duration) (time.Duration, Priority) {
	if s.patience = patience; patience == 0 || q.bounded == 0 {
		s.next, s.mark = time.Time{}, 0
		return 0, High
	}
	s.patience = max(patience, minPatience)
	var maxAge time.Duration
	switch {
	case s.next.IsZero():
	case now.Before(s.next):
		if s.mark < 0 {
			s.mark = q.bounded
		}
		return 0, High
	case s.mark == 0:
		s.mark = q.bounded
	case q.bounded > s.mark:
		maxAge, s.mark = s.patience, -1 // taken again once the old have gone
	}
	s.next = now.Add(s.patience / 4)
	return maxAge, High
}

func (s *growthShedder) due(time.Time, *queue) time.Time { return s.next }

func (s *growthShedder) overloaded() bool { return s.patience > 0 }

type codelShedder struct {
	CoDel
	on    bool
	since time.Time // while off, when the delay rose above Target; while on, when it last reached twice that
}

func (s *codelShedder) review(now time.Time, q *queue, _ time.Duration) (time.Duration, Priority) {
	switch delay := q.delay(now); {
	case s.on && delay >= 2*s.Target:
		s.since = now
	case s.on:
		if now.Sub(s.since) >= s.Interval {
			s.on, s.since = false, time.Time{}
		}
	case delay <= s.Target:
		s.since = time.Time{}
	default:
		if s.since.IsZero() {
			s.since = now.Add(s.Target - delay)
		}
		if now.Sub(s.since) >= s.Interval {
			s.on, s.since = true, now
		}
	}
	if s.on {
		return 2 * s.Target, Default
	}
	return 0, Default
}

func (s *codelShedder) due(now time.Time, q *queue) (at time.Time) {
	switch {
	case q.bounded == 0:
	case !s.on && s.since.IsZero():
		at = now.Add(s.Target - q.delay(now) + s.Interval)
	case !s.on:
		at = s.since.Add(s.Interval)
	default:
		for p := Low; p <= Default; p++ {
			if w := q.oldest(p); w != nil {
				at = earlier(at, w.since.Add(2*s.Target))
			}
		}
	}
	return at
}

func (s *codelShedder) overloaded() bool { return s.on }

// earlier returns the earlier of two times, of which a zero one means never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
