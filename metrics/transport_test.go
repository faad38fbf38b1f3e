package metrics_test

import (
	"net/http"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/breaker"
	"github.com/weir/weir/metrics"
	"github.com/weir/weir/retrybudget"
	"github.com/weir/weir/transport"
)

func TestAnOutageShowsInAttemptsRetriesAndRefusals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := newTransport(transport.Config{Breaker: breaker.Config{ConsecutiveFailures: 4, MinOpen: time.Hour}})
		registry := register(metrics.Transport("app", rt))
		call(rt, "api", http.StatusOK, 5)
		call(rt, "api", http.StatusNotFound, 2)
		call(rt, "api", http.StatusServiceUnavailable, 6) // three attempts, one attempt, four refusals
		scrape(t, registry).expect(t, `dependency="api",name="app"`, page{
			`adaptive_calls_total{*}`:                                        13,
			`adaptive_attempts_total{*,verdict="success"}`:                   5,
			`adaptive_attempts_total{*,verdict="declined"}`:                  2,
			`adaptive_attempts_total{*,verdict="failed"}`:                    4,
			`adaptive_retries_total{*}`:                                      2,
			`adaptive_retries_withheld_total{*,reason="attempts"}`:           1,
			`adaptive_retries_withheld_total{*,reason="refused"}`:            1,
			`adaptive_rejected_total{*,stage="breaker"}`:                     5,
			`adaptive_rejected_total{*,stage="limiter"}`:                     0,
			`adaptive_admitted_total{*,stage="bulkhead"}`:                    13,
			`adaptive_admitted_total{*,stage="limiter"}`:                     11,
			`adaptive_dropped_total{*}`:                                      4,
			`adaptive_request_latency_seconds_count{*}`:                      5,
			`adaptive_breaker_state{*}`:                                      2,
			`adaptive_breaker_trips_total{*}`:                                1,
			`adaptive_breaker_outcomes_total{*,outcome="server_error"}`:      4,
			`adaptive_mode_info{dependency="api",mode="protect",name="app"}`: 1,
		})
	})
}

func TestAPauseCountsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := newTransport(transport.Config{Mode: transport.FailFast, Retry: retrybudget.Config{MaxAttempts: 1}})
		registry := register(metrics.Transport("app", rt))
		call(rt, "api", http.StatusTooManyRequests, 3)
		time.Sleep(10 * time.Second)
		const labels = `dependency="api",name="app"`
		scrape(t, registry).expect(t, labels, page{
			`adaptive_pace_pauses_total{*}`:            1,
			`adaptive_pace_pause_remaining_seconds{*}`: 20,
			`adaptive_rejected_total{*,stage="pace"}`:  2,
		})
		time.Sleep(time.Minute)
		scrape(t, registry).expect(t, labels, page{`adaptive_pace_pause_remaining_seconds{*}`: 0})
	})
}

func TestAStageThatIsOffHasNoGauges(t *testing.T) {
	rt := newTransport(transport.Config{Disable: transport.StageLimiter | transport.StageBreaker})
	call(rt, "api", http.StatusOK, 1)
	p := scrape(t, register(metrics.Transport("app", rt)))
	for prefix, want := range map[string]int{"adaptive_concurrency": 0, "adaptive_breaker": 0, "adaptive_bulkhead_limit": 1} {
		if got := p.only(prefix); len(got) != want {
			t.Errorf("got %v, want %d series", got, want)
		}
	}
}

func TestTwoTransportsShareARegistry(t *testing.T) {
	a, b := newTransport(transport.Config{}), newTransport(transport.Config{})
	call(a, "api", http.StatusOK, 1)
	call(b, "api", http.StatusOK, 2)
	scrape(t, register(metrics.Transport("a", a), metrics.Transport("b", b))).expect(t, `dependency="api"`, page{
		`adaptive_calls_total{*,name="a"}`: 1,
		`adaptive_calls_total{*,name="b"}`: 2,
	})
}

func TestANameIsTakenUntilItIsUnregistered(t *testing.T) {
	old, live := newTransport(transport.Config{}), newTransport(transport.Config{})
	call(old, "api", http.StatusOK, 5)
	call(live, "api", http.StatusOK, 1)
	first, second := metrics.Transport("app", old), metrics.Transport("app", live)
	registry := register(first)
	if registry.Register(second) == nil {
		t.Fatal("two transports got one name")
	}
	registry.Unregister(first)
	registry.MustRegister(second)
	scrape(t, registry).expect(t, `dependency="api",name="app"`, page{`adaptive_calls_total{*}`: 1})
}

func TestSeriesFollowADependencyThatIsEvictedAndComesBack(t *testing.T) {
	rt := newTransport(transport.Config{MaxKeys: 1})
	registry := register(metrics.Transport("app", rt))
	for _, step := range []struct {
		key   string
		calls int
	}{{"api", 5}, {"other", 1}, {"api", 2}} {
		call(rt, step.key, http.StatusOK, step.calls)
		calls := scrape(t, registry).only("adaptive_calls_total")
		calls.expect(t, `dependency="`+step.key+`",name="app"`, page{`adaptive_calls_total{*}`: float64(step.calls)})
		if len(calls) != 1 {
			t.Errorf("an evicted dependency kept its series: %v", calls)
		}
	}
}

func TestScrapesSucceedWhileKeysComeAndGo(t *testing.T) {
	rt := newTransport(transport.Config{MaxKeys: 4})
	registry := register(metrics.Transport("app", rt, metrics.MaxKeys(3)))
	var wg sync.WaitGroup
	for range 3 {
		wg.Go(func() {
			for i := range 10 {
				wg.Go(func() { call(rt, strconv.Itoa(i%7), http.StatusOK, 20) })
				if _, err := registry.Gather(); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
}

func TestMetricsAddNoAllocationToACall(t *testing.T) {
	allocations := func(rt *transport.Transport) float64 {
		req := request("api", http.StatusOK)
		return testing.AllocsPerRun(1000, func() { must(rt.RoundTrip(req)).Body.Close() })
	}
	plain, exported := newTransport(transport.Config{}), newTransport(transport.Config{})
	registry := register(metrics.Transport("app", exported))
	call(exported, "api", http.StatusOK, 1)
	scrape(t, registry)
	if without, with := allocations(plain), allocations(exported); with != without {
		t.Errorf("a call allocates %v times with metrics and %v without", with, without)
	}
	scrape(t, registry).expect(t, `dependency="api",name="app"`, page{`adaptive_calls_total{*}`: 1002})
}

func BenchmarkScrape(b *testing.B) {
	for _, keys := range []int{1, 100, 10_000} {
		b.Run("keys="+strconv.Itoa(keys), func(b *testing.B) {
			rt := newTransport(transport.Config{})
			for i := range keys {
				call(rt, strconv.Itoa(i), http.StatusOK, 10)
			}
			registry := register(metrics.Transport("app", rt))
			b.ReportAllocs()
			for b.Loop() {
				must(registry.Gather())
			}
		})
	}
}
