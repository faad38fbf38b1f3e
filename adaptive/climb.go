package adaptive

import (
	"math"
)

// A climb looks for the best load on a dependency that has no knee, such as a model server that
// batches: each further call slows the rest a little, but adds throughput. Steering by the baseline
// would leave most of it unused. A climb raises the load step by step while each step pays, and
// the latency at the last step that did becomes the baseline.
type climb struct {
	anchor  point   // the heaviest load that has paid so far
	trial   point   // the windows under the present limit, pooled
	windows int     // how many have closed under it
	step    float64 // from the anchor's load to the trial's; below 1 to check the last step up
	crossed bool    // steps since the anchor have left the output level
}

// A point is what some windows at about one load showed.
type point struct {
	load             float64
	latency          level
	answers, seconds float64
	yield            yield
	flowing          int
}

func (s sample) point() point {
	return point{s.load, s.latency, s.answers, s.took.Seconds(), s.yield, s.flowing}
}

// merge returns p and q pooled, with p counting for at most memory calls.
func (p point) merge(q point, memory float64) point {
	keep := min(1, memory/max(1, p.latency.calls))
	latency := p.latency.merge(q.latency, memory)
	load := p.load + (q.load-p.load)*q.latency.calls/max(1, latency.calls)
	made := yield{keep*p.yield.units + q.yield.units, keep*p.yield.seconds + q.yield.seconds}
	return point{load, latency, keep*p.answers + q.answers, keep*p.seconds + q.seconds, made, max(p.flowing, q.flowing)}
}

// over returns the log of p's throughput over q's, and its standard error.
func (p point) over(q point) (gain, noise float64) {
	if p.yield.known() && q.yield.known() {
		return p.yield.rate() - q.yield.rate(), yieldNoise
	}
	return math.Log(p.answers / p.seconds * q.seconds / q.answers), math.Sqrt(1/p.answers + 1/q.answers)
}

// pace is the seconds that a call takes for a unit of output, by Little's law.
func (p point) pace() float64 { return p.load * p.yield.seconds / p.yield.units }

// A hint is the best throughput that a probe gave up for the sake of latency.
type hint struct {
	point
	tries int // climbs towards it that came to nothing
}

// remember keeps s as the hint if it had a better throughput. To one replica, a server that it
// shares with others also seems to have no knee, and replicas that climbed would only raise each
// other's latency. So a climb is for streams, as model servers send, or up to a stated latency.
func (m *model) remember(s sample) {
	if !s.streams && m.normal.ceiling == 0 || !s.latency.known() || s.answers == 0 {
		return
	}
	switch gain, _ := s.point().over(m.hint.point); {
	case m.hint.latency.known() && gain <= 0:
	case m.hint.latency.known() && s.yield.known() && s.load > m.limit: // the output is that of the calls from before the cut
		m.hint.yield, m.hint.load = s.yield, max(m.hint.load, s.load)
	default:
		m.hint = hint{point: s.point()}
	}
}

// beats reports whether h had clearly more throughput than p, at the price of latency.
func (h hint) beats(p point) bool {
	gain, noise := h.over(p)
	return h.latency.known() && p.latency.known() && h.latency.log > p.latency.log+math.Log(slowRatio) && gain > minHintGain+noise
}

// dwarfs reports whether p is so much faster and has so much less throughput that no queue is left.
func (h hint) dwarfs(p point) bool {
	gain, _ := h.over(p)
	return h.beats(p) && h.latency.log > p.latency.log+math.Log(doubledRatio) && gain > math.Log(doubledRatio)
}

// loadFrom is the load at the hint by Little's law, given p. If load was rising then, its own count and
// its rate both lag behind, so the larger is taken.
func (h hint) loadFrom(p point) float64 {
	gain, _ := h.over(p)
	return max(h.load, p.load*math.Exp(gain+h.latency.log-p.latency.log))
}

// borneOut reports whether latency rose from one point to the next as it did towards the hint. If
// it rose much less, the load then was others' too, and what we gain now is only taken from them.
func (h hint) borneOut(from, to point) bool {
	if h.yield.known() && from.yield.known() && to.yield.known() {
		rise := func(p point) float64 { return (p.pace() - from.pace()) / (p.load - from.load) }
		return math.Log(to.pace()/from.pace()) > minChange+sure*yieldNoise && (h.load <= from.load || rise(to) > ownSlope*rise(h.point))
	}
	rise := func(p point) float64 { return p.latency.seconds() - from.latency.seconds() }
	return to.latency.log > from.latency.log+math.Log(slowRatio) && rise(to)/(to.load-from.load) > ownSlope*rise(h.point)/(h.loadFrom(from)-from.load)
}

// foundNoKnee reports whether a probe has come to the lowest limit with latency still falling, and
// has given up throughput on the way. Every call then slows the rest, and no load is without a queue.
func (m *model) foundNoKnee(s sample) bool {
	return int(m.limit) <= m.limits.Min && m.hint.beats(s.point()) && m.hint.borneOut(s.point(), m.probe.heavier.point()) &&
		!m.normal.tooSlow(m.hint.latency, 1)
}

// fellAllTheWay reports whether latency has fallen with the load over a long probe, up to its last
// step. Below a knee that step would have been no faster. Steering would only start the probe again.
func (m *model) fellAllTheWay(s sample, heavier point) bool {
	n, origin := &m.normal, m.probe.origin
	return origin.load > longFall*s.load && origin.latency.log > s.latency.log+math.Log(longFall) &&
		n.wander < aloneWander && m.hint.borneOut(s.point(), heavier) && !n.tooSlow(heavier.latency, slowRatio)
}

// stepFrom tries the load of anchor times step.
func (m *model) stepFrom(anchor point, step float64) {
	m.phase, m.climb, m.schedule.at = climbing, climb{anchor: anchor, step: step}, 0
	m.move(math.Ceil(step*anchor.load), ReasonThroughput)
}

// stepToHint starts a climb with a step towards the load of the hint.
func (m *model) stepToHint(from point) {
	step := min(max(m.hint.loadFrom(from)/from.load, climbStep), climbStep*climbStep)
	if from.yield.known() {
		step = min(step, max(climbStep, m.hint.load/from.load)) // a small gain can be told, and a long step may end in a queue
	}
	m.stepFrom(from, step)
}

func (m *model) nextClimbing(s sample) {
	c, n := &m.climb, &m.normal
	// The first window fills the new limit, so its calls met more load than they were admitted at.
	// It can only rule a step out.
	trial := s.point()
	if c.windows++; c.windows > 1 {
		c.trial = c.trial.merge(trial, longMemory)
		trial = c.trial
	} else if c.step > 1 {
		trial.load = min(m.limit, float64(s.peak))
	}
	if !trial.latency.known() || n.read(s).refused {
		m.endClimb()
		return
	}
	more := math.Log(trial.load / c.anchor.load)
	gain := more - (trial.latency.log - c.anchor.latency.log) // in the log of throughput, by Little's law
	noise, metered := n.noise(c.anchor.latency, trial.latency), trial.yield.known() && c.anchor.yield.known()
	if metered {
		gain, noise = trial.over(c.anchor)
	}
	switch surplus := gain - minElasticity*more; {
	case c.step < 1 && c.windows == 1:
	case c.step < 1 && surplus > sure*noise: // the lighter load loses too little
		c.anchor = trial
		m.endClimb()
	case c.step < 1:
		m.stepFrom(c.anchor, climbStep)
	case n.tooSlow(trial.latency, slowRatio):
		m.stepShorter()
	case metered && c.metQueue(trial, s.hold):
		c.trial = point{} // no step beyond this can pay
		m.endClimb()
		n.stretched = false // a probe is a cheaper check than a step down
	case metered && c.windows == 1:
	case c.windows > 1 && more > minStepFilled*math.Log(c.step) && (gain > sure*noise && surplus > 0 || n.stretched && surplus > leaning*noise):
		if n.stretched = n.stretched || c.crossed || m.hint.borneOut(c.anchor, trial); n.stretched {
			n.level, n.batched = false, metered
			m.stepFrom(trial, min(c.step, climbStep))
		} else {
			m.endClimb()
		}
	case metered && m.crossing(trial, s) > 0:
		m.stepFrom(c.anchor, m.crossing(trial, s))
		n.level, c.crossed = true, true
	case surplus > -noise && c.windows < climbWindows: // not yet known
	case n.stretched && gain < 0 && !metered: // it has crossed a hard limit
		m.stepShorter()
	default:
		m.endClimb()
	}
}

func (m *model) stepShorter() {
	if step := math.Sqrt(m.climb.step); step >= minClimbStep {
		m.stepFrom(m.climb.anchor, step)
	} else {
		m.endClimb()
	}
}

func (m *model) endClimb() {
	n, anchor := &m.normal, m.climb.anchor
	if m.hint.tries++; n.stretched || m.hint.tries == climbTries {
		m.hint = hint{}
	}
	if trial := m.climb.trial; n.batched && trial.load > anchor.load && trial.yield.known() {
		m.hint = hint{point: trial} // the anchor may have been measured at a lucky moment
	}
	if n.stretched {
		n.hold *= anchor.latency.seconds() / n.latency.seconds()
		n.latency, n.proven = anchor.latency, true
	}
	m.steer(math.Ceil(anchor.load), ReasonHeadroom)
}
