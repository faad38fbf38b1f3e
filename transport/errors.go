package transport

import (
	"context"
	"errors"
	"fmt"
	"time"
)

var (
	// ErrNotSent matches an error only if no attempt of the call can have reached the server. An
	// error that does not match it leaves the question open.
	ErrNotSent = errors.New("transport: request was not sent")

	// ErrAttemptTimeout means that no response headers came within [Config.AttemptTimeout].
	ErrAttemptTimeout error = timeoutError("transport: no response within the attempt timeout")

	// ErrStreamIdle means that a read of the response body got nothing within
	// [Config.StreamIdleTimeout].
	ErrStreamIdle error = timeoutError("transport: response body went silent")

	errNoURL         = errors.New("transport: request has no URL")
	errOverloadEvent = errors.New("transport: the stream reported overload")
	errNoResponse    = errors.New("transport: base transport returned neither a response nor an error")
)

// RefusedError is the error for a call that one of the transport's own stages turned away.
//
// With [errors.Is] it matches that stage's sentinel. It also matches [ErrNotSent], unless the
// request follows a redirect or is an SDK's retry, since something was sent before those.
type RefusedError struct {
	// Dependency is the key of the dependency.
	Dependency string
	// Stage is the stage that refused.
	Stage Stage
	// RetryAfter is how long to stay away. The breaker and the pacer know it; for the other
	// stages it is an estimate.
	RetryAfter time.Duration
	// Err is the stage's own error.
	Err error

	sentBefore bool
}

func (e *RefusedError) Error() string {
	return fmt.Sprintf("transport: call to %q refused, try again in %v: %v", e.Dependency, e.RetryAfter.Round(time.Millisecond), e.Err)
}

// Unwrap returns the stage's own error.
func (e *RefusedError) Unwrap() error { return e.Err }

// Is reports whether target is [ErrNotSent] and nothing was sent.
func (e *RefusedError) Is(target error) bool { return target == ErrNotSent && !e.sentBefore }

// Timeout reports whether the caller's deadline passed while it waited for the stage.
func (e *RefusedError) Timeout() bool { return errors.Is(e.Err, context.DeadlineExceeded) }

// Temporary reports true: a refusal says nothing about the request itself.
func (e *RefusedError) Temporary() bool { return true }

// provenError settles whether an error matches [ErrNotSent], and changes nothing else about it. It
// forwards Timeout and Temporary because *url.Error asks only the error that it wraps directly.
type provenError struct {
	err     error
	notSent bool
}

func (e provenError) Error() string { return e.err.Error() }

// Is and As stand in for Unwrap, which would let an inner transport's ErrNotSent, true of one
// attempt, pass for a statement about them all.
func (e provenError) Is(target error) bool {
	if target == ErrNotSent {
		return e.notSent
	}
	return errors.Is(e.err, target)
}

func (e provenError) As(target any) bool { return errors.As(e.err, target) }

func (e provenError) Timeout() bool {
	var t interface{ Timeout() bool }
	return errors.As(e.err, &t) && t.Timeout()
}

func (e provenError) Temporary() bool {
	var t interface{ Temporary() bool }
	return errors.As(e.err, &t) && t.Temporary()
}

// timeoutError is a timeout of the transport's own. Like those of net/http, it matches
// context.DeadlineExceeded.
type timeoutError string

func (e timeoutError) Error() string      { return string(e) }
func (timeoutError) Is(target error) bool { return target == context.DeadlineExceeded }
func (timeoutError) Timeout() bool        { return true }
func (timeoutError) Temporary() bool      { return true }

func rangeError[T any](what string, got T, want string) error {
	return fmt.Errorf("transport: %s is %v, must be %s", what, got, want)
}
