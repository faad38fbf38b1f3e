package adaptive

import "time"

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

type codelShedder struct {
	CoDel
	on    bool
	since time.Time // while off, when the delay rose above Target; while on, when it last reached twice that
}

func (s *codelShedder) review(now time.Time, q *queue, _ int, _ time.Duration) (time.Duration, Priority) {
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
