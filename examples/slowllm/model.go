package main

import (
	"cmp"
	"flag"
	"fmt"
	"math"
	"time"

	"github.com/weir/weir/adaptive"
)

// model is the server, its traffic, the LLM and the policies' settings.
type model struct {
	duration, tick      time.Duration
	rps                 float64
	fast, slow          time.Duration
	slowFrom, slowUntil time.Duration
	patience            time.Duration
	callMB, heapMB      float64
	downtime            time.Duration

	timeout time.Duration
	limit   int
	limits  adaptive.Limits
	aimd    adaptive.AIMD
}

func (m *model) flags() *flag.FlagSet {
	f := flag.NewFlagSet("slowllm", flag.ContinueOnError)
	f.DurationVar(&m.duration, "duration", 180*time.Second, "time to simulate")
	f.DurationVar(&m.tick, "tick", 100*time.Millisecond, "length of one step")
	f.Float64Var(&m.rps, "rps", 20, "requests a second")
	f.DurationVar(&m.fast, "fast", time.Second, "latency of a normal call")
	f.DurationVar(&m.slow, "slow", 30*time.Second, "latency of a call that starts in the slow period")
	f.DurationVar(&m.slowFrom, "slow-from", 30*time.Second, "start of the slow period")
	f.DurationVar(&m.slowUntil, "slow-until", 90*time.Second, "end of the slow period")
	f.DurationVar(&m.patience, "patience", 15*time.Second, "how long users wait for an answer")
	f.Float64Var(&m.callMB, "call-mb", 1, "memory that a call in flight holds, in MB")
	f.Float64Var(&m.heapMB, "heap-mb", 400, "memory above which the process crashes, in MB")
	f.DurationVar(&m.downtime, "downtime", 10*time.Second, "time to restart after a crash")
	f.DurationVar(&m.timeout, "timeout", 15*time.Second, "timeout of every policy but the first")
	f.IntVar(&m.limit, "limit", 50, "size of the fixed limit")
	f.IntVar(&m.limits.Initial, "initial", 20, "first limit of AIMD, Vegas and Gradient2")
	f.IntVar(&m.limits.Min, "min", 5, "lowest limit of AIMD, Vegas and Gradient2")
	f.IntVar(&m.limits.Max, "max", 200, "highest limit of AIMD, Vegas and Gradient2")
	f.DurationVar(&m.aimd.Target, "target", 2*time.Second, "latency above which AIMD takes a call for slow")
	f.Float64Var(&m.aimd.Backoff, "backoff", 0.9, "what AIMD multiplies its limit by for each slow call")
	return f
}

// These bounds keep a mistyped flag from running for hours or overflowing a sum.
const (
	maxTicks    = 100_000
	maxRequests = 20_000_000
	maxDuration = 30 * 24 * time.Hour
	maxLimit    = 1_000_000_000
)

func (m *model) validate() error {
	lim := m.limits
	return cmp.Or(
		within("duration", m.duration, time.Millisecond, maxDuration),
		within("tick", m.tick, time.Microsecond, m.duration),
		require("duration", m.duration, m.duration/max(m.tick, 1) <= maxTicks, fmt.Sprintf("at most %d times -tick (%v)", maxTicks, m.tick)),
		positive("rps", m.rps),
		require("rps", m.rps, m.rps*m.duration.Seconds() <= maxRequests, fmt.Sprintf("low enough for at most %d requests in -duration (%v)", maxRequests, m.duration)),
		within("fast", m.fast, time.Microsecond, maxDuration),
		within("slow", m.slow, time.Microsecond, maxDuration),
		within("slow-from", m.slowFrom, 0, maxDuration),
		require("slow-until", m.slowUntil, m.slowUntil >= m.slowFrom, fmt.Sprintf("at least -slow-from (%v)", m.slowFrom)),
		within("patience", m.patience, time.Microsecond, maxDuration),
		positive("call-mb", m.callMB),
		positive("heap-mb", m.heapMB),
		within("downtime", m.downtime, 0, maxDuration),
		within("timeout", m.timeout, time.Microsecond, maxDuration),
		within("limit", m.limit, 1, maxLimit),
		within("min", lim.Min, 1, maxLimit),
		within("max", lim.Max, 1, maxLimit),
		require("max", lim.Max, lim.Max >= lim.Min, fmt.Sprintf("at least -min (%d)", lim.Min)),
		require("initial", lim.Initial, lim.Min <= lim.Initial && lim.Initial <= lim.Max, fmt.Sprintf("from -min (%d) to -max (%d)", lim.Min, lim.Max)),
		within("target", m.aimd.Target, time.Microsecond, maxDuration),
		require("backoff", m.aimd.Backoff, m.aimd.Backoff > 0 && m.aimd.Backoff < 1, "above 0 and below 1"),
	)
}

func require[T int | float64 | time.Duration](name string, value T, ok bool, want string) error {
	if ok {
		return nil
	}
	return fmt.Errorf("-%s is %v, must be %s", name, value, want)
}

func within[T int | time.Duration](name string, value, low, high T) error {
	return require(name, value, low <= value && value <= high, fmt.Sprintf("from %v to %v", low, high))
}

func positive(name string, value float64) error {
	return require(name, value, value > 0 && !math.IsInf(value, 0), "a finite number above 0")
}

// arrivedBy returns how many requests come before t. Counting from the start carries fractions
// over without adding up their rounding errors.
func (m *model) arrivedBy(t time.Duration) int { return int(m.rps*t.Seconds() + 1e-6) }

func (m *model) latency(start time.Duration) time.Duration {
	if m.slowFrom <= start && start < m.slowUntil {
		return m.slow
	}
	return m.fast
}

// capacity is how many calls the heap holds. The nudge lets 0.3 MB hold three calls of 0.1.
func (m *model) capacity() float64 { return m.heapMB/m.callMB + 1e-9 }
