// Package breaker stops calls to a dependency that is down, and lets them through again soon after
// it is back.
//
// A closed [Breaker] admits every call. An open one refuses them with [ErrOpen] and then turns
// half-open, when it admits a probe: success closes it and failure opens it for longer. A probe
// that is slow makes way for the next, and still closes the breaker if it succeeds.
//
// # The default rule
//
// Opening on partial failure turns half an outage into a whole one, so by default only a run of
// failures with no success among them opens the breaker:
//
//   - 30 failures are always a run. So are 5, or 3 timeouts, that took a second or more, unless the
//     dependency fails often enough for that to be chance. It takes 10 rather than 5 until 10 calls
//     have succeeded.
//   - A dependency that is full refuses at once and answers slowly. So a run of server errors waits
//     for the calls in flight, for up to 10 minutes, and is forgotten if one succeeds. If the
//     dependency has served a call beside as many, as it does beside an endless stream, the wait is
//     10 s or four times its slow answers. A run of connection failures waits only until it is 30
//     long and outnumbers them four to one. Timeouts do not wait.
//
// [Config] has fixed counts and rates to use instead.
//
// # Observing without refusing
//
// To see what a breaker would do, make the call even when [Breaker.TryAcquire] refuses. The zero
// Permit that comes with a refusal does nothing, so the state moves just as it would in earnest.
package breaker

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/bridge"
	"github.com/weir/weir/internal/brief"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/refusal"
	"github.com/weir/weir/internal/watch"
)

// ErrOpen matches every refusal by a Breaker.
var ErrOpen = refusal.New("breaker: open")

// OpenError is a refusal by a Breaker. It matches [ErrOpen].
type OpenError struct {
	// RetryAfter is the time until the next probe is due, or Config.MaxOpen after Trip.
	RetryAfter time.Duration
}

func (e *OpenError) Error() string {
	return fmt.Sprintf("%v, retry after %v", ErrOpen, e.RetryAfter.Round(time.Millisecond))
}

// Unwrap returns [ErrOpen].
func (e *OpenError) Unwrap() error { return ErrOpen }

// A Breaker guards one dependency. While it is closed, a rule watches the outcomes of calls and says
// when to open. From then on probes go out at growing intervals, until enough succeed to close it.
//
// Most callers want [Breaker.Do]. A Breaker is safe for concurrent use, and changes state only when
// it is used: nothing runs in the background.
type Breaker struct {
	// What every call writes comes first, to fill two cache lines.
	mu     brief.Mutex
	load   load
	totals Counts
	outage outageRule // the default rule

	watch stopwatch
	state atomic.Uint32 // the machine's, or Open after Trip; lets Check skip the lock while closed

	// Guarded by mu, but seldom written.
	cfg      Config
	machine  machine
	rule     rule
	cause    Reason    // the rule's latest verdict
	recovery *recovery // nil while closed
	lastVoid uint64    // calls up to this one predate the last opening or closing, and decide nothing
	changes  changeLog
	waiters  waiters
	bell     watch.Bell // for the live page
	refused  uint64
}

// New returns a closed Breaker, or an error that names the field of cfg that is wrong.
func New(cfg Config) (*Breaker, error) {
	b := &Breaker{watch: stopwatch{clock.Read()}}
	if err := b.Reconfigure(cfg); err != nil {
		return nil, err
	}
	return b, nil
}

// Reconfigure replaces the settings, or returns the error that [New] would and changes nothing.
// The state, the permits that are out and the callers that wait carry over. So do the failures
// counted so far, except in a change between the default rule and fixed rules. A change of Probes
// applies from the next run of failures.
func (b *Breaker) Reconfigure(cfg Config) error {
	if err := cfg.validate(); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.cfg = cfg.withDefaults()
	switch fixed, wasFixed := b.rule.(*fixedRules); {
	case cfg.hasFixedRules() && wasFixed:
		fixed.window.resize(b.cfg.Window, b.now())
	case cfg.hasFixedRules():
		b.adopt(newFixedRules(&b.cfg))
	case b.rule != &b.outage:
		b.adopt(&b.outage)
	}
	if b.recovery != nil {
		b.recovery.retime(b.now())
		b.wakeWaiter()
	}
	return nil
}

// adopt starts to count by another rule.
func (b *Breaker) adopt(r rule) {
	b.rule = r
	r.reset()
	if b.recovery == nil {
		b.machine = machine{}
	}
}

func (b *Breaker) classify(err error) Outcome {
	b.mu.Lock()
	classify := b.cfg.Classify
	b.mu.Unlock()
	return classify(err)
}

// Check returns an [*OpenError] if a call would be refused now, and counts the refusal. It does not
// count as a probe, so use it before queueing for something else and [Breaker.TryAcquire] afterwards.
func (b *Breaker) Check() error {
	if b.State() == Closed {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.refusal(b.retryAfter())
}

// TryAcquire returns a permit for one call, or an [*OpenError].
func (b *Breaker) TryAcquire() (Permit, error) { return b.tryAcquireAt(clock.Read()) }

// TryAcquireAt is [Breaker.TryAcquire] for a caller that has just read the clock. The call counts
// as started then.
func (b *Breaker) TryAcquireAt(now time.Time) (Permit, error) { return b.tryAcquireAt(clock.At(now)) }

func init() { bridge.Offer((*Breaker).tryAcquireAt) }

func (b *Breaker) tryAcquireAt(now clock.Instant) (Permit, error) {
	start := now.Sub(b.watch.start)
	b.refresh()
	b.mu.Lock()
	if b.recovery == nil {
		c := b.admitCall(start)
		b.mu.Unlock()
		return Permit{b: b, call: c}, nil
	}
	defer b.mu.Unlock()
	p, wait := b.admit(start)
	return p, b.refusal(wait)
}

// Do runs fn unless the breaker refuses, and counts its error as Config.Classify says.
// A call that its caller cancelled, or that panics, is not counted. An error that comes once
// ctx's deadline has passed is never a success: if Classify takes it for one, it is a [Timeout].
func (b *Breaker) Do(ctx context.Context, fn func(context.Context) error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	p, err := b.TryAcquire()
	if err != nil {
		return err
	}
	outcome := Ignored
	defer func() { p.Release(outcome) }()
	if err = fn(ctx); err == nil {
		outcome = Success
	} else if !errors.Is(ctx.Err(), context.Canceled) {
		// A context's own cause, or a driver's word for giving up, need not look like a timeout.
		if outcome = b.classify(err); outcome == Success && ctx.Err() != nil {
			outcome = Timeout
		}
	}
	return err
}

// State returns the current state.
func (b *Breaker) State() State {
	b.refresh()
	return b.current()
}

// Trip opens the breaker and holds it open, with no probes, until [Breaker.Reset].
func (b *Breaker) Trip() {
	b.mu.Lock()
	defer b.unlock()
	if b.recovery != nil && b.recovery.held {
		return
	}
	counts := b.evidence()
	b.enter(newRecovery(&b.cfg, b.now()))
	b.recovery.held = true
	b.moveTo(Open, ReasonManual, counts, 0)
}

// Reset closes the breaker and forgets the failures that it was counting.
func (b *Breaker) Reset() {
	b.mu.Lock()
	defer b.unlock()
	b.machine = machine{}
	if b.recovery == nil {
		b.enter(nil) // no change of state to report
		return
	}
	b.close(ReasonManual)
}
