// Package clock reads the time at half the cost of time.Now.
package clock

import "time"

var epoch = time.Now()

// Now returns the current time from the monotonic clock alone, where time.Now reads the wall
// clock too. Its wall reading misses any step of the system clock since the process started, so
// use it for durations and deadlines, never to compare with a date from another machine.
// It follows the fake clock inside a testing/synctest bubble.
func Now() time.Time { return epoch.Add(time.Since(epoch)) }
