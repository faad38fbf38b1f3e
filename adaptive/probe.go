package adaptive

import (
	"math"
	"math/bits"
	"time"
)

const (
	probeLoad     = 0.6 // of the load before, to look for a change in latency
	dropProbeLoad = 0.9 // of the load that was accepted, to look for a change in drops
)

// A probe is an experiment: it lightens the load step by step until the dependency behaves
// normally, or until a lighter load makes no difference, in which case that is the new normal.
type probe struct {
	from    phase
	limit   float64       // before the probe
	heavier sample        // the last window at a heavier load
	same    sample        // the windows since then, pooled, while they are no different
	origin  sample        // the window that started it
	took    time.Duration // its first step, with the wait for the load to fall
	steps   int
	flat    int     // windows in same
	helped  bool    // some step has made things better
	routine bool    // it was started by the schedule
	urgent  bool    // there is evidence of overload, so callers should not wait long
	needs   float64 // calls in a window
}

// investigate starts a probe at the given limit, because of s.
func (m *model) investigate(s sample, limit float64, why Reason) {
	slow := m.normal.read(s).slow
	m.probe = probe{from: m.phase, limit: m.limit, origin: s, heavier: s, urgent: slow || m.phase == steering, needs: minCohort}
	switch {
	case slow:
		m.probe.needs = minCohort / 2
	case m.phase == following:
		m.probe.needs = max(minCohort, 5/max(minDropShare, s.drops.share()))
	}
	m.phase, m.schedule.at = probing, time.Time{}
	m.move(limit, why)
}

// recheck starts a routine probe. Without these, a baseline that was learned under load would stand for ever.
func (m model) recheck() model {
	s := m.last
	s.drops = m.recent
	m.investigate(s, m.lighter(s), ReasonProbe)
	m.probe.routine = true
	return m
}

// lighter is the limit for the step after s.
func (m *model) lighter(s sample) float64 {
	r := m.normal.read(s)
	load := min(m.limit, s.load) * (1 - s.drops.share())
	if !r.slow && (m.phase == following || m.phase == probing && !m.probe.urgent) {
		return dropProbeLoad * load
	}
	return min(probeLoad*load, max(load/3, load-r.excess()))
}

func (m *model) nextProbing(s sample) {
	p := &m.probe
	if p.steps++; p.steps == 1 && p.routine {
		p.took = s.took
	}
	r, beaten := m.normal.read(s), m.normal.beatenBy(s)
	switch {
	case !r.troubled() && !beaten && (m.normal.proven || !p.urgent) && (p.routine || r.excess() <= 0):
		m.normal.blend(s.latency, 6*s.latency.calls)
		m.normal.drops = m.normal.drops.merge(s.drops, recentMemory)
		if p.routine && !m.normal.read(p.heavier).troubled() || p.routine && p.steps == 1 {
			m.schedule.relax()
			m.resume()
			return
		}
		m.settle()
	case p.heavier.differs(s) || p.same.differs(s) || beaten && p.steps == 1:
		p.helped = p.helped || s.latency.log < p.heavier.latency.log || s.drops.farBelow(p.heavier.drops)
		p.heavier, p.same, p.flat = s, sample{}, 0
		m.move(m.lighter(s), ReasonProbe)
	default:
		p.same.latency = p.same.latency.merge(s.latency, longMemory)
		p.same.drops = p.same.drops.merge(s.drops, longMemory)
		// Bad news needs a second window: by then the other replicas have cut their load too.
		p.flat++
		if (r.slow || !m.normal.proven && p.urgent) && math.Log(p.heavier.load/s.load) < 0.4+3*p.heavier.latency.noise(p.same.latency) && (int(m.limit) > m.limits.Min || p.flat < 4) {
			m.move(probeLoad*min(m.limit, s.load), ReasonProbe)
			return
		}
		if p.flat < 2 && !beaten {
			return
		}
		if !p.heavier.differs(p.same) {
			p.same.latency = p.same.latency.merge(p.heavier.latency, longMemory)
			p.same.drops = p.same.drops.merge(p.heavier.drops, longMemory)
		}
		if p.urgent {
			m.normal.rebase(p.same.latency)
			m.normal.proven = true
		}
		m.normal.drops = p.same.drops
		if p.helped || beaten {
			m.settle()
			return
		}
		m.schedule.calm = 0
		m.resume()
	}
}

// resume ends a probe that found our load innocent.
func (m *model) resume() {
	if m.probe.from == following {
		m.follow(m.probe.limit, ReasonRestored)
		return
	}
	m.phase, m.heavy = steering, 0
	m.move(max(m.probe.limit, m.probe.heavier.load), ReasonRestored)
}

// settle ends a probe that found the capacity: it lies below the last load that was too heavy.
func (m *model) settle() {
	limit := max(m.limit, m.normal.capacity(m.probe.heavier))
	if m.probe.routine {
		limit = max(limit, m.normal.capacity(m.probe.origin))
	}
	m.schedule.calm, m.recent = 0, m.normal.drops
	m.steer(limit, ReasonHeadroom)
}

// schedule times the routine probes. They start on multiples of a power of two on the wall clock,
// so that replicas probe together: alone, one replica's lighter load would change nothing.
type schedule struct {
	at   time.Time // zero if none is planned
	calm uint8     // probes in a row that confirmed the baseline, up to maxCalm
}

const (
	probeWindows = 8 // between probes, at least; doubled for each calm one
	maxCalm      = 3
)

func (s *schedule) plan(now time.Time, window time.Duration, wanted bool) {
	if !wanted {
		s.at = time.Time{}
	} else if s.at.IsZero() {
		window = min(max(window, time.Millisecond), time.Hour)
		period := time.Duration(1) << bits.Len64(uint64(window*probeWindows)<<s.calm)
		soonest := now.Add(period / 4)
		s.at = soonest.Add(period - time.Duration(uint64(soonest.UnixNano())%uint64(period)))
	}
}

func (s *schedule) due(now time.Time) bool { return !s.at.IsZero() && !now.Before(s.at) }

func (s *schedule) relax() { s.calm = min(s.calm+1, maxCalm) }
