package metrics_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/breaker"
	"github.com/weir/weir/metrics"
	"github.com/weir/weir/transport"
)

func Example() {
	api := httptest.NewServer(http.NotFoundHandler())
	defer api.Close()
	rt, err := transport.New(nil, transport.Config{Key: func(*http.Request) string { return "api" }})
	if err != nil {
		log.Panic(err)
	}
	mux := http.NewServeMux()

	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.Transport("payments", rt))
	mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))

	resp, err := (&http.Client{Transport: rt}).Get(api.URL)
	if err != nil {
		log.Panic(err)
	}
	resp.Body.Close()
	printSeries(mux, "adaptive_calls_total")
	// Output: adaptive_calls_total{dependency="api",name="payments"} 1
}

// Parts that guard one dependency share its name.
func ExampleLimiter() {
	limiter, err := adaptive.New(adaptive.Config{})
	if err != nil {
		log.Panic(err)
	}
	circuit, err := breaker.New(breaker.Config{})
	if err != nil {
		log.Panic(err)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.Limiter("postgres", limiter), metrics.Breaker("postgres", circuit))

	printSeries(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), "adaptive_rejected_total")
	// Output:
	// adaptive_rejected_total{dependency="postgres",name="postgres",stage="breaker"} 0
	// adaptive_rejected_total{dependency="postgres",name="postgres",stage="limiter"} 0
}

func printSeries(h http.Handler, name string) {
	page := httptest.NewRecorder()
	h.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(page.Body.String()) {
		if strings.HasPrefix(line, name) {
			fmt.Print(line)
		}
	}
}
