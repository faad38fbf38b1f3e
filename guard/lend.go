package guard

import "sync/atomic"

// A Lender lets one [Sender] serve call after call. It is a speed trick, which transport's
// BenchmarkCall measures: allocating a sender is a sixth of what a call costs.
//
// The sender of a short answer is lent to whoever reads that. If the reader ends the loan soon,
// nothing else knows of the sender and it can serve again. Otherwise it stays with that call for
// good. The zero Lender is ready for use, and belongs to the sender that it first lends. Its End and
// Keep are safe for concurrent use, with a loan of any age.
type Lender struct {
	state   atomic.Uint64 // the number of the loan, above these flags
	attempt *Attempt
}

const (
	onWatchlist = 1 << iota
	lent
	keptForGood
	nextLoan
)

// A Loan is one call's claim on a sender.
type Loan struct{ state uint64 }

func loanIn(state uint64) Loan { return Loan{state &^ (onWatchlist | keptForGood)} }

// Lend is [Attempt.Keep] of a [RestShort] answer, for a sender to which nothing but the guard refers.
// From now on, use the sender only when End or Keep allows.
func (l *Lender) Lend(g *Guard, a *Attempt) Loan {
	if l.attempt == nil {
		l.attempt = a
	}
	watch := a.putOff
	state := l.state.Add(lent)
	if watch && state&onWatchlist == 0 {
		l.state.Or(onWatchlist)
		g.watchlist.add(l)
	}
	return loanIn(state)
}

// End is [Attempt.End] with no error. It reports whether the sender is now free for another call.
func (l *Lender) End(n Loan) (free bool) {
	if free = l.change(n, nextLoan-lent); free {
		l.attempt.own.alone = true
		l.attempt.end(nil)
	} else if l.isKept(n) {
		l.attempt.End(nil)
	}
	return free
}

// Keep leaves the sender with the call for good. It reports false if it is too late for that.
func (l *Lender) Keep(n Loan) bool { return l.change(n, keptForGood) || l.isKept(n) }

func (l *Lender) isKept(n Loan) bool { return l.state.Load()&^onWatchlist == n.state+keptForGood }

// change adds to the state, if the loan is still open.
func (l *Lender) change(n Loan, by uint64) bool {
	for {
		state := l.state.Load()
		if state&^onWatchlist != n.state {
			return false
		}
		if l.state.CompareAndSwap(state, state+by) {
			return true
		}
	}
}

// over is false of a lender that may lend again, so that it stays on the watchlist for the next call.
func (l *Lender) over() bool { return l.state.Load()&keptForGood != 0 && l.attempt.over() }

func (l *Lender) linger() {
	if state := l.state.And(^uint64(onWatchlist)); state&lent != 0 && l.Keep(loanIn(state)) {
		l.attempt.linger()
	}
}
