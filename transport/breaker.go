package transport

import (
	"errors"

	"github.com/weir/weir/breaker"
)

func (d *dependency) newBreaker() *breaker.Breaker {
	cfg := d.cfg.Breaker
	cfg.OnChange = d.breakerChanged
	return validated(breaker.New(cfg))
}

func (d *dependency) breakerChanged(change breaker.Change) {
	d.tripped.Store(change.To == breaker.Open && change.Reason == breaker.ReasonManual)
	switch {
	case change.To == breaker.Open:
		d.keepFor(change.OpenFor)
	case change.To == breaker.Closed && d.limiter != nil:
		d.limiter.Reset() // what it learnt during the outage says nothing about the dependency now
	}
	d.log.breakerChanged(change)
	if hook := d.cfg.Breaker.OnChange; hook != nil {
		hook(change)
	}
	if hook := d.cfg.OnBreakerChange; hook != nil {
		hook(d.key, change)
	}
}

// checkBreaker turns a call away early if the breaker is open. A Batch call waits instead.
func (c *call) checkBreaker() (err error) {
	b := c.dep.breaker
	if c.mode != Batch {
		return b.Check()
	}
	if b.State() == breaker.Closed {
		return nil
	}
	if c.pass, err = b.Wait(c.ctx); err == nil && b.State() == breaker.Closed {
		// It may reopen while this call queues. Only a probe keeps its permit.
		c.pass.Release(breaker.Ignored)
		c.pass = breaker.Permit{}
	}
	return err
}

func (c *call) enterBreaker() (err error) {
	if c.pass != (breaker.Permit{}) {
		return nil
	}
	if c.pass, err = c.dep.breaker.TryAcquireAt(c.now()); err != nil && c.mode == Batch {
		return errStartOver
	}
	return err
}

// tellBreaker reports an attempt at its headers. A success stays open to the end of its body,
// which may yet break off.
func (c *call) tellBreaker(a *attempt) {
	switch outcome := verdicts[a.Verdict].breaker; {
	case outcome == breaker.Success:
		c.health = outcome
		if !a.endsSoon || c.dep.breaker != nil && c.dep.breaker.State() != breaker.Closed {
			c.pass.Answered()
		}
	case outcome == breaker.Ignored, a.Err == nil:
		c.pass.Release(outcome)
	case c.expired(): // its error may be a cause of the caller's own, or a bare "request canceled"
		c.pass.Release(breaker.Timeout)
	default:
		c.pass.Release(failureKind(a.Err))
	}
}

func failureKind(err error) breaker.Outcome {
	switch {
	case errors.Is(err, errOverloadEvent):
		return breaker.ServerError
	case isTimeout(err):
		return breaker.Timeout
	default:
		return breaker.ConnectionFailure
	}
}
