package metrics_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/breaker"
	"github.com/weir/weir/bulkhead"
	"github.com/weir/weir/ingress"
	"github.com/weir/weir/metrics"
	"github.com/weir/weir/metrics/boltmetrics"
	"github.com/weir/weir/ratelimit"
	"github.com/weir/weir/retrybudget"
	"github.com/weir/weir/transport"
	"github.com/weir/weir/webhook/boltstore"
)

const db = `dependency="db",name="db"`

func TestALimiterShowsItsPermitsQueueAndLatency(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := must(adaptive.New(adaptive.Config{Max: 1}))
		registry := register(metrics.Limiter("db", l))
		first := must(l.TryAcquire())
		if _, err := l.TryAcquire(); err == nil {
			t.Fatal("the limit is not full")
		}
		go func() { must(l.Wait(t.Context())).Release(adaptive.Answered) }()
		time.Sleep(8 * time.Minute)
		scrape(t, registry).expect(t, db, page{
			`adaptive_concurrency_limit{*}`:              1,
			`adaptive_inflight_requests{*}`:              1,
			`adaptive_queue_length{*}`:                   1,
			`adaptive_oldest_permit_age_seconds{*}`:      480,
			`adaptive_rejected_total{*,stage="limiter"}`: 1,
		})

		first.Release(adaptive.Answered)
		synctest.Wait()
		scrape(t, registry).expect(t, db, page{
			`adaptive_inflight_requests{*}`:                         0,
			`adaptive_request_latency_seconds_bucket{*,le="0.001"}`: 1,
			`adaptive_request_latency_seconds_bucket{*,le="300"}`:   1,
			`adaptive_request_latency_seconds_bucket{*,le="600"}`:   2,
			`adaptive_queue_wait_seconds_bucket{*,le="300"}`:        1,
			`adaptive_queue_wait_seconds_count{*}`:                  2,
		})
	})
}

func TestPartsOfOneDependencyShareItsName(t *testing.T) {
	circuit := must(breaker.New(breaker.Config{}))
	slots := must(bulkhead.New(bulkhead.Config{MaxConcurrent: 2}))
	budget := must(retrybudget.New(retrybudget.Config{Reserve: 1, Window: time.Hour}))
	circuit.Trip()
	for range 5 { // the refusals are read from the metrics
		_, _ = circuit.TryAcquire()
		_, _ = slots.TryAcquire()
		_, _ = budget.TryAcquire()
	}
	registry := register(metrics.Breaker("db", circuit), metrics.Bulkhead("db", slots), metrics.RetryBudget("db", budget))
	scrape(t, registry).expect(t, db, page{
		`adaptive_breaker_state{*}`:                   2,
		`adaptive_breaker_held{*}`:                    1,
		`adaptive_breaker_transitions_total{*}`:       1,
		`adaptive_rejected_total{*,stage="breaker"}`:  5,
		`adaptive_bulkhead_limit{*}`:                  2,
		`adaptive_bulkhead_inflight_requests{*}`:      2,
		`adaptive_rejected_total{*,stage="bulkhead"}`: 3,
		`adaptive_retry_budget_available{*}`:          0,
		`adaptive_retry_budget_exhausted_total{*}`:    4,
	})
}

func serve(h http.Handler) {
	h.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", nil))
}

func TestIngressShowsWhoIsShedUnderOverload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := must(ingress.New(ingress.Config{Max: 1}))
		registry := register(metrics.Ingress("hooks", l))
		slow := l.Guard(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(time.Second) }))
		for _, p := range []ingress.Priority{ingress.High, ingress.High, ingress.Default, ingress.Low, ingress.Low} {
			req := httptest.NewRequestWithContext(adaptive.WithPriority(context.Background(), p), http.MethodPost, "/", nil)
			go slow.ServeHTTP(httptest.NewRecorder(), req)
			synctest.Wait()
		}
		time.Sleep(500 * time.Millisecond)
		scrape(t, registry).expect(t, `name="hooks"`, page{
			`webhook_ingress_concurrency_limit{*}`:             1,
			`webhook_ingress_inflight_requests{*}`:             1,
			`webhook_ingress_queue_length{*}`:                  1,
			`webhook_ingress_overloaded{*}`:                    1,
			`webhook_ingress_shed_total{*,priority="low"}`:     2,
			`webhook_ingress_shed_total{*,priority="default"}`: 1,
			`webhook_ingress_shed_total{*,priority="high"}`:    0,
		})
		time.Sleep(time.Minute)
		scrape(t, registry).expect(t, `name="hooks"`, page{
			`webhook_ingress_overloaded{*}`:                            0,
			`webhook_ingress_admitted_total{*,priority="high"}`:        2,
			`webhook_ingress_queue_delay_seconds_bucket{*,le="0.001"}`: 1,
			`webhook_ingress_queue_delay_seconds_count{*}`:             2,
		})
	})
}

func TestRateLimitsCountDecisions(t *testing.T) {
	l := must(ratelimit.New(ratelimit.Config{Algorithm: ratelimit.GCRA{Rate: 1, Per: time.Hour}, Allowlist: []string{"friend"}}))
	m := must(ratelimit.NewMiddleware(ratelimit.MiddlewareConfig{Limiter: l}))
	must(l.TryAcquire(t.Context(), "friend", 1))
	must(l.TryAcquire(t.Context(), "stranger", 1))
	for range 4 {
		serve(m.Guard(http.NotFoundHandler()))
	}
	scrape(t, register(metrics.RateLimiter("api", l), metrics.Middleware("api", m))).expect(t, `name="api"`, page{
		`ratelimit_decisions_total{decision="allowed",*}`: 2,
		`ratelimit_decisions_total{decision="denied",*}`:  3,
		`ratelimit_decisions_total{decision="exempt",*}`:  1,
		`ratelimit_keys{*}`: 2,
		`ratelimit_http_requests_total{decision="allowed",*}`: 1,
		`ratelimit_http_requests_total{decision="denied",*}`:  3,
	})
}

func TestABadSetupFailsToRegisterAndSaysWhy(t *testing.T) {
	rt := newTransport(transport.Config{})
	for want, c := range map[string]prometheus.Collector{
		`Transport("x") was given nil`:   metrics.Transport("x", nil),
		`Limiter("x") was given nil`:     metrics.Limiter("x", nil),
		`Keyed("x") was given nil`:       metrics.Keyed("x", nil),
		`Breaker("x") was given nil`:     metrics.Breaker("x", nil),
		`Bulkhead("x") was given nil`:    metrics.Bulkhead("x", nil),
		`RetryBudget("x") was given nil`: metrics.RetryBudget("x", nil),
		`Ingress("x") was given nil`:     metrics.Ingress("x", nil),
		`RateLimiter("x") was given nil`: metrics.RateLimiter("x", (*ratelimit.Local)(nil)),
		`Middleware("x") was given nil`:  metrics.Middleware("x", nil),
		`Webhook("x") was given nil`:     metrics.Webhook("x", nil),
		`Store("x") was given nil`:       boltmetrics.Store("x", nil),
		`"\xfe" is not valid UTF-8`:      boltmetrics.Store("\xfe", new(boltstore.Store)),
		`MaxKeys of "x" is 0`:            metrics.Transport("x", rt, metrics.MaxKeys(0)),
		`not valid UTF-8`:                metrics.Transport("\xff", rt),
	} {
		if err := prometheus.NewRegistry().Register(c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
