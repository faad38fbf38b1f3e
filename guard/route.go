package guard

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/breaker"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/route"
	"github.com/weir/weir/internal/tenant"
)

// A Route is a kind of call to a dependency. The zero value is no route in particular.
type Route struct {
	// Name is the route's name, if the adapter knows one that is fit for logs and pages.
	Name string
	// Verb and Path stand in for a name. The path's parts are joined by slashes, and any of them
	// may be an id or a secret, so only those that are common words are ever shown.
	Verb, Path string
}

// Trouble is why a route is set apart.
type Trouble string

// The troubles.
const (
	TroubleFailing   Trouble = "failing"
	TroubleHanging   Trouble = "hanging"
	TroubleSlow      Trouble = "slow"
	TroubleThrottled Trouble = "throttled"
)

var troubles = [...]Trouble{TroubleFailing, TroubleHanging, TroubleSlow, TroubleThrottled}

// routes keeps one kind of call's trouble from the rest of a dependency.
//
// All calls share the main lane until there is evidence that one route is unlike the rest. That
// route then gets a lane of its own, and the main lane forgets what the route taught it. Evidence
// comes in three ways: from calls side by side (route.Evidence), from a trial while the main
// breaker is open (route_outage.go), and from a pause that only one route asked for (route_pause.go).
//
// While all is well it holds nothing, and costs a call two atomic loads.
type routes struct {
	watching atomic.Bool
	state    lazy[routeState]
}

type routeState struct {
	mu        sync.Mutex
	apart     []*apartRoute
	broken    route.Evidence // of calls that fail or hang
	throttled route.Evidence
	slow      route.Evidence
	outage    outage
	pauses    []pause
	total     [len(troubles)]uint64 // ever set apart
}

const (
	maxApart = 16

	// A slow call takes this many of the dependency's baselines, and long enough to matter.
	slowBaselines = 8
	slowFloor     = 250 * time.Millisecond
)

func (c *Call) keys() route.Keys { return route.Route(c.Route).Keys() }

// laneFor returns the lane that a call to d takes now.
func (c *Call) laneFor(d *dependency) *lane {
	if !d.routes.watching.Load() {
		return &d.main
	}
	return c.findLane(d)
}

func (c *Call) findLane(d *dependency) *lane {
	if d.tripped.Load() {
		return &d.main
	}
	keys, s := c.keys(), d.routes.state.Load()
	s.mu.Lock()
	now := clock.Now()
	r := s.find(&keys)
	var narrowed *pause
	if r != nil {
		r.lastUsed = now
	}
	if r == nil || r.why == TroubleSlow {
		narrowed = s.narrow(c, d, &keys, now)
	}
	s.mu.Unlock()

	if narrowed != nil {
		narrowed.pacer.Forgive()
		d.eventLog().setApart(c.ctx, narrowed.label, TroubleThrottled)
	}
	// While the dependency is short of room, a slow route may be what fills it, and must share.
	if r == nil || r.why == TroubleSlow && d.main.limiter.Load().Queued > 0 {
		return &d.main
	}
	return &r.lane
}

func (s *routeState) find(keys *route.Keys) *apartRoute {
	for _, r := range s.apart {
		if keys.Has(r.key) {
			return r
		}
	}
	return nil
}

// setApart gives a route its own lane, whose limit starts at no less than room. It returns nil if
// there are too many, or the route has one.
func (s *routeState) setApart(d *dependency, key route.Key, label string, why Trouble, now time.Time, room int) *apartRoute {
	if len(s.apart) >= maxApart || slices.ContainsFunc(s.apart, func(r *apartRoute) bool { return r.key == key }) {
		return nil
	}
	r := newApartRoute(d, key, label, why, now, room)
	s.apart = append(s.apart, r)
	s.total[slices.Index(troubles[:], why)]++
	return r
}

// rejoin sends the routes that done picks back to the main lane, and returns their labels.
func (s *routeState) rejoin(done func(*apartRoute) bool) (labels []string) {
	s.apart = slices.DeleteFunc(s.apart, func(r *apartRoute) bool {
		if !done(r) {
			return false
		}
		labels = append(labels, r.label)
		return true
	})
	return labels
}

// culprit weighs a call that began at start, and returns the key of a route to set apart, or 0. Each
// kind of trouble is weighed by itself: a slow route and a broken one must not add up to one wide one.
func (s *routeState) culprit(keys *route.Keys, why Trouble, start, now time.Time) route.Key {
	return cmp.Or(
		s.broken.Observe(keys, start, now, why == TroubleFailing || why == TroubleHanging),
		s.throttled.Observe(keys, start, now, why == TroubleThrottled),
		s.slow.Observe(keys, start, now, why == TroubleSlow),
	)
}

// troubleOf says what was wrong with an attempt, or "". It reports false if the attempt says nothing.
func (c *Call) troubleOf(a *Attempt, r *Result) (Trouble, bool) {
	switch r.Verdict {
	case Throttled:
		return TroubleThrottled, true
	case Failed, Unreachable:
		if r.Err != nil && (expired(c.ctx) || failureKind(r.Err) == breaker.Timeout) {
			return TroubleHanging, true
		}
		return TroubleFailing, true
	case Success, Declined:
		if a.limit == nil || r.Rest == RestTimed {
			return "", true
		}
		if latency := a.limit.Latency(); latency > slowFloor {
			if baseline := a.lane.dep.main.limiter.Load().Baseline; baseline > 0 && latency > slowBaselines*baseline {
				return TroubleSlow, true
			}
		}
		return "", true
	default:
		return "", false
	}
}

// tellRoutes weighs an attempt as evidence. It reports whether the attempt went wrong on a route
// that is set apart, in which case the main lane is not to hear of it.
func (c *Call) tellRoutes(a *Attempt, r *Result) (apart bool) {
	why, telling := c.troubleOf(a, r)
	if why == "" && a.lane.apart == nil && !a.lane.dep.routes.watching.Load() || c.Route == (Route{}) {
		return false
	}
	return c.weighRoute(a, r, why, telling)
}

func (c *Call) weighRoute(a *Attempt, r *Result, why Trouble, telling bool) (apart bool) {
	d := a.lane.dep
	keys, s := c.keys(), d.routes.state.get(func() *routeState { return new(routeState) })
	var added []*apartRoute
	// The stages may run hooks, so they are asked before the lock is taken.
	open, room := d.main.breaker.State() != breaker.Closed, 0
	if why == TroubleSlow || why == TroubleHanging {
		load := d.main.limiter.Load()
		room = max(load.Limit, 2*load.InFlight) // for its long calls, so that they do not hold back the rest of the route
	}

	s.mu.Lock()
	now := clock.Now()
	own, start := s.find(&keys), now
	if a.limit != nil {
		start = a.limit.Started()
	}
	switch {
	case !telling:
	case own != nil:
		if own.count(why); own.why == TroubleSlow && (why == "" || why == TroubleSlow) {
			s.broken.Observe(&keys, start, now, false) // it may be the only witness that the host is well
			s.throttled.Observe(&keys, start, now, false)
		}
	default:
		added = s.outage.observe(s, c, d, &keys, why, now)
		s.outage.lasting = s.outage.lasting || open && s.outage.on()
		if key := s.culprit(&keys, why, start, now); key != 0 {
			if own = s.setApart(d, key, route.Route(c.Route).Label(key), why, now, room); own != nil {
				added = append(added, own)
			}
		}
	}
	wide := c.isQuotaRefusal(r) && s.notePause(c, a, r, &keys, own, now)
	rejoined := s.rejoin(func(r *apartRoute) bool { return r.likeTheRest(now) })
	d.routes.watching.Store(len(s.apart) > 0 || s.broken.Watching() || s.throttled.Watching() || s.slow.Watching() || s.outage.on() || s.pausing(now))
	s.mu.Unlock()

	for _, label := range rejoined {
		d.eventLog().rejoined(c.ctx, label)
	}
	for _, route := range added {
		d.eventLog().setApart(c.ctx, route.label, route.why)
		if route.why != TroubleSlow {
			d.main.forget()
			a.pacer().Forgive()
		}
	}
	if a.routePermit != nil {
		defer a.routePermit.Done()
	}
	if own == nil || wide || why == "" || why == TroubleSlow {
		return false
	}
	own.refused(c, a, r)
	if a.lane.apart == nil {
		a.breaker.Release(breaker.Ignored) // it was admitted before its route was set apart
	}
	if a.limit != nil && a.lane.sharesLimiter() {
		a.limit.Disown()
	}
	return true
}

// movedApart reports whether the attempt's route was set apart while it waited for quota.
func (c *Call) movedApart(a *Attempt) bool {
	if a.lane.apart != nil || c.mode == Observe {
		return false
	}
	r := c.laneFor(a.lane.dep).apart
	return r != nil && r.why != TroubleSlow
}

// lineContext lets the route stand in for a tenant, so that a flood on one cannot crowd out another.
func (c *Call) lineContext() context.Context {
	if c.Route == (Route{}) || tenant.From(c.ctx).Name != "" {
		return c.ctx
	}
	keys := c.keys()
	return tenant.WithRoute(c.ctx, strconv.FormatUint(uint64(keys.Shape()), 36))
}

// forget undoes what a route that is now set apart taught the main lane.
func (l *lane) forget() {
	if l.dep.tripped.Load() {
		return
	}
	l.breaker.Reset()
	l.limiter.Pardon()
}
