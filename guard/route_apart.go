package guard

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/breaker"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/keymap"
	"github.com/weir/weir/internal/route"
	"github.com/weir/weir/ratelimit"
	"github.com/weir/weir/retrybudget"
)

// An apartRoute is a route with a lane of its own: a breaker, a limit, a retry budget and pauses.
// Its calls still spend their credential's quota, and a place in the dependency's bulkhead.
type apartRoute struct {
	lane
	key    route.Key
	label  string
	why    Trouble
	since  time.Time
	room   int                           // the least first limit
	pauses *keymap.Map[*ratelimit.Pacer] // by credential
	opened atomic.Bool                   // its breaker has

	// Guarded by routeState.mu.
	lastUsed   time.Time
	judged     time.Time // when the counts began
	calls, bad int
	dropped    bool // its pause has turned out to be the whole credential's
}

// A route rejoins after a stretch in which few of its calls went wrong, or when it is not used.
// A route that keeps to a learned pace is refused only now and then, so it must not be at all.
const (
	rejoinAfter          = 10 * time.Second
	rejoinAfterThrottled = time.Minute
	rejoinCalls          = 10
	rejoinBadShare       = 0.1
	rejoinUnused         = 10 * time.Minute
)

func newApartRoute(d *dependency, key route.Key, label string, why Trouble, now time.Time, room int) *apartRoute {
	cfg := d.config()
	r := &apartRoute{key: key, label: label, why: why, room: room, since: now, lastUsed: now, judged: now}
	r.pauses = keymap.New(cfg.MaxKeys, (*ratelimit.Pacer).Idle)
	r.lane = lane{dep: d, apart: r, limiter: d.main.limiter}
	r.budget = validated(retrybudget.New(cfg.Retry))
	r.breaker = validated(breaker.New(r.ownBreaker(cfg)))
	if cfg.Limiter.Max == 0 { // a cap that the user set is for the whole dependency
		r.limiter = validated(adaptive.New(r.ownLimiter(cfg)))
	}
	return r
}

func (r *apartRoute) ownBreaker(cfg *Config) breaker.Config {
	c := breakerSettings(cfg)
	c.OnChange = func(change breaker.Change) {
		if change.To == breaker.Open {
			r.opened.Store(true)
			r.dep.keepFor(change.OpenFor)
		} else if change.To == breaker.Closed && !r.sharesLimiter() {
			r.limiter.Reset()
		}
	}
	return c
}

// mostInitial keeps a lane's first limit within the limiter's default range.
const mostInitial = 10_000

func (r *apartRoute) ownLimiter(cfg *Config) adaptive.Config {
	c := cfg.Limiter
	if c.OnChange = nil; r.room > 0 {
		c.Initial = min(max(c.Initial, c.Min, r.room), mostInitial)
	}
	return c
}

func (l *lane) sharesLimiter() bool { return l.limiter == l.dep.main.limiter }

func (r *apartRoute) count(why Trouble) {
	if r.calls++; why != "" {
		r.bad++
	}
}

func (r *apartRoute) likeTheRest(now time.Time) bool {
	stretch, allowed := rejoinAfter, int(rejoinBadShare*float64(r.calls))
	if r.why == TroubleThrottled {
		stretch, allowed = rejoinAfterThrottled, 0
	}
	// A slow route that fails may be down with its host, and its own slow calls would be poor probes.
	if r.dropped || r.why == TroubleSlow && r.opened.Load() || now.Sub(r.lastUsed) > rejoinUnused {
		return true
	}
	if now.Sub(r.judged) < stretch || r.calls < rejoinCalls {
		return false
	}
	like := r.bad <= allowed
	r.judged, r.calls, r.bad = now, 0, 0
	return like
}

// outageEnded gives the routes that are set apart a fresh start. They were down with their host,
// and one whose calls are slow or often go wrong would take long to find out that it is back.
func (rs *routes) outageEnded() {
	s := rs.state.Load()
	if s == nil {
		return
	}
	s.mu.Lock()
	apart := slices.Clone(s.apart)
	s.mu.Unlock()
	for _, r := range apart {
		if r.breaker.Reset(); !r.sharesLimiter() {
			r.limiter.Pardon()
		}
	}
}

// reconfigure passes new settings on to the routes that are set apart. One that would have to
// change whose limiter it uses rejoins, to be set apart afresh.
func (rs *routes) reconfigure(cfg *Config) {
	s := rs.state.Load()
	if s == nil {
		return
	}
	s.mu.Lock()
	s.rejoin(func(r *apartRoute) bool { return r.sharesLimiter() != (cfg.Limiter.Max != 0) })
	apart := slices.Clone(s.apart)
	s.mu.Unlock()
	for _, r := range apart {
		accepted(r.budget.Reconfigure(cfg.Retry))
		accepted(r.breaker.Reconfigure(r.ownBreaker(cfg)))
		if !r.sharesLimiter() {
			accepted(r.limiter.Reconfigure(r.ownLimiter(cfg)))
		}
	}
}

// RouteStats is a snapshot of a route that is set apart.
type RouteStats struct {
	// Route is its name, or a description such as "GET /v1/reports/*" that holds no id or secret.
	// Two routes can have the same description.
	Route string
	Why   Trouble
	Since time.Time

	Breaker     breaker.State
	Limit       int // 0 if it shares the dependency's, as it does when Config.Limiter.Max is set
	InFlight    int
	Queued      int
	PausedUntil time.Time // the end of its last pause
}

func (rs *routes) stats() (apart []RouteStats, total map[Trouble]uint64) {
	s := rs.state.Load()
	if s == nil {
		return nil, nil
	}
	now := clock.Now()
	total = make(map[Trouble]uint64, len(troubles))
	s.mu.Lock()
	for i, why := range troubles {
		total[why] = s.total[i]
	}
	s.rejoin(func(r *apartRoute) bool { return now.Sub(r.lastUsed) > rejoinUnused })
	all := slices.Clone(s.apart)
	s.mu.Unlock()

	for _, r := range all {
		one := RouteStats{Route: r.label, Why: r.why, Since: r.since, Breaker: r.breaker.State()}
		if !r.sharesLimiter() {
			load := r.limiter.Load()
			one.Limit, one.InFlight, one.Queued = load.Limit, load.InFlight, load.Queued
		}
		for _, p := range r.pauses.All() {
			if until := p.Stats().PausedUntil; until.After(one.PausedUntil) {
				one.PausedUntil = until
			}
		}
		apart = append(apart, one)
	}
	return apart, total
}
