package adaptive

import (
	"cmp"
	"fmt"
	"time"

	"github.com/weir/weir/internal/check"
)

// An Algorithm holds a controller's settings. One value can serve many limiters.
type Algorithm interface {
	// NewController returns a controller that knows nothing yet, or an error that names a bad setting.
	NewController(Limits) (Controller, error)
}

// A Controller chooses the limit from what happens to calls. It admits nobody and reads no clock,
// so a test can drive one from a table. It need not be safe for concurrent use; the limiter calls
// it under its lock, so it must not block, panic or call the limiter.
type Controller interface {
	// Observe takes one event and returns the decision in force after it.
	Observe(now time.Time, e Event) Decision
}

// Limits is the range in which a controller works: 1 ≤ Min ≤ Initial ≤ Max.
type Limits struct{ Initial, Min, Max int }

func (l Limits) check() error { return check.First("adaptive: Limits.", l.checkFields()) }

func (l Limits) checkFields() error {
	return cmp.Or(
		check.That(l.Min >= 1, "Min", l.Min, "at least 1"),
		check.That(l.Min <= l.Max, "Min", l.Min, fmt.Sprintf("at most Max (%d)", l.Max)),
		check.That(l.within(l.Initial) == l.Initial, "Initial", l.Initial, fmt.Sprintf("from Min (%d) to Max (%d)", l.Min, l.Max)),
	)
}

func (l Limits) within(limit int) int { return min(max(limit, l.Min), l.Max) }

func (l Limits) clamp(limit float64) float64 {
	return min(max(limit, float64(l.Min)), float64(l.Max))
}

// whole rounds limit down. The largest ints round up as floats, and would overflow on the way back.
func whole(limit float64) int { return int(min(limit, 1<<62)) }

// Outcome is what a call says about its dependency.
type Outcome uint8

// The outcomes.
const (
	// Ignored says nothing: the caller gave up, or the answer took no real work, like a 404.
	Ignored Outcome = iota
	// Answered means that the dependency did the work, so the call's latency is a sample.
	Answered
	// Overloaded means that the dependency refused the call, failed it or let it time out.
	Overloaded
)

// String returns "ignored", "answered" or "overloaded".
func (o Outcome) String() string {
	switch o {
	case Ignored:
		return "ignored"
	case Answered:
		return "answered"
	case Overloaded:
		return "overloaded"
	}
	return fmt.Sprintf("Outcome(%d)", uint8(o))
}

// EventKind is what happened.
type EventKind uint8

// The kinds of event. More may be added, so a controller ignores those that it does not know.
const (
	// Started is a call's admission.
	Started EventKind = iota + 1
	// Blocked is a caller that found the limit full. If the decision raises the limit, it gets in.
	Blocked
	// Aged is a call that has passed [Decision.AgeAfter] with no outcome. It comes once for a call.
	Aged
	// Finished is a call's outcome. An answered call whose stream then fails finishes a second
	// time, as Overloaded and with no Latency.
	Finished
	// Reset says that the dependency is back from an outage. Calls from before it send no more events.
	Reset
	// Excused is a call with no outcome yet that says nothing about the dependency, however late it
	// is. It no longer counts as in flight, and finishes at once as Ignored.
	Excused
	// Pardoned says that what held the limit down so far was not load. Calls from before it send no more events.
	Pardoned
	// Stalled says that callers wait at a server's own door (see [CoDel.AtMax]), and that no call has
	// ended since the first of them came. It comes again while that lasts.
	Stalled
)

// String returns the kind's name in lower case.
func (k EventKind) String() string {
	switch k {
	case Started:
		return "started"
	case Blocked:
		return "blocked"
	case Aged:
		return "aged"
	case Finished:
		return "finished"
	case Reset:
		return "reset"
	case Excused:
		return "excused"
	case Pardoned:
		return "pardoned"
	case Stalled:
		return "stalled"
	}
	return fmt.Sprintf("EventKind(%d)", uint8(k))
}

// An Event is one thing that a controller learns.
type Event struct {
	Kind EventKind

	// Call numbers the calls in order of admission, without gaps. It is unset for Blocked.
	Call uint64

	// Outcome is set for Finished.
	Outcome Outcome

	// Latency is the time since the call started, for Aged, Excused and Finished.
	Latency time.Duration

	// InFlight is the number of permits that count against the limit, this call's included.
	InFlight int

	// Queued is the number of callers waiting for a permit.
	Queued int

	// MeanHold is how long answered calls have lately kept their permits, or 0 if unknown.
	// For streams it is far longer than the latency.
	MeanHold time.Duration

	// Only a Limiter sets these, and only Auto reads them.
	completed uint64        // answered calls that have given their permits back
	output    uint64        // all that Permit.Progress has been told of
	uncounted int           // permits that are out beside those in InFlight
	flowing   int           // streams that have begun to yield output
	slowWork  int           // calls that count in InFlight only under Decision.AtCapacity
	lag       time.Duration // the longest present wait for a permit
	allowed   time.Duration // for a whole call, by the deadline of the latest caller to wait; or 0
	usualHold time.Duration // as MeanHold, of the calls that became Decision.Overtaken, pauses included
}

// A Decision is a controller's present view.
type Decision struct {
	// Limit is how many calls may be in flight.
	Limit int

	// Reason is why the limit last moved.
	Reason Reason

	// Baseline is the latency expected with no queueing, and Latency is the same measure of
	// recent calls. Each is 0 while unknown.
	Baseline, Latency time.Duration

	// Patience is 0 while there is no sign of overload, and callers then wait in order.
	// Otherwise, if the callers keep growing in number, those who have waited this long are shed
	// and the newest is served first.
	Patience time.Duration

	// AgeAfter, if not 0, asks for an Aged event when a call has run for longer than this.
	AgeAfter time.Duration

	// Overtaken is the newest call that was answered as fast as usual, or 0. Earlier calls are
	// excused once they have gone unanswered for ExcuseAfter, or have also kept their permits many
	// times longer than most. They then count against Limits.Max, but not against Limit.
	Overtaken   uint64
	ExcuseAfter time.Duration

	// AtCapacity says that the dependency is full. Excused calls then count against Limit after all,
	// if such calls have lately been slow work, and not polls or calls that hang.
	AtCapacity bool

	// ScoutAfter, if not 0, lets one caller in beyond Limit when no permit has come back for this
	// long. Otherwise long calls could hold every permit, and nothing would be measured again.
	ScoutAfter time.Duration
}

// Reason says in plain words why a limit moved. Custom controllers may give their own.
type Reason string

// The reasons that this package gives.
const (
	ReasonDemand     Reason = "following demand"
	ReasonHeadroom   Reason = "latency leaves room"
	ReasonLatency    Reason = "latency is up"
	ReasonOverload   Reason = "calls are refused or time out"
	ReasonProbe      Reason = "measuring at a lighter load"
	ReasonRestored   Reason = "lighter load was no better"
	ReasonThroughput Reason = "trying for more throughput"
	ReasonSettings   Reason = "the settings changed"
	ReasonReset      Reason = "starting again"
)

// underused reports whether so little of the limit is in use that calls say nothing about a higher one.
func underused(inFlight int, limit float64) bool { return 2*float64(inFlight) < limit }
