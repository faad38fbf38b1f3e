package adaptive

import "time"

// Auto is the default algorithm. It has no settings.
//
// While the dependency is healthy the limit follows demand and holds nobody back. Once callers
// wait and latency is clearly above its baseline, or calls are refused more than usual, it steers
// by the Vegas estimate of the dependency's queue, to keep that at about a tenth of the limit.
// It checks its cuts: slowness or errors that a lighter load does not cure are the new normal.
type Auto struct{}

// NewController implements [Algorithm].
func (Auto) NewController(l Limits) (Controller, error) {
	if err := l.check("Limits"); err != nil {
		return nil, err
	}
	c := &auto{model: model{limits: l, limit: float64(l.Initial)}}
	c.window.reset(c.model.cohort())
	return c, nil
}

// auto turns events into windows for its model, and makes the moves that cannot wait for one.
type auto struct {
	model   model
	window  window
	ramp    ramp
	silence silence
	view    Decision // the model's, as of the last window
}

func (c *auto) Observe(now time.Time, e Event) Decision {
	c.window.observe(now, &e)
	c.silence.observe(now, &e)
	if s, ok := c.window.close(now); ok {
		s.hold = e.MeanHold
		c.model = c.model.next(now, s)
		c.restart()
	}
	if c.model.probeDue(now) {
		c.model = c.model.probe()
		c.restart()
	}

	d := c.view
	if e.Call == 1 && e.Kind == Started || c.ramp.next.IsZero() {
		c.ramp.next = now.Add(rampStep)
	}
	if wanted := e.Kind == Blocked || e.Queued > 0; wanted && c.model.phase == open {
		switch {
		case c.silence.stalled(now, max(e.MeanHold, d.Baseline)):
			d.Patience = max(1, d.Baseline)
		case c.model.troubled || c.refusing():
		case e.Kind == Blocked || e.Outcome == Answered:
			c.model.limit = c.model.limits.clamp(c.ramp.raise(now, c.model.limit, d.Baseline))
			c.model.reason = ReasonDemand
		}
	}
	d.Limit, d.Reason = int(c.model.limit), c.model.reason
	return d
}

func (c *auto) restart() {
	c.window.reset(c.model.cohort())
	c.view = c.model.view()
}

// refusing reports whether the open window already has far more drops than is usual.
func (c *auto) refusing() bool {
	t := c.window.drops
	return t.drops > 2+t.calls*(c.model.usual.share()+0.25)
}

const rampStep = 50 * time.Millisecond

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

// silence notices a hang long before the first timeout.
type silence struct {
	calls int       // started since the last answer
	since time.Time // when the first of them started
}

func (s *silence) observe(now time.Time, e *Event) {
	switch {
	case e.Kind == Started:
		if s.calls++; s.calls == 1 {
			s.since = now
		}
	case e.Kind == Finished && e.Outcome == Answered || e.InFlight <= 1:
		s.calls = 0
	}
}

// stalled reports whether several calls have gone unanswered for much longer than is usual.
func (s *silence) stalled(now time.Time, usual time.Duration) bool {
	return usual > 0 && s.calls >= minAnswers && now.Sub(s.since) > max(minPatience, usual*3/2)
}
