package adaptive

import (
	"time"

	"github.com/weir/weir/internal/clock"
)

// A phase is a state of the model. Each has a file of its own.
type phase uint8

const (
	following phase = iota // no sign that our load is a problem: the limit follows demand
	probing                // trying lighter loads, to learn what is normal
	steering               // at the dependency's capacity: the limit keeps its queue short
	climbing               // trying heavier loads, on a dependency that slows gradually
)

// model is what Auto believes about the dependency. It changes only between windows.
type model struct {
	limits Limits
	limit  float64
	reason Reason

	normal normal
	last   sample // the latest window
	recent tally  // drops in the last few windows

	phase    phase
	follower follower
	probe    probe
	steerer  steerer
	climb    climb
	schedule schedule
	hint     hint

	calmLimit float64 // the last limit that followed demand
	refusing  bool    // the last call to fail was refused at once, so no queue of ours can have been the cause
	fallback  float64 // the limit to resume at after an outage; 0 if no capacity is known
	down      bool    // a window has failed, and none since has had answers
	burned    bool    // a whole window has failed, so silence is no longer taken for health
}

// next returns the model after one more window. It is a pure function.
func (m model) next(now clock.Instant, s sample) model {
	if m.phase == following {
		m.calmLimit = m.limit
	}
	if s.failed {
		m.burned, m.down = true, true
		m.steer(failedCut*min(m.limit, s.load), ReasonOverload)
		return m
	}
	if !m.normal.latency.known() {
		m.normal.rebase(s.latency)
	}
	if r := m.normal.read(s); m.down && !r.slow && (!r.refused || m.fallback == 0 && s.latency.known()) {
		return m.recovered()
	}
	if !s.latency.known() && s.drops.drops == 0 {
		return m
	}
	m.down = m.down && !s.latency.known()
	switch m.phase {
	case following:
		m.nextFollowing(s)
	case probing:
		m.nextProbing(s)
	case steering:
		m.nextSteering(s)
	case climbing:
		m.nextClimbing(s)
	}
	if s.latency.known() {
		m.fallback = 0
		if m.phase >= steering || m.phase == probing && m.probe.timing && !m.probe.refused {
			m.fallback = m.limit
		}
	} else {
		s.latency = m.last.latency
	}
	m.last = s
	m.schedule.plan(now, max(s.took, s.hold), m.phase == steering && m.steerer.binding() && !m.atSlots(s) || m.phase == following && m.tolerating())
	return m
}

// recovered returns the model after an outage. It keeps a capacity that was found before: if our
// own load caused the outage, starting afresh would cause the next.
func (m model) recovered() model {
	m.schedule, m.down = schedule{}, false
	switch {
	case m.fallback > 0:
		m.steer(m.fallback, ReasonReset)
		m.steerer.roomy = boldWindows // it may well have come back with more
	case m.normal.brief() && !m.refusing:
		m.steer(float64(m.limits.Initial), ReasonReset) // which tests the baseline before it climbs
	default:
		m.follow(float64(m.limits.Initial), ReasonReset)
	}
	return m
}

// relieved returns the model as it was before an outage that has passed.
func (m model) relieved() model {
	m.schedule, m.down = schedule{}, false
	m.follow(max(m.limit, m.calmLimit), ReasonReset)
	return m
}

// stale is how long a lesson about capacity holds without being borne out.
func (m *model) stale() time.Duration { return max(minStale, staleHolds*m.normal.callTime()) }

// forgetful returns the model without a capacity that no caller has come up against for a long time.
func (m model) forgetful() model {
	m.schedule, m.down = schedule{}, false
	m.follow(max(m.limit, float64(m.limits.Initial)), ReasonDemand)
	return m
}

// pardoned returns the model without what it has learned from refusals.
func (m model) pardoned() model {
	m.normal.drops, m.fallback, m.burned = tally{}, 0, false
	return m.forgetful()
}

// atCapacity reports whether the limit stands for a capacity that has been found.
func (m *model) atCapacity() bool {
	return !m.down && (m.phase >= steering || m.phase == probing && m.probe.from == steering)
}

// countSlow makes room in the limit for n slow calls that have not counted until now.
func (m *model) countSlow(n int) {
	m.move(m.limit+float64(n), m.reason)
	m.last.load += float64(n)
}

func (m *model) move(limit float64, why Reason) { m.limit, m.reason = m.limits.clamp(limit), why }

// view is the decision as a window starts.
func (m *model) view() Decision {
	d := Decision{Limit: whole(m.limit), Reason: m.reason, Baseline: m.normal.latency.duration(), Latency: m.last.latency.duration(), AtCapacity: m.atCapacity()}
	switch {
	case m.phase == following:
		if m.normal.latency.known() {
			d.AgeAfter = lateAfter(m.normal.latency.medianTime())
		}
	case m.phase == probing && !m.probe.urgent:
		d.Patience = probeWaits * m.normal.callTime() // the wait is of our own making, so it should cost no calls
	case m.phase != steering || m.steerer.roomy < freeWindows:
		d.Patience = m.normal.callTime()
	}
	return d
}

// cohort is the size of the next window: a round of calls, and enough to judge by, but not so many
// rounds that a small limit takes long to move.
func (m *model) cohort() int {
	if m.phase == probing && m.probe.size > 0 {
		return int(max(m.limit, m.probe.size))
	}
	n := max(min(m.last.load, m.limit), min(minCohort, max(smallCohort, cohortRounds*m.limit)))
	if m.phase == climbing {
		if n = max(n, minCohort); m.last.yield.known() {
			n = max(n, m.limit) // output comes in waves as calls begin and end, so a whole round is metered
		}
	}
	if m.phase != following && !m.steerer.capped {
		n = max(n, min(m.normal.latency.variance/(precision*precision), cohortRounds*m.limit+minCohort))
	}
	return int(n / max(minAnswerShare, 1-m.normal.drops.share()))
}
