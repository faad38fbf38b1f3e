// Package priority carries a call's priority in its context, so that adaptive.WithPriority reaches
// the queues of packages that do not import adaptive.
package priority

import "context"

// The priorities, of which adaptive.Priority is the public type.
const (
	Low = iota - 1
	Default
	High
)

type key struct{}

// With returns a context whose calls have priority p, or the nearest one that exists.
func With(ctx context.Context, p int8) context.Context {
	return context.WithValue(ctx, key{}, min(max(p, Low), High))
}

// From returns the priority set by [With], or Default.
func From(ctx context.Context) int8 {
	p, _ := ctx.Value(key{}).(int8)
	return p
}
