package sdk

import (
	"bytes"
	"flag"
	"net/http"
	"os"
	"runtime/pprof"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/fakeapi"
	"github.com/weir/weir/transport"
)

// patience bounds a wait for something that is about to happen. Only a failing test sits it out.
const patience = 20 * time.Second

func TestMain(m *testing.M) {
	// The tests mostly wait for the SDKs' backoff, so they need not queue for a core.
	_ = flag.Set("test.parallel", "16")
	os.Exit(m.Run())
}

// overBothProtocols runs test in parallel with itself and with the other tests.
func overBothProtocols(t *testing.T, test func(*testing.T, fakeapi.Protocol)) {
	t.Parallel()
	for _, p := range []fakeapi.Protocol{fakeapi.HTTP1, fakeapi.HTTP2} {
		t.Run(string(p), func(t *testing.T) {
			t.Parallel()
			forbidLeaks(t)
			test(t, p)
		})
	}
}

// forbidLeaks fails t if a goroutine that it started outlives its cleanups. Goroutines inherit
// profiler labels, which tells those of parallel tests apart.
func forbidLeaks(t *testing.T) {
	pprof.SetGoroutineLabels(pprof.WithLabels(t.Context(), pprof.Labels("test", t.Name())))
	t.Cleanup(func() {
		pprof.SetGoroutineLabels(t.Context())
		var left []string
		if !soon(func() bool { left = goroutinesOf(t); return len(left) == 0 }) {
			t.Errorf("goroutines left:\n%s", strings.Join(left, "\n\n"))
		}
	})
}

func goroutinesOf(t *testing.T) (stacks []string) {
	var profile bytes.Buffer
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1)
	for stack := range strings.SplitSeq(profile.String(), "\n\n") {
		if strings.Contains(stack, strconv.Quote(t.Name())) {
			stacks = append(stacks, stack)
		}
	}
	return stacks
}

func TestTheLeakCheckSeesAGoroutine(t *testing.T) {
	forbidLeaks(t)
	go func() { <-t.Context().Done() }()
	pprof.SetGoroutineLabels(t.Context())
	if left := goroutinesOf(t); len(left) != 1 {
		t.Errorf("found %d goroutines, want 1: %q", len(left), left)
	}
}

// soon polls, because real sockets rule out testing/synctest.
func soon(holds func() bool) bool {
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// A rig is a fake provider and a transport in front of it.
type rig struct {
	*fakeapi.Server
	t  *testing.T
	rt *transport.Transport
}

func newRig(t *testing.T, p fakeapi.Protocol, h http.Handler, cfg transport.Config) *rig {
	r := serve(t, p, h)
	r.rt = must(transport.New(r.Transport, cfg))
	return r
}

// serve leaves rt to the caller.
func serve(t *testing.T, p fakeapi.Protocol, h http.Handler) *rig {
	r := &rig{Server: fakeapi.Start(p, h), t: t}
	t.Cleanup(func() {
		r.wantIdle()
		r.Close()
		for _, req := range r.Requests() {
			if (req.ProtoMajor == 2) != (p == fakeapi.HTTP2) {
				t.Fatalf("a request used HTTP/%d, want %s", req.ProtoMajor, p)
			}
		}
	})
	return r
}

// wantIdle also runs after each test. Calls are made with context.Background, since the end of
// t.Context would give back the permits that this looks for.
func (r *rig) wantIdle() {
	r.t.Helper()
	if !soon(func() bool { return r.inFlight() == [2]int{} && r.Active() == 0 }) {
		r.t.Errorf("the bulkhead and the limiter have %v in flight and the server %d, want none", r.inFlight(), r.Active())
	}
}

// inFlight returns the permits out of the bulkheads and of the limiters.
func (r *rig) inFlight() (n [2]int) {
	for _, s := range r.rt.Stats() {
		n[0] += s.Bulkhead.InFlight
		n[1] += s.Limiter.InFlight
	}
	return n
}

// stats is for tests with one dependency.
func (r *rig) stats() transport.Stats {
	r.t.Helper()
	all := r.rt.Stats()
	if len(all) != 1 {
		r.t.Fatalf("%d dependencies, want 1", len(all))
	}
	return all[0]
}

// attempts counts those that never reached the server too.
func (r *rig) attempts() (n uint64) {
	for _, count := range r.stats().Attempts {
		n += count
	}
	return n
}

// failures is how many calls the breaker holds against the dependency.
func (r *rig) failures() uint64 {
	c := r.stats().Breaker.Counts
	return c.ServerErrors + c.ConnectionFailures + c.Timeouts
}

func (r *rig) wantRequests(n int) []fakeapi.Request {
	r.t.Helper()
	got := r.Requests()
	if len(got) != n {
		r.t.Fatalf("the server saw %d requests, want %d", len(got), n)
	}
	return got
}

func (r *rig) wantRetryAfter(wait time.Duration) {
	r.t.Helper()
	got := r.wantRequests(2)
	if gap := got[1].Time.Sub(got[0].Time); gap < wait {
		r.t.Errorf("the retry came after %v, want at least %v", gap, wait)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }
