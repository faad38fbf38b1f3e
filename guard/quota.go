package guard

import (
	"time"

	"github.com/weir/weir/internal/keymap"
	"github.com/weir/weir/ratelimit"
)

// The quota stage has two halves. Before the limiter, an attempt takes a permit from the pacer of its
// credential, which with Pace.Shared asks the store that the replicas share. After the limiter it
// makes sure that the permit still holds, and pays Config.RateLimit: see quota_shared.go.

// Spend says whose quota a call spends, and how much of it.
type Spend struct {
	// Quota names the quota, if several dependencies share one. The calls of each must name it. It
	// has the settings of the dependency of that name. The default is the dependency's own quota.
	Quota string
	// Credential is the secret that the quota belongs to, or "". Only a hash of it is kept.
	Credential string
	// Cost is how many of Pace.TokensPerMinute each attempt spends. [WithCost] outranks it.
	Cost int
	// Estimate is the adapter's guess at each attempt's tokens. A Cost outranks its Tokens. Being a
	// guess, it is cut to fit a configured limit, where a Cost above that is an error.
	Estimate ratelimit.Cost
}

// quotaHold is what a call keeps of the quota stage.
type quotaHold struct {
	named *keymap.Entry[*quota] // nil for the dependency's own
	entry *keymap.Entry[*pacer] // nil for an anonymous call
	cost  int
}

func (h *quotaHold) release() {
	if h.entry != nil {
		h.entry.Unpin()
	}
	if h.named != nil {
		h.named.Unpin()
	}
}

// quotaPermit is what an attempt has of the quota stage.
type quotaPermit struct {
	turn    ratelimit.Turn
	paid    bool // Config.RateLimit has been, which outlasts starting over
	spent   bool // the attempt was sent
	settled bool
}

// spend notes that the attempt leaves now.
func (p *quotaPermit) spend() {
	p.spent = true
	p.turn.Send()
}

// refund gives back the quota of an attempt that was not sent, and otherwise ends it.
func (p *quotaPermit) refund() {
	if p.spent {
		p.end()
	} else {
		p.turn.Refund()
	}
}

// end notes that the dependency has finished with the attempt.
func (p *quotaPermit) end() { p.turn.Done() }

func (h *held) quotaInUse() *quota {
	if e := h.quota.named; e != nil {
		return e.Value
	}
	return h.dep.main.pacers.own
}

func (a *Attempt) pacer() *pacer {
	if e := a.held.quota.entry; e != nil {
		return e.Value
	}
	return a.held.quotaInUse().anonymous
}

// takeQuota is the first half of the quota stage.
func (c *Call) takeQuota(a *Attempt) error {
	held := &a.held.quota
	if held.named == nil && held.entry == nil && (c.Quota != "" || c.Credential != "") {
		held.named = c.guard.quotas.pin(c)
		held.entry = a.held.quotaInUse().pin(c.Credential)
	}
	cost := ratelimit.Cost{Tokens: c.Cost}
	if c.Estimate != (ratelimit.Cost{}) {
		cost = c.estimated(a.held.quotaInUse())
	}
	held.cost = cost.Tokens
	var waitLimit time.Duration
	switch c.mode {
	case Protect:
		waitLimit = ratelimit.Forever - 1 // so the pacer's own applies
	case Batch:
		waitLimit = ratelimit.Forever
	}
	return a.pacer().ReserveInto(c.ctx, &a.quota.turn, cost, waitLimit)
}

// estimated is the cost of a call that has an estimate.
func (c *Call) estimated(q *quota) (cost ratelimit.Cost) {
	e, limits := c.Estimate, &q.cfg.Load().Pace
	cost.Tokens = within(e.Tokens, limits.TokensPerMinute)
	cost.Input = within(e.Input, limits.InputTokensPerMinute)
	cost.Output = within(e.Output, limits.OutputTokensPerMinute)
	if c.Cost != 0 || c.opts.cost != nil {
		cost.Tokens = c.Cost
	}
	return cost
}

// within cuts n to fit a limit, of which 0 is none.
func within(n, limit int) int {
	if limit > 0 {
		n = min(n, limit)
	}
	return max(n, 0)
}

// confirmQuota is the second half, once the limiter has room.
func (c *Call) confirmQuota(a *Attempt) error {
	switch {
	case a.quota.turn.Stale() && c.mode != Observe:
		return errStartOver
	case c.cfg.RateLimit == nil || a.quota.paid:
		return nil
	}
	return c.payRateLimit(a)
}

// isQuotaRefusal reports whether a result is the pacer's business and not the limiter's.
func (c *Call) isQuotaRefusal(r *Result) bool {
	return r.Verdict == Throttled && r.Wait > 0 && c.cfg.enabled(StagePace)
}

// countTokens counts what an attempt that was sent has reserved. One that was turned away used none.
func (c *Call) countTokens(a *Attempt, r *Result) {
	size, waited := a.quota.turn.Reserved()
	if r.Rejected {
		a.Settle(ratelimit.Usage{Refundable: true})
		return
	}
	counts := c.dep.main.pacers
	if counts.reserved.Add(uint64(size)); waited {
		counts.waited.Add(uint64(size))
	}
	if r.Verdict == Throttled || r.Unavailable || r.Busy {
		a.Settle(ratelimit.Usage{Refundable: true})
	}
}

// tellQuota passes on what a result says about the quota. A refusal that is one route's trouble says nothing.
func (c *Call) tellQuota(a *Attempt, r *Result, apart bool) {
	switch turn := &a.quota.turn; {
	case r.NotSent:
		turn.Refund()
	case apart:
		if r.Verdict == Throttled || r.Unavailable {
			turn.Refused(0)
		}
	case c.isQuotaRefusal(r):
		a.throttled(r.Wait)
	case r.Verdict == Throttled && turn.Throttled(), r.Verdict == Failed && r.Unavailable && turn.Unavailable():
		a.paced()
	}
}

// paced takes a bare refusal that the pacer deals with out of the other stages' sight. They are
// shared by all credentials, and would take it for overload or an outage.
func (a *Attempt) paced() {
	a.release()
	p := a.pacer()
	if paces := p.Stats().Rate > 0; p.paces.Swap(paces) != paces && paces {
		a.lane.limiter.Pardon() // it has been cutting its limit for the refusals that showed the rate
	}
}

// Cost returns how many of Pace.TokensPerMinute the attempt reserved.
func (a *Attempt) Cost() int { return a.held.quota.cost }

// Remaining reports that the dependency accepted the attempt, and said that it has room for n
// more like it until reset. See [ratelimit.Turn.Remaining].
func (a *Attempt) Remaining(n int, reset time.Duration, policy ratelimit.Policy) {
	a.quota.turn.Remaining(n, reset, policy)
}

// Stated reports the limits that the attempt's answer gave. See [ratelimit.Turn.Stated].
func (a *Attempt) Stated(quotas ...ratelimit.Quota) { a.quota.turn.Stated(quotas...) }

// Settle reports what the attempt really cost. Only the first call acts. It may come while the answer
// is being read, or after [Attempt.End], but from one goroutine at a time.
func (a *Attempt) Settle(u ratelimit.Usage) {
	if !a.quota.settled {
		a.quota.settled = true
		a.held.dep.main.pacers.used.Add(uint64(max(u.Size(), 0)))
		a.quota.turn.Settle(u)
	}
}

// throttled pauses the attempt's pacer, and counts and logs the pause if it is a new one.
func (a *Attempt) throttled(wait time.Duration) {
	a.quota.turn.Refused(wait)
	p, d := a.pacer(), a.held.dep
	counted := p.counted.Load()
	s := p.Stats()
	if s.PausedUntil.IsZero() {
		return
	}
	wait = time.Until(s.PausedUntil)
	d.keepFor(wait)
	if s.Pauses > counted && p.counted.CompareAndSwap(counted, s.Pauses) {
		d.main.pacers.pauses.Add(s.Pauses - counted)
		d.eventLog().paused(a.held.ctx, wait, s.Rate)
	}
}
