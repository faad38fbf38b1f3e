package guard

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/tenant"
)

// A Call is one request's way through the chain. An adapter calls [Call.Begin], fills in the facts
// that it knows, and hands the call to [Guard.Run]. It serves once, and can stay on the stack.
type Call struct {
	// Adapter is the word that the text of the call's errors starts with. Begin makes it "weir" if it is empty.
	Adapter string
	// Dependency is the key of the dependency. Begin sets it if [WithKey] did, and that comes first.
	Dependency string
	// Route says what kind of call it is, so that one broken kind can be set apart from the rest.
	Route Route
	// Spend says whose quota the call spends, and how much.
	Spend
	// Tenant is whom the call is made for, unless its context says.
	Tenant string
	// Placement limits which endpoint it goes to, if the guard has any.
	Placement

	// Repeatable says that acting on the call twice does no harm.
	Repeatable bool
	// Keyed says that it does no harm only thanks to a key, which another endpoint may not know, and
	// ReadOnly that the call changes nothing. They decide whether it may fail over or be hedged.
	Keyed, ReadOnly bool
	// Once says that it cannot be sent a second time, as its body cannot be read again.
	Once bool
	// Resent says that it is a retry by a loop above the guard. It spends the budget as one of ours.
	Resent bool
	// Continued says that it follows from a call that was sent, as a redirect does.
	Continued bool
	// Hurried says that something above replaces the call's error once its deadline has passed.
	// A wait then ends a little sooner, so that the caller learns that nothing was sent.
	Hurried bool

	mode    Mode
	bypass  Stage // all, once Observe would have refused; or those that a trial passes by
	stage   Stage // that it has reached
	quiet   bool  // it is only trying, so a refusal is nobody's business
	effect  Effect
	ctx     context.Context
	opts    *options
	guard   *Guard
	dep     *dependency
	cfg     *Config
	lane    *lane
	retries retries

	stopwatch stopwatch
}

// A Sender is an adapter's side of one attempt. It embeds an [Attempt], and keeps the outcome.
type Sender interface {
	// Send makes the attempt under [Attempt.Context], and judges its outcome.
	Send() Result
	// Decided tells the sender what follows its attempt. If that is a retry, its outcome is still
	// the caller's should the retry be refused, but it should let go of what it can.
	Decided(Decision)
	// Next returns a sender for another attempt of the same call.
	Next() Sender
	// Prepare makes a sender from Next ready, once it is admitted. After an error it is not sent.
	Prepare() error
	// Discard drops the outcome, which is not going to be the caller's.
	Discard()

	attempt() *Attempt
}

// Begin reads the settings in ctx, and returns an error if one is wrong.
func (c *Call) Begin(ctx context.Context) error {
	c.ctx, c.opts = ctx, optionsFrom(ctx)
	if c.Dependency = c.opts.key; c.Adapter == "" {
		c.Adapter = "weir"
	}
	if c.opts == &noOptions {
		return nil
	}
	if err := c.opts.validate(); err != nil {
		return fmt.Errorf("%s: %w", c.Adapter, err)
	}
	return nil
}

// Run takes c through the chain, with first as its first attempt. It returns the sender whose
// outcome is the caller's, and an error if there is no such outcome: the call was refused or
// cancelled. Either way the call holds its permits until that sender's [Attempt.End].
func (g *Guard) Run(c *Call, first Sender) (last Sender, err error) {
	last, returned := first, false
	defer func() {
		if !returned { // a hook or the sender has panicked
			c.abandon(last)
		}
	}()
	a := first.attempt()
	c.join(g, a)
	if err = c.enter(a); err == nil {
		err = c.attempts(&last)
	}
	returned = true
	return last, err
}

// attempts is the one loop of attempts. It starts with *s admitted, and leaves the latest in it.
func (c *Call) attempts(s *Sender) error {
	for {
		var result Result
		if c.cfg.Hedge != nil && c.mayHedge(*s) {
			result = c.race(s)
		} else {
			c.send(*s, &result)
		}
		decision := c.decide((*s).attempt(), &result)
		if !decision.Retry || c.mode == Observe {
			(*s).Decided(decision)
			return nil
		}
		next := c.retry(*s, decision)
		if next == nil && errors.Is(c.ctx.Err(), context.Canceled) {
			discard(*s)
			return context.Cause(c.ctx)
		} else if next == nil {
			return nil // a refused retry leaves the caller the last outcome
		}
		previous := *s
		*s = next
		discard(previous)
	}
}

// join finds the call's dependency and settings, and makes a its first attempt.
func (c *Call) join(g *Guard, a *Attempt) {
	held := &a.own
	held.dep, held.pin = g.dependencies.pin(c.Dependency)
	c.guard, c.dep, c.cfg = g, held.dep, held.dep.config()
	if c.mode = c.cfg.Mode; c.mode != Observe {
		c.mode = valueOr(c.opts.mode, c.mode)
	}
	c.Repeatable = valueOr(c.opts.repeatable, c.Repeatable)
	c.Cost = valueOr(c.opts.cost, c.Cost)
	held.ctx, held.mode, held.repeatable = c.ctx, c.mode, c.Repeatable
	if c.Tenant != "" && tenant.From(c.ctx).Name == "" {
		c.ctx = tenant.With(c.ctx, c.Tenant, 0) // for the stages' lines alone
	}
	a.held = held
	c.dep.tap.Call(c.ctx, "")
	c.lane = c.laneFor(c.dep)
}

// send makes an attempt that has been admitted, and tells the stages how it went.
func (c *Call) send(s Sender, result *Result) {
	a := s.attempt()
	c.start(a)
	*result = s.Send()
	if a.scope != nil {
		_ = a.StopTimeout()
	}
	c.report(a, result)
}

// start notes that an attempt leaves now.
func (c *Call) start(a *Attempt) {
	if c.retries.sent(a); !a.leavesWithPermit() {
		a.left = clock.Read()
	}
	timeout := c.cfg.AttemptTimeout
	if l := a.leg; l != nil {
		timeout, l.sent = l.cfg.AttemptTimeout, clock.Read()
		l.awaited.Store(l.member != nil)
	}
	if c.opts.attempt > 1 {
		a.Cancelable() // that is the number of a call that this one is part of
	}
	if c.mode != Observe {
		a.start(valueOr(c.opts.attemptTimeout, timeout))
	}
}

func discard(s Sender) {
	defer s.attempt().Cancel(nil)
	s.Discard()
}

// abandon gives back everything after a panic.
func (c *Call) abandon(s Sender) {
	defer s.attempt().End(nil)
	c.retries.permit.Refund()
	s.attempt().quota.refund()
	discard(s)
}

// Mode returns the mode in which the call ran.
func (c *Call) Mode() Mode { return c.mode }

// Withheld returns why the call was not retried further, or "" if its verdict called for no retry.
func (c *Call) Withheld() Reason { return c.retries.withheld }

// Effect returns what the call's attempts, all taken together, may have done.
func (c *Call) Effect() Effect {
	if c.Resent || c.Continued {
		return MayHaveActed
	}
	return c.effect
}

// Prove makes err match [ErrNotSent] exactly if that is true of the call.
func (c *Call) Prove(err error) error { return prove(err, c.Effect() == NotSent) }

// sleep waits for d, and returns the context's cause if that ends first.
func (c *Call) sleep(d time.Duration) error {
	select {
	case <-time.After(d):
	case <-c.ctx.Done():
	}
	return context.Cause(c.ctx)
}
