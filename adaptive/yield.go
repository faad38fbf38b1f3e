package adaptive

import (
	"math"
	"time"

	"github.com/weir/weir/internal/clock"
)

// A yield is the output that calls reported in some time: see [Permit.Progress]. It measures
// throughput better than answers do, which are few and of any length, or than their latency, which
// leaps when many calls begin together.
type yield struct{ units, seconds float64 }

func (y yield) known() bool { return y.units > 0 && y.seconds > 0 }

// rate is the log of the units in a second.
func (y yield) rate() float64 { return math.Log(y.units / y.seconds) }

// A meter turns a running total into yields.
type meter struct {
	total    uint64
	at       clock.Instant // zero until it is first read
	draining bool          // calls from before a cut are still out, so it is to start afresh with the next admission
}

// read returns the yield since the last reading.
func (m *meter) read(now clock.Instant, total uint64) (y yield) {
	if !m.at.IsZero() {
		y = yield{float64(total - m.total), now.Sub(m.at).Seconds()}
	}
	*m = meter{total: total, at: now}
	return y
}

// unqueued reports whether a probe of calls that report their output may stop at s. All of their
// latency is then a small part of their time, so no queue that matters is left. That is no reason to
// give up a baseline that is proven, or a latency that the user has stated.
func (m *model) unqueued(s sample) bool {
	n := &m.normal
	return s.yield.known() && s.latency.known() && s.load <= m.limit+1 && s.latency.duration() < s.hold/drainedDivisor &&
		(!n.proven || !n.read(s).slow) && !n.tooSlow(s.latency, 1)
}

// drained reports whether a probe has emptied a queue. The dependency then has slots, and any climb
// will stop at them, even if other clients climb too.
func (m *model) drained(s sample) bool {
	o := m.probe.origin
	return m.unqueued(s) && o.latency.duration() > s.hold/drainedDivisor && o.latency.log-s.latency.log > math.Log(doubledRatio*o.load/s.load)
}

// starved reports whether a probe is giving up output, and has not come to the baseline, as it would
// below a knee. A dependency that is shared looks the same, so the climb has yet to bear that out.
func (m *model) starved(s sample) bool {
	return m.unqueued(s) && m.hint.beats(s.point()) && math.Abs(s.latency.log-m.normal.latency.log) > clearChange
}

// metQueue reports whether a step up has gone beyond the dependency's slots. Calls that only share it
// slow down by as much as each yields less, and any further delay is a queue. If the step paid in
// part, the anchor moves up to the calls that did not queue. Where streams are many, those can be
// counted, which is surer than their latency.
func (c *climb) metQueue(trial point, hold time.Duration) bool {
	more := math.Log(trial.load / c.anchor.load)
	gain, _ := trial.over(c.anchor)
	delay := trial.latency.seconds() - math.Exp(c.anchor.latency.log+more-max(gain, 0))
	queued := delay / max(hold.Seconds(), trial.latency.seconds())
	share := shortQueue
	if c.windows == 1 { // its calls began together, which delays them too
		share = longQueue
	}
	if a := c.anchor; a.flowing >= minCohort {
		slots := float64(trial.flowing) * max(1, a.load/float64(a.flowing))
		if slots < (1-share)*trial.load {
			if gain > math.Log(levelShare) {
				c.anchor.load = max(a.load, (1+queueShare)*slots) // a short queue keeps them all busy
			}
			return true
		}
	}
	if c.windows == 1 {
		return queued > longQueue
	}
	if queued > shortQueue && gain > minElasticity*more {
		c.anchor.load = max(c.anchor.load, trial.load*(1-queueMargin*queued))
	}
	return queued > shortQueue
}

// crossing returns the step with which a climb goes on beyond one that did not pay, or 0. A model
// server's output can stay level over several doublings and then leap: llama.cpp batches well only when
// most of its slots are busy. Looking costs no output, only pace, so it is done once, and only as far
// as deadlines allow.
func (m *model) crossing(trial point, s sample) float64 {
	gain, _ := trial.over(m.climb.anchor)
	step := float64(climbStep)
	if s.allowed > 0 {
		step = min(step, s.allowed.Seconds()*trial.answers/(trial.load*trial.seconds)) // by Little's law
	}
	if m.normal.level && !m.climb.crossed || m.normal.ceiling > 0 || m.limit > crossUpTo || !s.blocked ||
		gain < math.Log(levelShare) || step < minCrossStep {
		return 0
	}
	return step * m.limit / m.climb.anchor.load
}

// atSlots reports whether a climb has ended at the dependency's slots, and s has no queue that
// matters. A routine probe could then only lose output.
func (m *model) atSlots(s sample) bool {
	return m.normal.batched && !m.normal.stretched && m.unqueued(s)
}
