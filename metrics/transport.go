package metrics

import (
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/breaker"
	"github.com/weir/weir/bulkhead"
	"github.com/weir/weir/ratelimit"
	"github.com/weir/weir/retrybudget"
	"github.com/weir/weir/transport"
)

// Transport collects every stage of each dependency of t, up to [MaxKeys] dependencies. A stage
// that is switched off has no series but its count of refusals.
//
// The label "dependency" is the dependency's key. A key that is empty, over 128 bytes or not
// printable UTF-8 becomes its readable start, "…" and a hash. A dependency that is evicted loses
// its series, and counts from zero if it comes back, which Prometheus takes as a restart.
func Transport(name string, t *transport.Transport, opts ...Option) prometheus.Collector {
	if t == nil {
		return nilPart("Transport", name)
	}
	type stats = *transport.Stats
	byKey := func() map[string]stats {
		all := t.Stats()
		m := make(map[string]stats, len(all))
		for i := range all {
			m[all[i].Dependency] = &all[i]
		}
		return m
	}
	return newKeyed(name, byKey, func(s stats) uint64 { return s.Calls }, slices.Concat(
		callFamilies(),
		stage(transport.StageBulkhead, bulkheadFamilies(), func(s stats) bulkhead.Stats { return s.Bulkhead }),
		stage(transport.StageRetry, budgetFamilies(), func(s stats) retrybudget.Stats { return s.Retry }),
		stage(transport.StageBreaker, breakerFamilies(), func(s stats) breaker.Stats { return s.Breaker }),
		stage(transport.StagePace, paceFamilies(), func(s stats) ratelimit.PacerStats { return s.Pace }),
		stage(transport.StageLimiter, limiterFamilies(), func(s stats) adaptive.Stats { return s.Limiter }),
	), opts)
}

// stage returns families that have series only where the stage is switched on.
func stage[P any](which transport.Stage, families []family[P], get func(*transport.Stats) P) []family[*transport.Stats] {
	return within(families, func(s *transport.Stats) (P, bool) { return get(s), s.Disabled&which == 0 })
}

// refusedBy reads the transport's count and not the part's own, which misses the refusals of
// Config.RateLimit and those for a deadline that passed in a queue.
func refusedBy(which transport.Stage) family[*transport.Stats] {
	return rejected(which, func(s *transport.Stats) uint64 { return s.Refused[which] })
}

func callFamilies() []family[*transport.Stats] {
	type stats = *transport.Stats
	return []family[stats]{
		{
			name: "adaptive_mode_info", label: "mode", help: "1, with the dependency's mode. In observe mode nothing is really refused or retried.",
			read: func(s stats, o output) { o.send(prometheus.GaugeValue, 1, s.Mode.String()) },
		},
		counter("adaptive_calls_total", "Requests from callers.",
			func(s stats) uint64 { return s.Calls }),
		counters("adaptive_attempts_total", "verdict", "Trips to the dependency, by their verdict at the response headers.",
			func(s stats) counts { return relabel(s.Attempts, transport.Verdict.String) }),
		refusedBy(transport.StageBulkhead),
		refusedBy(transport.StageBreaker),
		refusedBy(transport.StagePace),
		refusedBy(transport.StageLimiter),
		counter("adaptive_broken_bodies_total", "Successes whose body then broke off or reported overload.",
			func(s stats) uint64 { return s.BrokenBodies }),
		counter("adaptive_retries_total", "Attempts beyond a call's first.",
			func(s stats) uint64 { return s.Retries }),
		counters("adaptive_retries_withheld_total", "reason", "Retries that a verdict called for and that were not made.",
			func(s stats) counts { return relabel(s.Withheld, func(r transport.Reason) string { return string(r) }) }),
		counter("adaptive_fallbacks_total", "Calls that the fallback answered.",
			func(s stats) uint64 { return s.Fallbacks }),
	}
}

func relabel[K comparable](byKey map[K]uint64, label func(K) string) counts {
	byLabel := make(counts, len(byKey))
	for key, n := range byKey {
		byLabel[label(key)] = n
	}
	return byLabel
}

func paceFamilies() []family[ratelimit.PacerStats] {
	type stats = ratelimit.PacerStats
	return []family[stats]{
		gauge("adaptive_pace_requests_per_second", "The paced rate, summed over credentials; 0 if none is paced.",
			func(s stats) float64 { return s.Rate }),
		gauge("adaptive_pace_queue_length", "Callers that wait for quota.",
			func(s stats) int { return s.Queued }),
		seconds("adaptive_pace_pause_remaining_seconds", "Time left of the longest pause that the server asked for.",
			func(s stats) time.Duration { return max(0, time.Until(s.PausedUntil)) }),
		counter("adaptive_pace_pauses_total", "Pauses begun by the server's refusals.",
			func(s stats) uint64 { return s.Pauses }),
	}
}
