package adaptive

import (
	"time"

	"github.com/weir/weir/internal/clock"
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

	// AtMax applies all this only while [Config.Max] holds callers back. Otherwise the algorithm
	// tells overload, so that a burst can wait for the limit to rise. High callers are still spared.
	AtMax bool
}

type codelShedder struct {
	CoDel
	on    bool
	since clock.Instant // while off, when the delay rose above Target; while on, when it last reached twice that
}

func (s *codelShedder) review(now clock.Instant, q pressure) (time.Duration, Priority) {
	switch delay := q.delay(now); {
	case s.on && delay >= 2*s.Target:
		s.since = now
	case s.on:
		if now.Sub(s.since) >= s.Interval {
			s.on, s.since = false, 0
		}
	case delay <= s.Target:
		s.since = 0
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

func (s *codelShedder) due(now clock.Instant, q pressure) (at clock.Instant) {
	switch {
	case q.Refusable() == 0:
	case !s.on && s.since.IsZero():
		at = now.Add(s.Target - q.delay(now) + s.Interval)
	case !s.on:
		at = s.since.Add(s.Interval)
	default:
		for p := Low; p <= Default; p++ {
			if w := q.victim(p); w != nil {
				at = earlier(at, w.Value.since.Add(2*s.Target))
			}
		}
	}
	return at
}

func (s *codelShedder) overloaded() bool { return s.on }

// doubtfulWait is the least that a caller waits at a server's door before its capacity is known. A
// wave of long polls looks like a hang, until other calls pass it or the limit rises for the stall.
const doubtfulWait = time.Second

// atMaxShedder is CoDel while the limit can rise no further, and the default shedder below that.
type atMaxShedder struct {
	codel  codelShedder
	growth growthShedder
	atMax  bool
}

func (s *atMaxShedder) inCharge() shedder {
	if s.atMax {
		return &s.codel
	}
	return &s.growth
}

func (s *atMaxShedder) review(now clock.Instant, p pressure) (time.Duration, Priority) {
	if s.atMax != p.atMax {
		*s = atMaxShedder{codel: codelShedder{CoDel: s.codel.CoDel}, atMax: p.atMax}
	}
	maxAge, _ := s.inCharge().review(now, p)
	if maxAge > 0 && !p.atMax && !p.atCapacity {
		maxAge = max(maxAge, doubtfulWait)
	}
	return maxAge, Default
}

func (s *atMaxShedder) due(now clock.Instant, p pressure) clock.Instant {
	return s.inCharge().due(now, p)
}

func (s *atMaxShedder) overloaded() bool { return s.inCharge().overloaded() }
