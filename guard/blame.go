package guard

import (
	"cmp"
	"time"

	"github.com/weir/weir/adaptive"
)

// When a caller gives up, it is the dependency's fault only if it had a fair chance to answer.
// These are the least times in flight after which a passed deadline counts against it.
const (
	fairBaselines = 2                      // times its usual latency
	fairFloor     = 10 * time.Millisecond  // below this, a pause of our own process explains it
	fairUnknown   = 100 * time.Millisecond // while its usual latency is not known
)

// Excused reports whether an attempt that failed after the given time in flight deserves the
// verdict [Canceled]. It asks the context who gave up, never the error: a dial timeout matches
// context.DeadlineExceeded, and a caller's own cause need not match anything.
func (a *Attempt) Excused(inFlight time.Duration) bool {
	return a.GaveUp() && (!expired(a.held.ctx) || !a.lane.hadFairChance(inFlight))
}

func (l *lane) hadFairChance(inFlight time.Duration) bool {
	load := l.limiter.Load()
	if load.Baseline > 0 {
		return inFlight >= max(fairBaselines*load.Baseline, fairFloor)
	}
	return inFlight >= max(fairBaselines*load.MeanLatency, fairUnknown)
}

// cutShort judges an answer that was still being timed when its caller gave up. The time that it
// took is only a lower bound, and would pass for a quick answer.
func (a *Attempt) cutShort() adaptive.Outcome {
	switch inFlight := a.limit.Latency(); {
	case !expired(a.held.ctx):
		return adaptive.Ignored
	case a.lane.hadFairChance(inFlight):
		return adaptive.Overloaded // as a sample it would show the deadline, whatever the load
	case inFlight > cmp.Or(a.lane.limiter.Load().Baseline, fairUnknown):
		return adaptive.Answered // slower than usual, at the least
	default:
		return adaptive.Ignored
	}
}

// noteDelay notes whether a stream's first outputs have taken most of its caller's time, and far
// longer than usual. A stream that the deadline cuts off is otherwise only a long one.
func (a *Attempt) noteDelay() {
	took := a.limit.Latency()
	a.delayed.Store(took > timeLeft(a.held.ctx) && a.lane.hadFairChance(took))
}
