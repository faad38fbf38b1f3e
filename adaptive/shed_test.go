package adaptive_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/adaptive"
)

// flood sends a caller every 10 ms.
func (l *line) flood(callers int, p adaptive.Priority) {
	for range callers {
		l.join("", p, l.Acquire)
		time.Sleep(10 * ms)
	}
}

func TestOverloadShedsAFloodOfAnyPriority(t *testing.T) {
	for _, p := range []adaptive.Priority{adaptive.Low, adaptive.Default, adaptive.High} {
		inLine(t, adaptive.Config{}, 100*ms, func(t *testing.T, l *line) {
			if l.flood(100, p); l.Stats().Refused < 50 {
				t.Errorf("%v: %d of 100 refused", p, l.Stats().Refused)
			}
		})
	}
}

func TestABurstThatDrainedDoesNotExcuseAFlood(t *testing.T) {
	inLine(t, adaptive.Config{}, 100*ms, func(t *testing.T, l *line) {
		l.join("", adaptive.Low, l.Acquire) // keeps the queue from emptying
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		for range 200 {
			l.callers.Go(func() { _, _ = l.Acquire(ctx) })
		}
		time.Sleep(2 * time.Second)
		if l.flood(100, adaptive.Default); l.Stats().Refused < 50 {
			t.Errorf("%d of 100 refused", l.Stats().Refused)
		}
	})
}

func TestAStaleViewOfOverloadDoesNotOutlastTheTraffic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.Config{Algorithm: &fixed{Decision: adaptive.Decision{Limit: 1, Patience: time.Hour}}, MaxWait: ms})
		p := hold(t, l, 1)[0]
		if _, _ = l.Acquire(t.Context()); !l.Stats().Overloaded {
			t.Fatal("not overloaded while full")
		}
		if p.Release(adaptive.Ignored); l.Stats().Overloaded {
			t.Error("overloaded while idle")
		}
	})
}
