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
	limit   float64 // before the probe
	routine bool    // the schedule started it
	timing  bool    // latency is in question, not only drops
	urgent  bool    // callers were already waiting, so they should not wait long
	size    float64 // of its windows, if not the usual

	origin  sample        // the window that started it
	worst   level         // of all its windows
	heavier sample        // the last window that was different from those after it
	same    sample        // the windows after it, pooled
	flat    int           // how many those are
	took    time.Duration // the first window; 0 until then
}

// investigate starts a probe at the given limit, because of s.
func (m *model) investigate(s sample, limit float64, why Reason) {
	r := m.normal.read(s)
	m.probe = probe{
		from: m.phase, limit: m.limit,
		timing: r.slow || m.phase == steering && !m.capped,
		urgent: r.slow && s.blocked || m.phase == steering,
		origin: s, worst: s.latency, heavier: s,
	}
	switch {
	case r.piled: // a large difference shows in few calls
		m.probe.size = minCohort / 2
	case !m.probe.timing && m.phase == following:
		m.probe.size = max(minCohort, 5/max(minDropShare, s.drops.share()))
	}
	m.phase, m.schedule.at = probing, time.Time{}
	m.move(limit, why)
}

// recheck starts a routine probe. Without these, a baseline learned under load would stand for ever.
func (m model) recheck() model {
	s := m.last
	s.drops = m.recent
	m.investigate(s, m.lighter(s, m.phase == steering && !m.capped), ReasonProbe)
	m.probe.routine = true
	return m
}

// lighter is the limit for the step after s.
func (m *model) lighter(s sample, timing bool) float64 {
	if !timing {
		return dropProbeLoad * min(m.limit, s.accepted())
	}
	load := min(m.limit, s.load) * (1 - s.drops.share())
	return min(probeLoad*load, max(load/3, load-m.normal.read(s).excess()))
}

func (m *model) nextProbing(s sample) {
	p, n := &m.probe, &m.normal
	first := p.took == 0
	if first {
		p.took = max(1, s.took)
	}
	if s.latency.known() && s.latency.log > p.worst.log {
		p.worst = s.latency
	}
	r, beaten := n.read(s), n.beatenBy(s)
	trusted := n.proven || !p.timing
	switch {
	case trusted && !r.troubled() && !beaten && (p.routine || r.excess() <= 0):
		n.blend(s.latency, 6*s.latency.calls)
		n.drops = n.drops.merge(s.drops, recentMemory)
		if p.routine && (first || !n.read(p.heavier).troubled()) {
			m.schedule.relax()
			m.resume()
		} else {
			m.settle()
		}
	case n.differ(p.heavier, s) || beaten && first:
		p.heavier, p.same, p.flat = s, sample{}, 0
		m.move(m.lighter(s, p.timing), ReasonProbe)
	default:
		p.same.latency = p.same.latency.merge(s.latency, longMemory)
		p.same.drops = p.same.drops.merge(s.drops, longMemory)
		p.flat++
		// Had the queue been ours, latency would have fallen as much as the load did.
		telling := math.Log(p.heavier.load/s.load) > 0.3+2.5*n.noise(p.heavier.latency, p.same.latency)
		switch {
		case (r.slow || !trusted) && !telling && (int(m.limit) > m.limits.Min || p.flat < 4):
			m.move(probeLoad*min(m.limit, s.load), ReasonProbe)
		case p.flat >= 2 || beaten: // bad news needs a second window, by when other replicas have cut too
			m.renew()
		}
	}
}

// renew ends a probe by taking what it saw at its lightest loads as normal.
func (m *model) renew() {
	p, n := &m.probe, &m.normal
	if l := p.same.latency; p.timing && l.known() {
		if n.proven && math.Abs(l.log-n.latency.log) < 3*n.noise(n.latency, l) {
			n.blend(l, 3*l.calls)
		} else {
			n.rebase(l)
		}
		n.proven = true
	}
	n.drops = p.same.drops.merge(p.heavier.drops, longMemory)
	m.schedule.calm = 0
	if p.worst.log-n.latency.log > 0.2+2*n.noise(p.worst, n.latency) || n.drops.farBelow(p.origin.drops) {
		m.settle()
	} else {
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
	m.move(m.probe.limit, ReasonRestored)
}

// settle ends a probe that found the capacity: it lies below the last load that was too heavy.
func (m *model) settle() {
	limit := max(m.limit, m.normal.capacity(m.probe.heavier))
	if m.probe.routine {
		limit = max(limit, m.normal.capacity(m.probe.origin))
	}
	m.schedule.calm, m.recent = 0, m.normal.drops
	m.steer(limit, ReasonHeadroom)
	m.capped = !m.probe.timing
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
