package transport_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/transport"
)

const (
	testURL = "http://api.test/v1/call"
	testKey = "api.test:80"
)

// A reply is how the fake dependency answers one attempt.
type reply func(*http.Request) (*http.Response, error)

func (r reply) RoundTrip(req *http.Request) (*http.Response, error) { return r(req) }

// answer replies with a status, a body, and headers as name, value pairs.
func answer(code int, body string, header ...string) reply {
	return func(req *http.Request) (*http.Response, error) {
		resp := &http.Response{StatusCode: code, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body)), ContentLength: int64(len(body)), Request: req}
		for i := 0; i < len(header); i += 2 {
			resp.Header.Add(header[i], header[i+1])
		}
		return resp, nil
	}
}

func status(code int, header ...string) reply { return answer(code, "body", header...) }

func streaming(code int, body io.ReadCloser, header ...string) reply {
	return func(req *http.Request) (*http.Response, error) {
		resp, _ := status(code, header...)(req)
		resp.Body, resp.ContentLength = body, -1
		return resp, nil
	}
}

func fail(err error) reply {
	return func(*http.Request) (*http.Response, error) { return nil, err }
}

// dialFailure fails as net/http does when it gets no connection.
func dialFailure(err error) reply {
	return func(req *http.Request) (*http.Response, error) {
		if trace := httptrace.ContextClientTrace(req.Context()); trace != nil {
			trace.GetConn(req.URL.Host)
		}
		return nil, err
	}
}

func after(d time.Duration, then reply) reply {
	return func(req *http.Request) (*http.Response, error) {
		select {
		case <-time.After(d):
			return then(req)
		case <-req.Context().Done():
			return nil, context.Cause(req.Context())
		}
	}
}

var hang = after(1000*time.Hour, status(200))

// A rig is a transport in front of a dependency that follows a script, whose last reply repeats.
type rig struct {
	*transport.Transport
	t *testing.T

	mu     sync.Mutex
	script []reply
	sent   int
}

func newRig(t *testing.T, cfg transport.Config, script ...reply) *rig {
	t.Helper()
	r := &rig{t: t, script: script}
	r.Transport = mustNew(t, reply(r.serve), cfg)
	return r
}

func mustNew(t *testing.T, base http.RoundTripper, cfg transport.Config) *transport.Transport {
	t.Helper()
	rt, err := transport.New(base, cfg)
	if err != nil {
		t.Fatal(err)
	}
	return rt
}

func (r *rig) serve(req *http.Request) (*http.Response, error) {
	if req.Body != nil {
		defer req.Body.Close()
	}
	r.mu.Lock()
	next := r.script[0]
	if r.sent++; len(r.script) > 1 {
		r.script = r.script[1:]
	}
	r.mu.Unlock()
	return next(req)
}

func (r *rig) play(script ...reply) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.script = script
}

func (r *rig) attempts() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.sent
}

func (r *rig) stats() transport.Stats { return r.Stats()[0] }

func (r *rig) get(ctx context.Context) result { return do(r, request(ctx, http.MethodGet, nil)) }

// hold starts a call and keeps its permits until the body is closed.
func (r *rig) hold(ctx context.Context) io.Closer {
	r.t.Helper()
	resp, err := r.RoundTrip(request(ctx, http.MethodGet, nil))
	if err != nil {
		r.t.Fatal(err)
	}
	return resp.Body
}

// trip fails calls until the breaker opens.
func (r *rig) trip() {
	r.t.Helper()
	r.play(fail(io.ErrUnexpectedEOF))
	for range 100 {
		r.get(transport.WithMaxAttempts(context.Background(), 1))
		if r.stats().Breaker.Trips > 0 {
			return
		}
	}
	r.t.Fatal("the breaker did not open")
}

// wantIdle checks that no permit is out, once the place of an overloaded call has lapsed.
func (r *rig) wantIdle() {
	r.t.Helper()
	time.Sleep(6 * time.Second)
	synctest.Wait()
	for _, s := range r.Stats() {
		if s.Bulkhead.InFlight != 0 || s.Limiter.InFlight != 0 || s.Limiter.Queued != 0 {
			r.t.Errorf("%s: %d in the bulkhead, %d in flight, %d queued; want none", s.Dependency, s.Bulkhead.InFlight, s.Limiter.InFlight, s.Limiter.Queued)
		}
	}
}

func request(ctx context.Context, method string, body io.Reader, header ...string) *http.Request {
	req, err := http.NewRequestWithContext(ctx, method, testURL, body)
	if err != nil {
		panic(err)
	}
	for i := 0; i < len(header); i += 2 {
		req.Header.Add(header[i], header[i+1])
	}
	return req
}

func post(ctx context.Context, header ...string) *http.Request {
	return request(ctx, http.MethodPost, strings.NewReader("a=1"), header...)
}

// A result is a whole call, body included.
type result struct {
	status int
	header http.Header
	body   string
	err    error
	took   time.Duration
}

func do(rt http.RoundTripper, req *http.Request) result {
	start := time.Now()
	resp, err := rt.RoundTrip(req)
	if err != nil {
		return result{err: err, took: time.Since(start)}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return result{resp.StatusCode, resp.Header, string(body), err, time.Since(start)}
}

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func fixedLimit(n int) adaptive.Config { return adaptive.Config{Initial: n, Min: n, Max: n} }

func want[T comparable](t *testing.T, what string, got, expected T) {
	t.Helper()
	if got != expected {
		t.Errorf("%s: got %v, want %v", what, got, expected)
	}
}

// bubble runs a subtest in virtual time.
func bubble(t *testing.T, name string, f func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, f) })
}

func concurrently(n int, f func(i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { f(i) })
	}
	wg.Wait()
}

// spyBody counts how often it is closed.
type spyBody struct {
	io.Reader
	closes atomic.Int32
}

func newSpyBody(content string) *spyBody { return &spyBody{Reader: strings.NewReader(content)} }

func (b *spyBody) Close() error {
	b.closes.Add(1)
	return nil
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// drip replies at once, and then sends a chunk after each gap. As with net/http, the end of the
// request's context breaks the body.
func drip(code int, gap time.Duration, chunks ...string) reply {
	return func(req *http.Request) (*http.Response, error) {
		rest := chunks
		return streaming(code, io.NopCloser(readerFunc(func(p []byte) (int, error) {
			if len(rest) == 0 {
				return 0, io.EOF
			}
			if _, err := after(gap, status(200))(req); err != nil {
				return 0, err
			}
			n := copy(p, rest[0])
			rest = rest[1:]
			return n, nil
		})), "Content-Type", "text/event-stream")(req)
	}
}
