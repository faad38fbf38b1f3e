package adaptive

import (
	"time"

	"github.com/weir/weir/internal/clock"
)

// ramp lets the limit follow demand between windows: one more for each caller that finds it full
// and each answer that leaves callers waiting, at most doubling in a step. A steady stream is thus
// not held back, however slow its calls, while a burst is let in only as answers come.
type ramp struct {
	ceiling float64
	next    clock.Instant
}

// advance starts a new step if one is due.
func (r *ramp) advance(now clock.Instant, limit float64, baseline time.Duration) {
	if now.Before(r.next) {
		return
	}
	step := rampStep
	if baseline > 0 {
		step = min(step, baseline)
	}
	r.ceiling, r.next = rampGrowth*limit, now.Add(step)
}

func (r *ramp) raise(limit float64) float64 { return max(limit, min(limit+1, r.ceiling)) }

// lateness sees a hang or a pile-up before any of its calls end. It counts the calls that have
// become late, less two for each answer that came sooner. Under half of healthy calls are late,
// whatever their spread, so it stays near zero until most are.
type lateness int

// lateAfter is the age at which a call is late, given the usual median.
func lateAfter(median time.Duration) time.Duration { return max(minLate, lateRatio*median) }

func (l *lateness) observe(e *Event, late time.Duration) {
	switch {
	case e.Kind == Aged:
		*l = min(*l+1, maxLateness)
	case e.Kind == Excused && e.Latency > late:
		*l = max(*l-1, 0)
	case *l > 0 && e.Outcome == Answered && e.Latency <= late:
		*l = max(*l-timelyCredit, 0)
	}
}

func (l lateness) alarmed() bool { return l >= latenessAlarm }
