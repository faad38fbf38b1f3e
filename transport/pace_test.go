package transport_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/ratelimit"
	"github.com/weir/weir/retrybudget"
	"github.com/weir/weir/transport"
)

func wantAbout(t *testing.T, what string, got, expected time.Duration) {
	t.Helper()
	if got < expected*9/10 || got > expected*11/10 {
		t.Errorf("%s: got %v, want about %v", what, got, expected)
	}
}

func TestAPauseHoldsOnlyTheCredentialThatEarnedIt(t *testing.T) {
	for header, cfg := range map[string]transport.Config{
		"Authorization": {},
		"X-Api-Key":     {},
		"Tenant":        {Credential: func(req *http.Request) string { return req.Header.Get("Tenant") }},
	} {
		bubble(t, header, func(t *testing.T) {
			cfg.Disable = transport.StageRetry
			r := newRig(t, cfg, status(429, "Retry-After", "20"), status(200))
			do(r, post(t.Context(), header, "a"))
			want(t, "pauses", r.stats().Pace.Pauses, 1)
			want(t, "pause", time.Until(r.stats().Pace.PausedUntil), 20*time.Second)
			want(t, "another tenant's time", do(r, post(t.Context(), header, "b")).took, 0)
			want(t, "an anonymous call's time", do(r, post(t.Context())).took, 0)
			wantAbout(t, "the same tenant's time", do(r, post(t.Context(), header, "a")).took, 20*time.Second)
		})
	}
}

func TestPaceStatsCountTheRefusalsOfEveryCredential(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, transport.Config{Mode: transport.FailFast, Disable: transport.StageRetry}, status(429, "Retry-After", "20"))
		for _, credential := range []string{"a", "b", "a", "b", "b"} {
			do(r, post(t.Context(), "Authorization", credential))
		}
		want(t, "refused", r.stats().Pace.Refused, 3)
	})
}

func TestSpentCreditSlowsNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, transport.Config{}, answer(429, `{"error":{"type":"insufficient_quota"}}`, "Retry-After", "20"))
		for range 100 {
			want(t, "time", r.get(t.Context()).took, 0)
		}
		want(t, "drops", r.stats().Limiter.Dropped, 0)
	})
}

func TestACallQueuedAtTheLimiterHeedsAPauseThatBeganMeanwhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, transport.Config{Limiter: fixedLimit(1), Disable: transport.StageRetry}, after(time.Second, status(429, "Retry-After", "20")), status(200))
		go r.get(t.Context())
		synctest.Wait()
		wantAbout(t, "time", r.get(t.Context()).took, 21*time.Second)
	})
}

func TestTheIETFHeaderPacesByDefaultAndProvidersOwnOnRequest(t *testing.T) {
	ietf := []string{"RateLimit", `"day";r=900;t=5000, "burst";r=0;t=10`}
	provider := []string{"X-RateLimit-Remaining", "0", "X-RateLimit-Reset", "10"}
	tokens := []string{"X-RateLimit-Remaining-Tokens", "99", "X-RateLimit-Reset-Tokens", "10s"}
	for name, c := range map[string]struct {
		header []string
		asked  bool
		wait   time.Duration
	}{
		"IETF":            {ietf, false, 10 * time.Second},
		"provider":        {provider, false, 0},
		"provider, asked": {provider, true, 10 * time.Second},
		"too few tokens":  {tokens, true, 10 * time.Second},
	} {
		bubble(t, name, func(t *testing.T) {
			r := newRig(t, transport.Config{PaceByProviderHeaders: c.asked}, status(200, c.header...), status(200))
			ctx := transport.WithCost(t.Context(), 100)
			r.get(ctx)
			wantAbout(t, "time", r.get(ctx).took, c.wait)
		})
	}
}

func TestAKnownQuotaIsSpentByCost(t *testing.T) {
	cfg := transport.Config{Pace: ratelimit.PacerConfig{TokensPerMinute: 6000}, Cost: func(*http.Request) int { return 100 }}
	for name, c := range map[string]struct {
		ctx  context.Context
		took time.Duration
	}{
		"Config.Cost": {context.Background(), 29 * time.Second},
		"WithCost":    {transport.WithCost(context.Background(), 200), 58 * time.Second},
	} {
		bubble(t, name, func(t *testing.T) {
			r, start := newRig(t, cfg, status(200)), time.Now()
			for range 30 {
				r.get(c.ctx)
			}
			wantAbout(t, "time", time.Since(start), c.took)
		})
	}
	bubble(t, "impossible cost", func(t *testing.T) {
		err := newRig(t, cfg, status(200)).get(transport.WithCost(t.Context(), 6001)).err
		want(t, "matches ErrCost", errors.Is(err, ratelimit.ErrCost), true)
		want(t, "matches ErrNotSent", errors.Is(err, transport.ErrNotSent), true)
	})
}

func newRateLimit(t *testing.T, algorithm ratelimit.Algorithm) ratelimit.Limiter {
	t.Helper()
	l, err := ratelimit.New(ratelimit.Config{Algorithm: algorithm})
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func TestACallThatTheLimiterRefusesSpendsNoQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, transport.Config{
			Mode:      transport.FailFast,
			Limiter:   fixedLimit(1),
			Pace:      ratelimit.PacerConfig{RequestsPerMinute: 2, Burst: time.Minute},
			RateLimit: newRateLimit(t, ratelimit.TokenBucket{Rate: 2, Per: time.Minute, Burst: 2}),
		}, status(200))
		held := r.hold(t.Context())
		for range 50 {
			got := do(r, post(t.Context(), "X-Stainless-Retry-Count", "1"))
			want(t, "refused by the limiter", errors.Is(got.err, adaptive.ErrLimitExceeded), true)
		}
		_ = held.Close()
		want(t, "retry tokens", r.stats().Retry.Available, 10)
		want(t, "the second of two calls", r.get(t.Context()).err, nil)
		want(t, "the third is paced", errors.Is(r.get(t.Context()).err, ratelimit.ErrPaced), true)
	})
}

func TestTransportsShareOneRateLimit(t *testing.T) {
	for name, algorithm := range map[string]ratelimit.Algorithm{
		"token bucket": ratelimit.TokenBucket{Rate: 10, Per: time.Second, Burst: 1},
		"leaky bucket": ratelimit.LeakyBucket{Rate: 10, Per: time.Second, Burst: 50},
	} {
		bubble(t, name, func(t *testing.T) {
			cfg, start := transport.Config{RateLimit: newRateLimit(t, algorithm)}, time.Now()
			replicas := []*rig{newRig(t, cfg, status(200)), newRig(t, cfg, status(200))}
			concurrently(101, func(i int) { want(t, "error", replicas[min(i%5, 1)].get(t.Context()).err, nil) })
			wantAbout(t, "time", time.Since(start), 10*time.Second)
			want(t, "waiting counted as latency", replicas[1].stats().Limiter.Latencies.Seconds, 0)
		})
	}
}

func TestARateLimitThatWouldTakeTooLongRefusesAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, transport.Config{RateLimit: newRateLimit(t, ratelimit.TokenBucket{Rate: 1, Per: time.Hour, Burst: 1})}, status(200))
		r.get(t.Context())
		got := r.get(t.Context())
		refused, _ := errors.AsType[*transport.RefusedError](got.err)
		want(t, "stage", refused.Stage, transport.StagePace)
		want(t, "wait", refused.RetryAfter, time.Hour)
		want(t, "time", got.took, 0)
		want(t, "a batch call's time", r.get(transport.WithMode(t.Context(), transport.Batch)).took, time.Hour)
		r.wantIdle()
	})
}

func TestInBatchModeA429CostsNeitherAnAttemptNorAToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		script := slices.Repeat([]reply{status(429), status(429, "Retry-After", "1"), status(529)}, 4)
		cfg := transport.Config{Mode: transport.Batch, Retry: retrybudget.Config{MaxAttempts: 1, Reserve: retrybudget.NoReserve}}
		r := newRig(t, cfg, append(script, status(200))...)
		want(t, "status", r.get(t.Context()).status, 200)
		want(t, "attempts", r.attempts(), 13)
	})
}

func TestCallsThatCannotWaitDoNotKeepALeakyBucketFull(t *testing.T) {
	for _, mode := range []transport.Mode{transport.FailFast, transport.Protect} {
		bubble(t, mode.String(), func(t *testing.T) {
			limit := newRateLimit(t, ratelimit.LeakyBucket{Rate: 10, Per: time.Second, Burst: 50})
			r := newRig(t, transport.Config{Mode: mode, RateLimit: limit}, status(200))
			concurrently(1000, func(i int) {
				time.Sleep(time.Duration(i) * 10 * time.Millisecond)
				r.get(within(t, 100*time.Millisecond))
			})
			if sent := r.attempts(); sent < 95 || sent > 101 {
				t.Errorf("%d calls went out in 10 s at 10 a second", sent)
			}
		})
	}
}

// downOnce is a rate limiter whose store fails the first time that it is asked.
type downOnce struct {
	ratelimit.Limiter
	asked bool
}

func (l *downOnce) TryAcquire(ctx context.Context, key string, cost int) (ratelimit.Result, error) {
	if !l.asked {
		l.asked = true
		return ratelimit.Result{}, errors.New("the store is down")
	}
	return l.Limiter.TryAcquire(ctx, key, cost)
}

func TestABatchCallThatOutwaitsItsRateLimitsOutageStillNeedsAPermit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limit := &downOnce{Limiter: newRateLimit(t, ratelimit.TokenBucket{Rate: 1, Per: time.Hour})}
		r := newRig(t, transport.Config{Mode: transport.Batch, RateLimit: limit}, status(200))
		defer r.hold(t.Context()).Close()
		want(t, "in flight", r.stats().Limiter.InFlight, 1)
	})
}
