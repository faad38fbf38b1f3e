package guard

import (
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/breaker"
	"github.com/weir/weir/bulkhead"
	"github.com/weir/weir/internal/bridge"
	"github.com/weir/weir/internal/clock"
)

// Three of the stages' methods, less work that the guard has no need of. They are a speed trick,
// worth a twentieth of transport's BenchmarkCall.
var (
	// started is [adaptive.Permit.Started] and tryAcquireAt is [breaker.Breaker.TryAcquireAt], with
	// no time.Time between them.
	started      = bridge.Take[func(*adaptive.Permit) clock.Instant]()
	tryAcquireAt = bridge.Take[func(*breaker.Breaker, clock.Instant) (breaker.Permit, error)]()

	// releaseAlone is [bulkhead.Permit.Release] of a permit that no other goroutine knows of.
	releaseAlone = bridge.Take[func(*bulkhead.Permit)]()
)
