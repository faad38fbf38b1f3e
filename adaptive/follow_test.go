package adaptive_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/adaptive"
)

// warmAuto returns a controller that has long seen answers in 40 ms.
func warmAuto(t *testing.T) *driver {
	t.Helper()
	d := driveAuto(t)
	d.idle(240, 40*ms)
	return d
}

// mixed is a round of 40 ms in which the calls that odd picks end at once, with the given outcome.
func (d *driver) mixed(n, queued int, outcome adaptive.Outcome, odd func(i int) bool) {
	first := d.calls + 1
	for range n {
		d.calls++
		d.observe(adaptive.Event{Kind: adaptive.Started, Call: d.calls, InFlight: n, Queued: queued})
	}
	d.now = d.now.Add(40 * ms)
	for i := range n {
		e := adaptive.Event{Kind: adaptive.Finished, Call: first + uint64(i), Outcome: adaptive.Answered, Latency: 40 * ms, InFlight: n, Queued: queued, MeanHold: 40 * ms}
		if odd(i) {
			e.Outcome, e.Latency = outcome, ms
		}
		d.observe(e)
	}
}

// some picks k calls of every n, across rounds.
func some(k, n int) func(int) bool {
	seen := 0
	return func(int) bool { seen++; return seen*k%n < k }
}

// rises reports whether a caller who finds the limit full raises it.
func (d *driver) rises() bool {
	before := d.Limit
	d.now = d.now.Add(100 * ms)
	d.observe(adaptive.Event{Kind: adaptive.Blocked, InFlight: before})
	return d.Limit > before
}

func TestAutoRaisesForACallerUnlessThereIsASignOfTrouble(t *testing.T) {
	for name, c := range map[string]struct {
		play func(*driver)
		want bool
	}{
		"calm": {func(*driver) {}, true},
		"a minority of late calls": {func(d *driver) {
			for range 100 {
				d.idle(3, 40*ms)
				d.idle(1, time.Second)
			}
		}, true},
		"a slow window":       {func(d *driver) { d.against(5, 15, math.MaxInt32, 70*ms) }, false},
		"a spate of refusals": {func(d *driver) { d.round(10, 0, ms, adaptive.Overloaded) }, false},
	} {
		d := warmAuto(t)
		if c.play(d); d.rises() != c.want {
			t.Errorf("%s: the limit rose: %v", name, !c.want)
		}
	}
}

func TestAutoStopsRaisingAndGrowsImpatientOnceMostCallsAreLate(t *testing.T) {
	d := warmAuto(t)
	for call := range uint64(20) {
		d.observe(adaptive.Event{Kind: adaptive.Started, Call: d.calls + call + 1, InFlight: int(call) + 1})
	}
	d.now = d.now.Add(100 * ms)
	for call := range uint64(20) {
		d.observe(adaptive.Event{Kind: adaptive.Aged, Call: d.calls + call + 1, Latency: 100 * ms, InFlight: 20})
	}
	if d.rises() || d.Patience == 0 {
		t.Errorf("limit %d and patience %v while every call hangs", d.Limit, d.Patience)
	}
}

func TestAutoDoublesOnlyOnceForEachWindowWhileItsBaselineIsYoung(t *testing.T) {
	d := driveAuto(t)
	d.idle(24, time.Minute)
	for range 200 {
		d.rises()
	}
	if d.Limit != 40 {
		t.Errorf("limit %d, want twice the initial 20", d.Limit)
	}
}

func TestAutoLetsTheLimitFallWhenDemandHasFallen(t *testing.T) {
	d := warmAuto(t)
	d.against(30, 200, math.MaxInt32, 40*ms)
	if d.against(2000, 15, math.MaxInt32, 40*ms); d.Limit != 30 {
		t.Errorf("limit %d, want twice the peak of 15", d.Limit)
	}
}

func TestAutoProbesAPileUpBeforeAnyCallerWaits(t *testing.T) {
	d := warmAuto(t)
	if limits := d.against(4, 15, math.MaxInt32, 400*ms); slices.Min(limits) >= 15 {
		t.Errorf("limits %v", limits)
	}
}

func TestAutoNoticesCallersWhoAreRefusedWithoutWaiting(t *testing.T) {
	d := warmAuto(t)
	for range 3 {
		d.observe(adaptive.Event{Kind: adaptive.Blocked, InFlight: d.Limit})
		if d.round(d.Limit, 0, 70*ms, adaptive.Answered); d.Limit < 20 {
			return
		}
	}
	t.Errorf("limit %d with latency up and callers turned away", d.Limit)
}

func TestAutoIgnoresDelaysAsShortAsItsOwnSchedulers(t *testing.T) {
	d := drive(t, adaptive.Auto{}, adaptive.Limits{Initial: 20, Min: 1, Max: 100})
	d.idle(1000, 200*time.Microsecond)
	if limits := d.against(100, 200, math.MaxInt32, 400*time.Microsecond); !slices.IsSorted(limits) {
		t.Errorf("limits %v", limits)
	}
}

func TestAutoCutsNothingForErrorsAtALightLoad(t *testing.T) {
	d, fails := warmAuto(t), some(3, 10)
	for range 500 {
		if d.mixed(2, 0, adaptive.Overloaded, fails); d.Limit < 20 {
			t.Fatalf("limit %d", d.Limit)
		}
	}
}

func TestAutoLearnsItsBaselineFromAnswersAlone(t *testing.T) {
	for outcome, odd := range map[adaptive.Outcome]func(int) bool{adaptive.Ignored: some(9, 10), adaptive.Overloaded: some(6, 10)} {
		d := driveAuto(t)
		for range 500 {
			d.mixed(2, 0, outcome, odd)
		}
		if d.Baseline != 40*ms {
			t.Errorf("baseline %v among quick calls with outcome %d, want 40ms", d.Baseline, outcome)
		}
	}
}

func TestAutoTakesNoBaselineFromAFewAnswers(t *testing.T) {
	d := driveAuto(t)
	d.idle(2, ms)
	if d.saturate(100, ms, adaptive.Ignored); d.Baseline != 0 {
		t.Errorf("baseline %v", d.Baseline)
	}
}

func TestAutoDoesNotTakeAFewTimeoutsAmongRunningCallsForAnOutage(t *testing.T) {
	d := warmAuto(t)
	for range 5 {
		d.calls++
		d.observe(adaptive.Event{Kind: adaptive.Started, Call: d.calls, InFlight: 5})
	}
	d.now = d.now.Add(time.Minute)
	for i := range uint64(5) {
		outcome := []adaptive.Outcome{adaptive.Answered, adaptive.Overloaded}[min(1, i/2)]
		d.observe(adaptive.Event{Kind: adaptive.Finished, Call: d.calls - i, Outcome: outcome, Latency: time.Minute, InFlight: 5})
	}
	if d.Limit != 20 {
		t.Errorf("limit %d, want 20", d.Limit)
	}
}

// Callers who queued for most of their deadline time out too soon to count, but prove no health.
func TestAutoCutsOnTimeoutsAmongIgnoredCalls(t *testing.T) {
	d := driveAuto(t)
	d.idle(24, 40*ms)
	d.round(21, 0, ms, adaptive.Ignored)
	if d.round(3, 0, time.Minute, adaptive.Overloaded); d.Limit >= 20 {
		t.Errorf("limit %d after a window with timeouts and no answer", d.Limit)
	}
}

func TestAutoIsNotSlowToReactAfterAWindowOfIgnoredCalls(t *testing.T) {
	d := warmAuto(t)
	d.round(24, 0, ms, adaptive.Ignored)
	if d.saturate(80, 200*ms, adaptive.Answered); d.Latency != 200*ms {
		t.Errorf("latency %v after 80 slow calls", d.Latency)
	}
}

func TestAutoDoesNotBlameAWindowForEarlierCalls(t *testing.T) {
	d := warmAuto(t)
	for range 100 {
		d.round(15, 0, 40*ms, adaptive.Answered)
		// Streams from long ago break off.
		for call := range uint64(2) {
			d.observe(adaptive.Event{Kind: adaptive.Finished, Call: call + 1, Outcome: adaptive.Overloaded, InFlight: 15})
		}
		if d.Limit < 20 {
			t.Fatalf("limit %d", d.Limit)
		}
	}
}
