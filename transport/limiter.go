package transport

import (
	"cmp"
	"context"
	"time"

	"github.com/weir/weir/adaptive"
)

func (d *dependency) newLimiter() *adaptive.Limiter {
	cfg := d.cfg.Limiter
	if d.log != nil || d.cfg.OnLimitChange != nil {
		cfg.OnChange = d.limitChanged
	}
	return validated(adaptive.New(cfg))
}

func (d *dependency) limitChanged(change adaptive.Change) {
	d.log.limitChanged(change)
	if hook := d.cfg.Limiter.OnChange; hook != nil {
		hook(change)
	}
	if hook := d.cfg.OnLimitChange; hook != nil {
		hook(d.key, change)
	}
}

func (c *call) acquireLimiter() (err error) {
	if c.dep.limiter.TryInto(&c.firstPermit) {
		c.permit = &c.firstPermit
		return nil
	}
	switch l := c.dep.limiter; c.mode {
	case Protect:
		ctx, cancel := c.queueContext()
		defer cancel()
		c.permit, err = l.Acquire(ctx)
	case Batch:
		c.permit, err = l.Wait(c.ctx)
	default:
		c.permit, err = l.TryAcquire()
	}
	return err
}

// queueContext ends a wait shortly before http.Client.Timeout does. Once that has fired, the client
// swaps any error for a bare timeout, and the caller could not tell that nothing was sent.
func (c *call) queueContext() (context.Context, context.CancelFunc) {
	if c.req.Cancel == nil { //nolint:staticcheck // the only sign that http.Client.Timeout is set
		return c.ctx, func() {}
	}
	left := c.timeLeft()
	return context.WithTimeout(c.ctx, left-left/20)
}

// tellLimiter reports an attempt at its headers, which is where its latency ends by default.
func (c *call) tellLimiter(a *attempt) {
	c.outcome = verdicts[a.Verdict].limiter
	if c.isQuotaRefusal(a) {
		c.outcome = adaptive.Ignored // a quota is a rate, which the pacer keeps to
	}
	switch {
	case c.permit == nil:
	case c.dep.cfg.TimeBody && a.Verdict == Success:
		c.timesBody = true // the release reports it
	case a.endsSoon:
		c.permit.Pause() // the release, or else the watchlist, reports it
	default:
		c.permit.Report(c.outcome)
	}
}

// cutShort judges a timed body that its caller gave up on. The time that it took is only a lower
// bound, and would pass for a quick answer.
func (l *lease) cutShort() adaptive.Outcome {
	d, onWire := l.dep, l.upload.dependencyTime(time.Since(l.permit.Started()))
	switch {
	case !l.expired():
		return adaptive.Ignored
	case d.hadFairChance(onWire):
		return adaptive.Overloaded // as a sample it would show the deadline, whatever the load
	case onWire > cmp.Or(d.limiter.Stats().Baseline, fairUnknown):
		return adaptive.Answered // slower than usual, at the least
	default:
		return adaptive.Ignored
	}
}

func (c *call) releaseLimiter() {
	if permit := c.permit; permit != nil {
		c.permit = nil
		permit.Release(c.outcome)
	}
}

// The least time on the wire after which a passed deadline counts against the dependency.
const (
	fairBaselines = 2                      // times its usual latency
	fairFloor     = 10 * time.Millisecond  // below this, a pause of our own process explains it
	fairUnknown   = 100 * time.Millisecond // while its usual latency is not known
)

// hadFairChance reports whether a healthy dependency would have answered in the given time.
func (d *dependency) hadFairChance(onWire time.Duration) bool {
	if d.limiter != nil {
		if baseline := d.limiter.Stats().Baseline; baseline > 0 {
			return onWire >= max(fairBaselines*baseline, fairFloor)
		}
	}
	return onWire >= fairUnknown
}
