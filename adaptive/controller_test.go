package adaptive_test

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/adaptive"
)

const ms = time.Millisecond

var algorithms = map[string]adaptive.Algorithm{
	"Auto":      adaptive.Auto{},
	"Vegas":     adaptive.Vegas{},
	"AIMD":      adaptive.AIMD{Target: 100 * ms},
	"Gradient2": adaptive.Gradient2{},
}

func forEachAlgorithm(t *testing.T, test func(*testing.T, adaptive.Algorithm)) {
	t.Helper()
	for name, algorithm := range algorithms {
		t.Run(name, func(t *testing.T) { test(t, algorithm) })
	}
}

// A driver feeds a controller rounds of calls that start together and take equally long.
type driver struct {
	adaptive.Decision
	controller adaptive.Controller
	now        time.Time
	calls      uint64
}

func drive(t *testing.T, a adaptive.Algorithm, l adaptive.Limits) *driver {
	t.Helper()
	c, err := a.NewController(l)
	if err != nil {
		t.Fatal(err)
	}
	return &driver{Decision: adaptive.Decision{Limit: l.Initial}, controller: c, now: time.Unix(1_800_000_000, 0)}
}

func (d *driver) observe(e adaptive.Event) { d.Decision = d.controller.Observe(d.now, e) }

// round plays n calls, while queued others wait.
func (d *driver) round(n, queued int, latency time.Duration, outcome adaptive.Outcome) {
	first := d.calls + 1
	for range n {
		d.calls++
		d.observe(adaptive.Event{Kind: adaptive.Started, Call: d.calls, InFlight: n, Queued: queued})
	}
	d.now = d.now.Add(latency)
	for call := first; call <= d.calls; call++ {
		e := adaptive.Event{Call: call, Latency: latency, InFlight: n, Queued: queued, MeanHold: latency}
		if d.AgeAfter > 0 && latency > d.AgeAfter {
			e.Kind = adaptive.Aged
			d.observe(e)
		}
		e.Kind, e.Outcome = adaptive.Finished, outcome
		d.observe(e)
	}
}

// saturate plays at least n calls with the limit full and callers waiting.
func (d *driver) saturate(n int, latency time.Duration, outcome adaptive.Outcome) {
	for end := d.calls + uint64(n); d.calls < end; {
		d.round(min(d.Limit, int(end-d.calls)), 1, latency, outcome)
	}
}

// idle plays n calls one at a time, which teaches a baseline.
func (d *driver) idle(n int, latency time.Duration) {
	for range n {
		d.round(1, 0, latency, adaptive.Answered)
	}
}

func TestEveryControllerMovesTheRightWay(t *testing.T) {
	const initial = 40
	answered, overloaded := adaptive.Answered, adaptive.Overloaded
	for _, c := range []struct {
		name   string
		play   func(*driver)
		lo, hi int
		reason adaptive.Reason
	}{
		{"grows while full and fast", func(d *driver) { d.saturate(200, 40*ms, answered) }, initial + 1, 100, ""},
		{"stops at the maximum", func(d *driver) { d.saturate(5000, 40*ms, answered) }, 100, 100, ""},
		{"does not grow while under half is used", func(d *driver) {
			for range 100 {
				d.round(initial/2-1, 0, 40*ms, answered)
			}
		}, initial, initial, ""},
		{"falls on latency", func(d *driver) { d.saturate(initial, 400*ms, answered) }, 3, initial - 1, adaptive.ReasonLatency},
		{"falls on overload", func(d *driver) { d.saturate(initial, 40*ms, overloaded) }, 3, initial - 1, adaptive.ReasonOverload},
		{"stops at the minimum", func(d *driver) { d.saturate(2000, 40*ms, overloaded) }, 3, 3, adaptive.ReasonOverload},
		{"learns nothing from ignored calls", func(d *driver) { d.saturate(500, 40*ms, adaptive.Ignored) }, initial, initial, ""},
		{"starts again after a reset", func(d *driver) {
			d.saturate(2000, 40*ms, overloaded)
			d.observe(adaptive.Event{Kind: adaptive.Reset})
		}, initial, initial, adaptive.ReasonReset},
	} {
		t.Run(c.name, func(t *testing.T) {
			forEachAlgorithm(t, func(t *testing.T, a adaptive.Algorithm) {
				d := drive(t, a, adaptive.Limits{Initial: initial, Min: 3, Max: 100})
				d.idle(240, 40*ms)
				c.play(d)
				if d.Limit < c.lo || d.Limit > c.hi || d.Reason != cmp.Or(c.reason, d.Reason) {
					t.Errorf("limit %d because %q, want %d to %d because %q", d.Limit, d.Reason, c.lo, c.hi, c.reason)
				}
			})
		})
	}
}

func TestWindowedControllersWaitForEnoughSamples(t *testing.T) {
	for _, name := range []string{"Auto", "Vegas", "Gradient2"} {
		for _, outcome := range []adaptive.Outcome{adaptive.Answered, adaptive.Overloaded} {
			d := drive(t, algorithms[name], adaptive.Limits{Initial: 10, Min: 1, Max: 100})
			d.idle(240, 40*ms)
			if d.round(10, 0, 900*ms, outcome); d.Limit != 10 {
				t.Errorf("%s moved to %d on 10 calls with outcome %d", name, d.Limit, outcome)
			}
		}
	}
}

var vegasWindows = []time.Duration{42 * ms, 45 * ms, 120 * ms, 130 * ms, 45 * ms}

func TestVegasFollowsTheTextbook(t *testing.T) {
	d := drive(t, adaptive.Vegas{}, adaptive.Limits{Initial: 10, Min: 1, Max: 100})
	d.idle(20, 40*ms)
	var limits []int
	for _, latency := range vegasWindows {
		d.saturate(20, latency, adaptive.Answered)
		limits = append(limits, d.Limit)
	}
	if want := []int{11, 12, 8, 5, 6}; !slices.Equal(limits, want) {
		t.Errorf("limits %v, want %v", limits, want)
	}
}

func TestAutoMovesInTheSameDirectionsAsVegas(t *testing.T) {
	d := drive(t, adaptive.Auto{}, adaptive.Limits{Initial: 10, Min: 1, Max: 100})
	d.idle(240, 40*ms)
	limits := []int{d.Limit}
	var directions []int
	for _, latency := range vegasWindows {
		for before := d.Latency; d.Latency == before; { // one of its own windows
			d.round(d.Limit, 1, latency, adaptive.Answered)
		}
		directions = append(directions, cmp.Compare(d.Limit, limits[len(limits)-1]))
		limits = append(limits, d.Limit)
	}
	if want := []int{1, 1, -1, -1, 1}; !slices.Equal(directions, want) {
		t.Errorf("limits %v, want directions %v", limits, want)
	}
}

func TestAIMDCutsOnceForACallThatIsStillRunning(t *testing.T) {
	d := drive(t, adaptive.AIMD{Target: time.Second}, adaptive.Limits{Initial: 20, Min: 1, Max: 100})
	d.observe(adaptive.Event{Kind: adaptive.Aged, Call: 1, Latency: 1100 * ms, InFlight: 20})
	if d.Limit != 18 {
		t.Errorf("limit %d while the call runs, want 18", d.Limit)
	}
	d.observe(adaptive.Event{Kind: adaptive.Finished, Call: 1, Outcome: adaptive.Overloaded, Latency: time.Minute, InFlight: 20})
	if d.Limit != 18 {
		t.Errorf("limit %d after it timed out, want 18", d.Limit)
	}
	d.observe(adaptive.Event{Kind: adaptive.Finished, Call: 2, Outcome: adaptive.Answered, Latency: time.Second, InFlight: 9})
	if d.Limit != 19 {
		t.Errorf("limit %d after a fast call, want 19", d.Limit)
	}
}

func TestASharpCutLeavesALimitOfOne(t *testing.T) {
	d := drive(t, adaptive.AIMD{Backoff: 0.4}, adaptive.Limits{Initial: 1, Min: 1, Max: 10})
	if d.round(1, 0, ms, adaptive.Overloaded); d.Limit != 1 {
		t.Errorf("limit %d, want 1", d.Limit)
	}
}

func TestGradient2FollowsItsFormula(t *testing.T) {
	d := drive(t, adaptive.Gradient2{}, adaptive.Limits{Initial: 100, Min: 1, Max: 1000})
	d.idle(20, 40*ms)
	d.round(20, 0, 400*ms, adaptive.Answered)
	if want := 92; d.Limit != want { // 0.8 × 100 + 0.2 × (0.5 × 100 + √100)
		t.Errorf("limit %d, want %d", d.Limit, want)
	}
}

func TestBadAlgorithmSettingsAreNamed(t *testing.T) {
	ok := adaptive.Limits{Initial: 1, Min: 1, Max: 1}
	for _, backoff := range []float64{-1, 1, math.NaN()} {
		if _, err := (adaptive.AIMD{Backoff: backoff}).NewController(ok); err == nil || !strings.Contains(err.Error(), "AIMD.Backoff") {
			t.Errorf("Backoff %v: error %v", backoff, err)
		}
	}
	forEachAlgorithm(t, func(t *testing.T, a adaptive.Algorithm) {
		if _, err := a.NewController(adaptive.Limits{}); err == nil || !strings.Contains(err.Error(), "Limits.Min") {
			t.Errorf("empty Limits: error %v", err)
		}
	})
}
