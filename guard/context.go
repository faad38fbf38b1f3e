package guard

import (
	"cmp"
	"context"
	"time"

	"github.com/weir/weir/internal/check"
	"github.com/weir/weir/internal/ctxkey"
)

// options are the settings that one call overrides. They share a context value, so that a call
// looks them all up at once.
type options struct {
	key, route     string
	mode           *Mode
	maxAttempts    *int
	attemptTimeout *time.Duration
	repeatable     *bool
	cost           *int

	attempt int // see [AttemptNumber]
}

var (
	optionsKey ctxkey.Key[*options]
	noOptions  options
)

func optionsFrom(ctx context.Context) *options {
	if o := optionsKey.From(ctx); o != nil {
		return o
	}
	return &noOptions
}

func withOption(ctx context.Context, set func(*options)) context.Context {
	o := *optionsFrom(ctx)
	set(&o)
	return optionsKey.With(ctx, &o)
}

// validate reports the first override that is out of range.
func (o *options) validate() error {
	mode, attempts := valueOr(o.mode, Protect), valueOr(o.maxAttempts, 1)
	return cmp.Or(
		check.That(mode.valid(), "the mode given to WithMode", mode, modeNames),
		check.That(attempts >= 1, "the number given to WithMaxAttempts", attempts, "at least 1"),
		check.NotNegative("the duration given to WithAttemptTimeout", valueOr(o.attemptTimeout, 0)),
		check.NotNegative("the number given to WithCost", valueOr(o.cost, 0)),
	)
}

// valueOr returns the override if there is one.
func valueOr[T any](override *T, otherwise T) T {
	if override != nil {
		return *override
	}
	return otherwise
}

// WithKey sends calls made with the returned context to the dependency named key, whatever
// their adapter would choose. [Do] takes it only if its own key is empty.
// The key appears in errors, logs and metrics, so keep secrets out of it.
func WithKey(ctx context.Context, key string) context.Context {
	return withOption(ctx, func(o *options) { o.key = key })
}

// WithMode overrides [Config.Mode] for calls made with the returned context. A guard that
// is set to [Observe] ignores it, so that a rollout enforces nothing.
func WithMode(ctx context.Context, mode Mode) context.Context {
	return withOption(ctx, func(o *options) { o.mode = &mode })
}

// WithMaxAttempts overrides Config.Retry.MaxAttempts for calls made with the returned context.
// One attempt means no retries.
func WithMaxAttempts(ctx context.Context, n int) context.Context {
	return withOption(ctx, func(o *options) { o.maxAttempts = &n })
}

// WithAttemptTimeout overrides [Config.AttemptTimeout] for calls made with the returned
// context. Zero means no timeout.
func WithAttemptTimeout(ctx context.Context, d time.Duration) context.Context {
	return withOption(ctx, func(o *options) { o.attemptTimeout = &d })
}

// WithRepeatable says whether calls made with the returned context are safe to repeat. It
// outranks what their adapter would take them for.
func WithRepeatable(ctx context.Context, safe bool) context.Context {
	return withOption(ctx, func(o *options) { o.repeatable = &safe })
}

// WithCost says how many tokens each call made with the returned context spends of the
// dependency's quota. It outranks any estimate.
func WithCost(ctx context.Context, tokens int) context.Context {
	return withOption(ctx, func(o *options) { o.cost = &tokens })
}

// WithRoute names the kind of call that [Do] makes with the returned context, such as a query's
// name, so that one broken kind can be set apart from the rest. The name appears in logs and pages.
func WithRoute(ctx context.Context, name string) context.Context {
	return withOption(ctx, func(o *options) { o.route = name })
}
