package adaptive

import "time"

// Auto is the default algorithm. It has no settings.
//
// While the dependency is healthy the limit follows demand and holds nobody back. When callers
// wait and latency is clearly above its baseline, or more calls are refused than usual, it tries a
// lighter load. Trouble that this does not cure is the new normal. Trouble that it does cure marks
// the dependency's capacity, and from then on the Vegas estimate of the dependency's queue steers
// the limit to about a tenth above that.
type Auto struct{}

// NewController implements [Algorithm].
func (Auto) NewController(l Limits) (Controller, error) {
	if err := l.check("Limits"); err != nil {
		return nil, err
	}
	c := &auto{model: model{limits: l, limit: float64(l.Initial)}}
	c.adopt(c.model)
	return c, nil
}

// auto turns events into windows for its model, and makes the moves that cannot wait for one.
type auto struct {
	model    model
	view     Decision // the model's
	window   window
	ramp     ramp
	lateness lateness
}

func (c *auto) Observe(now time.Time, e Event) Decision {
	c.window.observe(now, &e)
	c.lateness.observe(&e, c.view.AgeAfter)
	if s, ok := c.window.close(now, &e); ok {
		c.adopt(c.model.next(now, s))
	} else if c.model.schedule.due(now) {
		c.adopt(c.model.recheck())
	}
	if e.Kind == Started && c.ramp.next.IsZero() {
		c.ramp.next = now.Add(rampStep)
	}

	if e.Outcome == Answered && c.view.AgeAfter == 0 && c.model.phase == following {
		c.view.AgeAfter = max(minPatience, 2*e.Latency) // until there is a baseline
	}

	d := c.view
	if wanted := e.Kind == Blocked || e.Queued > 0; wanted && c.model.phase == following {
		switch {
		case d.AgeAfter == 0 && c.model.limit >= blindLimit:
		case c.lateness.alarmed() && d.Baseline == 0:
		case c.lateness.alarmed():
			d.Patience = c.model.normal.patience()
		case c.model.wary || c.model.normal.swamped(c.window.drops):
		case e.Kind == Blocked || e.Outcome == Answered:
			c.model.move(c.ramp.raise(now, c.model.limit, d.Baseline), ReasonDemand)
		}
	}
	d.Limit, d.Reason = int(c.model.limit), c.model.reason
	return d
}

func (c *auto) adopt(m model) {
	if m.phase != c.model.phase {
		c.lateness = 0
	}
	c.model, c.view = m, m.view()
	c.window.reset(m.cohort())
}

const (
	rampStep   = 50 * time.Millisecond
	blindLimit = 1000 // the most that is reached before the first answer
)

// ramp lets the limit follow demand between windows: one more for each caller that finds it full
// and each answer that leaves callers waiting, at most doubling in a step. A steady stream is thus
// never held back, however slow its calls, while a burst is let in only as answers come.
type ramp struct {
	ceiling float64
	next    time.Time
}

func (r *ramp) raise(now time.Time, limit float64, baseline time.Duration) float64 {
	if !now.Before(r.next) {
		step := rampStep
		if baseline > 0 {
			step = min(step, baseline)
		}
		r.ceiling, r.next = 2*limit, now.Add(step)
	}
	return max(limit, min(limit+1, r.ceiling))
}

// lateness sees a hang or a pile-up before any of its calls end. It counts calls that have passed
// twice the usual median, less two for each answer that came sooner. At most half of healthy calls
// are that slow, whatever their spread, so it stays near zero until most are.
type lateness int

const latenessAlarm = 8

func (l *lateness) observe(e *Event, late time.Duration) {
	switch {
	case e.Kind == Aged:
		*l = min(*l+1, 2*latenessAlarm)
	case e.Outcome == Answered && e.Latency <= late:
		*l = max(*l-2, 0)
	}
}

func (l lateness) alarmed() bool { return l >= latenessAlarm }
