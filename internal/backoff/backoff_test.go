package backoff

import (
	"math"
	"testing"
	"time"
)

func TestDelayDoublesUpToItsLimit(t *testing.T) {
	for n, want := range map[int]time.Duration{-1: 3, 0: 3, 1: 3, 2: 6, 3: 12, 4: 20} {
		if got := Nth(n, 3, 20); got != want {
			t.Errorf("delay %d is %v, want %v", n, got, want)
		}
	}
}

func TestDelayNeverOverflows(t *testing.T) {
	for _, n := range []int{35, 64, 65, math.MaxInt} {
		if got := Nth(n, time.Second, math.MaxInt64); got != math.MaxInt64 {
			t.Errorf("delay %d is %v", n, got)
		}
	}
}
