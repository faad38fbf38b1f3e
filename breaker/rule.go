package breaker

import (
	"time"

	"github.com/weir/weir/internal/clock"
)

// A rule watches the calls of a closed breaker and says when it should open.
type rule interface {
	// answered notes that a call, still running, has begun to succeed.
	answered(seq uint64)
	// finished notes an outcome, and reports whether it adds to the run of failures.
	finished(c call, o Outcome, l load, w stopwatch) (inRun bool)
	// verdict is asked during a run, with its length. It returns a reason, or "" to stay closed.
	verdict(failures int, l load, now time.Duration) Reason
	// began returns when the calls that a verdict rests on began to fail, or now if it does not know.
	began(now time.Duration) time.Duration
	// evidence returns the calls that a verdict rests on.
	evidence(now time.Duration) Counts
	reset()
}

// stopwatch measures every time in this package, from the breaker's creation.
type stopwatch struct{ start clock.Instant }

func (w stopwatch) now() time.Duration { return clock.Read().Sub(w.start) }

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

// next numbers a call that is being admitted.
func (l *load) next(start time.Duration) call {
	l.lastSeq, l.lastStart = l.lastSeq+1, start
	return call{l.lastSeq, start}
}
