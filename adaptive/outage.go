package adaptive

import (
	"time"

	"github.com/weir/weir/internal/clock"
)

// outage watches for the end of a stretch in which every call was refused. Cuts made for a cap would
// outlast it, and a cap looks different: it lets a call in whenever another ends.
type outage struct {
	first    uint64        // the first call of the stretch to fail
	since    clock.Instant // when it did
	failures int           // 0 outside a stretch

	// Refusals come in any order, so calls from before the first may be among the failures.
	later     uint32 // calls after the first, up to the newest that failed
	refused   uint32 // of those
	completed uint64 // Event.completed at the first failure
	vacated   int    // by the last: calls completed since, less the later calls that were not refused
}

// ended takes an event, and reports whether it is the first answer after a certain outage.
func (o *outage) ended(now clock.Instant, e *Event, s sign) bool {
	switch {
	case s == lateFailure:
	case e.Outcome == Overloaded && o.failures == 0:
		*o = outage{first: e.Call, since: now, failures: 1, completed: e.completed}
	case e.Outcome == Overloaded:
		if o.failures++; e.Call > o.first {
			o.later, o.refused = max(o.later, uint32(e.Call-o.first)), o.refused+1
			o.vacated = int(e.completed-o.completed) - int(o.later-o.refused)
		}
	case e.Outcome == Answered && o.failures > 0 && e.Call > o.first:
		was := *o
		*o = outage{}
		return was.certain(now.Add(-e.Latency), e.usualHold)
	}
	return false
}

// certain reports whether no cap explains a stretch that has lasted until end: it outlasted the calls
// that could have filled one, or went on while several of them ended.
func (o *outage) certain(end clock.Instant, hold time.Duration) bool {
	return o.failures >= minAnswers && (o.vacated >= minAnswers || end.Sub(o.since) > outageHolds*hold)
}
