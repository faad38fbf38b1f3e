package ratelimit

import (
	"container/list"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/weir/weir/internal/priority"
)

// endlessPatience is that of a caller who waits until its context ends.
const endlessPatience time.Duration = math.MaxInt64

// shortLine is the length of an overfull line: enough to use what a quota earns in a short pause.
const shortLine = 2 * time.Second

type paceWaiter struct {
	cost              int
	arrived, patience time.Duration
	lane              *paceLane
	place             *list.Element // nil once it is out of the line

	done chan struct{} // closed once turn or err is set
	turn Turn
	err  error
}

// paceLane holds the waiters of one priority, the next to be served in front.
//
// Callers wait in order for as long as they can bear, until some have to be refused. From then on a
// long line would serve no more of them, only later, so it is kept short and the newest go first.
type paceLane struct {
	waiters  list.List
	cost     int           // of all the waiters
	endless  int           // waiters who never give up
	exceeded time.Duration // the greatest patience that was not enough, since the lane was last empty
}

// overfull reports whether callers with about this much patience are being refused.
func (l *paceLane) overfull(patience time.Duration) bool {
	return patience != endlessPatience && patience/2 < l.exceeded
}

func (l *paceLane) noteRefusal(patience time.Duration) {
	if l.waiters.Len() > 0 {
		l.exceeded = max(l.exceeded, patience)
	}
}

func (l *paceLane) add(w *paceWaiter) {
	if w.patience == endlessPatience {
		l.endless++
	}
	l.cost += w.cost
	// Going in front of a caller who never gives up could starve it.
	if w.lane = l; l.overfull(w.patience) && l.endless == 0 {
		w.place = l.waiters.PushFront(w)
	} else {
		w.place = l.waiters.PushBack(w)
	}
}

func (w *paceWaiter) finish(turn Turn, err error) {
	l := w.lane
	l.waiters.Remove(w.place)
	l.cost -= w.cost
	if w.patience == endlessPatience {
		l.endless--
	}
	if l.waiters.Len() == 0 {
		l.exceeded = 0
	}
	w.place, w.turn, w.err = nil, turn, err
	close(w.done)
}

// paceLine is the callers who wait for a turn. One timer serves them all.
type paceLine struct {
	lanes [3]paceLane // from High to Low
	timer *time.Timer
}

func (l *paceLine) len() int {
	return l.lanes[0].waiters.Len() + l.lanes[1].waiters.Len() + l.lanes[2].waiters.Len()
}

func (l *paceLine) first() *paceWaiter {
	for i := range l.lanes {
		if e := l.lanes[i].waiters.Front(); e != nil {
			return e.Value.(*paceWaiter)
		}
	}
	return nil
}

// ahead returns the lane of a priority, and the number and cost of the waiters in it and above it.
func (l *paceLine) ahead(level int8) (lane *paceLane, calls, cost int) {
	for i := range priority.High - level + 1 {
		lane = &l.lanes[i]
		calls, cost = calls+lane.waiters.Len(), cost+lane.cost
	}
	return lane, calls, cost
}

// enter gives the caller a turn, a place in line, or a refusal.
func (p *Pacer) enter(ctx context.Context, cost int, patience time.Duration) (Turn, *paceWaiter, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.now()
	if p.relax(now); p.rules == nil {
		return Turn{pacer: p, number: p.turns.Add(1), epoch: p.epoch.Load()}, nil, nil
	}
	r := p.rules
	if r.tokens != nil && cost > r.tokens.perMinute {
		return Turn{}, nil, fmt.Errorf("%w: %d is above TokensPerMinute, %d", ErrCost, cost, r.tokens.perMinute)
	}
	// The usual call neither waits nor passes anyone, and is spared the search of its context.
	if r.line.len() == 0 && r.due(p.turns.Load(), 0, 0, cost, now) <= now {
		return p.give(now, cost), nil, nil
	}
	lane, calls, costAhead := r.line.ahead(priority.From(ctx))
	wait := r.due(p.turns.Load(), calls, costAhead, cost, now) - now
	if wait <= 0 && calls == 0 {
		return p.give(now, cost), nil, nil
	}
	r.learned.mattered = now
	full := patience != endlessPatience && calls >= p.maxQueue
	if lane.overfull(patience) {
		full = full || now+wait > max(now, r.due(p.turns.Load(), 0, 0, cost, now))+shortLine
	}
	if full || wait > patience || patience <= 0 {
		lane.noteRefusal(patience)
		return Turn{}, nil, p.refuse(wait)
	}
	w := &paceWaiter{cost: cost, arrived: now, patience: patience, done: make(chan struct{})}
	lane.add(w)
	if r.line.first() == w {
		p.serve(now)
	}
	return Turn{}, w, nil
}

func (p *Pacer) await(ctx context.Context, w *paceWaiter) (Turn, error) {
	var expired <-chan time.Time
	if w.patience != endlessPatience {
		timer := time.NewTimer(w.patience)
		defer timer.Stop()
		expired = timer.C
	}
	select {
	case <-w.done:
	case <-expired:
		p.leave(w, nil)
	case <-ctx.Done():
		p.leave(w, ctx.Err())
	}
	if err := ctx.Err(); err != nil {
		w.turn.Refund()
		return Turn{}, err
	}
	return w.turn, w.err
}

// leave takes w out of the line with err, or with a refusal if that is nil, unless it is served first.
func (p *Pacer) leave(w *paceWaiter, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.now()
	if err == nil {
		p.serve(now) // its turn may be due at this very moment
	}
	if w.place == nil {
		return
	}
	if err == nil {
		w.lane.noteRefusal(w.patience)
		err = p.refuse(p.rules.due(p.turns.Load(), w.lane.waiters.Len()-1, w.lane.cost-w.cost, w.cost, now) - now)
	}
	w.finish(Turn{}, err)
	p.serve(now)
}

// serve gives out the turns that are due, and sets the timer for the next.
func (p *Pacer) serve(now time.Duration) {
	r := p.rules
	if r == nil {
		return
	}
	for w := r.line.first(); w != nil; w = r.line.first() {
		r.learned.mattered = now
		wait := r.due(p.turns.Load(), 0, 0, w.cost, now) - now
		switch {
		case wait <= 0:
			w.finish(p.give(now, w.cost), nil)
			continue
		case r.line.timer == nil:
			r.line.timer = time.AfterFunc(wait, p.wake)
		default:
			r.line.timer.Reset(wait)
		}
		return
	}
	if r.line.timer != nil {
		r.line.timer.Stop()
	}
}

func (p *Pacer) wake() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.serve(p.now())
}

// dismiss refuses at once the waiters whose patience ends before a pause does.
func (p *Pacer) dismiss(now, resume time.Duration) {
	for i := range p.rules.line.lanes {
		lane := &p.rules.line.lanes[i]
		for e := lane.waiters.Front(); e != nil && lane.waiters.Len() > lane.endless; {
			w := e.Value.(*paceWaiter)
			if e = e.Next(); w.patience < resume-w.arrived {
				w.finish(Turn{}, p.refuse(resume-now))
			}
		}
	}
}

func (p *Pacer) give(now time.Duration, cost int) Turn {
	r, number := p.rules, p.turns.Add(1)
	r.requests.take(now, 1)
	r.tokens.take(now, cost)
	r.learned.take(now, number)
	r.advice.take(now, number)
	return Turn{pacer: p, number: number, counted: r.advice.sent.counted, cost: cost, epoch: p.epoch.Load()}
}

func (p *Pacer) refuse(wait time.Duration) error {
	p.refused++
	return &PacedError{RetryAfter: max(wait, time.Millisecond)}
}
