package guard

import (
	"sync/atomic"
	"time"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/clock"
)

// A leg is an attempt that passes the stages as a call of its own: at an endpoint, or beside
// another attempt as a hedge. It has all of a call but the bulkhead and the retries.
type leg struct {
	Call
	own    held
	parent *held

	endpoint  *Endpoint // nil for a hedge with no pool, and member too
	member    *member
	sent      clock.Instant
	awaited   atomic.Bool // the member has yet to hear how it went
	streaming atomic.Bool // its answer began well, may be long, and has not broken off
	left      atomic.Bool
}

// callHeld returns what the attempt's call holds.
func (a *Attempt) callHeld() *held {
	if a.leg != nil {
		return a.leg.parent
	}
	return a.held
}

// admitLeg takes the permits of a at e, or at the call's own dependency if e is nil. Unless wait is
// set it only tries, and no hook hears of a refusal. If it fails, the attempt holds nothing.
func (c *Call) admitLeg(a *Attempt, e *Endpoint, key string, wait bool) (err error) {
	l := &leg{Call: *c, parent: a.held, endpoint: e}
	l.Dependency, l.bypass, l.effect, l.quiet = key, 0, NotSent, !wait && c.mode != Observe
	g := c.guard
	if e != nil {
		if g = e.Guard; e.Credential != "" {
			l.Credential = e.Credential
		}
		if l.Quota != "" {
			l.Quota = endpointKey(l.Quota, e.Name)
		}
	}
	l.own.dep, l.own.pin = g.dependencies.pin(key)
	l.guard, l.dep, l.cfg = g, l.own.dep, l.own.dep.config()
	l.own.ctx, l.own.mode, l.own.repeatable = a.held.ctx, c.mode, c.Repeatable
	if l.quiet {
		l.mode = FailFast
	}

	admitted := false
	defer func() {
		if !admitted { // or a hook has panicked
			l.withdraw(a)
		}
	}()
	a.held = &l.own
	if err = l.admitHere(a); err == nil {
		admitted, l.mode, l.quiet, a.leg = true, c.mode, false, l
	}
	return err
}

// withdraw gives back what an attempt has taken for a leg that it is not going to be sent on.
func (l *leg) withdraw(a *Attempt) {
	a.release()
	l.own.release()
	a.held, a.quota, a.leg = l.parent, quotaPermit{}, nil
}

func endpointKey(key, name string) string { return key + " @" + name }

// reportLeg tells the leg's stages how its attempt went, and then the call's.
func (c *Call) reportLeg(a *Attempt, r *Result) {
	l := a.leg
	latency := l.latency(a.limit)
	l.reportHere(a, r)
	c.effect = max(c.effect, l.effect)
	if l.member == nil {
		return
	}
	c.dep.counts.attempts[r.Verdict].Add(1)
	c.dep.tap.Ring()
	c.tellBudget(a)
	l.streaming.Store(r.Verdict == Success && r.Rest != RestShort)
	switch {
	case r.Verdict != Success && r.Verdict != Canceled && a.lane.apart != nil, r.Misplaced:
		l.heard(newsUntimed, 0) // the fault is the route's or the call's, and not the endpoint's
	case r.Verdict != Success || r.Rest != RestTimed || a.limit == nil:
		l.heard(newsOf(r), latency)
	}
}

func (l *leg) latency(clocked *adaptive.Permit) time.Duration {
	if clocked != nil {
		return clocked.Latency()
	}
	return clock.Read().Sub(l.sent)
}

// heard tells the endpoint's record how the attempt went. Only the first call acts.
func (l *leg) heard(n news, latency time.Duration) {
	if l != nil && l.awaited.CompareAndSwap(true, false) {
		l.member.balancer.heard(l.member, n, latency)
	}
}

// answered is heard for an attempt whose latency ran on after its result.
func (l *leg) answered(clocked *adaptive.Permit) {
	if l != nil && clocked != nil {
		l.heard(newsAnswered, clocked.Latency())
	}
}

// ended is heard for an attempt whose latency ran on to its end.
func (l *leg) ended(outcome adaptive.Outcome, latency time.Duration) {
	switch outcome {
	case adaptive.Answered:
		l.heard(newsAnswered, latency)
	case adaptive.Overloaded:
		l.heard(newsTimedOut, latency)
	default:
		l.heard(newsNone, latency)
	}
}

// brokeOff notes an answer that began well and did not end so.
func (l *leg) brokeOff() {
	if l != nil && l.member != nil {
		l.parent.dep.counts.brokenBodies.Add(1)
		l.streaming.Store(false)
		l.awaited.Store(true)
		l.heard(newsFailed, 0)
	}
}

// leave gives back what the leg holds, once its attempt's permits have gone. Only the first call acts.
func (l *leg) leave() {
	if l == nil || !l.left.CompareAndSwap(false, true) {
		return
	}
	l.own.release()
	if l.member == nil {
		return
	}
	var began clock.Instant
	if l.streaming.Load() {
		began = l.sent
	}
	l.heard(newsUntimed, 0)
	l.member.balancer.vacate(l.member, began)
}
