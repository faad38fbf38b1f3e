package adaptive

import "context"

// Priority orders the callers that wait for one limiter: the higher are served first and the
// lower are refused first.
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

type priorityKey struct{}

// WithPriority returns a context whose calls have priority p.
func WithPriority(ctx context.Context, p Priority) context.Context {
	return context.WithValue(ctx, priorityKey{}, min(max(p, Low), High))
}

// PriorityFrom returns the priority set by [WithPriority], or Default.
func PriorityFrom(ctx context.Context) Priority {
	p, _ := ctx.Value(priorityKey{}).(Priority)
	return p
}
