package ratelimit

import (
	"math"
	"time"
)

// A Turn is a [Pacer]'s leave to make one call. It needs no release: a call that goes out and
// hears nothing about the quota just drops it. Otherwise call Refund, Refused or Remaining. Only
// the first of these acts, and on the zero Turn none does. A Turn belongs to one goroutine.
type Turn struct {
	pacer   *Pacer
	number  int64
	counted int64 // the latest turn that the server had counted when this one was given
	cost    int
	epoch   uint32
}

// Stale reports whether the server has paused the Pacer, or first told it of a quota, since the
// turn was given. A caller who has queued elsewhere in the meantime should cancel it and take another.
func (t *Turn) Stale() bool {
	return t.pacer != nil && t.pacer.epoch.Load() != t.epoch
}

// Refund hands back the turn of a call that was not sent, so that it spends no quota.
func (t *Turn) Refund() {
	if t.pacer == nil || !t.pacer.active.Load() {
		t.pacer = nil
		return
	}
	t.report(func(p *Pacer, _ time.Duration) {
		if r := p.rules; r != nil {
			r.requests.refund(1)
			r.tokens.refund(t.cost)
			r.learned.refund(t.number)
			r.advice.refund(t.number)
		}
	})
}

// Refused reports that the server refused the call and asked for a wait. All callers pause for
// that long, up to MaxPause, and then go at the rate that the server has been accepting. A wait
// that is not positive says nothing about a rate and is ignored.
func (t *Turn) Refused(wait time.Duration) {
	t.report(func(p *Pacer, now time.Duration) {
		if wait <= 0 {
			return
		}
		r := p.activate()
		r.advice.refused()
		if r.learned.refused(now, t.number, min(wait, p.maxPause)) {
			p.pauses++
			p.epoch.Add(1)
			p.dismiss(now, r.learned.resume)
		}
	})
}

// Remaining reports that the server accepted the call, and said that it has room for n more and
// will have more room after reset. Callers use those n freely and then wait for the reset, up to
// MaxPause. A negative n or reset means unknown, and the report is ignored. The policy is the
// server's sustained rate in calls, or the zero Policy if it did not say.
func (t *Turn) Remaining(n int, reset time.Duration, policy Policy) {
	t.report(func(p *Pacer, now time.Duration) {
		if n < 0 || reset < 0 {
			return
		}
		a := &p.activate().advice
		first, given := !a.on, p.turns.Load()
		a.hear(now, quotaReport{
			turn: t.number, counted: t.counted, given: given,
			remaining: min(int64(n), math.MaxInt64/2), reset: min(reset, p.maxPause), policy: policy,
		})
		if first && given > a.ceiling {
			p.epoch.Add(1)
		}
	})
}

// report spends the turn on one piece of news, and serves whoever that lets through.
func (t *Turn) report(apply func(p *Pacer, now time.Duration)) {
	p := t.pacer
	if p == nil {
		return
	}
	t.pacer = nil
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.now()
	p.relax(now)
	apply(p, now)
	p.serve(now)
}
