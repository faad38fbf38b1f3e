package adaptive_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/adaptive"
)

// steeringAuto returns a controller that holds a dependency of 50 slots at its capacity, between probes.
func steeringAuto(t *testing.T) *driver {
	t.Helper()
	d := warmAuto(t)
	d.against(600, 500, 50, 40*ms)
	d.until(t, 500, 50, func() bool { return d.Reason == adaptive.ReasonRestored })
	return d
}

// until plays rounds of 40 ms until done.
func (d *driver) until(t *testing.T, demand, slots int, done func() bool) {
	t.Helper()
	for rounds := 0; !done(); rounds++ {
		if rounds == 1000 {
			t.Fatalf("still waiting at %+v", d.Decision)
		}
		d.against(1, demand, slots, 40*ms)
	}
}

// capped is like against, for a dependency that refuses the calls beyond slots and those that fail picks.
func (d *driver) capped(rounds, demand, slots int, fails func(int) bool) (limits []int) {
	for range rounds {
		n := min(d.Limit, demand)
		limits = append(limits, d.Limit)
		d.mixed(n, demand-n, adaptive.Overloaded, func(i int) bool { return fails(i) || i < n-slots })
	}
	return limits
}

var none = some(0, 1)

func TestAutoFindsACapAndFollowsItDown(t *testing.T) {
	d := warmAuto(t)
	for _, slots := range []int{60, 45} {
		if limits := d.capped(400, 80, slots, none)[100:]; share(limits, slots*9/10, slots*11/10) < 0.85 {
			t.Errorf("at a cap of %d: %v", slots, limits)
		}
	}
}

func TestAutoTakesErrorsThatAreNotOursAsNormal(t *testing.T) {
	for name, d := range map[string]*driver{"following": warmAuto(t), "steering": steeringAuto(t)} {
		limits := d.capped(600, 40, math.MaxInt32, some(3, 10))
		if share(limits[200:], 40, math.MaxInt32) < 0.8 {
			t.Errorf("%s: %v", name, limits)
		}
	}
}

func TestAutoChecksAgainWhileItTakesErrorsAsNormal(t *testing.T) {
	d := warmAuto(t)
	d.capped(200, 40, math.MaxInt32, some(3, 10))
	// As many calls fail as before, but now because of our load.
	if limits := d.capped(3000, 40, 28, none)[2000:]; share(limits, 25, 32) < 0.8 {
		t.Errorf("limits %v at a cap of 28", slices.Compact(limits))
	}
}

func TestAutoRestoresTheLimitOnlyAfterTwoWindowsThatAreNoBetter(t *testing.T) {
	d := warmAuto(t)
	d.against(50, 100, math.MaxInt32, 40*ms)
	before := d.Limit
	limits := d.against(10, 100, math.MaxInt32, 400*ms)
	lighter := slices.DeleteFunc(slices.Clone(limits), func(limit int) bool { return limit >= 100 })
	if len(lighter) < 2 || limits[slices.Index(limits, lighter[0])+len(lighter)] < before {
		t.Errorf("limits %v, want two or more lighter ones and then %d again", limits, before)
	}
}

func TestAutoIsImpatientOnlyWhileTheOverloadLasts(t *testing.T) {
	d := steeringAuto(t)
	if d.Patience < 20*ms || d.Patience > 80*ms {
		t.Errorf("patience %v at capacity, want about one call's time", d.Patience)
	}
	d.until(t, 100_000, math.MaxInt32, func() bool { return d.Patience == 0 })
}

func TestAutoIsPatientWithAWaitOfItsOwnMaking(t *testing.T) {
	d := warmAuto(t)
	if d.against(2, 15, math.MaxInt32, 400*ms); d.Limit >= 15 || d.Patience < 200*ms {
		t.Errorf("patience %v at a limit of %d, want several calls' time", d.Patience, d.Limit)
	}
}

func TestAutoForgetsACapacityThatIsNoLongerReached(t *testing.T) {
	d := steeringAuto(t)
	before := d.Limit
	if limits := d.against(50, 40, 50, 40*ms); slices.Max(limits) > before {
		t.Errorf("limits %v with nobody waiting", limits)
	}
	if d.against(500, 40, 50, 40*ms); d.Patience != 0 || !d.rises() {
		t.Errorf("still held at %+v", d.Decision)
	}
}

func TestAutoTrimsASmallQueueWithoutAProbe(t *testing.T) {
	d := steeringAuto(t)
	d.against(10, 500, 50, 40*ms)
	before := d.Limit
	if limits := d.against(10, 500, 48, 40*ms); d.Limit >= before || slices.Min(limits) < 48 {
		t.Errorf("limits %v at 48 slots", limits)
	}
}

func TestAutoLowersItsBaselineAtOnceWhenCallsGetFaster(t *testing.T) {
	d := steeringAuto(t)
	if d.against(10, 55, math.MaxInt32, 10*ms); d.Baseline > 15*time.Millisecond {
		t.Errorf("baseline %v, want about 10ms", d.Baseline)
	}
}

func TestAutoLeavesAProbeAtTheCapacityItFound(t *testing.T) {
	d := steeringAuto(t)
	d.until(t, 500, 20, func() bool { return d.Reason == adaptive.ReasonProbe })
	if d.until(t, 500, 20, func() bool { return d.Reason != adaptive.ReasonProbe }); d.Limit < 20 || d.Limit > 25 {
		t.Errorf("limit %d after a probe at 20 slots", d.Limit)
	}
}

func TestAutoStepsBackFromACapAtOnce(t *testing.T) {
	d := warmAuto(t)
	limits := d.capped(400, 80, 60, none)[100:]
	for i := range limits[:len(limits)-2] {
		if limits[i] > 60 && min(limits[i+1], limits[i+2]) >= limits[i] {
			t.Fatalf("limits %v at a cap of 60", limits[i:])
		}
	}
}

func TestAutoProbesWhenItsMinimumStopsTheCuts(t *testing.T) {
	d := drive(t, adaptive.Auto{}, adaptive.Limits{Initial: 50, Min: 48, Max: 200})
	d.idle(240, 40*ms)
	d.against(600, 500, 50, 40*ms)
	d.until(t, 500, 50, func() bool { return d.Reason == adaptive.ReasonRestored })
	if limits := d.against(25, 500, math.MaxInt32, 200*ms); d.Baseline != 200*ms {
		t.Errorf("baseline %v after limits %v", d.Baseline, limits)
	}
}
