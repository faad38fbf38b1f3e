package watch

import "github.com/weir/weir/internal/bridge"

// Expose lets other packages of this module get a V from a P, though P has no exported method for
// it. Call it from an init function.
func Expose[P, V any](view func(P) V) { bridge.Offer(view) }

// Open returns the V of part. It panics unless the part's package has called [Expose] for a V.
func Open[V, P any](part P) V { return bridge.Take[func(P) V]()(part) }

// Unanswered is the view of a limiter that counts the calls which wait for their dependency.
type Unanswered int
