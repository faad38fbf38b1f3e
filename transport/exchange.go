package transport

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/weir/weir/guard"
)

// An exchange is one attempt at a request, and what came back: the [guard.Sender] for HTTP. The
// last of a call goes on as its response's body, so a call with one attempt allocates only this.
type exchange struct {
	guard.Attempt
	t      *Transport
	cfg    *Config
	req    *http.Request // the caller's
	replay *http.Request // its copy with a fresh body, for any attempt but the first
	upload *upload       // until Prepare, that of the attempt before
	spread *spread       // nil unless the call is pooled or hedged

	resp    *http.Response
	err     error
	latency time.Duration // only if something reads it
	wait    time.Duration // that the response asks for
	rest    guard.Rest
	unsure  bool    // the server may be working on this attempt or an earlier one
	racing  bool    // a hedge may run beside it
	answer  *answer // nil unless the request is a model call or the response a stream

	src      io.ReadCloser // once it is a body
	reusable *reusable     // which it is part of, if it is the first of its call
}

// maxResends is how often a request that the server declined to begin is sent again at once, as
// net/http would. That is a connection's routine end, not a failure.
const maxResends = 3

// Send implements [guard.Sender].
func (x *exchange) Send() (r guard.Result) {
	pooled := x.Endpoint() != nil
	if pooled {
		x.takeEndpointSettings()
	}
	if x.answer != nil || x.cfg.FirstOutputTimeout > 0 {
		x.expectOutput(x.Started())
	}
	seen := x.transmit()
	for resends := 0; seen.declined && resends < maxResends && isReplayable(x.req) && x.Prepare() == nil; resends++ {
		seen = x.transmit()
	}
	if x.idleTimeout() > 0 {
		x.limitSilence()
	}
	x.watchAnswer()

	// The attempt's timeout is for the headers, and for what a hook reads.
	hooked, holds := x.cfg.Classify != nil || x.cfg.Judge != nil, x.answer != nil && (x.holds() || x.racesToOutput())
	if x.HasOwnContext() && (!hooked || holds || x.err != nil || x.Context().Err() != nil) {
		x.stopTimeout()
	}
	if holds && x.err == nil {
		x.hold()
	}
	if x.err != nil || hooked || x.cfg.OnAttempt != nil {
		x.latency = time.Since(x.Started())
	}
	x.judge(&r, seen)
	if hooked && x.stopTimeout() {
		x.latency = time.Since(x.Started())
		r = guard.Result{Err: x.err, Verdict: x.classifyError(false), Resent: r.Resent}
	}
	if pooled {
		x.judgeEndpoint(&r)
	}
	x.unsure = x.unsure || r.Verdict == Failed || r.Pending
	return r
}

// stopTimeout makes the attempt's timeout its outcome if that has passed, and reports whether it has.
func (x *exchange) stopTimeout() bool {
	err := x.StopTimeout()
	if err != nil {
		x.Discard() // even a response, whose body the timer has broken
		x.err = err
	}
	return err != nil
}

// transmit makes one trip through the base transport.
func (x *exchange) transmit() trace {
	if x.goesAsItIs() {
		x.resp, x.err = x.roundTrip(x.t.base, x.req)
		return trace{}
	}
	req, once := x.req, !x.Repeatable()
	if x.replay != nil {
		req = x.replay
	}
	base := x.t.base
	if x.Endpoint() != nil {
		if req, base, x.err = x.addressed(req); x.err != nil {
			return trace{}
		}
	}
	if once || x.idleTimeout() > 0 {
		x.Cancelable()
	}
	ctx := x.Context()
	var w *wire
	if once {
		ctx, w = watchWire(ctx, req, x.Cancel)
	} else if !isSafeMethod(req.Method) {
		ctx, w = watchWire(ctx, req, nil)
	}
	if x.upload = nil; needsWatching(req) {
		req = req.WithContext(ctx)
		x.upload = watchUpload(req, x.Clock())
	} else if w != nil || x.HasOwnContext() {
		req = req.WithContext(ctx)
	}
	if (once || !isIdempotentMethod(req.Method)) && !x.t.http1.has(req.URL.Host) {
		// See wire.go.
		if _, standard := base.(*http.Transport); standard || x.t.unasked.has(req.URL.Host) {
			req.GetBody = nil
		} else if req.GetBody != nil {
			req.GetBody = w.lend(req.GetBody)
		}
	}

	x.resp, x.err = x.roundTrip(base, req)
	if w == nil {
		return trace{}
	}
	if x.resp != nil {
		x.t.http1.set(req.URL.Host, x.resp.ProtoMajor < 2)
	}
	seen, did := w.trace(x.err)
	if did.lent && seen.connected {
		x.t.unasked.set(req.URL.Host, !did.borrowed)
	}
	if did.stopped && x.err != nil {
		x.err = errResendStopped
	}
	// net/http also passes on the context's cause and the body's error, which may be another call's.
	seen.declined = seen.declined && ctx.Err() == nil && !x.upload.failed()
	return seen
}

// goesAsItIs reports whether the attempt is the caller's own request, of which nothing needs watching.
func (x *exchange) goesAsItIs() bool {
	return x.req.Method == http.MethodGet && x.req.Body == nil && x.replay == nil && x.Repeatable() &&
		x.Endpoint() == nil && !x.HasOwnContext() && x.cfg.StreamIdleTimeout == 0
}

var errNoResponse = errors.New("transport: base transport returned neither a response nor an error")

// roundTrip returns exactly one of a complete response and an error, whatever the base does.
func (x *exchange) roundTrip(base http.RoundTripper, req *http.Request) (*http.Response, error) {
	switch resp, err := base.RoundTrip(req); {
	case err != nil:
		if resp != nil && resp.Body != nil {
			_ = resp.Body.Close()
		}
		return nil, x.explain(err)
	case resp == nil:
		return nil, errNoResponse
	default:
		if resp.Request == req || x.Endpoint() != nil {
			resp.Request = x.req // a copy's context ends with the attempt, and it may have an endpoint's credential
		}
		if resp.TLS != nil {
			x.t.secured.set(x.req.URL.Host, true)
		}
		return x.completed(resp), nil
	}
}

// completed fills in what http.Client and its callers expect of any response.
func (x *exchange) completed(resp *http.Response) *http.Response {
	if resp.Header == nil {
		resp.Header = http.Header{}
	}
	if resp.Body == nil {
		resp.Body = http.NoBody
	}
	if resp.Request == nil {
		resp.Request = x.req
	}
	return resp
}

// neverSent reports whether there is proof that the attempt did not reach the server. A base's own
// ErrNotSent is proof, unless it is only passing on the refusal of some other call, as when an
// errgroup cancels.
func (x *exchange) neverSent(seen trace) bool {
	if seen.connected {
		return seen.declined
	}
	return seen.unconnected ||
		errors.Is(x.err, ErrNotSent) && !errors.Is(context.Cause(x.req.Context()), ErrNotSent) && !x.upload.failed()
}

// Decided implements [guard.Sender].
func (x *exchange) Decided(d guard.Decision) {
	if hook := x.cfg.OnAttempt; hook != nil {
		a := x.described(x.Verdict())
		a.Retry, a.Delay, a.Withheld = d.Retry, d.Delay, d.Withheld
		hook(x.req.Context(), a)
	}
	if d.Retry && x.Mode() != Observe {
		x.readAhead() // frees the connection, unless the body is long or slow
	}
}

// Next implements [guard.Sender].
func (x *exchange) Next() guard.Sender {
	next := &exchange{t: x.t, cfg: x.cfg, req: x.req, upload: x.upload, unsure: x.unsure, spread: x.spread, racing: x.racing}
	if x.model().Provider != nil {
		next.answer = &answer{call: x.answer.call}
	}
	return next
}

// Prepare implements [guard.Sender]. It copies the caller's request with a fresh body.
func (x *exchange) Prepare() (err error) {
	if x.upload != nil {
		if clock := x.Clock(); clock != nil {
			clock.Pause()
			defer clock.Resume()
		}
		if err := x.upload.stop(x.req.Context()); err != nil {
			return err
		}
	}
	x.replay = x.req.Clone(x.req.Context())
	if x.heldBody() != nil {
		x.useHeldBody()
	} else if hasBody(x.req) {
		x.replay.Body, err = x.req.GetBody()
	}
	return err
}

// Discard implements [guard.Sender].
func (x *exchange) Discard() {
	x.stopFollowing()
	if x.resp != nil {
		_ = x.resp.Body.Close()
	}
	x.resp, x.err = nil, nil
}

// closeUnsent closes the request's body if the base transport never got it.
func (x *exchange) closeUnsent() {
	if x.Number() == 0 && x.req.Body != nil {
		_ = x.req.Body.Close()
	}
}

// gaveUp reports whether the caller has cancelled, in either of net/http's ways, or run out of time.
func (x *exchange) gaveUp() bool {
	select {
	case <-x.req.Cancel: //nolint:staticcheck // http.Client still closes it
		return true
	default:
		return x.GaveUp()
	}
}

func (x *exchange) idleTimeout() time.Duration { return x.enforced(x.cfg.StreamIdleTimeout) }

func (x *exchange) firstOutputTimeout() time.Duration { return x.enforced(x.cfg.FirstOutputTimeout) }

func (x *exchange) enforced(timeout time.Duration) time.Duration {
	if timeout == 0 || x.Mode() == Observe {
		return 0
	}
	return timeout
}
