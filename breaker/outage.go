package breaker

import (
	"math"
	"time"
)

// A rule watches the calls of a closed breaker and says when it should open.
type rule interface {
	// answered notes that a call, still running, has begun to succeed.
	answered(seq uint64)
	// finished returns a reason, or "" to stay closed.
	finished(c call, o Outcome, l load, w stopwatch) Reason
	evidence(now time.Duration) Counts
	reset()
}

// stopwatch measures every time in this package, from the breaker's creation.
type stopwatch struct{ start time.Time }

func (w stopwatch) now() time.Duration { return time.Since(w.start) }

// call identifies an admitted call. Calls are numbered from 1 in order of admission.
type call struct {
	seq   uint64
	start time.Duration
}

// load is the breaker's traffic, as of now.
type load struct {
	lastSeq   uint64
	lastStart time.Duration // of that call
	inFlight  int           // admitted since the breaker last closed, and not yet released
}

const (
	// With half of all calls failing at random, a run this long comes once in a billion calls.
	certainRun = 30
	chanceOdds = 1e-9

	// A shorter run must be as unlikely given the usual failure rate, and this long and this slow.
	shortRun   = 5
	timeoutRun = 3
	slowRun    = time.Second

	// Until this many calls have succeeded the usual rate is not known, and a run must be as long.
	strangerRun = 10

	// usualWeight makes the usual failure rate an average over some 32 calls.
	usualWeight = 1.0 / 32

	// maxPatience keeps one endless stream or lost permit from holding the breaker closed for good.
	maxPatience = 10 * time.Minute

	// Calls that the dependency has had room beside get this long, or this many slow answers' time.
	minPatience = 10 * time.Second
	slowAnswers = 4
)

// outageRule is the default rule. It looks for a run of failures that neither chance nor a
// dependency that is merely full would explain.
type outageRule struct {
	usual       float64       // share of calls that fail, the present run aside
	lastSuccess uint64        // the highest call number that succeeded
	lastAnswer  uint64        // the highest that began to
	successes   uint8         // counted up to strangerRun
	room        int           // other calls in flight at the last success
	slowest     time.Duration // about the longest that a recent success took
	run         run
}

// run is the failures since the last success.
type run struct {
	Counts
	start  time.Duration // when the earliest was admitted
	silent int           // timeouts of calls later than any that was answered

	// Once the run is long enough, the calls then in flight are its jury: one success acquits.
	lastJuror uint64
	jurors    int
}

func (r *outageRule) answered(seq uint64) {
	r.lastAnswer = max(r.lastAnswer, seq)
	r.run.silent = 0
}

func (r *outageRule) finished(c call, o Outcome, l load, w stopwatch) Reason {
	if c.seq <= r.run.lastJuror {
		r.run.jurors--
	}
	switch {
	case o == Success:
		r.reset()
		r.usual *= 1 - usualWeight
		if r.usual < chanceOdds {
			r.usual = 0 // before it decays into a subnormal number, which is slow to multiply
		}
		r.lastSuccess = max(r.lastSuccess, c.seq)
		r.successes = min(r.successes+1, strangerRun)
		// The latest admission stands in for the clock, which a success does not pay to read.
		r.room, r.slowest = l.inFlight, max(l.lastStart-c.start, r.slowest-r.slowest/32)
		return ""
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
	}
	if r.run.Failures() == 0 {
		return ""
	}
	if age := w.now() - r.run.start; r.beyondChance(age) && r.confirmed(l, age) {
		return ReasonOutage
	}
	return ""
}

func (r *outageRule) beyondChance(age time.Duration) bool {
	n := r.run.Failures()
	if n >= certainRun {
		return true
	}
	long := n >= strangerRun || n >= shortRun && r.successes == strangerRun || r.run.silent >= timeoutRun
	return age >= slowRun && long && math.Pow(r.usual, float64(n)) < chanceOdds
}

// confirmed reports whether the calls in flight no longer speak for the dependency. One that is
// full refuses at once and answers slowly, so its failures come first.
func (r *outageRule) confirmed(l load, age time.Duration) bool {
	run := &r.run
	if run.lastJuror == 0 {
		run.lastJuror, run.jurors = l.lastSeq, l.inFlight
	}
	switch {
	case run.jurors == 0, age >= r.patience():
		return true
	case run.silent >= timeoutRun:
		return true // the calls behind these hang too, and would take as long again to say so
	default:
		// Being full does not explain lost connections, once they far outnumber those that hold.
		return run.ConnectionFailures >= max(certainRun, 4*uint64(l.inFlight))
	}
}

// patience is how long a run waits for its jury. The calls that remain do not explain it if the
// dependency served another beside as many, and has begun to answer none since.
func (r *outageRule) patience() time.Duration {
	if r.run.jurors > r.room || r.lastAnswer > r.run.lastJuror {
		return maxPatience
	}
	return min(max(minPatience, slowAnswers*r.slowest), maxPatience)
}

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
