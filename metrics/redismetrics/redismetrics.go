// Package redismetrics exports a rate limiter on Redis to Prometheus. It stands apart from package
// metrics so that only programs that use Redis link its client.
package redismetrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir/metrics"
	"github.com/weir/weir/ratelimit"
	"github.com/weir/weir/ratelimit/redisstore"
)

// RateLimiter collects what [metrics.RateLimiter] does, and how Redis is doing. The figures are
// this process's own, and a scrape does not contact Redis.
func RateLimiter(name string, l *redisstore.Limiter) prometheus.Collector {
	if l == nil {
		return metrics.RateLimiter(name, nil)
	}
	labels := prometheus.Labels{"name": name}
	return collectors{
		metrics.RateLimiter(name, decisions{l}),
		prometheus.NewCounterFunc(prometheus.CounterOpts{
			Name: "ratelimit_redis_errors_total", Help: "Calls to Redis that failed or timed out.", ConstLabels: labels,
		}, func() float64 { return float64(l.Stats().Errors) }),
		prometheus.NewCounterFunc(prometheus.CounterOpts{
			Name: "ratelimit_redis_fallbacks_total", Help: "Answers given without Redis.", ConstLabels: labels,
		}, func() float64 { return float64(l.Stats().Fallbacks) }),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "ratelimit_redis_breaker_state", Help: "State of the breaker on Redis: 0 closed, 1 half-open, 2 open.", ConstLabels: labels,
		}, func() float64 { return float64(l.Stats().Breaker) }),
	}
}

// decisions shows the part of a limiter's Stats that every rate limiter has.
type decisions struct{ limiter *redisstore.Limiter }

func (d decisions) Stats() ratelimit.Stats { return d.limiter.Stats().Stats }

type collectors []prometheus.Collector

func (all collectors) Describe(to chan<- *prometheus.Desc) {
	for _, c := range all {
		c.Describe(to)
	}
}

func (all collectors) Collect(to chan<- prometheus.Metric) {
	for _, c := range all {
		c.Collect(to)
	}
}
