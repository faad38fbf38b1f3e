package ratelimit

import (
	"math/rand/v2"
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
		if got := e.store.stats().Admitted; got != 10 {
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

func TestSlotsBehaveAsAMap(t *testing.T) {
	rng := rand.New(rand.NewPCG(6, 6))
	var s slots[uint64]
	model := map[uint64]bool{}
	for range 50_000 {
		// Few low bits, on both sides of 0, so that probes collide and wrap around.
		hash := (1+rng.Uint64N(12))<<32 + rng.Uint64N(16) - 8
		switch state := s.find(hash); {
		case (state != nil) != model[hash], state != nil && *state != hash:
			t.Fatalf("hash %#x: found %v, want held %v", hash, state, model[hash])
		case state == nil:
			s.add(hash, hash)
			model[hash] = true
		default:
			s.dropNear(hash, func(victim *uint64) bool {
				if rng.IntN(4) == 0 {
					delete(model, *victim)
				}
				return !model[*victim]
			})
		}
	}
	if s.used != len(model) {
		t.Errorf("%d used, want %d", s.used, len(model))
	}
}
