package breaker

import "time"

// fixedRules applies the numbers in a Config.
type fixedRules struct {
	cfg    *Config
	run    Counts // the failures since the last success, by kind
	window window
}

func newFixedRules(cfg *Config) *fixedRules {
	return &fixedRules{cfg: cfg, window: window{span: cfg.Window}}
}

func (r *fixedRules) answered(uint64) {}

func (r *fixedRules) finished(c call, o Outcome, _ load, w stopwatch) bool {
	switch {
	case o == Success:
		r.run = Counts{}
	case o.failed():
		r.run.add(o, 1)
	default:
		return false
	}
	r.window.add(o, c.start, w.now())
	return o.failed()
}

func (r *fixedRules) verdict(failures int, _ load, _ time.Duration) Reason {
	n, limit := r.window.counts(), r.cfg.Thresholds
	calls := n.Successes + n.Failures()
	switch {
	case reached(uint64(failures), r.cfg.ConsecutiveFailures):
		return ReasonConsecutiveFailures
	case reached(n.Timeouts, limit.Timeouts):
		return ReasonTimeouts
	case reached(n.ConnectionFailures, limit.ConnectionFailures):
		return ReasonConnectionFailures
	case reached(n.ServerErrors, limit.ServerErrors):
		return ReasonServerErrors
	case reached(n.Failures(), limit.Failures):
		return ReasonFailures
	case r.cfg.FailureRate > 0 && reached(calls, r.cfg.MinCalls) && float64(n.Failures())/float64(calls) >= r.cfg.FailureRate:
		return ReasonFailureRate
	default:
		return ""
	}
}

func reached(n uint64, threshold int) bool { return threshold > 0 && n >= uint64(threshold) }

func (*fixedRules) began(now time.Duration) time.Duration { return now }

func (r *fixedRules) evidence(now time.Duration) Counts {
	if reached(r.run.Failures(), r.cfg.ConsecutiveFailures) {
		return r.run
	}
	r.window.advance(now)
	return r.window.counts()
}

func (r *fixedRules) reset() { *r = *newFixedRules(r.cfg) }

// slots is how many steps a window moves in.
const slots = 10

// window counts the outcomes of the last span. gobreaker's own window books a result to the time
// its call began, and so drops every call that is slower than the window.
type window struct {
	span   time.Duration
	last   time.Duration // when an outcome was last added
	paused time.Duration // how far the window's own time is behind the breaker's
	slot   int64
	slots  [slots][ServerError + 1]uint32
}

func (w *window) add(o Outcome, start, now time.Duration) {
	if o.failed() && now-start >= w.span {
		w.paused += now - max(start, w.last)
	}
	w.advance(now)
	w.last = now
	w.slots[w.slot%slots][o]++
}

func (w *window) advance(now time.Duration) {
	slot := int64((now - w.paused) / (w.span / slots))
	for s := max(w.slot, slot-slots) + 1; s <= slot; s++ {
		clear(w.slots[s%slots][:])
	}
	w.slot = max(w.slot, slot)
}

// resize changes the span. What is in the window stays, and leaves at the new pace.
func (w *window) resize(span, now time.Duration) {
	if span != w.span {
		w.advance(now)
		w.slot %= slots
		w.span, w.paused = span, now-time.Duration(w.slot)*(span/slots)
	}
}

func (w *window) counts() Counts {
	var c Counts
	for _, slot := range w.slots {
		for o, n := range slot {
			c.add(Outcome(o), uint64(n))
		}
	}
	return c
}
