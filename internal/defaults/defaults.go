// Package defaults holds the defaults that both a stage and the transport apply, so that they agree.
package defaults

import "time"

const (
	// MaxAttempts is the most attempts of one call, the first included.
	MaxAttempts = 3

	// ServerWait is the longest wait asked for by a server that is slept through, or shared as a pause.
	ServerWait = time.Minute

	// LocalWait is the longest wait in a queue of our own.
	LocalWait = time.Minute

	// MaxKeys is how many dependencies have state of their own.
	MaxKeys = 10_000
)
