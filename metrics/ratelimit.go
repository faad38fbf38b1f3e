package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir/internal/nilcheck"
	"github.com/weir/weir/ratelimit"
)

// RateLimiter collects the decisions of a rate limiter such as [ratelimit.Local], with no label for
// the key. For a limiter on Redis, use package redismetrics.
func RateLimiter(name string, l interface{ Stats() ratelimit.Stats }) prometheus.Collector {
	if nilcheck.Missing(l) {
		return nilPart("RateLimiter", name)
	}
	type stats = ratelimit.Stats
	return inbound(name, l.Stats, []family[stats]{
		counters("ratelimit_decisions_total", "decision", "Decisions of the rate limiter.",
			func(s stats) counts { return counts{"allowed": s.Admitted, "denied": s.Refused, "exempt": s.Exempt} }),
		gauge("ratelimit_queue_length", "Callers that wait for their allowance.",
			func(s stats) int { return s.Queued }),
		gauge("ratelimit_keys", "Keys held in this process.",
			func(s stats) int { return s.Keys }),
		gauge("ratelimit_keys_max", "The most keys that this process holds.",
			func(s stats) int { return s.MaxKeys }),
		counter("ratelimit_overflow_total", "Decisions made on a shared allowance because no room was left for the key.",
			func(s stats) uint64 { return s.Overflow }),
	})
}

// Middleware collects what a rate-limit middleware did with its requests.
func Middleware(name string, m *ratelimit.Middleware) prometheus.Collector {
	if m == nil {
		return nilPart("Middleware", name)
	}
	type stats = ratelimit.MiddlewareStats
	return inbound(name, m.Stats, []family[stats]{
		counters("ratelimit_http_requests_total", "decision", "Requests that the middleware saw, by its decision.",
			func(s stats) counts {
				return counts{"allowed": s.Admitted, "denied": s.Refused, "exempt": s.Exempt, "error": s.Errors}
			}),
	})
}
