package adaptive

import "math"

// follower is the state of the following phase.
type follower struct {
	wary    bool    // latency was high a window ago, so the limit must not rise
	peak    float64 // of recent demand
	load    float64 // in the last calm window
	out     float64 // and all the calls that were out then
	excused float64 // of those

	// Of the present run of slow windows.
	steady level // the last ones that were alike
	pulse  pulse
	last   point
	rises  int // the last ones that were each slower, with no usual answer
}

func (m *model) follow(limit float64, why Reason) {
	m.phase, m.recent, m.hint = following, m.normal.drops, hint{}
	m.follower, m.steerer = follower{peak: limit / headroom, load: m.follower.load, out: m.follower.out, excused: m.follower.excused}, steerer{}
	m.move(limit, why)
}

func (m *model) nextFollowing(s sample) {
	f, n := &m.follower, &m.normal
	r := n.read(s)
	joined := r.slow && (f.joined(s, *n) || s.passable)
	f.wary, m.recent = r.slow && !joined, m.recent.merge(s.drops, recentMemory)
	if s.passed { // a window of slow calls can outlast an outage
		m.recent = n.drops
	}
	if m.recent.calls > recentMemory && m.recent.farBelow(n.drops) {
		n.drops = m.recent
	}
	switch {
	case f.wary && (s.foreign && !s.pulse.stillCalled(n.pulse) || r.doubled && f.leftOver(s, *n)): // the usual calls have stopped, and the other kind is all that is left
		*n = normal{drops: n.drops, ceiling: n.ceiling}
		n.rebase(s.latency)
		f.wary = false
	case f.wary && (s.blocked || r.piled && !f.unmasked(s, pileGrowth) && !f.level(s)):
		// The load rose while the window was open, so the Vegas estimate can be far too low.
		estimate := max(s.load-r.excess(), deepestCut*s.load, f.load)
		m.investigate(s, min(estimate, probeLoad*float64(s.peak)), ReasonLatency)
	case m.recent.material() && m.recent.above(n.drops, beyondDoubt):
		limit := m.lighter(s, false)
		s.drops = m.recent
		m.investigate(s, min(limit, m.lighter(s, false)), ReasonOverload)
	case joined && s.pulse.answers > 0:
		f.load, f.steady = s.load, s.latency
		n.latency.tail = max(n.latency.tail, s.latency.tail)
	case r.slow: // A cut could only do harm. If this lasts, it is normal.
		if n.apart(f.steady, s.latency) {
			f.steady = level{}
		}
		if f.steady = f.steady.merge(s.latency, longMemory); f.steady.calls > steadyCalls {
			n.rebase(f.steady)
			n.pulse = pulse{}
		}
	default:
		if s.pulse.above(n.pulse) {
			n.pulse = pulse{}
		}
		n.pulse = n.pulse.merge(s.pulse)
		n.blend(s.latency, longMemory)
		n.proven = n.proven || n.latency.calls >= recentMemory
		if !s.blocked {
			n.load = s.load
		}
		n.hold = max(s.hold.Seconds(), n.latency.seconds())
		*f = follower{peak: max(float64(s.peak), peakDecay*f.peak), load: s.load, out: s.out, excused: s.excused}
		limit := max(headroom*f.peak, float64(m.limits.Initial))
		if s.blocked || underused(s.peak, m.limit) { // while callers wait, the ramp does the raising
			limit = min(limit, m.limit)
		}
		m.move(limit, ReasonDemand)
	}
}

// joined takes a slow window, and reports whether slower calls have only joined the usual ones,
// which are answered at about their old rate. A queue would thin those out, and a surge of them would
// show as a higher rate first. Where they are too rare to tell by, a queue shows in its growth.
func (f *follower) joined(s sample, n normal) bool {
	if f.rises++; s.pulse.answers > 0 || !n.apart(f.steady, s.latency) || s.latency.log < f.steady.log {
		f.rises = 0
	}
	last := f.last
	f.pulse, f.last = f.pulse.merge(s.pulse), s.point()
	missing := f.pulse.answers == 0 && n.pulse.expected(pulse{seconds: f.pulse.seconds - s.lag.Seconds()}) > fewAnswers
	thinned := (s.thinned || missing) && s.pulse.answers < usualShare*s.answers
	return n.scales(last, f.last) || n.pulse.gap() > 0 && !f.pulse.above(n.pulse) && !thinned && f.rises < queueRises
}

// scales reports whether load has grown from p to q, and latency clearly by less than half as much.
func (n normal) scales(p, q point) bool {
	rise := max(0, q.latency.log-p.latency.log) + minChange + sure*n.noise(p.latency, q.latency)
	return p.latency.known() && rise < math.Log(q.load/p.load)/2
}

// leftOver reports whether a slow window holds only calls that have long been there, now that faster
// ones have stopped. A queue would have raised the load as well.
func (f *follower) leftOver(s sample, n normal) bool {
	return !s.blocked && s.load < leftOverLoad*f.load && s.latency.log < n.latency.tail+math.Log(slowRatio) || f.unmasked(s, leftOverGrowth)
}

// level reports whether s has streams, and no more of them than there were in the calm. Their latency
// is too small a part of their time to pile them up, so a cut can wait until something does.
func (f *follower) level(s sample) bool { return s.streams && s.load < (1+leftOverGrowth)*f.load }

// unmasked reports whether the load of s has risen only in that calls which were excused now count:
// the calls that are out have grown by less than the given share of it.
func (f *follower) unmasked(s sample, growth float64) bool {
	return f.excused > maskedShare*s.load && s.out-f.out < growth*s.load
}

// tolerating reports whether enough drops are being taken as normal that it is worth checking again.
// If the last window had none, a lighter load could not have fewer.
func (m *model) tolerating() bool { return m.normal.drops.material() && m.last.drops.drops > 0 }

// material reports whether t has enough drops to act on.
func (t tally) material() bool {
	return t.drops >= minDrops && t.share() > minDropShare && t.load() >= minDropLoad
}
