package breaker

import "time"

// This file holds the moves between states. Apart from now, current and refresh, its methods
// need b.mu.

func (b *Breaker) now() time.Duration { return b.watch.now() }

func (b *Breaker) current() State { return State(b.state.Load()) }

// refresh makes the changes that are due to the passing of time. It is a step apart from admission
// so that a hook that panics cannot take a permit with it.
func (b *Breaker) refresh() {
	if b.current() == Closed {
		return
	}
	b.mu.Lock()
	defer b.unlock()
	switch r := b.recovery; {
	case b.current() == HalfOpen:
		r.expire(b.now())
	case b.current() == Open && !r.isOpen():
		b.moveTo(HalfOpen, ReasonOpenTimeOver, r.probes, 0)
	}
}

// retryAfter returns 0 if a call would pass.
func (b *Breaker) retryAfter() time.Duration {
	switch r := b.recovery; {
	case r == nil, b.current() == HalfOpen && r.hasSlot():
		return 0
	case r.held:
		return b.cfg.MaxOpen
	default:
		return max(r.next-b.now(), 1)
	}
}

// admit returns a permit, or else how long to wait for one.
func (b *Breaker) admit(start time.Duration) (Permit, time.Duration) {
	if wait := b.retryAfter(); wait > 0 {
		return Permit{}, wait
	}
	c := call{seq: b.load.lastSeq + 1, start: start}
	if b.recovery == nil {
		b.load.inFlight++
	} else if !b.recovery.admit(c) {
		return Permit{}, b.cfg.MinOpen
	}
	b.load.lastSeq, b.load.lastStart = c.seq, c.start
	return Permit{b: b, call: c}, 0
}

func (b *Breaker) refusal(wait time.Duration) error {
	if wait == 0 {
		return nil
	}
	b.refused++
	return &OpenError{RetryAfter: wait}
}

func (b *Breaker) open(reason Reason) {
	counts := b.evidence()
	r := newRecovery(&b.cfg)
	b.enter(r)
	d := jitter(r.pause)
	r.open(d, b.watch)
	b.moveTo(Open, reason, counts, d)
}

func (b *Breaker) settleProbe(seq uint64, o Outcome) {
	r := b.recovery
	r.settle(seq, o)
	switch {
	case r.passed >= b.cfg.Probes:
		b.close(ReasonProbeSucceeded)
	case o.failed() && b.current() == HalfOpen:
		d := max(r.next-b.now(), jitter(min(b.cfg.MinOpen, forever)))
		r.open(d, b.watch)
		b.moveTo(Open, ReasonProbeFailed, r.probes, d)
	}
	b.wakeWaiter()
}

func (b *Breaker) close(reason Reason) {
	counts := b.evidence()
	b.enter(nil)
	b.moveTo(Closed, reason, counts, 0)
}

// enter begins a recovery, or with nil a closed period. Calls still out have no say in it.
func (b *Breaker) enter(r *recovery) {
	b.recovery = r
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
	from := State(b.state.Swap(uint32(to)))
	change := Change{From: from, To: to, Reason: reason, At: time.Now(), Counts: counts, OpenFor: openFor}
	b.changes.add(change, b.cfg.OnChange != nil)
}

func (b *Breaker) wakeWaiter() {
	if b.wake != nil {
		close(b.wake)
		b.wake = nil
	}
}
