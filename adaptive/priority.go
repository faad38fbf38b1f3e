package adaptive

import (
	"context"

	"github.com/weir/weir/internal/priority"
)

// Priority orders the callers that wait: the higher are served first and the lower are refused
// first. Set it with [WithPriority].
type Priority int8

// The priorities. The zero value is Default.
const (
	Low Priority = iota - 1
	Default
	High
)

// String returns "low", "default" or "high".
func (p Priority) String() string {
	switch {
	case p < Default:
		return "low"
	case p > Default:
		return "high"
	}
	return "default"
}

// WithPriority returns a context whose calls have priority p. Everything in weir that serves by
// priority reads it: a [Limiter], a transport, an ingress limiter and a ratelimit.Pacer.
func WithPriority(ctx context.Context, p Priority) context.Context {
	return priority.With(ctx, int8(p))
}

// PriorityFrom returns the priority set by [WithPriority], or Default.
func PriorityFrom(ctx context.Context) Priority {
	return Priority(priority.From(ctx))
}
