package ratelimit_test

import (
	"context"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/ratelimit"
	"github.com/weir/weir/transport"
)

// wire hands requests to a handler, with 5 to 25 ms each way so that they overtake each other.
type wire struct {
	handler http.Handler
	mu      sync.Mutex
	rng     *rand.Rand
}

func (n *wire) RoundTrip(r *http.Request) (*http.Response, error) {
	n.mu.Lock()
	there, back := 5000+n.rng.IntN(20_000), 5000+n.rng.IntN(20_000)
	n.mu.Unlock()
	w := httptest.NewRecorder()
	time.Sleep(time.Duration(there) * time.Microsecond)
	n.handler.ServeHTTP(w, r)
	time.Sleep(time.Duration(back) * time.Microsecond)
	return w.Result(), nil
}

// overdrive offers three times the quota to a client with no settings, for a number of windows. It
// returns the share of the quota used after the first window, whose burst would flatter it, and
// the share of all requests that the server refused.
func overdrive(t *testing.T, a ratelimit.Algorithm, windows int) (used, refused float64) {
	l := newLocal(t, ratelimit.Config{Algorithm: a})
	m, p := newMiddleware(t, nil, ratelimit.MiddlewareConfig{Limiter: l}), l.Policy()
	from, to := time.Now().Add(p.Window), time.Now().Add(p.Window*time.Duration(windows))
	var served atomic.Int64
	handler := m.Guard(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		if now := time.Now(); !now.Before(from) && now.Before(to) {
			served.Add(1)
		}
	}))
	rt, err := transport.New(&wire{handler: handler, rng: rand.New(rand.NewPCG(8, 8))}, transport.Config{})
	if err != nil {
		t.Fatal(err)
	}
	var wg sync.WaitGroup
	for rng := rand.New(rand.NewPCG(9, 9)); time.Now().Before(to); {
		time.Sleep(time.Duration(rng.ExpFloat64() * float64(p.Window) / float64(3*p.Quota)))
		wg.Go(func() {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
			defer cancel()
			req, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://api.test/", nil)
			if resp, err := rt.RoundTrip(req); err == nil {
				resp.Body.Close()
			}
		})
	}
	wg.Wait()
	s := m.Stats()
	return float64(served.Load()) / float64(p.Quota*(windows-1)), float64(s.Refused) / float64(s.Admitted+s.Refused)
}

func TestAWeirClientKeepsToTheQuotaThoughItsCallsOvertakeEachOther(t *testing.T) {
	for _, p := range []ratelimit.Policy{{Quota: 20, Window: time.Second}, {Quota: 100, Window: time.Minute}} {
		for _, a := range []ratelimit.Algorithm{
			ratelimit.TokenBucket{Rate: p.Quota, Per: p.Window},
			ratelimit.TokenBucket{Rate: p.Quota, Per: p.Window, Burst: p.Quota / 4},
			ratelimit.FixedWindow{Rate: p.Quota, Per: p.Window},
			ratelimit.SlidingLog{Rate: p.Quota, Per: p.Window},
			ratelimit.SlidingCounter{Rate: p.Quota, Per: p.Window},
		} {
			t.Run(algorithmName(a), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					time.Sleep(370 * time.Millisecond) // out of step with the windows
					used, refused := overdrive(t, a, 2000/p.Quota)
					t.Logf("%+v: %.1f%% of the quota used, %.2f%% of attempts refused", a, 100*used, 100*refused)
					if used < 0.95 || refused >= 0.01 {
						t.Error("want at least 95% used and under 1% refused")
					}
				})
			})
		}
	}
}
