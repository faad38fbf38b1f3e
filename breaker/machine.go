package breaker

import (
	"errors"
	"time"

	"github.com/sony/gobreaker/v2"
)

// machine is the breaker's state machine, which is gobreaker's. It counts the run of failures and
// opens, rations the probes when half-open, and closes or opens again on their results. It reports
// each of these moves to [Breaker.moved].
//
// weir adds what gobreaker's API has no room for:
//
//   - The rule behind ReadyToTrip, which also weighs kinds of failure, time and the calls in flight.
//   - An open time that grows, with jitter. gobreaker's is fixed, but it moves only when asked, so
//     it is given the shortest and is not asked until ours is over.
//   - An end to the wait for a probe that hangs, which would keep it half-open for ever.
//   - Trip, which holds every call back, and Reset, which takes a new machine.
//   - A free path for health. gobreaker allocates, and reads the clock twice, for each call that it
//     hears of. While closed it hears only of failures and of the success that ends their run, once
//     they are over. So a dependency that has never failed has no machine.
type machine struct {
	*gobreaker.TwoStepCircuitBreaker[struct{}]
	probes  int  // its MaxRequests
	failing bool // it is closed and counting a run
}

// The results that the machine is given, beside nil for a success.
var (
	errFailed    = errors.New("failed")
	errWithdrawn = errors.New("withdrawn")
)

func result(o Outcome) error {
	switch {
	case o == Success:
		return nil
	case o.failed():
		return errFailed
	}
	return errWithdrawn
}

// The methods below need b.mu, apart from now, current and refresh.

func (b *Breaker) newMachine() machine {
	return machine{probes: b.cfg.Probes, TwoStepCircuitBreaker: gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
		MaxRequests:   uint32(b.cfg.Probes),
		Timeout:       time.Nanosecond,
		ReadyToTrip:   b.readyToTrip,
		OnStateChange: b.moved,
		IsExcluded:    func(err error) bool { return errors.Is(err, errWithdrawn) },
	})}
}

// report tells the machine of a call that is over.
func (m machine) report(result error) {
	if done, err := m.Allow(); err == nil {
		done(result)
	}
}

// hasRoom reports whether a half-open machine would let another probe through.
func (m machine) hasRoom() bool {
	c := m.Counts()
	return int(c.Requests-c.TotalExclusions) < m.probes
}

func (b *Breaker) readyToTrip(c gobreaker.Counts) bool {
	b.cause = b.rule.verdict(int(c.ConsecutiveFailures), b.load, b.now())
	return b.cause != ""
}

// moved follows a move of the machine. It runs under the machine's lock, so it must not call it.
func (b *Breaker) moved(_ string, from, to gobreaker.State) {
	switch {
	case from == gobreaker.StateClosed:
		counts := b.evidence()
		b.enter(newRecovery(&b.cfg, b.rule.began(b.now())))
		b.moveTo(Open, b.cause, counts, b.recovery.open(jitter(b.recovery.pause), b.now()))
	case to == gobreaker.StateOpen:
		r, now := b.recovery, b.now()
		b.moveTo(Open, ReasonProbeFailed, r.probes, r.open(max(r.next-now, jitter(r.shortest())), now))
	case to == gobreaker.StateHalfOpen:
		b.moveTo(HalfOpen, ReasonOpenTimeOver, b.recovery.probes, 0)
	default:
		b.close(ReasonProbeSucceeded)
	}
}

func (b *Breaker) now() time.Duration { return b.watch.now() }

func (b *Breaker) current() State { return State(b.state.Load()) }

// refresh makes the changes that are due to the passing of time. It is a step apart from admission
// so that a hook that panics cannot take a permit with it.
func (b *Breaker) refresh() {
	if b.current() != Closed {
		b.advance()
	}
}

func (b *Breaker) advance() {
	b.mu.Lock()
	defer b.unlock()
	switch r := b.recovery; {
	case r == nil, r.held, b.now() < r.due():
	case b.current() == Open:
		b.machine.State() // turns it half-open
	default:
		r.expire()
	}
}

// retryAfter returns 0 if a call would pass.
func (b *Breaker) retryAfter() time.Duration {
	switch r := b.recovery; {
	case r == nil, b.current() == HalfOpen && b.machine.hasRoom():
		return 0
	case r.held:
		return b.cfg.MaxOpen
	default:
		return max(r.due()-b.now(), 1)
	}
}

// admit returns a permit, or else how long to wait for one.
func (b *Breaker) admit(start time.Duration) (Permit, time.Duration) {
	if b.recovery == nil {
		return Permit{b: b, call: b.admitCall(start)}, 0
	}
	if wait := b.retryAfter(); wait > 0 {
		return Permit{}, wait
	}
	done, err := b.machine.Allow()
	if err != nil {
		return Permit{}, b.cfg.MinOpen
	}
	c := b.load.next(start)
	b.recovery.add(c, done)
	return Permit{b: b, call: c}, 0
}

// admitCall admits a call to a closed breaker.
func (b *Breaker) admitCall(start time.Duration) call {
	b.load.inFlight++
	return b.load.next(start)
}

func (b *Breaker) refusal(wait time.Duration) error {
	if wait == 0 {
		return nil
	}
	b.refused++
	b.bell.Ring()
	return &OpenError{RetryAfter: wait}
}

// settleCall takes the outcome of a call that a closed breaker admitted.
func (b *Breaker) settleCall(c call, o Outcome) {
	b.load.inFlight--
	switch m, inRun := &b.machine, b.rule.finished(c, o, b.load, b.watch); {
	case inRun:
		if !m.failing && m.probes != b.cfg.Probes {
			*m = b.newMachine()
		}
		m.failing = true
		m.report(errFailed)
	case !m.failing:
	case o == Success:
		m.failing = false
		m.report(nil)
	case b.readyToTrip(m.Counts()):
		// The run was waiting for this call, which did not succeed. Only a failure trips the machine.
		m.report(errFailed)
	}
}

// settleProbe takes the outcome of a probe. One that made way for the next counts all the same: it
// may be no more than a long answer from a healthy dependency.
func (b *Breaker) settleProbe(c call, o Outcome) {
	defer b.wakeWaiter()
	r := b.recovery
	switch done := r.settle(c, o, b.now()); {
	case done != nil:
		done(result(o))
	case o != Success && !o.failed():
	case b.current() == HalfOpen:
		if !b.machine.hasRoom() {
			r.withdraw()
		}
		b.machine.report(result(o))
	case o == Success && b.machine.probes == 1:
		b.machine = machine{} // it hears nothing while open
		b.close(ReasonProbeSucceeded)
	}
}

func (b *Breaker) close(reason Reason) {
	counts := b.evidence()
	b.enter(nil)
	b.moveTo(Closed, reason, counts, 0)
}

// enter begins a recovery, or with nil a closed period. Calls still out have no say in it.
func (b *Breaker) enter(r *recovery) {
	b.recovery, b.machine.failing = r, false
	b.lastVoid, b.load.inFlight = b.load.lastSeq, 0
	b.rule.reset()
	b.wakeWaiter()
}

func (b *Breaker) evidence() Counts {
	if b.recovery != nil {
		return b.recovery.probes
	}
	return b.rule.evidence(b.now())
}

func (b *Breaker) moveTo(to State, reason Reason, counts Counts, openFor time.Duration) {
	b.bell.Ring()
	from := State(b.state.Swap(uint32(to)))
	change := Change{From: from, To: to, Reason: reason, At: time.Now(), Counts: counts, OpenFor: openFor}
	b.changes.add(change, b.cfg.OnChange != nil)
}
