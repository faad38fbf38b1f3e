package adaptive

import (
	"cmp"
	"time"

	"github.com/weir/weir/internal/check"
	"github.com/weir/weir/internal/clock"
)

// Auto is the default algorithm. It needs no settings.
//
// While the dependency is healthy the limit follows demand and holds nobody back. When callers
// wait and latency is clearly above its baseline, or more calls are refused than usual, it tries a
// lighter load. Trouble that this does not cure is the new normal. Trouble that it does cure marks
// the dependency's capacity, and from then on the Vegas estimate of the dependency's queue steers
// the limit to about a tenth above that. A dependency that slows gradually as it takes on more,
// as a model server does, is given more for as long as that clearly adds throughput.
type Auto struct {
	// MaxLatency, if set, is the slowest median latency that is acceptable. The limit is kept low
	// enough to stay under it, even if that refuses callers or leaves throughput unused. It has no
	// effect while the dependency is that slow at any load.
	MaxLatency time.Duration
}

// NewController implements [Algorithm].
func (a Auto) NewController(l Limits) (Controller, error) {
	if err := cmp.Or(l.check(), check.First("adaptive: Auto.", check.NotNegative("MaxLatency", a.MaxLatency))); err != nil {
		return nil, err
	}
	c := &auto{model: model{limits: l, limit: float64(l.Initial), normal: normal{ceiling: a.MaxLatency.Seconds()}}}
	c.view = c.model.view()
	c.publishMix()
	c.window.reset(c.model.cohort())
	return c, nil
}

// auto turns events into windows for its model, and makes the moves that cannot wait for one.
type auto struct {
	ramp     ramp
	lateness lateness
	meter    meter
	needed   clock.Instant // when the limit last held a caller back, or stopped following demand

	// All that every call writes is the end of mix and the start of window: two cache lines.
	mix    mix
	window window

	outage  outage
	view    Decision // but for Overtaken, which is mix's
	changed bool
	model   model
}

func (c *auto) Observe(now time.Time, e Event) Decision {
	c.observe(clock.At(now), &e)
	return c.decision()
}

func (c *auto) decision() Decision {
	d := c.view
	d.Overtaken = c.mix.overtaken
	return d
}

// observe is Observe without the copying, which would cost more than most events do.
// It sets c.changed if c.view may be a new one.
func (c *auto) observe(now clock.Instant, e *Event) {
	if e.Outcome == Answered && c.model.normal.latency.calls == 0 { // no baseline; known would copy it
		c.mix.guess(e.Latency)
		if c.publishMix(); e.output > 0 {
			c.window.shorten(smallCohort) // a model server may have so few slots that only the first calls meet no queue
		}
	}
	sign := noSign
	if e.Kind == Started {
		c.mix.newest = e.Call
		c.window.start(now, e)
	} else {
		sign = c.mix.observe(now, e)
		c.window.observe(now, e, sign)
	}
	if e.Outcome == Overloaded {
		c.model.refusing = sign != lateFailure && e.Latency < slowFailure
	}
	if !c.uneventful(e) || c.window.ripe(now) || c.model.schedule.due(now) {
		c.react(now, e, sign)
	}
}

// react makes the moves that an event calls for, once it has been counted.
func (c *auto) react(now clock.Instant, e *Event, sign sign) {
	if e.Kind == Started && c.meter.draining {
		c.meter.read(now, e.output)
	}
	was, back := c.model.phase, c.outage.ended(now, e, sign)
	if e.Outcome == Overloaded && e.usualHold > 0 && c.outage.certain(now, e.usualHold) {
		c.mix.overtaken = max(c.mix.overtaken, c.outage.first) // the calls from before it are not what fills the dependency
	}
	switch {
	case e.Kind == Reset:
		c.restart(now, c.model.recovered(), e.InFlight)
	case e.Kind == Pardoned:
		if e.Latency > c.mix.usual.to { // not even a scout's answer was usual, so that kind of call has stopped
			c.model.normal, c.mix = normal{ceiling: c.model.normal.ceiling}, mix{}
		}
		c.restart(now, c.model.pardoned(), e.InFlight)
	case was != following && e.Queued == 0 && now.Sub(c.needed) > c.model.stale():
		c.adopt(c.model.forgetful())
	case back && c.model.fallback == 0:
		c.restart(now, c.model.relieved(), e.InFlight)
	case c.window.ripe(now):
		if s, ok := c.window.close(now, e, c.mix.sorting(), !c.model.normal.latency.known()); ok {
			s.foreign = s.latency.medianTime() > c.mix.kind.to && c.mix.crowded()
			s.thinned = c.mix.missed(now.Add(-s.lag)) >= thinnedMissed
			s.allowed, s.flowing = c.window.allowed, c.window.flowing
			s.passable = c.mix.passable(e.InFlight)
			s.yield = c.meter.read(now, e.output)
			s.streams = s.yield.known() || e.usualHold > streamRatio*c.mix.usual.to
			m := c.model.next(now, s)
			if m.atCapacity() && !c.model.atCapacity() {
				m.countSlow(e.slowWork)
			}
			c.adopt(m)
		}
	case c.model.schedule.due(now):
		c.adopt(c.model.recheck())
	}
	if c.model.phase == following {
		if wait := c.follow(now, e); wait != c.view.Patience {
			c.view.Patience, c.changed = wait, true
		}
	} else if was == following || e.Kind == Blocked || e.Queued > 0 {
		c.needed = now
	}
}

// uneventful reports whether e is a start or an answer while all is well, which is nearly every event
// and moves nothing. It only saves time: BenchmarkAcquireRelease.
func (c *auto) uneventful(e *Event) bool {
	return (e.Kind == Started || e.Outcome == Answered) && e.Queued == 0 && c.model.phase == following &&
		c.lateness == 0 && c.outage.failures == 0 && c.view.Patience == 0 && c.view.AgeAfter > 0 && !c.ramp.next.IsZero()
}

func (c *auto) setLimits(l Limits) {
	m := c.model
	if m.limits = l; l.clamp(m.limit) == m.limit {
		c.model = m
		return
	}
	m.move(m.limit, ReasonSettings)
	c.adopt(m)
}

// adopt takes m as the model and starts a window under its limit.
func (c *auto) adopt(m model) {
	if m.phase != c.model.phase {
		c.lateness = 0
	}
	c.meter.draining = m.limit < testedShare*c.model.limit
	c.model, c.view, c.changed = m, m.view(), true
	c.ramp.ceiling = rampGrowth * m.limit
	c.window.reset(m.cohort())
	c.mix.expect(m.normal)
	c.publishMix()
}

// restart adopts m, and forgets the calls that were late or missing in the trouble that has passed.
// Unless our own load may have caused it, calls that it left hanging get room of their own.
func (c *auto) restart(now clock.Instant, m model, inFlight int) {
	if m.phase == following {
		m.move(max(m.limit, headroom*float64(inFlight)), m.reason)
	}
	c.adopt(m)
	c.lateness, c.needed, c.mix.owed, c.mix.lastUsual = 0, now, 0, now
}

// publishMix puts into the decision when to excuse calls and when to send a scout. At a known
// capacity the calls that hold the permits are the load, so a scout waits for several of their times.
func (c *auto) publishMix() {
	d, m := &c.view, &c.model
	d.ExcuseAfter, d.ScoutAfter, c.changed = c.mix.kind.to, c.mix.kind.to, true
	switch {
	case c.mix.kind.to == 0:
		d.ScoutAfter = blindScoutWait
	case m.phase != following && !m.down && (m.fallback > 0 || c.outage.failures < minAnswers):
		d.ScoutAfter = max(d.ScoutAfter, scoutHolds*m.normal.callTime())
	case m.normal.latency.known():
		d.ScoutAfter = min(lateAfter(m.normal.latency.medianTime()), maxScoutWait)
	default:
		d.ScoutAfter = min(d.ScoutAfter, maxScoutWait)
	}
}

// follow raises the limit for callers who wait, unless there is a sign of trouble. It returns
// their wait limit if the sign is a strong one.
func (c *auto) follow(now clock.Instant, e *Event) time.Duration {
	m := &c.model
	if e.Outcome == Answered && c.view.AgeAfter == 0 {
		c.view.AgeAfter, c.changed = lateAfter(e.Latency), true // the best guess until there is a baseline
		c.ramp.ceiling = max(c.ramp.ceiling, rampGrowth*m.limit)
	}
	c.lateness.observe(e, c.view.AgeAfter)
	if e.Outcome == Answered && e.Latency <= c.view.AgeAfter && !m.normal.latency.known() {
		c.lateness = 0 // nobody knows yet what share of calls is slow by nature
	}
	if c.ramp.next.IsZero() {
		c.ramp.next = now.Add(rampStep)
	}
	if e.Kind != Blocked && e.Queued == 0 {
		return 0
	}
	passable := c.mix.passable(e.InFlight)
	switch known, alarmed := m.normal.latency.known(), c.alarmed(now) && !passable; {
	case e.Kind == Stalled && !m.follower.wary && !m.normal.swamped(c.window.drops):
		// They may all be polls. If they hang, there is nobody whom a refusal would help.
		m.move(m.limit+min(m.limit, float64(e.Queued)), ReasonDemand)
		c.view.Limit, c.view.Reason, c.changed = whole(m.limit), m.reason, true
	case alarmed && known:
		return max(1, m.normal.callTime()/alarmedWaitDivisor) // no place is about to come free
	case alarmed, m.follower.wary && !passable, m.normal.swamped(c.window.drops):
	case c.view.AgeAfter == 0 && m.limit >= blindLimit:
	case e.Kind == Blocked || e.Kind == Excused || e.Outcome == Answered:
		// A young baseline may hide a queue of our own, so it allows one doubling for each window,
		// unless many calls are being overtaken, as none would be in a queue.
		if m.normal.proven || passable || c.mix.crowded() || !known && !m.burned {
			c.ramp.advance(now, m.limit, c.view.Baseline)
		}
		m.move(c.ramp.raise(m.limit), ReasonDemand)
		c.view.Limit, c.view.Reason, c.changed = whole(m.limit), m.reason, true
	}
	return 0
}

// alarmed reports whether most calls are late, and not because they are of another kind.
func (c *auto) alarmed(now clock.Instant) bool {
	if !c.lateness.alarmed() || c.mix.beating(now) {
		return false
	}
	return !c.mix.crowded() || c.mix.missed(now) >= thinnedMissed && c.window.pulse(now).stillCalled(c.model.normal.pulse)
}
