// Package backoff holds the arithmetic of a delay that doubles.
package backoff

import "time"

// Nth returns base × 2^(n-1) or limit, whichever is less. An n below 1 counts as 1.
func Nth(n int, base, limit time.Duration) time.Duration {
	// Shifting the limit down, unlike shifting the base up, cannot overflow.
	if doublings := max(n, 1) - 1; base <= limit>>doublings {
		return base << doublings
	}
	return limit
}
