package guard

import (
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/watch"
)

// A dependency is what the calls with one key share. It has every stage, even one that is off,
// since the settings may change.
type dependency struct {
	key         string
	settingsKey string // what it is known as in Config.Overrides
	cfg         atomic.Pointer[Config]

	bulkhead bulkheads
	main     lane
	routes   routes
	balancer lazy[balancer]
	hedges   lazy[hedges]
	log      lazy[eventLog]
	tap      watch.Tap // for the live page

	keepUntil atomic.Pointer[time.Time] // the end of a pause or of an open time
	tripped   atomic.Bool               // the breaker is held open by hand
	encloses  atomic.Bool               // Do has run a function here, so a call may be part of another

	_      [32]byte // every call writes the counts, and reads the rest from another cache line
	counts counts
}

func newDependency(key, settingsKey string, cfg *Config) *dependency {
	d := &dependency{key: key, settingsKey: settingsKey}
	d.cfg.Store(cfg)
	d.bulkhead.init(cfg.Bulkhead)
	d.main.init(d, cfg)
	return d
}

func (d *dependency) config() *Config { return d.cfg.Load() }

func (d *dependency) reconfigure(cfg *Config) {
	d.cfg.Store(cfg)
	d.bulkhead.reconfigure(cfg.Bulkhead)
	d.main.reconfigure(cfg)
	d.routes.reconfigure(cfg)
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

// lazy holds a part that most dependencies never need, to keep idle ones small.
type lazy[T any] struct{ atomic.Pointer[T] }

func (l *lazy[T]) get(create func() *T) *T {
	if l.Load() == nil {
		l.CompareAndSwap(nil, create())
	}
	return l.Load()
}
