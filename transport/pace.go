package transport

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"hash/maphash"
	"math"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/defaults"
	"github.com/weir/weir/internal/hint"
	"github.com/weir/weir/internal/keymap"
	"github.com/weir/weir/ratelimit"
)

// pacers holds a dependency's pacers. Quotas belong to credentials, so each has its own, and one
// tenant's pause cannot stall the rest.
type pacers struct {
	cfg          *Config
	anonymous    *pacer // also for credentials that the map has no room for
	byCredential lazy[keymap.Map[*pacer]]
	pauses       atomic.Uint64
}

type pacer struct {
	*ratelimit.Pacer
	counted atomic.Uint64 // how many of its pauses are in pacers.pauses, which outlives it
}

func newPacers(cfg *Config) *pacers {
	p := &pacers{cfg: cfg}
	p.anonymous = p.newPacer("")
	return p
}

func (p *pacers) newPacer(string) *pacer {
	return &pacer{Pacer: validated(ratelimit.NewPacer(p.cfg.Pace))}
}

// credentialSeed is secret to the process, so nobody can choose a credential that shares a pacer.
var credentialSeed = maphash.MakeSeed()

// pin returns the pacer of req's credential, or nil if the anonymous one applies.
func (p *pacers) pin(req *http.Request) *keymap.Entry[*pacer] {
	var credential string
	if p.cfg.Credential != nil {
		credential = p.cfg.Credential(req)
	} else {
		credential = credentialOf(req)
	}
	if credential == "" {
		return nil
	}
	var hash [8]byte
	binary.LittleEndian.PutUint64(hash[:], maphash.String(credentialSeed, credential))
	byCredential := p.byCredential.get(func() *keymap.Map[*pacer] { return keymap.New(p.cfg.MaxKeys, (*pacer).Idle) })
	return byCredential.PinOrCreate(string(hash[:]), p.newPacer)
}

func (c *call) pacer() *pacer {
	if c.pacerEntry != nil {
		return c.pacerEntry.Value
	}
	return c.dep.pacers.anonymous
}

func (c *call) takeTurn() (err error) {
	if c.pacerEntry == nil {
		c.pacerEntry = c.dep.pacers.pin(c.req)
	}
	switch cost, p := c.cost(), c.pacer(); c.mode {
	case Protect:
		c.turn, err = p.Acquire(c.ctx, cost)
	case Batch:
		c.turn, err = p.Wait(c.ctx, cost)
	default:
		c.turn, err = p.TryAcquire(c.ctx, cost)
	}
	return err
}

func (c *call) cost() int {
	if c.opts.cost == nil && c.dep.cfg.Cost != nil {
		return c.dep.cfg.Cost(c.req)
	}
	return valueOr(c.opts.cost, 0)
}

// isQuotaRefusal reports whether the attempt is the pacer's business and not the limiter's.
func (c *call) isQuotaRefusal(a *attempt) bool {
	return a.Verdict == Throttled && a.hint.Wait > 0 && c.dep.pacers != nil
}

// tellPacer passes on what the attempt says about the quota.
func (c *call) tellPacer(a *attempt) {
	switch {
	case c.dep.pacers == nil:
	case c.isQuotaRefusal(a):
		a.turn.Refused(a.hint.Wait)
		c.notePause()
	case a.neverSent:
		a.turn.Refund()
	case a.Verdict == Success || a.Verdict == Declined:
		if a.Response == nil {
			return
		}
		if q, ok := c.tightestQuota(a.Response.Header); ok {
			policy := ratelimit.Policy{Quota: int(min(q.Limit, math.MaxInt32)), Window: q.Window}
			a.turn.Remaining(int(min(q.Remaining, math.MaxInt32)), q.Reset, policy)
		}
	}
}

// tightestQuota returns the reported limit that has room for the fewest calls like this one.
func (c *call) tightestQuota(h http.Header) (tightest hint.Quota, found bool) {
	quotas := hint.AppendQuotas(nil, h, time.Now)
	if c.dep.cfg.PaceByProviderHeaders {
		quotas = hint.AppendProviderQuotas(quotas, h, time.Now)
	}
	for _, q := range quotas {
		switch q.Unit {
		case hint.OtherUnit:
			continue
		case hint.Tokens:
			cost := int64(max(c.cost(), 1))
			q.Remaining, q.Limit = q.Remaining/cost, q.Limit/cost
		}
		if !found || q.Remaining < tightest.Remaining || q.Remaining == tightest.Remaining && q.Reset > tightest.Reset {
			tightest, found = q, true
		}
	}
	return tightest, found
}

// notePause counts and logs a pause, if the latest refusal began one.
func (c *call) notePause() {
	p := c.pacer()
	counted := p.counted.Load()
	s := p.Stats()
	if s.PausedUntil.IsZero() {
		return
	}
	wait := time.Until(s.PausedUntil)
	c.dep.keepFor(wait)
	if s.Pauses > counted && p.counted.CompareAndSwap(counted, s.Pauses) {
		c.dep.pacers.pauses.Add(s.Pauses - counted)
		c.dep.log.paused(c.ctx, wait, s.Rate)
	}
}

// payRateLimit spends one unit of Config.RateLimit. A call that has to wait for it first lets go
// of its place in the limiter, and starts over once it has paid.
func (c *call) payRateLimit(paid *bool) error {
	limiter := c.dep.cfg.RateLimit
	if wait := c.hopelessDelay(); wait > 0 {
		return &ratelimit.PacedError{RetryAfter: wait}
	}
	if permit := c.permit; permit != nil { // a trip to Redis is not the dependency's latency
		permit.Pause()
		defer permit.Resume()
	}
	result, err := limiter.TryAcquire(c.ctx, c.dep.key, 1)
	if result.Delay > 0 {
		c.dep.leaky.Store(true)
	}
	if *paid = err == nil && result.Allowed; *paid && (result.Delay == 0 || c.mode == Observe) {
		return nil
	}
	c.endAttempt()
	switch wait := max(result.RetryAfter, result.Delay); {
	case err != nil:
		return err
	case c.mode == FailFast, c.mode == Observe, c.mode == Protect && wait > c.patience():
		return &ratelimit.PacedError{RetryAfter: wait}
	case *paid:
		return cmp.Or(c.sleep(result.Delay), errStartOver)
	}

	ctx := c.ctx
	if c.mode == Protect {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.patience())
		defer cancel()
	}
	switch waited, err := limiter.Wait(ctx, c.dep.key, 1); {
	case err == nil:
		*paid = true
		return errStartOver
	case errors.Is(err, ratelimit.ErrLimited), ctx.Err() != nil && c.ctx.Err() == nil:
		return &ratelimit.PacedError{RetryAfter: max(waited.RetryAfter, result.RetryAfter)}
	default:
		return err
	}
}

// hopelessDelay returns how long a leaky bucket would hold the call, if that is longer than it can
// wait. Refused after paying, such calls would keep the bucket full and none would ever go out.
func (c *call) hopelessDelay() time.Duration {
	if !c.dep.leaky.Load() || c.mode == Batch || c.mode == Observe {
		return 0
	}
	result, err := c.dep.cfg.RateLimit.Peek(c.ctx, c.dep.key)
	if err != nil || c.mode == Protect && result.ResetAfter <= c.patience() {
		return 0 // TryAcquire meets the error too
	}
	return result.ResetAfter
}

// patience is how long a call waits for quota. Like the pacer, it leaves half its time for the call.
func (c *call) patience() time.Duration {
	return min(cmp.Or(c.dep.cfg.Pace.MaxWait, defaults.LocalWait), c.timeLeft()/2)
}

// stats sums up the pacers, but for their refusals: those of an evicted one would be lost.
func (p *pacers) stats() ratelimit.PacerStats {
	total := ratelimit.PacerStats{Pauses: p.pauses.Load()}
	add := func(s ratelimit.PacerStats) {
		total.Rate += s.Rate
		total.Queued += s.Queued
		if s.PausedUntil.After(total.PausedUntil) {
			total.PausedUntil = s.PausedUntil
		}
	}
	byCredential := p.byCredential.Load()
	if byCredential != nil {
		for _, pacer := range byCredential.All() {
			add(pacer.Stats())
		}
	}
	// An unused pacer would add a known quota that nobody has.
	if byCredential == nil || !p.anonymous.Idle() {
		add(p.anonymous.Stats())
	}
	return total
}
