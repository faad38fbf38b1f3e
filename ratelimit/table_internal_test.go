package ratelimit

import (
	"testing"
	"time"
)

// Callers read the clock before they take the lock, so times do arrive out of order.
func TestAlternatingTimestampsEarnNothing(t *testing.T) {
	for _, a := range []Algorithm{
		TokenBucket{Rate: 10, Per: time.Second},
		FixedWindow{Rate: 10, Per: time.Second},
		SlidingLog{Rate: 10, Per: time.Second},
		SlidingCounter{Rate: 10, Per: time.Second},
	} {
		e, err := a.build(1)
		if err != nil {
			t.Fatal(err)
		}
		for i := range 1000 {
			e.store.take("k", time.Hour-time.Duration(i%2)*time.Second, 1, true)
		}
		if got := e.store.stats().Allowed; got != 10 {
			t.Errorf("%T admitted %d, want 10", a, got)
		}
	}
}

func TestASlidingLogReusesItsMemory(t *testing.T) {
	w := slidingLog{Rate: 100, Per: time.Second}
	var h history
	for i := range 100_000 {
		w.take(&h, time.Duration(i)*time.Millisecond, 1)
	}
	if cap(h.entries) > 4*w.Rate {
		t.Errorf("room for %d entries at a rate of %d", cap(h.entries), w.Rate)
	}
}
