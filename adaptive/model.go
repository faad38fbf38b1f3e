package adaptive

import (
	"math"
	"time"
)

type phase uint8

const (
	following phase = iota // no sign that our load is a problem: the limit follows demand
	probing                // trying lighter loads, to learn what is normal
	steering               // at the dependency's capacity: the limit keeps its queue short
)

// model is what Auto believes about the dependency.
type model struct {
	limits Limits
	limit  float64
	reason Reason
	phase  phase
	normal normal
	last   sample
	recent tally // drops in the last few windows

	follower
	steerer
	probe    probe
	schedule schedule
}

// follower is the state of the following phase.
type follower struct {
	wary   bool    // the last window was slow, so the limit must not rise
	peak   float64 // of recent demand
	usual  float64 // load in the last calm window
	steady level   // a run of slow windows that are alike
}

// steerer is the state of the steering phase. It counts windows in a row.
type steerer struct {
	capped bool // refusals bound the limit, not latency
	roomy  int  // with callers waiting and no queue at the dependency
	heavy  int  // with too long a queue there
	idle   int  // with nobody waiting
}

const (
	longMemory   = 1000 // calls
	recentMemory = 200
	idleWindows  = 100 // after which a capacity that is no longer reached is forgotten
)

// next returns the model after one more window. It is a pure function.
func (m model) next(now time.Time, s sample) model {
	if !m.normal.latency.known() {
		m.normal.rebase(s.latency)
	}
	switch {
	case s.failed:
		m.steer(min(m.limit, s.load)/2, ReasonOverload)
	case m.phase == following:
		m.nextFollowing(s)
	case m.phase == steering:
		m.nextSteering(s)
	default:
		m.nextProbing(s)
	}
	if !s.latency.known() {
		s.latency = m.last.latency
	}
	m.last = s
	suspect := m.phase == steering || m.phase == following && m.normal.drops.share() > minDropShare
	m.schedule.plan(now, max(s.took, s.hold, m.probe.took), suspect)
	return m
}

func (m *model) move(limit float64, why Reason) { m.limit, m.reason = m.limits.clamp(limit), why }

func (m *model) follow(limit float64, why Reason) {
	m.phase, m.follower, m.recent = following, follower{peak: limit / 2, usual: m.usual}, m.normal.drops
	m.move(limit, why)
}

func (m *model) steer(limit float64, why Reason) {
	m.phase, m.steerer = steering, steerer{}
	m.move(limit, why)
}

const minDropShare = 0.02 // less is not worth holding anybody back for

func (m *model) nextFollowing(s sample) {
	r := m.normal.read(s)
	m.recent, m.wary = m.recent.merge(s.drops, recentMemory), r.slow
	if m.recent.calls > recentMemory && m.recent.farBelow(m.normal.drops) {
		m.normal.drops = m.recent
	}
	switch {
	case s.rising && s.blocked && m.normal.latency.calls <= s.latency.calls:
		m.investigate(s, s.load/2, ReasonLatency)
		m.probe.timing, m.probe.urgent, m.probe.size = true, true, minCohort/2
	case r.slow && s.blocked || r.piled:
		m.investigate(s, min(probeLoad*float64(s.peak), max(s.load-r.excess(), m.usual, s.load/4)), ReasonLatency)
	case m.recent.drops >= 4 && m.recent.share() > minDropShare && m.recent.above(m.normal.drops, 4):
		s.drops = m.recent
		m.investigate(s, m.lighter(s, false), ReasonOverload)
	case r.slow: // Every caller fits, so a cut could only do harm. If this lasts, it is normal.
		if m.steady.known() && m.steady.differs(s.latency) {
			m.steady = level{}
		}
		if m.steady = m.steady.merge(s.latency, longMemory); m.steady.calls > longMemory/2 {
			m.normal.rebase(m.steady)
		}
	default:
		m.steady = level{}
		m.normal.blend(s.latency, longMemory)
		m.normal.proven = m.normal.proven || m.normal.latency.calls >= recentMemory
		m.normal.hold = max(s.hold.Seconds(), m.normal.latency.seconds())
		m.peak, m.usual = max(float64(s.peak), 0.99*m.peak), s.load
		limit := max(2*m.peak, float64(m.limits.Initial))
		if s.blocked || underused(s.peak, m.limit) {
			limit = min(limit, m.limit)
		}
		m.move(limit, ReasonDemand)
	}
}

func (m *model) nextSteering(s sample) {
	r := m.normal.read(s)
	m.recent = m.recent.merge(s.drops, recentMemory)
	if !r.slow && s.hold > 0 { // slowly, as the mean hold lags behind an overload
		m.normal.hold = max(min(s.hold.Seconds()-max(0, s.latency.seconds()-m.normal.latency.seconds()), 1.1*m.normal.hold), m.normal.latency.seconds())
	}
	if s.latency.known() && m.normal.latency.log-s.latency.log > 0.05+3*m.normal.latency.noise(s.latency) {
		m.normal.blend(s.latency, 2*s.latency.calls)
	}
	m.count(s, r)
	if m.capped = !r.slow && (m.capped || r.refused); m.capped {
		m.normal.blend(s.latency, longMemory)
		r.queued, r.wanted = 0, queueShare*s.load/2+queueFloor*2
	}
	switch {
	case m.heavy >= heavyWindows:
		m.investigate(s, m.lighter(s, !m.capped), ReasonProbe)
	case r.refused:
		share := (s.drops.share() - m.normal.drops.share()) / (1 - m.normal.drops.share())
		m.move(min(math.Floor(m.limit)-0.7, min(m.limit, float64(s.peak))*(1-share/2)), ReasonOverload)
	case m.idle >= idleWindows || m.roomy >= 5 && underused(s.peak, m.limit):
		m.follow(m.limit, ReasonDemand)
	case !s.blocked:
	case r.slow:
		m.move(max(m.limit/2, min(m.limit, float64(s.peak))-r.excess()), ReasonLatency)
	case r.excess() > 0:
		m.move(m.limit-min(r.excess(), 1.5*r.wanted)/3, ReasonLatency)
	default:
		step := min(-r.excess(), 1.5*r.wanted) / 3
		if m.roomy > 2 {
			step = min(max(step, m.limit/40)*math.Exp2(float64(m.roomy-2)), m.limit)
		}
		m.move(m.limit+step, ReasonHeadroom)
	}
}

const heavyWindows = 4
const precision = 0.1

func (t *steerer) count(s sample, r reading) {
	t.roomy, t.heavy, t.idle = t.roomy+1, t.heavy+1, t.idle+1
	if r.refused || r.excess() > 0 {
		t.roomy = 0
	} else if r.queued > r.wanted/2 {
		t.roomy = max(0, t.roomy-2)
	} else if !s.blocked || s.load < 0.8*float64(s.peak) {
		t.roomy--
	}
	if r.slow && s.blocked {
		t.heavy++
	} else if !r.refused && (r.excess() < r.wanted/2 || !s.blocked) {
		t.heavy = 0
	}
	if s.blocked {
		t.idle = 0
	}
}

func (m *model) view() Decision {
	d := Decision{Baseline: m.normal.latency.duration(), Latency: m.last.latency.duration()}
	if m.phase == following && m.normal.latency.known() {
		d.AgeAfter = max(minPatience, time.Duration(2*math.Exp(m.normal.latency.median)*1e9))
	}
	if m.phase == steering && m.roomy < 5 || m.phase == probing && m.probe.urgent {
		d.Patience = m.normal.patience()
	} else if m.phase == probing { // the wait is of our own making, so it should cost no calls
		d.Patience = 4 * max(m.normal.patience(), d.Latency)
	}
	return d
}

// cohort is the size of the next window: a round of calls, and enough to judge by.
func (m *model) cohort() int {
	n := max(min(m.last.load, m.limit), min(minCohort, max(minCohort/2, 4*m.limit)))
	if m.phase != following && !m.capped {
		n = max(n, min(m.normal.latency.variance/(precision*precision), 4*m.limit+minCohort))
	}
	if m.phase == probing && m.probe.size > 0 {
		n = max(m.limit, m.probe.size)
	}
	return int(n)
}
