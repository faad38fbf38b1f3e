package breaker

// A Permit allows one call, and must be released. It is a value so that it costs no
// allocation: keep it in one variable or field, and do not release a copy as well. Its methods are
// safe for concurrent use, and those of the zero Permit do nothing.
type Permit struct {
	b *Breaker
	call
	released bool // guarded by b.mu
}

// Answered says that a long call, such as a stream, has begun well. If it is a probe it succeeds
// now, and does not keep other callers out until it ends. Release still gives the call's outcome.
func (p *Permit) Answered() {
	b := p.b
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.unlock()
	switch {
	case p.released, p.seq <= b.lastVoid:
	case b.recovery == nil:
		b.rule.answered(p.seq)
	default:
		b.settleProbe(p.call, Success)
		p.seq = 0 // so that it is not settled twice
	}
}

// Release ends the call with its outcome. Only the first call acts.
func (p *Permit) Release(o Outcome) {
	b := p.b
	if b == nil {
		return
	}
	b.mu.Lock()
	if !p.released {
		p.released = true
		b.settle(p.call, o)
	}
	b.unlock()
}

func (b *Breaker) settle(c call, o Outcome) {
	b.totals.add(o, 1)
	b.bell.Ring()
	switch {
	case c.seq <= b.lastVoid:
	case b.recovery == nil:
		b.settleCall(c, o)
	default:
		b.settleProbe(c, o)
	}
}
