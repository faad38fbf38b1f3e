package redismetrics_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/metrics/redismetrics"
	"github.com/weir/weir/ratelimit"
	"github.com/weir/weir/ratelimit/redisstore"
)

// Redis answers once and then fails twice, so the fallback decides.
func ExampleRateLimiter() {
	server, err := miniredis.Run()
	if err != nil {
		log.Panic(err)
	}
	defer server.Close()
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer client.Close()
	limiter, err := redisstore.New(redisstore.Config{
		Client:    client,
		Algorithm: ratelimit.GCRA{Rate: 100, Per: time.Second},
		Fallback:  redisstore.Deny,
		Timeout:   time.Minute,
	})
	if err != nil {
		log.Panic(err)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(redismetrics.RateLimiter("api", limiter))

	for range 3 {
		if _, err := limiter.TryAcquire(context.Background(), "customer", 1); err != nil {
			log.Panic(err)
		}
		server.SetError("ERR out of order")
	}
	printCounters(registry)
	// Output:
	// ratelimit_decisions_total allowed 1
	// ratelimit_decisions_total denied 2
	// ratelimit_redis_errors_total api 2
	// ratelimit_redis_fallbacks_total api 2
}

// printCounters prints each counter that is above zero, with the value of its first label.
func printCounters(g prometheus.Gatherer) {
	families, err := g.Gather()
	if err != nil {
		log.Panic(err)
	}
	for _, f := range families {
		for _, m := range f.GetMetric() {
			if n := m.GetCounter().GetValue(); n > 0 {
				fmt.Println(f.GetName(), m.GetLabel()[0].GetValue(), n)
			}
		}
	}
}

func TestANilLimiterFailsToRegister(t *testing.T) {
	err := prometheus.NewRegistry().Register(redismetrics.RateLimiter("api", nil))
	if err == nil || !strings.Contains(err.Error(), `RateLimiter("api") was given nil`) {
		t.Errorf("got %v", err)
	}
}
