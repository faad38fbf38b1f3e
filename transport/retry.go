package transport

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/hint"
	"github.com/weir/weir/retrybudget"
)

// statusOverloaded is Anthropic's "come back later", which no request earns by its content.
const statusOverloaded = 529

// chargeSDKRetry makes a retry by the SDK above spend the same budget as one of ours.
func (c *call) chargeSDKRetry() (err error) {
	if c.origin != sdkRetry {
		return nil
	}
	if c.token, err = c.dep.budget.TryAcquire(); c.mode == Batch {
		return nil
	}
	return err
}

// tellBudget lets a first attempt earn its share of a retry. One that was refused or cancelled
// earns none, since the budget is a share of what the dependency sees.
func (c *call) tellBudget(a *attempt) {
	if c.dep.budget != nil && a.Number == 1 && c.origin != sdkRetry && a.Verdict != Canceled && a.Verdict != Invalid {
		c.dep.budget.RecordCall()
	}
}

// planRetry decides whether another attempt follows a, and when.
func (c *call) planRetry(a *attempt) {
	rule := verdicts[a.Verdict].retry
	if rule == never && a.hint.Retry == hint.RetryYes {
		rule = ifSafe
	}
	if rule == never || c.dep.budget == nil || c.shadowed {
		return
	}
	delay := c.delay(a)
	if a.Withheld = c.objection(a, rule, delay); a.Withheld != "" {
		c.withhold(a.Withheld)
		return
	}
	a.Retry, a.Delay = true, delay
	switch {
	case c.goesBackInLine(a):
		c.requeues++
	case c.mode == Observe:
		c.dep.counts.retries.Add(1)
		c.token = retrybudget.Permit{} // spent, as it would have been
	}
}

// objection returns the first reason not to retry. If there is none, it has taken a budget token.
func (c *call) objection(a *attempt, rule repeat, delay time.Duration) Reason {
	cfg, free := c.dep.cfg, c.goesBackInLine(a)
	harmless := a.neverSent || rule == always && !cfg.StrictRetries
	switch {
	case a.hint.Retry == hint.RetryNo:
		return ReasonServer
	case !harmless && !c.isSafe():
		return ReasonUnsafe
	case !isReplayable(c.req):
		return ReasonBody
	case !free && c.attempts-c.requeues >= valueOr(c.opts.maxAttempts, cfg.Retry.MaxAttempts):
		return ReasonAttempts
	case a.hint.Wait > cfg.Retry.MaxWait:
		return ReasonWait
	case delay >= c.timeLeft() || c.gaveUp():
		return ReasonDeadline
	case free:
		return ""
	case c.origin == sdkRetry:
		return ReasonSDK
	}
	var err error
	if c.token, err = c.dep.budget.TryAcquire(); err != nil {
		return ReasonBudget
	}
	return ""
}

func (c *call) isSafe() bool {
	if c.opts.repeatable != nil {
		return *c.opts.repeatable
	}
	optIn := c.dep.cfg.Repeatable
	return isIdempotentMethod(c.req.Method) || hasIdempotencyKey(c.req) || optIn != nil && optIn(c.req)
}

// goesBackInLine reports whether a retry would cost neither an attempt nor a token.
func (c *call) goesBackInLine(a *attempt) bool {
	return c.mode == Batch && (a.Verdict == Throttled || a.Response != nil && a.Response.StatusCode == statusOverloaded)
}

func (c *call) delay(a *attempt) time.Duration {
	if c.goesBackInLine(a) && c.isQuotaRefusal(a) {
		return a.hint.Wait // the pacer spaces the callers who return, so jitter would only idle it
	}
	return c.dep.cfg.Retry.Backoff.DelayAfter(a.Number, a.hint.Wait)
}

func (c *call) withhold(reason Reason) {
	c.withheld = reason
	c.dep.counts.withheld[slices.Index(reasons[:], reason)].Add(1)
}

// prepareRetry backs off and is admitted again. It returns the request to send, or nil if the call
// is over. The last outcome is kept until then, because a refused retry leaves it the caller's.
func (c *call) prepareRetry(delay time.Duration) *http.Request {
	wake := clock.Now().Add(delay)
	c.endAttempt()
	c.readAhead() // frees the connection, unless the body is long or slow

	err := c.sleep(time.Until(wake))
	if err == nil {
		err = c.admit()
	}
	if err == nil {
		if req, err := c.replay(); err == nil {
			c.dep.counts.retries.Add(1)
			return req
		}
		c.endAttempt()
	}

	c.token.Refund()
	switch {
	case errors.Is(c.ctx.Err(), context.Canceled):
		c.discard()
		c.err = context.Cause(c.ctx)
	case err == nil:
		c.withhold(ReasonBody)
	case c.expired():
		c.withhold(ReasonDeadline)
	default:
		c.withhold(ReasonRefused)
	}
	return nil
}

// replay returns a copy of the caller's request with a fresh body.
func (c *call) replay() (req *http.Request, err error) {
	if c.upload != nil {
		if c.permit != nil {
			c.permit.Pause()
			defer c.permit.Resume()
		}
		if err := c.upload.stop(c.ctx); err != nil {
			return nil, err
		}
	}
	req = c.req.Clone(c.ctx)
	if hasBody(req) {
		req.Body, err = req.GetBody()
	}
	return req, err
}

// stopSDKRetries keeps an SDK's retries from multiplying with ours. Only a response can tell it.
func (c *call) stopSDKRetries() {
	if c.origin == direct || c.mode == Observe || c.resp == nil || c.resp.StatusCode < http.StatusBadRequest {
		return
	}
	// With these the SDK's retry would be refused too, or sleep too long, and lose this response.
	futile := slices.Contains([]Reason{ReasonWait, ReasonDeadline, ReasonBudget, ReasonRefused}, c.withheld)
	if futile || c.attempts > 1 || c.verdict == Permanent {
		c.resp.Header.Set("X-Should-Retry", "false")
	}
}
