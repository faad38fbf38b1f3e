package transport

import (
	"context"
	"time"
)

// options are the settings that one request overrides. They share a context value, so that a call
// looks them all up at once.
type options struct {
	key            string
	mode           *Mode
	maxAttempts    *int
	attemptTimeout *time.Duration
	repeatable     *bool
	cost           *int
}

type optionsKey struct{}

var noOptions options

func optionsFrom(ctx context.Context) *options {
	if o, ok := ctx.Value(optionsKey{}).(*options); ok {
		return o
	}
	return &noOptions
}

func withOption(ctx context.Context, set func(*options)) context.Context {
	o := *optionsFrom(ctx)
	set(&o)
	return context.WithValue(ctx, optionsKey{}, &o)
}

// validate reports the first override that is out of range.
func (o *options) validate() error {
	switch {
	case o.mode != nil && !o.mode.valid():
		return rangeError("the mode given to WithMode", *o.mode, modeNames)
	case o.maxAttempts != nil && *o.maxAttempts < 1:
		return rangeError("the number given to WithMaxAttempts", *o.maxAttempts, "at least 1")
	case o.attemptTimeout != nil && *o.attemptTimeout < 0:
		return rangeError("the duration given to WithAttemptTimeout", *o.attemptTimeout, "at least 0")
	case o.cost != nil && *o.cost < 0:
		return rangeError("the number given to WithCost", *o.cost, "at least 0")
	}
	return nil
}

// valueOr returns the override if there is one.
func valueOr[T any](override *T, otherwise T) T {
	if override != nil {
		return *override
	}
	return otherwise
}

// WithKey sends requests made with the returned context to the dependency named key, whatever
// [Config.Key] says. The key appears in errors, logs and metrics, so keep secrets out of it.
func WithKey(ctx context.Context, key string) context.Context {
	return withOption(ctx, func(o *options) { o.key = key })
}

// WithMode overrides [Config.Mode] for requests made with the returned context. A transport that
// is set to [Observe] ignores it, so that a rollout enforces nothing.
func WithMode(ctx context.Context, mode Mode) context.Context {
	return withOption(ctx, func(o *options) { o.mode = &mode })
}

// WithMaxAttempts overrides Config.Retry.MaxAttempts for requests made with the returned context.
// One attempt means no retries.
func WithMaxAttempts(ctx context.Context, n int) context.Context {
	return withOption(ctx, func(o *options) { o.maxAttempts = &n })
}

// WithAttemptTimeout overrides [Config.AttemptTimeout] for requests made with the returned
// context. Zero means no timeout.
func WithAttemptTimeout(ctx context.Context, d time.Duration) context.Context {
	return withOption(ctx, func(o *options) { o.attemptTimeout = &d })
}

// WithRepeatable says whether requests made with the returned context are safe to repeat. It
// outranks their method, their idempotency key and [Config.Repeatable].
func WithRepeatable(ctx context.Context, safe bool) context.Context {
	return withOption(ctx, func(o *options) { o.repeatable = &safe })
}

// WithCost says how many tokens each request made with the returned context spends of the
// dependency's quota. It outranks [Config.Cost].
func WithCost(ctx context.Context, tokens int) context.Context {
	return withOption(ctx, func(o *options) { o.cost = &tokens })
}
