package adaptive

import (
	"math"
	"time"

	"github.com/weir/weir/internal/clock"
)

// mix tells a change in the kinds of call from a change in the dependency. A queue delays every
// call, so while usual answers keep coming, the calls that are far slower or faster are of another
// kind. They are left out, and the windows measure the usual kind alone.
type mix struct {
	usual span          // the latencies of an answer that shows the dependency to be well
	kind  span          // outside which a call is of another kind
	gap   time.Duration // between usual answers, when all was calm

	refusal time.Duration // the longest that one takes; a later failure may be a caller's short deadline
	share   float64       // of recent calls that were excused
	answers int           // heard before there was a baseline

	lastUsual clock.Instant
	owed      float64 // what missed was just after that
	overtaken uint64  // the newest call that had a usual answer
	behind    int     // calls from before it that were in flight at the last usual answer, at least
	newest    uint64  // that has started
	faster    int     // answers left out since the last usual one
}

type span struct{ from, to time.Duration }

func (s span) holds(d time.Duration) bool { return s.from <= d && d <= s.to }

// expect sets what is usual from a baseline. Answers that are far faster do not count as usual:
// they may come from a cache, past the queue.
func (x *mix) expect(n normal) {
	if x.gap = n.pulse.gap(); !n.latency.known() {
		return
	}
	median := math.Exp(n.latency.median)
	ratio := min(max(math.Exp(kindSpreads*(n.latency.median-n.latency.log)), minKindRatio), maxKindRatio)
	x.usual = span{seconds(n.latency.seconds()/fasterRatio - minTolerated), seconds(max(median*usualRatio, median+minTolerated))}
	x.refusal = min(x.usual.to, seconds(max(lateRatio*n.latency.seconds(), minTolerated)))
	x.kind = span{to: max(seconds(median*ratio), minExcuseAfter)}
	if x.gap > 0 {
		x.kind.from = min(x.usual.from, seconds(median/ratio))
	}
}

// guess stands in for expect until there is a baseline. The first answers are the fastest of their
// kind, so only a wide gap after the slowest of them marks another kind.
func (x *mix) guess(latency time.Duration) {
	x.kind.to = max(x.kind.to, guessedKindRatio*latency, minExcuseAfter)
	if x.answers++; x.answers >= minAnswers {
		x.usual.to = x.kind.to / guessedKindRatio
		x.refusal = x.usual.to
	}
}

// A sign is what an event says of the dependency, in the light of what is usual.
type sign uint8

const (
	noSign sign = iota
	usualAnswer
	lateFailure // not a refusal: if a queue is the cause, the answers beside it will show that
)

// observe takes an event, and returns its sign. It changes to Ignored the
// outcome of a call of another kind: one that was far faster, or that failed long after a queue
// would have let it through.
func (x *mix) observe(now clock.Instant, e *Event) sign {
	switch {
	case e.Kind == Excused:
		x.share += (1 - x.share) / mixMemory
	case e.Outcome == Overloaded && e.Latency > x.refusal && x.refusal > 0:
		if e.Call > x.overtaken && !x.beating(now) {
			return lateFailure
		}
		e.Outcome = Ignored
	case e.Outcome == Answered && e.Latency < x.kind.from && x.faster < maxCohort && x.missed(now) < thinnedMissed:
		x.faster++
		e.Outcome = Ignored
	case e.Outcome == Answered && e.Latency <= x.kind.to:
		if x.share > mixedFloor {
			x.share -= x.share / mixMemory
		}
		if x.usual.holds(e.Latency) {
			if x.gap > 0 {
				x.credit(now)
			}
			x.lastUsual, x.overtaken, x.faster = now, max(x.overtaken, e.Call), 0
			x.behind = e.InFlight - 1 - int(x.newest-x.overtaken)
			return usualAnswer
		}
	}
	return noSign
}

// credit takes a usual answer off what is missed.
func (x *mix) credit(now clock.Instant) {
	switch missed := x.missed(now); {
	case missed > maxMissed:
		x.owed = maxMissed - missedCredit
	case missed > missedCredit:
		x.owed = missed - missedCredit
	default:
		x.owed = 0
	}
}

// beating reports whether usual answers still come at about their old rate.
func (x *mix) beating(now clock.Instant) bool { return x.missed(now) < overdueMissed }

// missed is about how many usual answers have lately failed to come. It is a CUSUM test: each gap
// adds one and each answer takes off nearly two, so it stays low until their rate has halved.
func (x *mix) missed(now clock.Instant) float64 {
	if x.gap == 0 {
		return maxMissed
	}
	return x.owed + float64(now.Sub(x.lastUsual))/float64(x.gap)
}

// passable reports whether a usual answer has overtaken most of the calls in flight, which are then no queue.
func (x *mix) passable(inFlight int) bool {
	return float64(min(x.behind, inFlight-int(x.newest-x.overtaken))) > passedShare*float64(inFlight)
}

// sorting is how long a window must wait to know which kind its calls are.
func (x *mix) sorting() time.Duration {
	if x.crowded() {
		return x.kind.to
	}
	return 0
}

// crowded reports whether many calls have lately been of a slower kind.
func (x *mix) crowded() bool { return x.share > mixedShare }

// A pulse is a count of usual answers, with the calls that started and the time in which they came.
type pulse struct{ answers, calls, seconds float64 }

// merge returns p and q pooled, with p counting for at most pulseMemory answers.
func (p pulse) merge(q pulse) pulse {
	keep := min(1, pulseMemory/max(1, p.answers))
	return pulse{keep*p.answers + q.answers, keep*p.calls + q.calls, keep*p.seconds + q.seconds}
}

// gap is the mean time between the answers, or 0 if they are too few to tell.
func (p pulse) gap() time.Duration {
	if p.answers < minAnswers {
		return 0
	}
	return seconds(p.seconds / p.answers)
}

// expected is how many answers would have come in the time of q, at the rate of p.
func (p pulse) expected(q pulse) float64 { return q.seconds * p.answers / p.seconds }

// above reports whether p is clearly quicker than q.
func (p pulse) above(q pulse) bool { return p.answers > quickerRatio*q.expected(p)+fewAnswers }

// stillCalled reports whether far more calls start in p than the other kinds in q explain. If usual
// answers have stopped, it is then not for want of usual calls.
func (p pulse) stillCalled(q pulse) bool {
	return q.seconds > 0 && p.calls > busierRatio*(q.calls-q.answers)*p.seconds/q.seconds+fewAnswers
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
