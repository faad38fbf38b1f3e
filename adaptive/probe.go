package adaptive

import (
	"math"
)

// A probe is an experiment: it lightens the load step by step until the dependency behaves
// normally, or until a lighter load makes no difference, in which case that is the new normal.
type probe struct {
	from    phase
	limit   float64 // before the probe
	routine bool    // the schedule started it
	timing  bool    // latency is in question, not only drops
	refused bool    // refusals started it while following, so it may have met an outage and not a queue
	urgent  bool    // callers were already waiting, so they should not wait long
	size    float64 // of its windows, if not the usual

	origin  sample // the window that started it
	worst   level  // of all its windows
	heavier sample // the last window that was different from those after it
	same    sample // the windows after it, pooled
	flat    int    // how many those are
	floored int    // windows at the lowest limit that were no faster than the one before
	begun   bool   // a window has closed
}

// investigate starts a probe at the given limit, because of s.
func (m *model) investigate(s sample, limit float64, why Reason) {
	r := m.normal.read(s)
	m.probe = probe{
		from: m.phase, limit: m.limit,
		timing:  r.slow || m.phase == steering && !m.steerer.capped,
		refused: r.refused && m.phase == following,
		urgent:  r.slow && s.blocked || m.phase == steering,
		origin:  s, worst: s.latency, heavier: s,
	}
	switch {
	case r.piled: // a large difference shows in few calls
		m.probe.size = smallCohort
	case !m.probe.timing && (m.phase == following || why != ReasonProbe || m.normal.drops.share() > minDropShare):
		m.probe.size = max(minCohort, expectedDrops/max(minDropShare, s.drops.share()))
	}
	m.phase, m.schedule.at = probing, 0
	if m.normal.stretched, m.normal.batched = false, false; r.slow {
		m.remember(s)
	}
	m.move(limit, why)
}

// recheck starts a routine probe. Without these, a baseline learned under load would stand for ever.
func (m model) recheck() model {
	if m.normal.stretched && m.phase == steering && m.steerer.recent.latency.known() {
		m.schedule.relax()
		m.stepFrom(m.steerer.recent, 1.0/climbStep)
		return m
	}
	s := m.last
	s.drops = m.recent
	m.investigate(s, m.lighter(s, m.phase == steering && !m.steerer.capped), ReasonProbe)
	m.probe.routine = true
	return m
}

// lighter is the limit for the step after s.
func (m *model) lighter(s sample, timing bool) float64 {
	if !timing {
		return dropProbeLoad * min(m.limit, s.accepted())
	}
	load := min(m.limit, s.load) * (1 - s.drops.share())
	if m.normal.read(s).slow {
		return math.Ceil(slowProbeLoad * load)
	}
	return probeLoad * load
}

func (m *model) nextProbing(s sample) {
	p, n := &m.probe, &m.normal
	first := !p.begun
	if p.begun = true; first && p.routine {
		m.schedule.cost = s.took
	}
	if s.latency.known() && s.latency.log > p.worst.log {
		p.worst = s.latency
	}
	if int(m.limit) <= m.limits.Min && (!n.apart(p.heavier.latency, s.latency) || s.latency.log > p.heavier.latency.log) {
		p.floored++
	}
	switch beaten := s.drops.farBelow(n.drops) || p.timing && n.beatenBy(s.latency); {
	case !beaten && p.confirms(s, *n):
		m.confirm(s, first)
	case p.timing && m.drained(s):
		n.rebase(s.latency)
		n.proven, n.floored, n.stretched = true, true, true
		m.stepFrom(s.point(), climbStep)
	case p.timing && m.starved(s):
		n.rebase(s.latency)
		n.proven = false
		m.stepToHint(s.point())
	case p.timing && m.foundNoKnee(s):
		n.rebase(s.latency)
		n.proven, n.floored, n.stretched = true, true, true
		m.stepFrom(m.hint.point, climbStep)
	case p.timing && m.hint.dwarfs(s.point()):
		heavier := p.heavier.point()
		p.same, p.heavier, p.flat = s, s, 1
		if m.renew(); m.phase == steering && m.fellAllTheWay(s, heavier) {
			m.hint.tries-- // if this early try fails, the next is not put off
			m.stepToHint(heavier)
		}
	case n.differ(p.heavier, s) && p.floored < floorWindows || beaten && first:
		p.heavier, p.same, p.flat = s, sample{}, 0
		m.remember(s)
		m.move(m.lighter(s, p.timing), ReasonProbe)
	default:
		m.nextFlat(s, beaten)
	}
}

// confirms reports whether s shows the dependency as it is thought to be normally.
func (p *probe) confirms(s sample, n normal) bool {
	r := n.read(s)
	if r.refused || p.timing && (r.raised || !n.proven && !n.borneOutBy(s)) {
		return false
	}
	if !p.timing && !p.routine && p.from == following && !s.drops.farBelow(p.origin.drops) {
		return false // it is as near to where the probe began
	}
	return p.routine || !p.timing || r.excess() <= r.wanted && !p.unmoved(s, n)
}

// confirm ends a probe whose window s bore out what is normal.
func (m *model) confirm(s sample, first bool) {
	p, n := &m.probe, &m.normal
	if !n.read(s).slow {
		n.blend(s.latency, confirmWindows*s.latency.calls)
	}
	n.drops = n.drops.merge(s.drops, recentMemory)
	n.proven = n.proven || p.timing
	if p.routine && (first || !n.read(p.heavier).troubled()) {
		m.schedule.relax()
		m.resume()
		return
	}
	if !p.timing {
		n.drops = s.drops
	}
	m.settle()
}

// nextFlat takes a window that was no different from the one at a heavier load.
func (m *model) nextFlat(s sample, beaten bool) {
	p, n := &m.probe, &m.normal
	p.same.latency = p.same.latency.merge(s.latency, longMemory)
	p.same.drops = p.same.drops.merge(s.drops, longMemory)
	p.flat++
	// Had the queue been ours, latency would have fallen as much as the load did.
	telling := math.Log(p.heavier.load/s.load) > tellingChange+tellingNoise*n.noise(p.heavier.latency, p.same.latency)
	doubtful := n.read(s).slow || p.timing && !n.proven
	switch {
	case doubtful && !telling && (int(m.limit) > m.limits.Min || p.floored < floorWindows):
		m.move(probeLoad*min(m.limit, s.load), ReasonProbe)
	case p.flat >= flatWindows || beaten: // bad news needs a second window, by when other replicas have cut too
		m.renew()
	}
}

// unmoved reports whether the latency of s is nearer to where the probe began than to the baseline.
func (p *probe) unmoved(s sample, n normal) bool {
	return p.origin.latency.log > n.latency.log && 2*s.latency.log > p.origin.latency.log+n.latency.log
}

// renew ends a probe by taking what it saw at its lightest loads as normal.
func (m *model) renew() {
	p, n := &m.probe, &m.normal
	if l := p.same.latency; p.timing && l.known() {
		switch {
		case !p.routine && !n.apart(p.origin.latency, l): // no load made a difference
			n.rebase(l.merge(p.origin.latency, longMemory))
		case n.proven && math.Abs(l.log-n.latency.log) < certain*n.noise(n.latency, l): // it may be chance
			n.blend(l, renewWindows*l.calls)
		case !n.apart(p.heavier.latency, l):
			n.rebase(l.merge(p.heavier.latency, l.calls))
		default:
			n.rebase(l)
		}
		n.proven, n.floored = true, true
	}
	n.drops = p.same.drops.merge(p.heavier.drops, longMemory)
	m.schedule.calm = 0
	faster := p.worst.log-n.latency.log > ownChange+sure*n.noise(p.worst, n.latency)
	if faster || n.drops.farBelow(p.origin.drops) {
		m.settle()
	} else {
		m.resume()
	}
}

// resume ends a probe that found our load innocent.
func (m *model) resume() {
	if m.probe.from == following {
		m.follow(m.probe.limit, ReasonRestored)
		m.follower.wary = m.probe.timing // the old limit gets a window to bear this out
		m.schedule.calm = maxCalm
		return
	}
	if m.phase, m.steerer.heavy = steering, 0; !m.probe.routine {
		m.steerer.summit = 0
	}
	m.move(m.probe.limit, ReasonRestored)
}

// settle ends a probe that found the capacity: it lies below the last load that was too heavy.
func (m *model) settle() {
	limit := max(m.limit+1, m.normal.capacity(m.probe.heavier))
	if m.probe.routine || m.probe.timing && m.probe.flat > 0 { // that load may have been a light one
		limit = max(limit, m.normal.capacity(m.probe.origin))
	}
	m.schedule.calm, m.recent = 0, m.normal.drops
	m.steer(limit, ReasonHeadroom)
	m.steerer.capped = !m.probe.timing
}
