package adaptive

import (
	"time"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/line"
)

// A shedder is the policy by which waiters are refused before their time is up.
type shedder interface {
	// review runs after every change to the queue, and on the limiter's timer. Waiters of a priority
	// up to highest that have waited for maxAge are refused; a maxAge of 0 refuses nobody.
	review(now clock.Instant, p pressure) (maxAge time.Duration, highest Priority)

	// due is when the next review is needed if nothing else happens, or zero for never.
	due(now clock.Instant, p pressure) clock.Instant

	overloaded() bool
}

// pressure is what a shedder sees of the limiter.
type pressure struct {
	*queue
	inFlight, limit int
	crowd           int           // the most callers of late
	atMax           bool          // Config.Max holds callers back
	atCapacity      bool          // the limit stands for a capacity that has been found
	waitLimit       time.Duration // under overload; otherwise 0
}

// victim returns the waiter of the given priority that is to be shed first, or nil.
func (p pressure) victim(at Priority) *waiter { return p.Victim(int8(at), p.limit) }

func (s settings) newShedder() shedder {
	switch {
	case s.codel == CoDel{}:
		return &growthShedder{}
	case s.codel.AtMax:
		return &atMaxShedder{codel: codelShedder{CoDel: s.codel}}
	}
	return &codelShedder{CoDel: s.codel}
}

// growthShedder sheds a flood of callers, once the controller has seen overload.
type growthShedder struct{ flood line.Flood }

func (s *growthShedder) review(now clock.Instant, p pressure) (time.Duration, Priority) {
	load := line.Load{Admitted: p.inFlight, Refusable: p.Refusable(), Crowd: p.crowd, Delay: p.delay(now), WaitLimit: p.waitLimit, Spilled: p.spilled}
	p.spilled = false
	return s.flood.Review(now, load), High
}

func (s *growthShedder) due(clock.Instant, pressure) clock.Instant { return s.flood.Due() }

func (s *growthShedder) overloaded() bool { return s.flood.Suspected() }

// WaitLimit is for callers who wait in a line of their own after [Limiter.TryAcquire] has refused
// them. Given for how long that line has stood, it returns how long they should wait if they keep
// growing in number, or 0 if there is no sign of overload.
func (l *Limiter) WaitLimit(stood time.Duration) time.Duration {
	now := l.lock()
	defer l.unlock(now, nil)
	if hold := l.permits.hold.mean; l.decision.Patience == 0 && l.permits.held() >= l.limits.Max && stood > pinnedHolds*hold {
		return hold
	}
	return l.decision.Patience
}

// earlier returns the earlier of two times, of which a zero one means never.
func earlier(a, b clock.Instant) clock.Instant {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
