package guard

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/weir/weir/internal/clock"
)

// A setback is an endpoint that has failed a call.
type setback struct {
	member *member
	until  clock.Instant // the call does not go back before this: its backoff, or the wait that was asked for
}

const (
	// barred is the length of a setback that the call does not outlast.
	barred = 1000 * time.Hour
	// maxSetbacks bounds the endpoints that a call tries beyond its usual attempts.
	maxSetbacks = 16
)

// A move says that a call's next attempt can go to another endpoint, and what that excuses it from.
// The limits on retries spare a dependency that is in trouble, which that endpoint is not.
type move struct {
	ok           bool
	pastAttempts bool // this endpoint could not have answered it, so it has yet to be tried in earnest
	pastBudget   bool // the other has been answering well, and sees the call for the first time
}

// isPure reports whether the call may be acted on twice, and not just thanks to a key.
func (c *Call) isPure() bool { return c.Repeatable && !c.Keyed && (c.ReadOnly || !c.cfg.StrictRetries) }

// failOver notes an attempt that went wrong at an endpoint, where the next could follow after delay.
// A call that may have acted is held to that endpoint from now on, unless it is pure. An idempotency
// key does not set it free, since endpoints may not share their keys.
func (c *Call) failOver(a *Attempt, r *Result, delay time.Duration) move {
	switch {
	case a.Endpoint() == nil, c.Only != nil:
		return move{}
	case c.effect == MayHaveActed && !c.isPure(), r.Pending:
		c.Only = a.Endpoint().Guard
		return move{}
	case r.Verdict == Conflict:
		return move{} // the object is busy, wherever it is asked for
	case r.elsewhere(), c.tooLong(r.Wait):
		delay = barred
	}
	failed := a.leg.member
	setbacks := slices.DeleteFunc(c.retries.setbacks, func(s setback) bool { return s.member == failed })
	setbacks = append(setbacks, setback{failed, clock.Read().Add(delay)})
	c.retries.setbacks = setbacks

	others, well := c.balancer().untried(setbacks)
	fresh := others && len(setbacks) < maxSetbacks
	return move{
		ok:           others,
		pastAttempts: fresh && (r.unreached() || r.elsewhere()) && c.maxAttempts() > 1,
		pastBudget:   fresh && (r.Misplaced || well && a.lane.apart == nil),
	}
}

// untried reports whether any usable member is not among the setbacks, and whether one is doing well.
func (b *balancer) untried(setbacks []setback) (found, well bool) {
	b.lock()
	defer b.unlock()
	for _, m := range b.members {
		if b.usable(m) && !slices.ContainsFunc(setbacks, func(s setback) bool { return s.member == m }) {
			if found = true; m.standing == StandingSound && m.wasted < failingAbove {
				return true, true
			}
		}
	}
	return found, false
}

// moveOn admits the next attempt of a call that has had setbacks. It tries the other endpoints
// first, and then those whose setback is over. If none has room it waits for whichever is due first.
// That is not in the pool's line, where it would hold up calls that could go to any.
func (c *Call) moveOn(a *Attempt) error {
	for first := true; ; first = false {
		s, rest := search{prefer: c.Prefer, tiers: MaxEndpoints}, barred
		for _, back := range c.retries.setbacks {
			if left := back.until.Sub(clock.Read()); left > 0 || first {
				s.avoid, rest = append(s.avoid, back.member), min(rest, left)
			}
		}
		if len(s.avoid) == 0 {
			return c.placeAnywhere(a)
		}
		if err := c.search(a, &s); !errors.Is(err, errNoRoom) {
			return err
		}
		c.balancer().considerFull(&s)
		switch {
		case s.soonest != nil && s.wait < rest && c.mode != FailFast:
			return c.placeAt(a, s.soonest)
		case rest >= min(timeLeft(c.ctx), barred/2):
			return errNoRoom
		}
		if err := c.sleep(rest); err != nil {
			return err
		}
	}
}

// considerFull makes a full member the soonest for s, if a usual call is shorter than the wait for a quota.
func (b *balancer) considerFull(s *search) {
	b.lock()
	defer b.unlock()
	wait := cmp.Or(b.usual.duration(), maxLook)
	i := slices.IndexFunc(b.bench, func(m *member) bool { return b.usable(m) && !slices.Contains(s.avoid, m) })
	if i >= 0 && (s.soonest == nil || wait < s.wait) {
		s.soonest, s.wait = b.bench[i].endpoint.Guard, wait
	}
}

// noteMove counts and reports an attempt that goes to another endpoint than the one before.
func (c *Call) noteMove(last, next *Attempt) {
	if from, to := last.Endpoint(), next.Endpoint(); from != nil && to != nil && from.Guard != to.Guard {
		c.dep.counts.failovers.Add(1)
		c.emit(Event{Kind: EventFailover, Verdict: last.verdict, Endpoint: to.Name})
	}
}
