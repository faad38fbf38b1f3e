package transport

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/hint"
	"github.com/weir/weir/ratelimit"
	"github.com/weir/weir/retrybudget"
)

// An attempt is what the stages need to know about one trip, beyond what hooks are told.
type attempt struct {
	Attempt
	hint      hint.Hint
	turn      ratelimit.Turn
	endsSoon  bool // see call.endsSoon
	neverSent bool // proven, not guessed
	repeat    bool // we or net/http sent the request before
}

// send hands req to the base transport, and makes what comes back the call's latest outcome.
func (c *call) send(req *http.Request, a *attempt) {
	if c.attempts > 0 {
		c.discard()
		c.upload = nil
	}
	c.token = retrybudget.Permit{} // spent, like the turn
	a.turn = c.turn
	c.turn = ratelimit.Turn{}

	ctx := c.ctx
	timeout := c.attemptTimeout()
	if timeout > 0 || c.idleTimeout() > 0 {
		ctx, c.cancel = context.WithCancelCause(ctx)
	}
	var conn *connTrace
	if !isSafeMethod(req.Method) {
		conn = new(connTrace)
		ctx = conn.attach(ctx)
	}
	if watch := needsWatching(req); watch || c.cancel != nil || conn != nil {
		if req = req.WithContext(ctx); watch {
			c.upload = watchUpload(req, c.permit)
		}
	}

	c.attempts++
	a.Dependency, a.Request, a.Number = c.dep.key, c.req, c.attempts
	start := c.now()
	c.resp, c.err = c.roundTrip(req, timeout)
	a.Response, a.Err = c.resp, c.err
	if cfg := c.dep.cfg; c.err != nil || cfg.Classify != nil || cfg.OnAttempt != nil {
		a.Latency = time.Since(start) // nothing else reads it
	}

	a.neverSent = c.err != nil && (conn.neverConnected() || c.baseSaysNotSent(conn))
	a.repeat = a.Number > 1 || conn.resent()
	c.reached = c.reached || !a.neverSent
}

// now is the time of an attempt that has just been admitted. Its permit knows, which saves reading the clock.
func (c *call) now() time.Time {
	if c.permit != nil && c.attempts <= 1 && c.dep.cfg.RateLimit == nil {
		return c.permit.Started()
	}
	return clock.Now()
}

// baseSaysNotSent reports whether the base transport's error is its own word that nothing was sent.
// net/http also passes on the context's cause and the request body's error, and those can be the
// refusal of some other call, as when an errgroup cancels.
func (c *call) baseSaysNotSent(conn *connTrace) bool {
	return errors.Is(c.err, ErrNotSent) && !errors.Is(context.Cause(c.ctx), ErrNotSent) &&
		!c.upload.failed() && (conn == nil || conn.got.Load() == 0)
}

// roundTrip returns exactly one of a complete response and an error, whatever the base does.
func (c *call) roundTrip(req *http.Request, timeout time.Duration) (*http.Response, error) {
	var timer *time.Timer
	if timeout > 0 {
		cancel := c.cancel
		timer = time.AfterFunc(timeout, func() { cancel(ErrAttemptTimeout) })
	}
	resp, err := c.base.RoundTrip(req)
	if timer != nil && !timer.Stop() && c.ctx.Err() == nil {
		err = ErrAttemptTimeout // even with a response, whose body the timer has broken
	}
	switch {
	case err != nil:
		if resp != nil && resp.Body != nil {
			_ = resp.Body.Close()
		}
		return nil, err
	case resp == nil:
		return nil, errNoResponse
	case resp.Request == req && req != c.req:
		resp.Request = c.req // the copy's context ends with the attempt
	}
	return c.completed(resp), nil
}

func (c *call) attemptTimeout() time.Duration {
	if c.mode == Observe {
		return 0
	}
	return valueOr(c.opts.attemptTimeout, c.dep.cfg.AttemptTimeout)
}

func (c *call) idleTimeout() time.Duration {
	if c.mode == Observe {
		return 0
	}
	return c.dep.cfg.StreamIdleTimeout
}

// connTrace proves that a request was never sent. A dial error does not: net/http may have sent it
// on another connection first, and be trying again by itself.
type connTrace struct {
	hooks httptrace.ClientTrace
	asked atomic.Bool
	got   atomic.Int32
}

func (t *connTrace) attach(ctx context.Context) context.Context {
	t.hooks.GetConn = func(string) { t.asked.Store(true) }
	t.hooks.GotConn = func(httptrace.GotConnInfo) { t.got.Add(1) }
	return httptrace.WithClientTrace(ctx, &t.hooks)
}

// neverConnected is false for a base transport that fires neither hook, since nothing is known.
func (t *connTrace) neverConnected() bool {
	return t != nil && t.asked.Load() && t.got.Load() == 0
}

func (t *connTrace) resent() bool { return t != nil && t.got.Load() > 1 }
