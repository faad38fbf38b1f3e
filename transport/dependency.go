package transport

import (
	"sync/atomic"
	"time"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/breaker"
	"github.com/weir/weir/bulkhead"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/retrybudget"
)

// A dependency is the stages that calls with one key share. A stage that is off is nil.
type dependency struct {
	key string
	cfg *Config

	bulkhead *bulkhead.Bulkhead
	lowShare lazy[bulkhead.Bulkhead] // the part of it that Low calls may fill
	budget   *retrybudget.Budget
	breaker  *breaker.Breaker
	pacers   *pacers
	limiter  *adaptive.Limiter

	log *eventLog

	keepUntil atomic.Pointer[time.Time] // the end of a pause or of an open time
	tripped   atomic.Bool               // the breaker is held open by hand
	leaky     atomic.Bool               // Config.RateLimit has made a call wait after paying

	_      [32]byte // every call writes the counts, and reads the rest from another cache line
	counts counts
}

func newDependency(key string, cfg *Config) *dependency {
	d := &dependency{key: key, cfg: cfg, log: newEventLog(cfg.Logger, key)}
	if cfg.enabled(StageBulkhead) {
		d.bulkhead = validated(bulkhead.New(cfg.Bulkhead))
	}
	if cfg.enabled(StageRetry) {
		d.budget = validated(retrybudget.New(cfg.Retry))
	}
	if cfg.enabled(StagePace) {
		d.pacers = newPacers(cfg)
	}
	if cfg.enabled(StageLimiter) {
		d.limiter = d.newLimiter()
	}
	if cfg.enabled(StageBreaker) {
		d.breaker = d.newBreaker()
	}
	return d
}

// validated unwraps a stage built from settings that [New] has already built one from.
func validated[T any](stage T, err error) T {
	if err != nil {
		panic("transport: validated settings were rejected: " + err.Error())
	}
	return stage
}

// lazy holds a part that most dependencies never need, to keep idle ones small.
type lazy[T any] struct{ atomic.Pointer[T] }

func (l *lazy[T]) get(create func() *T) *T {
	if l.Load() == nil {
		l.CompareAndSwap(nil, create())
	}
	return l.Load()
}

// keepFor holds off eviction, so that a flood of other keys cannot wipe out a pause or an open
// breaker.
func (d *dependency) keepFor(wait time.Duration) {
	until := clock.Now().Add(wait)
	for {
		old := d.keepUntil.Load()
		if old != nil && old.After(until) || d.keepUntil.CompareAndSwap(old, &until) {
			return
		}
	}
}

// idle reports whether a dependency that has no calls may be forgotten. It runs under the map's
// lock, so it must not ask the breaker, which may call hooks.
func (d *dependency) idle() bool {
	until := d.keepUntil.Load()
	return !d.tripped.Load() && (until == nil || clock.Now().After(*until))
}
