package guard

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/breaker"
	"github.com/weir/weir/bulkhead"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/ratelimit"
)

// An Attempt is the engine's side of one trip to a dependency: the permits that the stages gave
// it. The last attempt of a call outlives [Guard.Run] for as long as its answer is being read.
//
// A [Sender] embeds one, so that a call costs a single allocation. It must not be copied.
type Attempt struct {
	held *held // the first attempt's own, or its leg's
	lane *lane
	leg  *leg // nil unless it is a hedge or goes to an endpoint

	limit       *adaptive.Permit // nil, or &room, or one that was waited for
	breaker     breaker.Permit
	quota       quotaPermit
	routePermit *ratelimit.Turn // from the pacer of a route that is set apart
	scope       *scope          // nil if the call's context serves

	left    clock.Instant // zero if it left with its permit
	number  int32
	verdict Verdict
	outcome adaptive.Outcome // what limit is released with
	health  breaker.Outcome  // and breaker
	putOff  bool             // the stages are yet to hear that its short answer has begun
	timing  atomic.Bool      // the limiter has yet to hear of the answer
	delayed atomic.Bool      // and that came so late as to be the cause, should the deadline cut the rest off
	ended   atomic.Bool
	unwatch atomic.Pointer[func() bool] // set once the context is being watched

	room adaptive.Permit
	own  held
}

// held is what a call keeps from its first attempt to its end.
type held struct {
	ctx             context.Context
	dep             *dependency
	pin             pin
	place, lowPlace bulkhead.Permit
	quota           quotaHold
	mode            Mode
	repeatable      bool
	alone           bool // no other goroutine can end the call
}

// A scope is a context that ends with one attempt.
type scope struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	timeout *time.Timer
}

func (a *Attempt) attempt() *Attempt { return a }

// Number counts the call's attempts from 1. It is 0 for one that was never sent.
func (a *Attempt) Number() int { return int(a.number) }

// Dependency returns the key of the dependency.
func (a *Attempt) Dependency() string { return a.callHeld().dep.key }

// Mode returns the call's mode.
func (a *Attempt) Mode() Mode { return a.held.mode }

// Repeatable reports whether acting on the call twice does no harm.
func (a *Attempt) Repeatable() bool { return a.held.repeatable }

// Verdict returns the verdict that the sender gave.
func (a *Attempt) Verdict() Verdict { return a.verdict }

// Started returns when the attempt left. Call it in Send.
func (a *Attempt) Started() time.Time { return a.departure().Time() }

// departure is when the attempt left, or the time now if it is about to.
func (a *Attempt) departure() clock.Instant {
	switch {
	case a.left != 0:
		return a.left
	case a.leavesWithPermit():
		return started(a.limit)
	default:
		return clock.Read()
	}
}

// leavesWithPermit reports whether the limiter's reading of the clock will do for the attempt.
func (a *Attempt) leavesWithPermit() bool { return a.limit != nil && a.number <= 1 && !a.quota.paid }

// Context returns the context to send the attempt under.
func (a *Attempt) Context() context.Context {
	if a.scope != nil {
		return a.scope.ctx
	}
	return a.held.ctx
}

// HasOwnContext reports whether [Attempt.Context] is other than the call's.
func (a *Attempt) HasOwnContext() bool { return a.scope != nil }

// Cancelable gives the attempt a context of its own, which [Attempt.Cancel] ends. Call it in Send,
// before [Attempt.Context].
func (a *Attempt) Cancelable() {
	if a.scope == nil {
		ctx, cancel := context.WithCancelCause(a.held.ctx)
		if n := a.Number(); n != AttemptNumber(ctx) {
			ctx = withOption(ctx, func(o *options) { o.attempt = n })
		}
		a.scope = &scope{ctx: ctx, cancel: cancel}
	}
}

// Cancel ends the attempt's own context, if it has one. Call it once nothing more will be read.
func (a *Attempt) Cancel(cause error) {
	if a.scope != nil {
		a.scope.cancel(cause)
	}
}

func (a *Attempt) start(timeout time.Duration) {
	if timeout > 0 || a.number > 1 {
		a.Cancelable()
	}
	if timeout > 0 {
		a.scope.timeout = time.AfterFunc(timeout, func() { a.Cancel(ErrAttemptTimeout) })
	}
}

// StopTimeout says that the answer has come. It returns [ErrAttemptTimeout] if that was too late,
// and the attempt's context has ended. Only the first call acts.
func (a *Attempt) StopTimeout() error {
	if a.scope == nil || a.scope.timeout == nil {
		return nil
	}
	inTime := a.scope.timeout.Stop()
	if a.scope.timeout = nil; inTime || a.held.ctx.Err() != nil {
		return nil
	}
	return ErrAttemptTimeout
}

// Clock returns the permit that times the attempt, so that the sender can pause it for time that
// is the caller's and not the dependency's. It is nil if nothing times the attempt.
func (a *Attempt) Clock() *adaptive.Permit { return a.limit }

// Answered ends the latency of an attempt whose result was [RestTimed].
func (a *Attempt) Answered() {
	if a.timing.CompareAndSwap(true, false) {
		a.noteDelay()
		a.leg.answered(a.limit)
		a.limit.Report(a.outcome)
	}
}

// Keep says that the answer is still being read as the adapter returns it. The call then ends when
// its context does, if [Attempt.End] has not come by then.
func (a *Attempt) Keep(g *Guard, rest Rest) {
	switch {
	case a.held.ctx.Done() == nil:
	case rest == RestShort:
		g.watchlist.add(a)
	default:
		a.watchContext()
	}
}

func (a *Attempt) watchContext() {
	if a.ended.Load() {
		return
	}
	unwatch := context.AfterFunc(a.held.ctx, func() { a.End(nil) })
	if a.unwatch.Store(&unwatch); a.ended.Load() {
		unwatch()
	}
}

// FallBack runs replace, which may put something else in place of a failed call's outcome and
// reports whether it did. It may be slow or call the dependency again, so the attempt's permits
// go back first.
func (a *Attempt) FallBack(replace func() bool) {
	if a.retire(); replace() {
		a.callHeld().dep.counts.fallbacks.Add(1)
		a.verdict = Failed // even if nothing was sent, so that what is read is not taken for the dependency's
	}
}

// End gives back all that the call holds. If an answer that began well has broken off, err says
// how: it counts as overload, unless it is marked as throttled. Only the first call acts,
// whichever goroutine makes it.
func (a *Attempt) End(err error) {
	if !a.ended.Load() && a.ended.CompareAndSwap(false, true) && a.held != nil {
		a.end(err)
	}
}

func (a *Attempt) end(err error) {
	// The breaker and the limiter may run hooks, and a hook may panic.
	defer a.leave()
	a.quota.end()
	outcome, health := a.outcome, a.health
	if err != nil && a.verdict == Success {
		outcome, health = a.brokeOff(err)
	}
	defer a.breaker.Release(health)
	if a.limit == nil {
		return
	}
	if a.timing.Load() && outcome == adaptive.Answered && a.GaveUp() {
		outcome = a.cutShort()
	} else if a.delayed.Load() && expired(a.held.ctx) {
		outcome = adaptive.Overloaded
	}
	if a.leg != nil && a.timing.Load() {
		a.leg.ended(outcome, a.limit.Latency())
	}
	a.limit.Release(outcome)
}

func (a *Attempt) brokeOff(err error) (adaptive.Outcome, breaker.Outcome) {
	a.held.dep.counts.brokenBodies.Add(1)
	a.leg.brokeOff()
	if m, ok := errors.AsType[*mark](err); ok && m.verdict == Throttled {
		a.throttled(m.wait)
		return adaptive.Ignored, breaker.Ignored // one credential's quota says nothing about the rest
	}
	return adaptive.Overloaded, failureKind(err)
}

func (a *Attempt) leave() {
	if unwatch := a.unwatch.Load(); unwatch != nil {
		(*unwatch)()
	}
	a.leg.leave()
	a.callHeld().release()
}

func (h *held) release() {
	if h.alone {
		releaseAlone(&h.place)
	} else {
		h.place.Release()
	}
	h.lowPlace.Release()
	h.quota.release()
	h.pin.release()
}

// retire gives back all that the attempt holds, while its call goes on.
func (a *Attempt) retire() {
	defer a.leg.leave()
	a.release()
}

// release gives back the stages' permits, so that the attempt can start over.
func (a *Attempt) release() {
	a.quota.refund()
	if a.routePermit != nil && a.number == 0 {
		a.routePermit.Refund()
	}
	a.routePermit = nil
	if limit := a.limit; limit != nil {
		a.limit = nil
		a.timing.Store(false)
		limit.Release(a.outcome)
	}
	a.breaker.Release(a.health)
	a.breaker, a.outcome, a.health = breaker.Permit{}, adaptive.Ignored, breaker.Ignored
}

// GaveUp reports whether the caller has cancelled or its deadline has passed. It asks the clock as
// well as the context, since a client's own timer for the same deadline can fire first.
func (a *Attempt) GaveUp() bool { return a.held.ctx.Err() != nil || expired(a.held.ctx) }

func expired(ctx context.Context) bool { return timeLeft(ctx) <= 0 }

func timeLeft(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return time.Until(deadline)
	}
	return math.MaxInt64
}
