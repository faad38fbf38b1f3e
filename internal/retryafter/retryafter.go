// Package retryafter chooses the seconds in a server's Retry-After field. They are jittered, so that
// clients who were refused together do not all come back together.
package retryafter

import (
	"math"
	"math/rand/v2"
	"time"
)

// Unknown is for a server that cannot tell when it will have room.
func Unknown() int64 { return 5 + rand.Int64N(11) }

// AtLeast adds up to a fifth to a known wait, and at most a minute. The result is never 0.
func AtLeast(wait time.Duration) int64 {
	wait = max(wait, 1)
	return Seconds(wait + rand.N(min(wait/5, time.Minute, math.MaxInt64-wait)+1))
}

// Seconds rounds up, so that a client who waits that long is never early.
func Seconds(d time.Duration) int64 {
	if d <= 0 {
		return 0
	}
	return int64((d-1)/time.Second) + 1
}
