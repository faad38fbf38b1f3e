package ratelimit_test

import (
	"context"
	"errors"
	"math"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dunglas/httpsfv"

	"github.com/weir/weir/ratelimit"
)

var noContent = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })

func newMiddleware(t *testing.T, a ratelimit.Algorithm, cfg ratelimit.MiddlewareConfig) *ratelimit.Middleware {
	t.Helper()
	if cfg.Limiter == nil {
		cfg.Limiter = newLocal(t, ratelimit.Config{Algorithm: a})
	}
	m, err := ratelimit.NewMiddleware(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// serveWith sends one request with the given value in X-Test.
func serveWith(h http.Handler, value string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
	r.Header.Set("X-Test", value)
	h.ServeHTTP(w, r)
	return w
}

func expectResponse(t *testing.T, w *httptest.ResponseRecorder, status int, headers map[string]string) {
	t.Helper()
	if w.Code != status {
		t.Errorf("status %d, want %d", w.Code, status)
	}
	for name, want := range headers {
		if got := strings.Join(w.Header().Values(name), ", "); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestResponsesSayWhereTheClientStands(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMiddleware(t, ratelimit.TokenBucket{Rate: 2, Per: time.Minute}, ratelimit.MiddlewareConfig{Key: ratelimit.ByHeader("x-test")})
		h := m.Guard(noContent)
		expectResponse(t, serveWith(h, "a"), 204, map[string]string{
			"RateLimit-Policy": `"default";q=2;w=60`, "RateLimit": `"default";r=1;t=30`, "Retry-After": "", "X-RateLimit-Limit": "",
		})
		time.Sleep(10500 * time.Millisecond)
		expectResponse(t, serveWith(h, "a"), 204, map[string]string{"RateLimit": `"default";r=0;t=20`})
		expectResponse(t, serveWith(h, "a"), 429, map[string]string{"RateLimit": `"default";r=0;t=20`})
		expectResponse(t, serveWith(h, "b"), 204, nil)
		if s := m.Stats(); s != (ratelimit.MiddlewareStats{Admitted: 3, Refused: 1}) {
			t.Errorf("stats: %+v", s)
		}
	})
}

func TestRetryAfterIsTheTrueWaitJitteredUpwards(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newMiddleware(t, ratelimit.SlidingLog{Rate: 10, Per: time.Minute}, ratelimit.MiddlewareConfig{}).Guard(noContent)
		for range 10 {
			serveWith(h, "")
			time.Sleep(2010 * time.Millisecond)
		}
		seen := map[int]bool{}
		for range 200 {
			wait, _ := strconv.Atoi(serveWith(h, "").Header().Get("Retry-After"))
			if seen[wait] = true; wait < 40 || wait > 48 {
				t.Fatalf("Retry-After is %d for a true wait of 39.9 s", wait)
			}
		}
		if len(seen) < 5 {
			t.Errorf("only the values %v", seen)
		}
	})
}

func TestThePolicyIsAStructuredFieldInWholeSeconds(t *testing.T) {
	const name = `a "b" \c`
	for per, want := range map[time.Duration][2]int64{
		time.Hour: {10, 3600}, 100 * time.Millisecond: {100, 1}, 1500 * time.Millisecond: {20, 3},
		time.Microsecond: {10_000_000, 1}, time.Minute + 1: {10, 61},
	} {
		m := newMiddleware(t, ratelimit.FixedWindow{Rate: 10, Per: per}, ratelimit.MiddlewareConfig{Name: name})
		list, err := httpsfv.UnmarshalList(serveWith(m.Guard(noContent), "").Header().Values("RateLimit-Policy"))
		if err != nil {
			t.Fatal(err)
		}
		item := list[0].(httpsfv.Item)
		q, _ := item.Params.Get("q")
		w, _ := item.Params.Get("w")
		if item.Value != name || q != want[0] || w != want[1] {
			t.Errorf("10 in %v: got %q q=%v w=%v, want %v", per, item.Value, q, w, want)
		}
	}
}

func TestStackedMiddlewaresEachStateTheirLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		burst := newMiddleware(t, ratelimit.FixedWindow{Rate: 5, Per: time.Second}, ratelimit.MiddlewareConfig{Name: "burst", XHeaders: true})
		daily := newMiddleware(t, ratelimit.FixedWindow{Rate: 99, Per: 24 * time.Hour}, ratelimit.MiddlewareConfig{Name: "daily", XHeaders: true})
		expectResponse(t, serveWith(burst.Guard(daily.Guard(noContent)), ""), 204, map[string]string{
			"RateLimit":         `"burst";r=4;t=1, "daily";r=98;t=86400`,
			"X-RateLimit-Limit": "5", "X-RateLimit-Remaining": "4", "X-RateLimit-Reset": "1",
		})
	})
}

func TestRequestsPayTheirCost(t *testing.T) {
	m := newMiddleware(t, ratelimit.TokenBucket{Rate: 10, Per: time.Hour}, ratelimit.MiddlewareConfig{
		Cost:    func(r *http.Request) int { n, _ := strconv.Atoi(r.Header.Get("X-Test")); return n },
		Refused: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) }),
	})
	h := m.Guard(noContent)
	expectResponse(t, serveWith(h, "11"), 413, map[string]string{"Retry-After": ""})
	expectResponse(t, serveWith(h, "-1"), 500, nil)
	expectResponse(t, serveWith(h, "7"), 204, nil)
	expectResponse(t, serveWith(h, "4"), 418, nil)
	expectResponse(t, serveWith(h, "3"), 204, nil)
	expectResponse(t, serveWith(h, "0"), 204, map[string]string{"RateLimit": ""})
	if s := m.Stats(); s != (ratelimit.MiddlewareStats{Admitted: 2, Refused: 2, Exempt: 1, Errors: 1}) {
		t.Errorf("stats: %+v", s)
	}
}

func TestALeakyBucketHoldsRequestsUntilTheClientLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newMiddleware(t, ratelimit.LeakyBucket{Rate: 1, Per: time.Second, Burst: 5}, ratelimit.MiddlewareConfig{}).Guard(noContent)
		start := time.Now()
		serveWith(h, "")
		expectResponse(t, serveWith(h, ""), 204, map[string]string{"RateLimit": `"default";r=5;t=1`}) // as of the end of the hold
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		w := httptest.NewRecorder()
		h.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
		expectResponse(t, w, 503, nil)
		if got := time.Since(start); got != 1100*time.Millisecond {
			t.Errorf("took %v, want 1.1s", got)
		}
	})
}

type brokenLimiter struct{ ratelimit.Limiter }

func (brokenLimiter) TryAcquire(context.Context, string, int) (ratelimit.Result, error) {
	return ratelimit.Result{}, errors.New("internal detail")
}

func TestALimiterThatFailsIsNotTheClientsFault(t *testing.T) {
	l := brokenLimiter{newLocal(t, ratelimit.Config{Algorithm: ratelimit.GCRA{Rate: 1, Per: time.Second}})}
	w := serveWith(newMiddleware(t, nil, ratelimit.MiddlewareConfig{Limiter: l}).Guard(noContent), "")
	if w.Code != http.StatusServiceUnavailable || strings.Contains(w.Body.String(), "detail") {
		t.Errorf("got %d %q", w.Code, w.Body)
	}
}

func TestABadMiddlewareSettingIsAnErrorThatNamesIt(t *testing.T) {
	l := newLocal(t, ratelimit.Config{Algorithm: ratelimit.GCRA{Rate: 1, Per: time.Second}})
	for field, cfg := range map[string]ratelimit.MiddlewareConfig{
		"Limiter": {}, "MiddlewareConfig.Limiter": {Limiter: (*ratelimit.Local)(nil)}, "Name": {Limiter: l, Name: "a\nb"},
		"Refused": {Limiter: l, Refused: http.HandlerFunc(nil)},
	} {
		if _, err := ratelimit.NewMiddleware(cfg); err == nil || !strings.Contains(err.Error(), field+" is") {
			t.Errorf("%s: got %v", field, err)
		}
	}
}

// never refuses with the longest wait there is, as x/time/rate does for "not at all".
type never struct{ ratelimit.Limiter }

func (never) TryAcquire(context.Context, string, int) (ratelimit.Result, error) {
	return ratelimit.Result{RetryAfter: math.MaxInt64, RefillAfter: math.MaxInt64}, nil
}

func TestTheLongestWaitDoesNotOverflow(t *testing.T) {
	limiter := never{newLocal(t, ratelimit.Config{Algorithm: ratelimit.TokenBucket{Rate: 1, Per: time.Second}})}
	w := serveWith(newMiddleware(t, nil, ratelimit.MiddlewareConfig{Limiter: limiter}).Guard(noContent), "")
	expectResponse(t, w, 429, map[string]string{"Retry-After": "9223372037", "RateLimit": `"default";r=0;t=9223372037`})
}
