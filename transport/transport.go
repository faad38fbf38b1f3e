package transport

import (
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/breaker"
	"github.com/weir/weir/guard"
	"github.com/weir/weir/internal/httpbase"
	"github.com/weir/weir/internal/nilcheck"
	"github.com/weir/weir/internal/provider"
)

// A Transport is an [http.RoundTripper] that gives each dependency a bulkhead, a retry budget, a
// breaker, a pacer and an adaptive concurrency limit. It is the HTTP adapter of a [guard.Guard]:
// it says what kind of call a request is, sends each attempt, and judges what comes back.
//
// It is safe for concurrent use, and learns from the calls that pass through it, so make one and
// share it. Nothing runs while it is idle, and there is nothing to close.
type Transport struct {
	base     http.RoundTripper
	guard    *guard.Guard
	settings atomic.Pointer[settings]
	keys     hostKeys
	spare    *sync.Pool // of *reusable: see reuse.go. A pointer keeps Transport comparable.

	// http1 has hosts whose latest answer came over HTTP/1. There net/http's resend of a request
	// that it could not write is worth keeping, since we could not prove that ourselves.
	http1 memo
	// unasked has hosts for which a base of the user's own last did without a request's GetBody.
	unasked memo
	// secured has hosts that have answered over TLS.
	secured memo
	// models has the kinds of stream whose latest had a model's output.
	models memo

	reconfiguring sync.Mutex
}

// New returns a Transport that sends through base, or an error that names the field of cfg that is
// wrong. A nil base means a copy of [http.DefaultTransport] that keeps enough idle connections for
// concurrent calls, and pings a silent HTTP/2 connection to find out if it is dead.
//
// A base that needs a POST's bytes, to sign them for instance, must read them from the request's
// Body. It may get no GetBody, with which net/http would send a payment twice.
func New(base http.RoundTripper, cfg Config) (*Transport, error) {
	s, err := cfg.settings()
	if err != nil {
		return nil, err
	}
	if nilcheck.Typed(base) {
		return nil, fmt.Errorf("transport: base is a nil %T, must be a transport or plain nil", base)
	}
	if base == nil {
		base = httpbase.New()
	}
	t := &Transport{base: base, spare: new(sync.Pool)}
	if t.guard, err = guard.New(engineConfig(s)); err != nil {
		return nil, engineError(err)
	}
	t.settings.Store(s)
	return t, nil
}

// Reconfigure replaces the settings, as [guard.Guard.Reconfigure] does: a wrong cfg changes
// nothing, and what was learned and the calls in flight carry over.
func (t *Transport) Reconfigure(cfg Config) error {
	s, err := cfg.settings()
	if err != nil {
		return err
	}
	t.reconfiguring.Lock()
	defer t.reconfiguring.Unlock()
	if err := t.guard.Reconfigure(engineConfig(s)); err != nil {
		return engineError(err)
	}
	t.settings.Store(s)
	return nil
}

var errNoURL = errors.New("transport: request has no URL")

// RoundTrip implements [http.RoundTripper].
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	return t.run(t.newExchange(req))
}

// run makes the call whose first attempt is given. The loop of attempts is in guard/call.go, and
// comes back to exchange.go for each.
func (t *Transport) run(first *exchange) (*http.Response, error) {
	defer first.closeUnsent()

	var c guard.Call
	c.Adapter = "transport"
	receipt := openReceipt(first.req.Context())
	if err := t.describe(&c, first); err != nil {
		receipt.close(c.Effect())
		return nil, c.Prove(err)
	}
	last, err := t.guard.Run(&c, first)
	receipt.close(c.Effect())
	x := last.(*exchange)
	x.tellPool(&c)
	return x.deliver(&c, err)
}

// describe fills in what the engine needs to know of a request, and finds its settings.
func (t *Transport) describe(c *guard.Call, x *exchange) error {
	req, s := x.req, t.settings.Load()
	_, c.Resent = provider.SDKOf(req.Header)
	c.Continued = req.Response != nil
	if req.URL == nil {
		return errNoURL
	}
	if err := c.Begin(req.Context()); err != nil {
		return err
	}
	switch {
	case c.Dependency != "":
	case s.Common.keysByModel:
		if x.readModel(); x.answer != nil {
			c.Dependency = keyOf(req, x.model())
		}
	case s.Common.Key != nil:
		c.Dependency = s.Common.Key(req)
	}
	if c.Dependency == "" {
		c.Dependency = t.keys.of(req)
	}
	cfg, _ := s.For(c.Dependency)
	if x.cfg = cfg; cfg.repeatsGenerations || cfg.CountTokens || cfg.FirstOutputTimeout > 0 {
		x.readModel()
	}
	req = x.req // which may be a copy by now

	c.Route.Verb, c.Route.Path = req.Method, req.URL.Path
	c.Repeatable = x.isRepeatable()
	c.Once = !isReplayable(req)
	c.Hurried = req.Cancel != nil //nolint:staticcheck // the only sign that http.Client.Timeout is set
	if cfg.Disable&StagePace == 0 {
		x.describeSpend(&c.Spend, c.Dependency)
	}
	if cfg.Route != nil {
		c.Route.Name = cfg.Route(req)
	}
	if cfg.Tenant != nil {
		c.Tenant = cfg.Tenant(req)
	}
	if x.spread != nil || cfg.Hedge != nil {
		x.place(c)
	}
	return nil
}

// Stats returns a snapshot of each dependency, in order of key.
func (t *Transport) Stats() []Stats { return t.guard.Stats() }

// Breaker returns the breaker of the dependency with the given key, to read, trip or reset. It
// reports false if the dependency is not known or the stage is off. A dependency whose breaker is
// closed may be evicted, so ask each time.
func (t *Transport) Breaker(key string) (*breaker.Breaker, bool) { return t.guard.Breaker(key) }

// Trip holds the breaker of the dependency with the given key open until it is reset, even if no
// call has gone there yet. It reports false if the stage is off, or there is no room for the key.
func (t *Transport) Trip(key string) bool { return t.guard.Trip(key) }

// CloseIdleConnections passes the call on to the base transport, so that
// [http.Client.CloseIdleConnections] works.
func (t *Transport) CloseIdleConnections() {
	if base, ok := t.base.(interface{ CloseIdleConnections() }); ok {
		base.CloseIdleConnections()
	}
}
