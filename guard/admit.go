package guard

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/breaker"
	"github.com/weir/weir/bulkhead"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/ratelimit"
)

// errStartOver sends an attempt back to its first stage, because what it waited for at a later one
// has outdated the earlier answers.
var errStartOver = errors.New("guard: start over")

// enter admits a call and its first attempt.
func (c *Call) enter(a *Attempt) (err error) {
	if c.ctx.Err() != nil {
		err = context.Cause(c.ctx)
	} else {
		err = c.gate(StageBulkhead, func() error { return c.enterBulkhead(a) })
	}
	if a.held.place == (bulkhead.Permit{}) {
		c.dep.counts.placeless.Add(1)
	}
	if err == nil && c.Resent {
		err = c.gate(StageRetry, c.chargeResent)
	}
	if err == nil {
		err = c.admit(a)
	}
	if err != nil {
		c.retries.permit.Refund()
	}
	return err
}

// admit takes the permits of one attempt. If it fails, the attempt holds none and has spent no quota.
func (c *Call) admit(a *Attempt) error {
	if c.guard.endpoints.Load() != nil {
		return c.place(a)
	}
	return c.admitHere(a)
}

// admitHere is admit at the call's own dependency.
func (c *Call) admitHere(a *Attempt) error {
	for tries := 1; ; {
		c.lane = c.laneFor(c.dep)
		a.lane = c.lane
		err := c.tryAdmit(a)
		if c.stopTiming(); err == nil {
			return nil
		}
		c.endTrial(a.lane)
		if a.release(); errors.Is(err, errStartOver) {
			continue
		}
		if err = c.turnedAway(err, &tries); !errors.Is(err, errStartOver) {
			return err
		}
	}
}

// tryAdmit asks the breaker twice: first so that nobody waits for a dead dependency, and last so
// that a call which waited does not go out after it opened. The quota stage has two halves for a
// like reason: the shared half gives no refunds, so it is paid only by a call that has room.
func (c *Call) tryAdmit(a *Attempt) (err error) {
	if c.reach(StageBreaker) {
		err = c.checkBreaker(a)
	}
	if err == nil && a.lane.apart != nil && c.reach(StagePace) {
		err = c.passRoutePause(a)
	}
	if err == nil && c.reach(StagePace) {
		err = c.takeQuota(a)
	}
	if err == nil && c.dep.routes.watching.Load() && c.movedApart(a) {
		err = errStartOver
	}
	if err == nil && c.reach(StageLimiter) {
		err = c.enterLimiter(a)
	}
	if err == nil && c.reach(StagePace) {
		err = c.confirmQuota(a)
	}
	if err == nil && c.reach(StageBreaker) {
		err = c.enterBreaker(a)
	}
	return err
}

// reach notes that the call has come to a stage, and reports whether that applies to it.
func (c *Call) reach(s Stage) bool {
	if c.stage = s; c.cfg.OnEvent != nil {
		c.lap()
	}
	return (c.bypass|c.cfg.Disable)&s == 0
}

// gate passes a stage that stands alone.
func (c *Call) gate(stage Stage, pass func() error) error {
	for tries := 1; ; {
		var err error
		if c.reach(stage) {
			err = pass()
		}
		if c.stopTiming(); err == nil {
			return nil
		}
		if err = c.turnedAway(err, &tries); !errors.Is(err, errStartOver) {
			return err
		}
	}
}

// turnedAway applies the call's mode to a refusal by the stage that it has reached. It returns
// errStartOver if the call is to ask again, and nil if it is to go ahead all the same.
func (c *Call) turnedAway(err error, tries *int) error {
	switch {
	case errors.Is(c.ctx.Err(), context.Canceled):
		return context.Cause(c.ctx)
	case c.mode == Observe:
		_ = c.refuse(c.stage, err)
		c.bypass = allStages // the later stages would not have seen this call
		return nil
	case errors.Is(err, ratelimit.ErrCost):
		return err // the caller's mistake, which no wait would cure
	case c.mode != Batch || c.ctx.Err() != nil:
		return c.refuse(c.stage, err)
	}
	// Even the stage's line is full, so wait outside it.
	defer c.noteWait(c.stage, clock.Read())
	_ = c.sleep(c.cfg.Retry.Backoff.Delay(*tries))
	*tries++
	return errStartOver
}

// refuse counts and reports a stage's refusal.
func (c *Call) refuse(stage Stage, err error) error {
	if c.quiet {
		return &RefusedError{Stage: stage, RetryAfter: retryAfter(err), Err: err, adapter: c.Adapter}
	}
	c.dep.counts.refusal(stage)
	c.dep.tap.Ring()
	refusal := &RefusedError{
		Dependency: c.dep.key,
		Stage:      stage,
		RetryAfter: retryAfter(err),
		Err:        err,
		adapter:    c.Adapter,
		sentBefore: c.Effect() != NotSent,
	}
	if sentinel := stage.sentinel(); !errors.Is(err, sentinel) {
		refusal.Err = fmt.Errorf("%w: %w", sentinel, err) // the deadline passed in its line, say
	}
	if hook := c.cfg.OnRefusal; hook != nil {
		hook(c.ctx, refusal)
	}
	c.emit(Event{Kind: EventRefusal, Stage: stage, Wait: refusal.RetryAfter})
	return refusal
}

func retryAfter(err error) time.Duration {
	if each, ok := err.(*endpointsError); ok { //nolint:errorlint // as askAll made it
		return each.soonest()
	}
	if open, ok := errors.AsType[*breaker.OpenError](err); ok {
		return open.RetryAfter
	}
	if paced, ok := errors.AsType[*ratelimit.PacedError](err); ok {
		return paced.RetryAfter
	}
	return time.Second // nobody knows when a permit will be free
}

// checkBreaker turns a call away early if the breaker is open. A Batch call waits instead.
func (c *Call) checkBreaker(a *Attempt) (err error) {
	b := a.lane.breaker
	if b.State() == breaker.Closed || c.beginTrial(a.lane) {
		return nil
	}
	if c.mode != Batch {
		return b.Check()
	}
	if a.breaker, err = b.Wait(c.ctx); err == nil && b.State() == breaker.Closed {
		// It may reopen while this call waits further on. Only a probe keeps its permit.
		a.breaker.Release(breaker.Ignored)
		a.breaker = breaker.Permit{}
	}
	return err
}

func (c *Call) enterBreaker(a *Attempt) (err error) {
	if c.mode == Batch && a.breaker != (breaker.Permit{}) {
		return nil
	}
	if a.breaker, err = tryAcquireAt(a.lane.breaker, a.departure()); err != nil && c.mode == Batch {
		return errStartOver
	}
	return err
}

func (c *Call) enterLimiter(a *Attempt) (err error) {
	if a.lane.dep.encloses.Load() {
		c.excuseEnclosing()
	}
	l := a.lane.limiter
	if l.TryInto(&a.room) {
		a.limit = &a.room
		return nil
	}
	if a.lane.breaker.State() == breaker.HalfOpen && c.cfg.Limiter.Max == 0 && c.bypass == 0 {
		return nil // the limit was cut for the outage, and must not hold back the probe that may end it
	}
	switch c.mode {
	case Protect:
		ctx, cancel := c.waitContext()
		defer cancel()
		a.limit, err = l.Acquire(ctx)
	case Batch:
		a.limit, err = l.Wait(c.lineContext())
	default:
		a.limit, err = l.TryAcquire()
	}
	return err
}

// waitContext bounds a wait for the limiter: see [Call.Hurried].
func (c *Call) waitContext() (context.Context, context.CancelFunc) {
	if !c.Hurried {
		return c.lineContext(), func() {}
	}
	left := timeLeft(c.ctx)
	return context.WithTimeout(c.lineContext(), left-left/20)
}
