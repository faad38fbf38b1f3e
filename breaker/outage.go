package breaker

import (
	"math"
	"time"
)

const (
	// With half of all calls failing at random, a run this long comes once in a billion calls.
	certainRun = 30
	chanceOdds = 1e-9

	// A shorter run must be as unlikely given the usual failure rate, and this long and this slow.
	shortRun   = 5
	timeoutRun = 3
	slowRun    = time.Second

	// Until this many calls have succeeded the usual rate is not known, and a run must be as long.
	newRun = 10

	// usualWeight makes the usual failure rate an average over some 32 calls.
	usualWeight = 1.0 / 32

	// longestWait keeps one endless stream or lost permit from holding the breaker closed for good.
	longestWait = 10 * time.Minute

	// The short wait for calls in flight is this long, or the time of this many slow answers.
	shortestWait = 10 * time.Second
	slowAnswers  = 4
)

// outageRule is the default rule. It opens on a run of failures that passes two tests. The run must
// be too long for chance, given how often the dependency usually fails. And the calls that were in
// flight at that point must have ended with no success, because a dependency that is merely full
// refuses at once and answers slowly, so that its failures come first.
type outageRule struct {
	usual       float64       // share of calls that fail, the present run aside
	lastSuccess uint64        // the highest call number that succeeded
	lastAnswer  uint64        // the highest that began to
	successes   uint8         // counted up to newRun
	room        int           // other calls in flight at the last success
	slowest     time.Duration // about the longest that a recent success took
	run         run
}

// run is the failures since the last success.
type run struct {
	Counts
	start  time.Duration // when the earliest was admitted
	silent int           // timeouts of calls later than any that was answered

	// Once the run is too long for chance, it waits for the calls then in flight.
	lastAwaited uint64 // the highest of their numbers
	awaited     int    // how many have not ended
}

func (r *outageRule) answered(seq uint64) {
	r.lastAnswer = max(r.lastAnswer, seq)
	r.run.silent = 0
}

func (r *outageRule) finished(c call, o Outcome, l load, _ stopwatch) bool {
	if c.seq <= r.run.lastAwaited {
		r.run.awaited--
	}
	switch {
	case o == Success:
		r.reset()
		r.usual *= 1 - usualWeight
		if r.usual < chanceOdds {
			r.usual = 0 // before it decays into a subnormal number, which is slow to multiply
		}
		r.lastSuccess = max(r.lastSuccess, c.seq)
		r.successes = min(r.successes+1, newRun)
		// The latest admission stands in for the clock, which a success does not pay to read.
		r.room, r.slowest = l.inFlight, max(l.lastStart-c.start, r.slowest-r.slowest/32)
	case o.failed() && c.seq < r.lastSuccess:
		// A later call has succeeded. Timeouts arrive in bunches long after the successes that
		// they were sent among, and would look like a run if taken in the order that they end.
		r.learn(1)
	case o.failed():
		if r.run.Failures() == 0 || c.start < r.run.start {
			r.run.start = c.start
		}
		r.run.add(o, 1)
		if o == Timeout && c.seq > r.lastAnswer {
			r.run.silent++
		}
		return true
	}
	return false
}

func (r *outageRule) verdict(failures int, l load, now time.Duration) Reason {
	if age := now - r.run.start; r.beyondChance(failures, age) && r.confirmed(l, age) {
		return ReasonOutage
	}
	return ""
}

func (r *outageRule) beyondChance(n int, age time.Duration) bool {
	if n >= certainRun {
		return true
	}
	long := n >= newRun || n >= shortRun && r.successes == newRun || r.run.silent >= timeoutRun
	return age >= slowRun && long && math.Pow(r.usual, float64(n)) < chanceOdds
}

// confirmed reports whether the run need wait no longer for the calls in flight.
func (r *outageRule) confirmed(l load, age time.Duration) bool {
	run := &r.run
	if run.lastAwaited == 0 {
		run.lastAwaited, run.awaited = l.lastSeq, l.inFlight
	}
	switch {
	case run.awaited == 0, age >= r.waitLimit():
		return true
	case run.silent >= timeoutRun:
		return true // the calls behind these hang too, and would take as long again to say so
	default:
		// Being full does not explain lost connections, once they far outnumber those that hold.
		return run.ConnectionFailures >= max(certainRun, 4*uint64(l.inFlight))
	}
}

// waitLimit is how long a run waits for the calls in flight. It is short if they cannot be what fills
// the dependency: it has served a call beside as many, and has begun to answer none since.
func (r *outageRule) waitLimit() time.Duration {
	if r.run.awaited > r.room || r.lastAnswer > r.run.lastAwaited {
		return longestWait
	}
	return min(max(shortestWait, slowAnswers*r.slowest), longestWait)
}

func (r *outageRule) began(time.Duration) time.Duration { return r.run.start }

func (r *outageRule) evidence(time.Duration) Counts { return r.run.Counts }

// reset ends the run. Its failures join the usual rate, so a dependency that often fails a few
// calls in a row soon needs a longer run.
func (r *outageRule) reset() {
	if n := r.run.Failures(); n > 0 {
		r.learn(min(n, shortRun))
		r.run = run{}
	}
}

func (r *outageRule) learn(failures uint64) {
	for range failures {
		r.usual += (1 - r.usual) * usualWeight
	}
}
