package soak

import (
	"context"
	"time"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/breaker"
	"github.com/weir/weir/bulkhead"
	"github.com/weir/weir/ratelimit"
	"github.com/weir/weir/retrybudget"
	"github.com/weir/weir/transport"
)

// patience is the length of the timeouts. A busy machine trips them on healthy calls too, which
// breaks no property.
const patience = 40 * time.Millisecond

// settings shrinks the waits to suit loopback, and keeps the limits from falling to where most
// calls would be refused: a refusal tests little.
func (r *run) settings() transport.Config {
	shared, err := ratelimit.New(ratelimit.Config{Algorithm: ratelimit.TokenBucket{Rate: 2000, Per: time.Second, Burst: 2}})
	if err != nil {
		r.t.Fatal(err)
	}
	return transport.Config{
		MaxKeys: 64,
		Retry:   retrybudget.Config{Backoff: retrybudget.Backoff{Base: time.Millisecond, Max: 5 * time.Millisecond}},
		Breaker: breaker.Config{MinOpen: 2 * time.Millisecond},
		Limiter: adaptive.Config{Min: callers / 2},
		Pace:    ratelimit.PacerConfig{MaxWait: patience, MaxPause: patience},
		Overrides: map[string]func(*transport.Config){
			string(strict): func(c *transport.Config) {
				c.StrictRetries, c.AttemptTimeout, c.StreamIdleTimeout = true, patience, patience
			},
			string(cramped): func(c *transport.Config) {
				c.Bulkhead = bulkhead.Config{MaxConcurrent: 4, MaxQueue: 2, MaxWait: patience}
				c.Limiter = adaptive.Config{Max: 3, MaxQueue: 1}
				c.RateLimit = shared
			},
			string(brittle): func(c *transport.Config) { c.Breaker.ConsecutiveFailures = 2 },
		},
		OnAttempt: func(ctx context.Context, a transport.Attempt) {
			r.tally.add("attempts, by verdict", a.Verdict.String())
			if a.Verdict == transport.Invalid { // every request is sound, so show what was blamed on one
				r.tally.add("attempts judged invalid", a.Err.Error())
			}
			if cancel, ok := ctx.Value(backoffKey{}).(func()); ok && a.Retry {
				cancel()
			}
		},
		OnBreakerChange: func(_ string, c breaker.Change) {
			if c.From == breaker.Closed {
				r.tally.add("breaker openings", string(c.Reason))
			}
		},
	}
}
