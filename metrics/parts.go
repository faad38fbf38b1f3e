package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/breaker"
	"github.com/weir/weir/bulkhead"
	"github.com/weir/weir/retrybudget"
	"github.com/weir/weir/transport"
)

// Limiter collects an adaptive limiter that is used alone. The name is also its dependency.
func Limiter(name string, l *adaptive.Limiter) prometheus.Collector {
	if l == nil {
		return nilPart("Limiter", name)
	}
	return alone(name, l.Stats, limiterAlone())
}

// Keyed collects a set of adaptive limiters. Each key is a dependency, bounded as in [Transport].
func Keyed(name string, k *adaptive.Keyed, opts ...Option) prometheus.Collector {
	if k == nil {
		return nilPart("Keyed", name)
	}
	return newKeyed(name, k.Stats, func(s adaptive.Stats) uint64 { return s.Admitted + s.Refused }, limiterAlone(), opts)
}

// Breaker collects a breaker that is used alone. The name is also its dependency.
func Breaker(name string, b *breaker.Breaker) prometheus.Collector {
	if b == nil {
		return nilPart("Breaker", name)
	}
	return alone(name, b.Stats, append(breakerFamilies(),
		rejected(transport.StageBreaker, func(s breaker.Stats) uint64 { return s.Refused })))
}

// Bulkhead collects a bulkhead that is used alone. The name is also its dependency.
func Bulkhead(name string, b *bulkhead.Bulkhead) prometheus.Collector {
	if b == nil {
		return nilPart("Bulkhead", name)
	}
	return alone(name, b.Stats, append(bulkheadFamilies(),
		rejected(transport.StageBulkhead, func(s bulkhead.Stats) uint64 { return s.Refused })))
}

// RetryBudget collects a retry budget that is used alone. The name is also its dependency.
func RetryBudget(name string, b *retrybudget.Budget) prometheus.Collector {
	if b == nil {
		return nilPart("RetryBudget", name)
	}
	return alone(name, b.Stats, budgetFamilies())
}

func rejected[S any](stage transport.Stage, get func(S) uint64) family[S] {
	f := counter("adaptive_rejected_total", "Attempts turned away locally, by the stage that refused.", get)
	f.stage = stage.String()
	return f
}

func admitted[S any](stage transport.Stage, get func(S) uint64) family[S] {
	f := counter("adaptive_admitted_total", "Permits given, by the stage that gave them.", get)
	f.stage = stage.String()
	return f
}

func limiterAlone() []family[adaptive.Stats] {
	return append(limiterFamilies(), rejected(transport.StageLimiter, func(s adaptive.Stats) uint64 { return s.Refused }))
}

func limiterFamilies() []family[adaptive.Stats] {
	type stats = adaptive.Stats
	return []family[stats]{
		gauge("adaptive_concurrency_limit", "Calls that the limiter allows at once.",
			func(s stats) int { return s.Limit }),
		gauge("adaptive_concurrency_limit_min", "The lowest that the limit may go.",
			func(s stats) int { return s.Min }),
		gauge("adaptive_concurrency_limit_max", "The highest that the limit may go.",
			func(s stats) int { return s.Max }),
		counter("adaptive_limit_increase_total", "Moves of the limit upwards.",
			func(s stats) uint64 { return s.Increases }),
		counter("adaptive_limit_decrease_total", "Moves of the limit downwards.",
			func(s stats) uint64 { return s.Decreases }),
		gauge("adaptive_inflight_requests", "Calls that hold a permit of the limiter.",
			func(s stats) int { return s.InFlight }),
		seconds("adaptive_oldest_permit_age_seconds", "Age of the oldest permit that is out; 0 if none is.",
			func(s stats) time.Duration { return s.OldestPermit }),
		histogram("adaptive_request_latency_seconds", "Time from admission to the answer, for calls that succeeded.",
			func(s stats) adaptive.Histogram { return s.Latencies }),
		seconds("adaptive_baseline_latency_seconds", "Latency expected with no queueing; 0 while unknown.",
			func(s stats) time.Duration { return s.Baseline }),
		seconds("adaptive_recent_latency_seconds", "The baseline's measure taken of recent calls; 0 while unknown.",
			func(s stats) time.Duration { return s.Latency }),
		gauge("adaptive_queue_length", "Callers that wait for the limiter.",
			func(s stats) int { return s.Queued }),
		histogram("adaptive_queue_wait_seconds", "Time that admitted calls waited for the limiter.",
			func(s stats) adaptive.Histogram { return s.Waits }),
		flag("adaptive_overloaded", "1 while the limiter serves the newest caller first and may shed.",
			func(s stats) bool { return s.Overloaded }),
		counter("adaptive_dropped_total", "Admitted calls whose outcome told the limiter of overload.",
			func(s stats) uint64 { return s.Dropped }),
		admitted(transport.StageLimiter, func(s stats) uint64 { return s.Admitted }),
	}
}

func breakerFamilies() []family[breaker.Stats] {
	type stats = breaker.Stats
	return []family[stats]{
		gauge("adaptive_breaker_state", "State of the breaker: 0 closed, 1 half-open, 2 open.",
			func(s stats) int { return int(s.State) }),
		flag("adaptive_breaker_held", "1 while the breaker is held open by hand.",
			func(s stats) bool { return s.Held }),
		counter("adaptive_breaker_transitions_total", "Changes of the breaker's state.",
			func(s stats) uint64 { return s.Transitions }),
		counter("adaptive_breaker_trips_total", "Times that the breaker left the closed state.",
			func(s stats) uint64 { return s.Trips }),
		counters("adaptive_breaker_outcomes_total", "outcome", "Outcomes that the breaker counted.",
			func(s stats) counts {
				return counts{
					"success":            s.Counts.Successes,
					"timeout":            s.Counts.Timeouts,
					"connection_failure": s.Counts.ConnectionFailures,
					"server_error":       s.Counts.ServerErrors,
				}
			}),
	}
}

func bulkheadFamilies() []family[bulkhead.Stats] {
	type stats = bulkhead.Stats
	return []family[stats]{
		gauge("adaptive_bulkhead_limit", "Callers that the bulkhead allows at once.",
			func(s stats) int { return s.Limit }),
		gauge("adaptive_bulkhead_inflight_requests", "Callers inside the bulkhead.",
			func(s stats) int { return s.InFlight }),
		gauge("adaptive_bulkhead_queue_length", "Callers that wait for the bulkhead.",
			func(s stats) int { return s.Queued }),
		admitted(transport.StageBulkhead, func(s stats) uint64 { return s.Admitted }),
	}
}

func budgetFamilies() []family[retrybudget.Stats] {
	type stats = retrybudget.Stats
	return []family[stats]{
		gauge("adaptive_retry_budget_available", "Retries that the budget would allow now.",
			func(s stats) int { return s.Available }),
		counter("adaptive_retry_budget_exhausted_total", "Retries denied because the budget was spent.",
			func(s stats) uint64 { return s.Refused }),
	}
}
