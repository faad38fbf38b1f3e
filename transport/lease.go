package transport

import (
	"context"
	"math"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/breaker"
	"github.com/weir/weir/bulkhead"
	"github.com/weir/weir/internal/keymap"
)

// A lease is what a call holds, and the only part of it that outlives RoundTrip. Once a response
// body has taken it over, only finish changes it.
type lease struct {
	req *http.Request

	// Held for the whole call.
	dep        *dependency
	depEntry   *keymap.Entry[*dependency] // nil for the resident
	pacerEntry *keymap.Entry[*pacer]      // nil for an anonymous request
	slot       bulkhead.Permit
	lowSlot    bulkhead.Permit

	// Held for one attempt.
	permit  *adaptive.Permit
	pass    breaker.Permit
	cancel  context.CancelCauseFunc // of the attempt's own context, if it has one
	upload  *upload
	outcome adaptive.Outcome // what permit is released with
	health  breaker.Outcome  // and pass
	verdict Verdict

	timesBody bool // the limiter has yet to hear of the answer

	finished    atomic.Bool
	firstPermit adaptive.Permit             // room for one, to save an allocation
	unwatch     atomic.Pointer[func() bool] // set once the context is being watched
}

// finish gives back all that the call holds. Only the first call acts, whichever goroutine makes it.
func (l *lease) finish(bodyErr error) {
	if l.finished.Load() || !l.finished.CompareAndSwap(false, true) || l.dep == nil {
		return
	}
	// The breaker and the limiter may run hooks, and a hook may panic.
	defer l.leave()
	outcome, health := l.outcome, l.health
	if bodyErr != nil && l.verdict == Success {
		l.dep.counts.brokenBodies.Add(1)
		outcome, health = adaptive.Overloaded, failureKind(bodyErr)
	}
	defer l.pass.Release(health)
	if l.permit == nil {
		return
	}
	if l.timesBody && outcome == adaptive.Answered && l.gaveUp() {
		outcome = l.cutShort()
	}
	l.permit.Release(outcome)
}

func (l *lease) leave() {
	if unwatch := l.unwatch.Load(); unwatch != nil {
		(*unwatch)()
	}
	l.slot.Release()
	l.lowSlot.Release()
	if l.pacerEntry != nil {
		l.pacerEntry.Unpin()
	}
	if l.depEntry != nil {
		l.depEntry.Unpin()
	}
}

// gaveUp reports whether the caller has cancelled or its deadline has passed. It asks the clock as
// well as the context, because http.Client.Timeout also runs on a second timer that can fire first.
func (l *lease) gaveUp() bool {
	select {
	case <-l.req.Cancel: //nolint:staticcheck // http.Client still closes it
		return true
	default:
		return l.req.Context().Err() != nil || l.expired()
	}
}

func (l *lease) expired() bool { return l.timeLeft() <= 0 }

func (l *lease) timeLeft() time.Duration {
	if deadline, ok := l.req.Context().Deadline(); ok {
		return time.Until(deadline)
	}
	return math.MaxInt64
}

// watchContext finishes the lease when the request's context ends.
func (l *lease) watchContext() {
	if l.finished.Load() {
		return
	}
	unwatch := context.AfterFunc(l.req.Context(), func() { l.finish(nil) })
	if l.unwatch.Store(&unwatch); l.finished.Load() {
		unwatch()
	}
}
