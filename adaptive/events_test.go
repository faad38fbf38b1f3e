package adaptive_test

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/adaptive"
)

func TestAIMDCutsOnceForEachCallThatIsSlowOrBreaksOff(t *testing.T) {
	for name, play := range map[string]func(*adaptive.Limiter, *adaptive.Permit){
		"slow": func(_ *adaptive.Limiter, p *adaptive.Permit) {
			time.Sleep(time.Minute)
			p.Release(adaptive.Answered)
		},
		"slow after a pause": func(l *adaptive.Limiter, p *adaptive.Permit) {
			p.Pause()
			time.Sleep(time.Minute)
			l.Stats() // looks at the call's age, as any other caller would
			p.Resume()
			time.Sleep(time.Minute)
			p.Release(adaptive.Overloaded)
		},
		"a long stream that breaks off": func(_ *adaptive.Limiter, p *adaptive.Permit) {
			p.Report(adaptive.Answered)
			time.Sleep(time.Minute)
			p.Release(adaptive.Overloaded)
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			l := newLimiter(t, adaptive.Config{Algorithm: adaptive.AIMD{Backoff: 0.5}, Initial: 16})
			if play(l, hold(t, l, 1)[0]); l.Stats().Limit != 8 {
				t.Errorf("%s: limit %d, want 8", name, l.Stats().Limit)
			}
		})
	}
}

func TestTheLargestLimitDoesNotOverflow(t *testing.T) {
	forEachAlgorithm(t, func(t *testing.T, a adaptive.Algorithm) {
		d := drive(t, a, adaptive.Limits{Initial: math.MaxInt, Min: 1, Max: math.MaxInt})
		if d.idle(20, ms); d.Limit < math.MaxInt/4 {
			t.Errorf("limit %d", d.Limit)
		}
	})
}

func TestAutoStopsWaitingForAStragglerOnceItIsOvertaken(t *testing.T) {
	d := drive(t, adaptive.Auto{}, adaptive.Limits{Initial: 20, Min: 1, Max: 100})
	d.calls++
	d.observe(adaptive.Event{Kind: adaptive.Started, Call: d.calls, InFlight: 1})
	d.now = d.now.Add(24 * time.Hour)
	d.saturate(50, ms, adaptive.Ignored)
	if d.saturate(5000, ms, adaptive.Answered); d.Baseline != ms {
		t.Errorf("baseline %v, want 1ms", d.Baseline)
	}
}
