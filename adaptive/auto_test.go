package adaptive_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/adaptive"
)

func driveAuto(t *testing.T) *driver {
	t.Helper()
	return drive(t, adaptive.Auto{}, adaptive.Limits{Initial: 20, Min: 1, Max: 10_000})
}

// against plays rounds at the limit, of at most demand calls, against a dependency that serves
// slots calls at once in the given time. It returns the limit of each round.
func (d *driver) against(rounds, demand, slots int, service time.Duration) (limits []int) {
	for range rounds {
		n := min(d.Limit, demand)
		limits = append(limits, d.Limit)
		d.round(n, demand-n, service*time.Duration(max(n, slots))/time.Duration(slots), adaptive.Answered)
	}
	return limits
}

// share is the part of limits that lies from lo to hi.
func share(limits []int, lo, hi int) (s float64) {
	for _, limit := range limits {
		if limit >= lo && limit <= hi {
			s += 1 / float64(len(limits))
		}
	}
	return s
}

func TestAutoSettlesJustAboveCapacity(t *testing.T) {
	for _, c := range []struct {
		name  string
		calm  int // calls before the overload
		slots int
	}{{"warm", 240, 50}, {"cold", 0, 50}, {"cold and already too high", 0, 5}} {
		t.Run(c.name, func(t *testing.T) {
			d := driveAuto(t)
			d.idle(c.calm, 40*ms)
			limits := d.against(600, 500, c.slots, 40*ms)[100:]
			if s := share(limits, c.slots, c.slots*6/5); s < 0.85 {
				t.Errorf("within a fifth above %d for %.0f%% of the time: %v", c.slots, 100*s, limits)
			}
			if d.Baseline != 40*ms {
				t.Errorf("baseline %v, want 40ms", d.Baseline)
			}
		})
	}
}

func TestAutoTrustsAYoungBaselineOnceALighterLoadIsNoFaster(t *testing.T) {
	d := driveAuto(t)
	d.against(6, 18, 20, 40*ms)
	if limits := d.against(10, 500, 20, 40*ms); share(limits, 1, 19) > 0.25 {
		t.Errorf("limits %v, want one window of two rounds below capacity", limits)
	}
}

func TestAutoReturnsStraightToCapacityFromADeepProbe(t *testing.T) {
	d := driveAuto(t)
	limits := d.against(100, 500, 16, 40*ms)
	lowest := slices.Index(limits, slices.Min(limits))
	if next := slices.IndexFunc(limits[lowest:], func(l int) bool { return l > limits[lowest] }); limits[lowest+next] < 16 {
		t.Errorf("limits %v, want the capacity after the lowest", limits)
	}
}

func TestAutoFollowsCapacityDownAndUp(t *testing.T) {
	d := driveAuto(t)
	d.idle(240, 40*ms)
	for _, slots := range []int{60, 10, 200} {
		if limits := d.against(200, 1000, slots, 40*ms)[60:]; share(limits, slots, slots*5/4) < 0.8 {
			t.Errorf("at %d slots: %v", slots, limits)
		}
	}
}

func TestAutoTakesSlownessThatIsNotOursAsNormal(t *testing.T) {
	d := driveAuto(t)
	d.against(50, 30, math.MaxInt32, 40*ms)
	limits := d.against(30, 150, math.MaxInt32, 200*ms)
	if d.Baseline != 200*ms || d.Limit < 150 || d.Patience != 0 {
		t.Errorf("baseline %v and patience %v after limits %v", d.Baseline, d.Patience, limits)
	}
}

// One call's worth of queue is always tolerated, so at a load of 1 no slowness looks like too much.
func TestAutoDoesNotConfirmAStaleBaselineAtItsLowestLimit(t *testing.T) {
	d := driveAuto(t)
	d.idle(240, 40*ms)
	d.against(4, 100, 1, 55*ms)
	if limits := d.against(400, 100, 1, 55*ms); d.Baseline != 55*ms {
		t.Errorf("baseline %v after limits %v", d.Baseline, limits)
	}
}

func TestAutoEndsAProbeAlthoughLatencyNeverSettles(t *testing.T) {
	d := driveAuto(t)
	d.idle(240, 40*ms)
	for range 1000 {
		latency := 200 * ms // unlike the last window
		if d.Latency > 150*ms {
			latency = 100 * ms
		}
		if d.against(1, 100, math.MaxInt32, latency); d.Baseline != 40*ms {
			return
		}
	}
	t.Errorf("still probing, at a limit of %d", d.Limit)
}

func TestAutoDoesNotTakeARunOfSlowCallsAmongFastOnesForAQueue(t *testing.T) {
	d := driveAuto(t)
	d.idle(240, 40*ms)
	for i := range 24 {
		latency := time.Second
		if i%8 < 3 {
			latency = 40 * ms
		}
		d.round(1, 1, latency, adaptive.Answered)
	}
	if d.Limit < 20 || d.Latency <= 40*ms {
		t.Errorf("limit %d after a window at %v", d.Limit, d.Latency)
	}
}

func TestAutoHoldsARestoredLimitForAWindow(t *testing.T) {
	d := driveAuto(t)
	d.against(50, 30, math.MaxInt32, 40*ms)
	for range 30 {
		if d.against(1, 150, math.MaxInt32, 200*ms); d.Baseline == 200*ms {
			break
		}
	}
	restored := d.Limit
	if d.observe(adaptive.Event{Kind: adaptive.Blocked}); d.Reason != adaptive.ReasonRestored || d.Limit != restored {
		t.Errorf("limit %d (%s), want %d as restored", d.Limit, d.Reason, restored)
	}
}

func TestAutoCutsNothingWhileEveryCallerFits(t *testing.T) {
	d := driveAuto(t)
	d.against(50, 15, math.MaxInt32, 40*ms)
	before := d.Limit
	if limits := d.against(100, 15, math.MaxInt32, 70*ms); share(limits, before, before) < 0.999 {
		t.Errorf("limits %v, want %d throughout", limits, before)
	}
	if d.Baseline != 70*ms {
		t.Errorf("baseline %v after a long steady stretch at 70ms", d.Baseline)
	}
}

func TestAutoKeepsItsBaselineThroughTimeouts(t *testing.T) {
	d := driveAuto(t)
	d.idle(240, 40*ms)
	if d.round(4, 0, time.Minute, adaptive.Overloaded); d.Limit >= 20 || d.Baseline != 40*ms {
		t.Errorf("limit %d and baseline %v", d.Limit, d.Baseline)
	}
	if d.idle(24, 40*ms); d.Limit != 20 {
		t.Errorf("limit %d once answers are back, want 20", d.Limit)
	}
}

func TestAutoKeepsAKnownCapacityThroughAnOutage(t *testing.T) {
	d := driveAuto(t)
	d.against(200, 100, 4, 40*ms)
	d.saturate(100, time.Minute, adaptive.Overloaded)
	if d.observe(adaptive.Event{Kind: adaptive.Reset}); d.Limit < 2 || d.Limit > 6 {
		t.Errorf("limit %d after the reset, want about 4", d.Limit)
	}
}

func TestAutoTestsAYoungBaselineBeforeItClimbsOutOfAnOutage(t *testing.T) {
	d := driveAuto(t)
	d.against(2, 20, 2, 40*ms) // the baseline includes our own queue
	d.observe(adaptive.Event{Kind: adaptive.Reset})
	if limits := d.against(40, 500, 2, 40*ms); slices.Max(limits) > 20 || d.Baseline != 40*ms {
		t.Errorf("baseline %v after limits %v", d.Baseline, limits)
	}
}

func TestAutoGrowsAfterOneFreakAnswer(t *testing.T) {
	d := driveAuto(t)
	d.idle(1, ms)
	rng := rand.New(rand.NewPCG(1, 1))
	for range 6 {
		first, n := d.calls+1, d.Limit
		for range n {
			d.calls++
			d.observe(adaptive.Event{Kind: adaptive.Started, Call: d.calls, InFlight: n, Queued: 1})
		}
		start := d.now
		for rank, i := range rng.Perm(n) {
			latency := time.Duration(float64(200*ms) * math.Pow(100, float64(rank)/float64(n)))
			d.now = start.Add(latency)
			d.observe(adaptive.Event{Kind: adaptive.Finished, Call: first + uint64(i), Outcome: adaptive.Answered, Latency: latency, InFlight: n, Queued: 1})
		}
	}
	if d.Limit < 200 {
		t.Errorf("limit %d on healthy answers of 0.2 to 20 s", d.Limit)
	}
}

func TestAutoReplicasProbeTogether(t *testing.T) {
	// probeTimes returns when the routine probes of a replica that starts after offset begin.
	probeTimes := func(offset time.Duration) (times []time.Time) {
		d := driveAuto(t)
		d.now = d.now.Add(offset)
		d.against(600, 100, 16, 40*ms)
		for range 1500 {
			before := d.Reason
			if d.against(1, 100, 16, 40*ms); d.Reason == adaptive.ReasonProbe && before != d.Reason {
				times = append(times, d.now)
			}
		}
		return times
	}
	a, b := probeTimes(0), probeTimes(3300*ms)
	together := 0
	for _, at := range a {
		for _, bt := range b {
			if at.Sub(bt).Abs() < 100*ms {
				together++
			}
		}
	}
	if len(a) < 3 || together < len(a)-1 {
		t.Errorf("%d of %d probes coincide", together, len(a))
	}
}

func TestAutoLetsInAStreamButNotABurstBeforeAnyAnswer(t *testing.T) {
	admitted := func(callers int, gap time.Duration) int {
		d := driveAuto(t)
		for range callers {
			if int(d.calls) == d.Limit {
				d.observe(adaptive.Event{Kind: adaptive.Blocked, InFlight: d.Limit})
			}
			if int(d.calls) < d.Limit {
				d.calls++
				d.observe(adaptive.Event{Kind: adaptive.Started, Call: d.calls, InFlight: int(d.calls)})
			}
			d.now = d.now.Add(gap)
		}
		return int(d.calls)
	}
	if n := admitted(500, 0); n != 20 {
		t.Errorf("%d of a burst admitted, want 20", n)
	}
	if n := admitted(500, 5*ms); n != 500 {
		t.Errorf("%d of a stream of 500 admitted", n)
	}
	if n := admitted(5000, 5*ms); n != 1000 {
		t.Errorf("%d admitted with no answer at all, want 1000", n)
	}
}

func TestAutoIsNotMisledByPauses(t *testing.T) {
	d := driveAuto(t)
	start := d.now
	for call := range uint64(24) {
		d.observe(adaptive.Event{Kind: adaptive.Started, Call: call + 1, InFlight: 20})
	}
	// The slow calls end first, because the fast ones spend longer in time that is left out.
	for call := range uint64(24) {
		d.now = start.Add(time.Second + time.Duration(call)*ms)
		latency := []time.Duration{100 * ms, 10 * ms}[call/12]
		d.observe(adaptive.Event{Kind: adaptive.Finished, Call: call + 1, Outcome: adaptive.Answered, Latency: latency, InFlight: 20})
	}
	if d.Baseline != 10*ms {
		t.Errorf("baseline %v, want the faster half's 10ms", d.Baseline)
	}
}

func TestAutoRecoversOnCallsThatAreNotSamples(t *testing.T) {
	d := driveAuto(t)
	d.saturate(200, time.Minute, adaptive.Overloaded)
	if d.saturate(300, ms, adaptive.Ignored); d.Limit != 20 {
		t.Errorf("limit %d once the failures have stopped, want 20", d.Limit)
	}
}
