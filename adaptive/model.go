package adaptive

import (
	"math"
	"math/bits"
	"time"
)

type phase uint8

const (
	open     phase = iota // no sign that our load is a problem: the limit follows demand
	tracking              // at the dependency's capacity: the limit steers its queue
	probing               // one window at a lighter load, to measure what is normal
)

// model is what Auto believes about the dependency. Its methods are pure: each returns the next model.
type model struct {
	limits Limits
	limit  float64
	reason Reason
	phase  phase

	baseline level // latency with no queue
	usual    tally // drops that have nothing to do with load
	recent   tally // drops in the last few windows
	last     sample
	troubled bool // the last window was slow or refused

	peak   float64 // of recent demand
	streak int     // windows in a row with no queue
	anchor sample  // the troubled window that later ones are compared with
	steady int     // windows in a row like the anchor

	before struct { // the probe
		phase phase
		limit float64
	}
	probeAt time.Time
}

const (
	baselineMemory = 1000
	probeLoad      = 0.7
	probeEvery     = 16
)

func (m model) view() Decision {
	d := Decision{Baseline: m.baseline.duration(), Latency: m.last.latency.duration()}
	if m.phase == tracking || m.phase == probing && m.before.phase == tracking {
		d.Patience = max(1, d.Baseline, m.last.hold-max(0, d.Latency-d.Baseline))
	}
	return d
}

func (m model) cohort() int {
	n := max(m.last.load, min(minCohort, max(12, 4*m.limit)))
	if share := m.recent.share(); m.phase == probing && m.before.phase == open && share > 0 {
		n = max(n, 5/share)
	}
	return int(min(n, maxCohort))
}

func (m model) next(now time.Time, s sample) model {
	previous := m.last
	m.last = s
	if !s.latency.known() {
		m.last.latency = previous.latency
		if s.drops.share() > 0.5 {
			m.phase, m.troubled = tracking, true
			m.anchor = sample{}
			return m.move(m.limit/2, ReasonOverload)
		}
	}
	if !m.baseline.known() {
		m.baseline = s.latency
	}
	switch m.phase {
	case open:
		m = m.follow(s)
	case tracking:
		m = m.track(s)
	case probing:
		m = m.learn(s)
	}
	if m.phase == open && m.usual.share() < 0.01 || m.phase == probing {
		m.probeAt = time.Time{}
	} else if m.probeAt.IsZero() {
		period := time.Duration(1) << bits.Len64(uint64(probeEvery*max(s.took, time.Millisecond)))
		m.probeAt = now.Add(period - time.Duration(now.UnixNano())%period)
	}
	return m
}

func (m model) move(limit float64, why Reason) model {
	m.limit, m.reason = m.limits.clamp(limit), why
	return m
}

// queue estimates how many of the calls were queued at the dependency, and how many should be.
func (m model) queue(s sample) (queued, wanted float64, slow bool) {
	if !s.latency.known() {
		return 0, 0.1 * s.load, false
	}
	base, latency := m.baseline.seconds(), s.latency.seconds()
	hold := max(s.hold.Seconds(), latency)
	rate := s.load / hold
	noise := s.latency.noise(m.baseline)
	allowed := max(0.09*math.Sqrt(base*hold), base*noise) + 0.3/rate
	return rate * (latency - base), rate * allowed, latency*math.Exp(-2*noise) > base+0.15*base
}

func (m model) follow(s sample) model {
	queued, wanted, slow := m.queue(s)
	m.recent = m.recent.merge(s.drops, 200)
	m.troubled = slow
	if m.usual.above(m.recent, 3) && m.recent.calls > 200 {
		m.usual = m.recent
	}
	switch {
	case m.recent.drops >= 4 && m.recent.share() > 0.01 && m.recent.above(m.usual, 4):
		return m.probe()
	case !slow:
		m.anchor = sample{}
		m.baseline = m.baseline.merge(s.latency, baselineMemory)
		m.peak = max(float64(s.peak), 0.98*m.peak)
		limit := max(2*m.peak, float64(m.limits.Initial))
		if underused(s.peak, m.limit) {
			limit = min(limit, m.limit)
		}
		return m.move(limit, ReasonDemand)
	}
	m, innocent := m.compare(s)
	switch {
	case innocent || m.steady >= 16:
		m.baseline, m.troubled, m.anchor = s.latency, false, sample{}
	case s.blocked && queued > wanted:
		m.phase, m.streak = tracking, 0
		m.before.limit = m.limit
		return m.move(max(s.load/2, s.load-queued+wanted), ReasonLatency)
	}
	return m
}

// compare reports whether s, a troubled window, was no different at a very different load.
func (m model) compare(s sample) (_ model, innocent bool) {
	a := m.anchor
	if !a.latency.known() || !s.latency.known() || a.latency.differs(s.latency) || a.drops.above(s.drops, 2) && a.drops.share() > 2*s.drops.share() {
		m.anchor, m.steady = s, 0
		return m, false
	}
	m.steady++
	ratio := max(a.load/s.load, s.load/a.load)
	return m, ratio >= 1.45 || m.phase == tracking && int(m.limit) <= m.limits.Min && m.steady >= 2
}

func (m model) track(s sample) model {
	queued, wanted, slow := m.queue(s)
	m.recent = m.recent.merge(s.drops, 200)
	refused := s.drops.above(m.usual, 2)
	m.troubled = slow || refused
	if m.troubled || queued > wanted {
		var innocent bool
		if m, innocent = m.compare(s); innocent && m.troubled {
			m.baseline = s.latency.merge(m.anchor.latency, baselineMemory)
			m.usual = s.drops.merge(m.anchor.drops, baselineMemory)
			limit := max(m.limit+1, m.anchor.load)
			m.anchor, m.troubled, m.streak = sample{}, false, 2
			return m.move(limit, ReasonRestored)
		}
	} else {
		m.anchor = sample{}
	}
	if s.latency.known() && s.latency.log < m.baseline.log && s.latency.differs(m.baseline) {
		m.baseline = m.baseline.merge(s.latency, 2*s.latency.calls)
	}
	if m.streak++; refused || queued > wanted/2 {
		m.streak = 0
	}
	switch {
	case refused:
		return m.move(max(m.limit/2, min(m.limit, s.load+1)*(1-s.drops.share())/(1-m.usual.share())), ReasonOverload)
	case queued > wanted && !s.blocked:
		return m
	case slow && queued > wanted:
		return m.move(max(m.limit/2, m.limit-(queued-wanted)), ReasonLatency)
	case queued > wanted:
		return m.move(m.limit-(queued-wanted)/3, ReasonLatency)
	case m.streak >= 7:
		m.phase, m.peak, m.recent = open, float64(s.peak), m.usual
		return m
	case underused(s.peak, m.limit):
		return m
	}
	step := min(wanted-queued, wanted) / 3
	if m.streak > 2 {
		step = max(step, m.limit/40) * float64(int(1)<<(m.streak-2))
	}
	return m.move(m.limit+step, ReasonHeadroom)
}

func (m *model) probeDue(now time.Time) bool { return !m.probeAt.IsZero() && !now.Before(m.probeAt) }

func (m model) probe() model {
	m.before.phase, m.before.limit = m.phase, m.limit
	m.phase, m.probeAt = probing, time.Time{}
	return m.move(probeLoad*min(m.limit, m.last.load)*(1-m.recent.share()), ReasonProbe)
}

func (m model) learn(s sample) model {
	m.phase, m.troubled = m.before.phase, false
	if m.before.phase == open {
		if s.drops.share() < m.recent.share()/3 {
			m.phase, m.usual, m.streak = tracking, s.drops, 0
			return m.move(m.limit/probeLoad, ReasonOverload)
		}
		m.usual = m.recent.merge(s.drops, baselineMemory)
		return m.move(m.before.limit, ReasonRestored)
	}
	m.usual = m.usual.merge(s.drops, 100)
	if s.latency.known() && s.latency.log < m.baseline.log && s.latency.differs(m.baseline) {
		m.baseline = s.latency
		return m.probe()
	}
	m.baseline = m.baseline.merge(s.latency, 8*s.latency.calls)
	return m.move(m.before.limit, ReasonRestored)
}
