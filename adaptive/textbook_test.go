package adaptive_test

import (
	"testing"

	"github.com/weir/weir/adaptive"
)

var wide = adaptive.Limits{Initial: 100, Min: 1, Max: 1000}

func TestOverloadShortensPatienceAndHealthEndsIt(t *testing.T) {
	forEachAlgorithm(t, func(t *testing.T, a adaptive.Algorithm) {
		d := drive(t, a, wide)
		d.idle(240, 40*ms)
		if d.saturate(100, 40*ms, adaptive.Overloaded); d.Patience == 0 {
			t.Error("callers wait without bound under overload")
		}
		if d.saturate(2000, 40*ms, adaptive.Answered); d.Patience != 0 {
			t.Errorf("patience %v when healthy", d.Patience)
		}
	})
}

func TestVegasHoldsWhileTheQueueIsBetweenItsBounds(t *testing.T) {
	d := drive(t, adaptive.Vegas{}, wide)
	d.idle(20, 98*ms)
	d.idle(20, 97*ms)
	if d.round(100, 1, 100*ms, adaptive.Answered); d.Limit != 100 || d.Baseline != 97*ms {
		t.Errorf("limit %d and baseline %v with a queue of 3, want 100 and the lowest latency", d.Limit, d.Baseline)
	}
}

func TestGradient2FollowsADriftingLatency(t *testing.T) {
	d := drive(t, adaptive.Gradient2{}, wide)
	d.idle(20, 40*ms)
	if d.idle(5000, 80*ms); d.Baseline < 79*ms {
		t.Errorf("baseline %v after a long stretch at 80ms", d.Baseline)
	}
}

func TestGradient2GrowsNoFasterForAFreakishlyFastBatch(t *testing.T) {
	usual, freak := drive(t, adaptive.Gradient2{}, wide), drive(t, adaptive.Gradient2{}, wide)
	usual.idle(20, 40*ms)
	freak.idle(20, 40*ms)
	usual.round(100, 1, 40*ms, adaptive.Answered)
	if freak.round(100, 1, ms, adaptive.Answered); freak.Limit != usual.Limit {
		t.Errorf("limit %d, want %d", freak.Limit, usual.Limit)
	}
}
