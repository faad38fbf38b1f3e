package transport

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"time"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/breaker"
	"github.com/weir/weir/bulkhead"
	"github.com/weir/weir/ratelimit"
	"github.com/weir/weir/retrybudget"
)

// errStartOver sends a call back to the first stage of its attempt, because what it waited for at
// a later one has outdated the earlier answers.
var errStartOver = errors.New("transport: start over")

// enter admits the first attempt.
func (c *call) enter() error {
	var err error
	if c.ctx.Err() != nil {
		err = context.Cause(c.ctx)
	} else {
		err = c.gate(StageBulkhead, c.enterBulkhead)
	}
	if c.slot == (bulkhead.Permit{}) {
		c.dep.counts.slotless.Add(1)
	}
	if err != nil {
		return err
	}
	if err := c.gate(StageRetry, c.chargeSDKRetry); err != nil {
		return err
	}
	return c.admit()
}

// admit takes what one attempt needs. If it fails, the call holds none of it and has spent no quota.
func (c *call) admit() error {
	paid := false
	for {
		err := c.tryAdmit(&paid)
		if err == nil {
			return nil
		}
		if c.endAttempt(); !errors.Is(err, errStartOver) {
			return err
		}
	}
}

// tryAdmit asks the breaker twice: first so that nobody queues for a dead dependency, and last so
// that a call which queued does not go out after it opened. Config.RateLimit comes late because it
// gives no refunds; paid carries that over to the next try.
func (c *call) tryAdmit(paid *bool) error {
	if err := c.gate(StageBreaker, c.checkBreaker); err != nil {
		return err
	}
	if err := c.gate(StagePace, c.takeTurn); err != nil {
		return err
	}
	if err := c.gate(StageLimiter, c.acquireLimiter); err != nil {
		return err
	}
	if c.turn.Stale() && c.mode != Observe {
		return errStartOver
	}
	if c.dep.cfg.RateLimit != nil && !*paid {
		tries := 0
		if err := c.gate(StagePace, func() error { tries++; return c.payRateLimit(paid) }); err != nil {
			return err
		}
		if tries > 1 {
			return errStartOver // a Batch call let go of its turn and its permit at the first failure
		}
	}
	return c.gate(StageBreaker, c.enterBreaker)
}

// gate passes one stage, and applies the call's mode to its refusal.
func (c *call) gate(stage Stage, pass func() error) error {
	if c.shadowed || !c.dep.cfg.enabled(stage) {
		return nil
	}
	for tries := 1; ; tries++ {
		err := pass()
		switch {
		case err == nil, errors.Is(err, errStartOver):
			return err
		case errors.Is(c.ctx.Err(), context.Canceled):
			return context.Cause(c.ctx)
		case c.mode == Observe:
			_ = c.refuse(stage, err)
			c.endAttempt()
			c.shadowed = true // the later stages would not have seen this call
			return nil
		case errors.Is(err, ratelimit.ErrCost):
			return err // the caller's mistake, which no wait would cure
		case c.mode != Batch || c.ctx.Err() != nil:
			return c.refuse(stage, err)
		}
		// Even the stage's queue is full, so wait outside it.
		_ = c.sleep(c.dep.cfg.Retry.Backoff.Delay(tries))
	}
}

// refuse counts and reports a stage's refusal.
func (c *call) refuse(stage Stage, err error) error {
	c.dep.counts.refused[bits.TrailingZeros8(uint8(stage))].Add(1)
	refusal := &RefusedError{
		Dependency: c.dep.key,
		Stage:      stage,
		RetryAfter: retryAfter(err),
		Err:        err,
		sentBefore: c.sentBefore(),
	}
	if sentinel := stage.sentinel(); !errors.Is(err, sentinel) {
		refusal.Err = fmt.Errorf("%w: %w", sentinel, err) // the deadline passed in its queue, say
	}
	if hook := c.dep.cfg.OnRefusal; hook != nil {
		hook(c.ctx, refusal)
	}
	return refusal
}

func retryAfter(err error) time.Duration {
	if open, ok := errors.AsType[*breaker.OpenError](err); ok {
		return open.RetryAfter
	}
	if paced, ok := errors.AsType[*ratelimit.PacedError](err); ok {
		return paced.RetryAfter
	}
	return time.Second // nobody knows when a permit will be free
}

func (s Stage) sentinel() error {
	switch s {
	case StageBulkhead:
		return bulkhead.ErrFull
	case StageRetry:
		return retrybudget.ErrExhausted
	case StageBreaker:
		return breaker.ErrOpen
	case StagePace:
		return ratelimit.ErrPaced
	default:
		return adaptive.ErrLimitExceeded
	}
}
