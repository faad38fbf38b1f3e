package retryafter

import (
	"math"
	"testing"
	"time"
)

func TestJitterOnlyLengthensAWaitAndIsBounded(t *testing.T) {
	for wait, want := range map[time.Duration][2]int64{
		-time.Second: {1, 1}, 0: {1, 1}, 2500 * time.Millisecond: {3, 3}, 40 * time.Second: {40, 48},
		time.Hour: {3600, 3660}, math.MaxInt64: {9223372037, 9223372037},
	} {
		for range 1000 {
			if got := AtLeast(wait); got < want[0] || got > want[1] {
				t.Fatalf("a wait of %v gave %d s, want %d to %d", wait, got, want[0], want[1])
			}
		}
	}
}
