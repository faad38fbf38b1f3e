package adaptive

import (
	"math"
	"time"
)

// normal is how the dependency behaves when our load is not a problem.
type normal struct {
	latency   level   // the baseline
	drops     tally   // errors that have nothing to do with load
	wander    float64 // the share by which the baseline has lately moved by itself
	proven    bool    // the baseline rests on long calm, or on a load too light to matter
	load      float64 // of the last calm window in which nobody waited, or 0
	stretched bool    // a climb has raised the baseline, so a lighter load is known to be faster
	batched   bool    // a climb has shown that output grows with the load, up to the baseline's
	level     bool    // a climb has crossed level output, and has not found more beyond it
	floored   bool    // a probe found that no lighter load is faster
	ceiling   float64 // Auto.MaxLatency in seconds, or 0
	pulse     pulse   // of the last calm windows
	hold      float64 // seconds for which a call keeps its permit; at least the baseline
}

// A reading is a sample judged against normal.
type reading struct {
	queued  float64 // calls waiting at the dependency, by Vegas: throughput × extra latency
	wanted  float64 // how many should be
	raised  bool    // latency is too high for chance to explain
	slow    bool    // and the queue that it implies is too long
	doubled bool    // and more than twice the baseline
	piled   bool    // and with so many calls in flight that it cannot wait until the limit is full
	refused bool    // drops are too many for chance to explain
}

func (r reading) troubled() bool { return r.slow || r.refused }

// excess is how far the limit is above the right one, or below if negative.
func (r reading) excess() float64 { return r.queued - r.wanted }

func (n normal) read(s sample) reading {
	r := reading{wanted: queueShare*s.load + queueFloor, refused: s.drops.above(n.drops, sure)}
	if !s.latency.known() || !n.latency.known() {
		return r
	}
	base, noise := n.latency.seconds(), n.latency.noise(s.latency)
	extra := s.latency.seconds() - base
	throughput := s.load / (n.hold + max(0, extra))
	// A queue adds the same delay to every call, so it should be judged against the mean hold;
	// contention multiplies each call's time, so against the baseline. This lies between.
	tolerated := max(queueShare*math.Sqrt(base*n.hold), max(toleratedNoise*noise, n.wander)*base, minTolerated)
	r.queued, r.wanted = throughput*extra, throughput*tolerated+queueFloor
	// A queue delays every call. A window that happens to have many of a slow kind has a wide spread.
	margin := sure * max(noise, math.Sqrt(s.latency.variance/s.latency.calls))
	r.raised = s.latency.log-margin > n.latency.log+math.Log(slowRatio) && extra > tolerated
	r.slow = r.raised && r.queued > r.wanted
	r.doubled = r.slow && s.latency.log-noise > n.latency.log+math.Log(doubledRatio)
	r.piled = r.doubled && s.load >= smallCohort
	if n.batched && !r.doubled && extra < shortQueue*s.hold.Seconds() { // it varies so with how the batches fall
		r.raised, r.slow, r.queued = false, false, min(r.queued, r.wanted)
	}
	if n.tooSlow(s.latency, math.Exp(-noise)) {
		r.raised, r.slow, r.piled = true, true, true
		r.queued = max(r.queued, r.wanted+s.load*(1-n.ceiling/math.Exp(s.latency.median)))
	}
	return r
}

// tooSlow reports whether the median of l, times margin, is more than the user accepts. It is not
// if the dependency is that slow at any load, since holding calls back would then gain nothing.
func (n normal) tooSlow(l level, margin float64) bool {
	return n.ceiling > 0 && l.known() && margin*math.Exp(l.median) > n.ceiling && !(n.floored && slowRatio*math.Exp(n.latency.median) > n.ceiling)
}

// capacity estimates the right limit from a window at a heavier load.
func (n normal) capacity(s sample) float64 {
	r := n.read(s)
	if r.refused && !r.slow {
		return s.accepted() / max(minAnswerShare, 1-n.drops.share())
	}
	return s.load - r.excess()
}

// noise is the standard error of the difference between two levels. It takes the baseline's spread:
// their own may be huge, if their calls ran while the dependency was changing.
func (n normal) noise(l, m level) float64 {
	return math.Sqrt(n.latency.variance * (1/max(1, l.calls) + 1/max(1, m.calls)))
}

// differ reports whether t's latency is unlike that of s, or its drops far fewer.
func (n normal) differ(s, t sample) bool {
	return n.apart(s.latency, t.latency) || t.drops.farBelow(s.drops)
}

// apart reports whether l and m are further apart than chance and a few percent explain.
func (n normal) apart(l, m level) bool {
	return l.known() && m.known() && math.Abs(l.log-m.log) > minChange+sure*n.noise(l, m)
}

// watch learns how much latency wanders from two windows in a row: what the change in load cannot explain.
func (n *normal) watch(before, s sample) {
	n.wander *= wanderDecay
	if !before.latency.known() || !s.latency.known() {
		return
	}
	change, load := s.latency.log-before.latency.log, math.Log(s.load/before.load)
	unexplained := max(change-ownElasticity*max(load, 0), ownElasticity*min(load, 0)-change) - certain*n.noise(before.latency, s.latency)
	n.wander = min(maxWander, n.wander+max(0, min(unexplained, wanderStep)))
}

// refresh learns what it safely can from a window at full load.
func (n *normal) refresh(s sample, r reading) {
	if !s.latency.known() {
		return
	}
	if n.latency.log-s.latency.log > minChange+certain*n.noise(n.latency, s.latency) {
		n.blend(s.latency, quickWindows*s.latency.calls)
	}
	if !r.slow && s.hold > 0 {
		base := n.latency.seconds()
		unqueued := s.hold.Seconds() - max(0, s.latency.seconds()-base)
		n.hold = max(base, min(unqueued, holdGrowth*n.hold)) // it rises slowly, as the mean lags behind an overload
	}
}

// beatenBy reports whether l is so much faster than the baseline that this must have included our own load.
func (n normal) beatenBy(l level) bool {
	return l.known() && n.latency.log-l.log > max(clearChange, sure*n.latency.noise(l))
}

// borneOutBy reports whether s ran at so much less than the baseline's load that it would have been
// faster, had the baseline included our own queue. A load of about one call cannot have queued.
func (n normal) borneOutBy(s sample) bool {
	gained := n.latency.log - s.latency.log
	return s.latency.known() && (n.load > 0 && n.load < loneLoad || math.Log(n.load/s.load) > clearChange+gained+sure*n.noise(n.latency, s.latency))
}

// brief reports whether the baseline is from so short a calm that an overload may have been building in it.
func (n normal) brief() bool {
	return n.latency.known() && !n.proven && n.pulse.seconds < calmRounds*n.latency.seconds()
}

// swamped reports whether t has so many drops that there is no need to wait for its window.
func (n normal) swamped(t tally) bool {
	return t.drops > swampDrops+t.calls*(n.drops.share()+swampShare)
}

// blend moves the baseline towards l, as an average over about memory calls.
func (n *normal) blend(l level, memory float64) { n.rebase(n.latency.merge(l, memory)) }

func (n *normal) rebase(l level) {
	if !l.known() {
		return
	}
	if n.latency.known() {
		n.hold += l.seconds() - n.latency.seconds()
	}
	n.latency, n.hold = l, max(n.hold, l.seconds())
}

// callTime is about how long a call keeps its permit, and so the wait limit under overload.
func (n normal) callTime() time.Duration { return max(1, time.Duration(n.hold*1e9)) }
