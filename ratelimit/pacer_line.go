package ratelimit

import (
	"container/list"
	"context"
	"fmt"
	"math"
	"time"
)

// endlessPatience is that of a caller who waits until its context ends.
const endlessPatience time.Duration = math.MaxInt64

type paceWaiter struct {
	cost   int
	leaves time.Duration // when its patience ends
	lane   *paceLane
	place  *list.Element // nil once it is out of the line

	done chan struct{} // closed once turn or err is set
	turn Turn
	err  error
}

// paceLane holds the waiters of one priority, the next to be served in front.
type paceLane struct {
	waiters  list.List
	cost     int  // of all the waiters
	endless  int  // waiters who never give up
	overfull bool // it has refused someone since it was last empty
}

// add puts w at the back. Once some callers are being refused anyway it puts w in front, so that
// those who are served have not all waited as long as they could bear. That would starve callers
// who never give up, so it is not done while there are any.
func (l *paceLane) add(w *paceWaiter) {
	if w.leaves == endlessPatience {
		l.endless++
	}
	l.cost += w.cost
	if w.lane = l; l.overfull && l.endless == 0 {
		w.place = l.waiters.PushFront(w)
	} else {
		w.place = l.waiters.PushBack(w)
	}
}

func (w *paceWaiter) finish(turn Turn, err error) {
	l := w.lane
	l.waiters.Remove(w.place)
	l.cost -= w.cost
	if w.leaves == endlessPatience {
		l.endless--
	}
	l.overfull = l.overfull && l.waiters.Len() > 0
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
func (l *paceLine) ahead(priority Priority) (lane *paceLane, calls, cost int) {
	for i := range High - min(max(priority, Low), High) + 1 {
		lane = &l.lanes[i]
		calls, cost = calls+lane.waiters.Len(), cost+lane.cost
	}
	return lane, calls, cost
}

// enter gives the caller a turn, a place in line, or a refusal.
func (p *Pacer) enter(c Call, patience time.Duration) (Turn, *paceWaiter, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.now()
	if p.relax(now); p.rules == nil {
		return Turn{pacer: p, number: p.turns.Add(1), epoch: p.epoch.Load()}, nil, nil
	}
	r := p.rules
	if r.tokens != nil && c.Cost > r.tokens.perMinute {
		return Turn{}, nil, fmt.Errorf("%w: %d is above TokensPerMinute, %d", ErrCost, c.Cost, r.tokens.perMinute)
	}
	lane, calls, cost := r.line.ahead(c.Priority)
	wait := r.due(p.turns.Load(), calls, cost, c.Cost, now) - now
	if wait <= 0 && calls == 0 {
		return p.give(now, c.Cost), nil, nil
	}
	r.learned.mattered = now
	if wait > patience || patience <= 0 {
		lane.overfull = lane.waiters.Len() > 0
		return Turn{}, nil, p.refuse(wait)
	}
	w := &paceWaiter{cost: c.Cost, leaves: now + min(patience, endlessPatience-now), done: make(chan struct{})}
	lane.add(w)
	p.delayed++
	if r.line.first() == w {
		p.serve(now)
	}
	return Turn{}, w, nil
}

func (p *Pacer) await(ctx context.Context, w *paceWaiter, patience time.Duration) (Turn, error) {
	var expired <-chan time.Time
	if patience != endlessPatience {
		timer := time.NewTimer(patience)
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
		w.turn.Cancel()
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
		w.lane.overfull = true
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
			if e = e.Next(); w.leaves < resume {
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
	return Turn{pacer: p, number: number, counted: r.advice.counted, cost: cost, epoch: p.epoch.Load()}
}

func (p *Pacer) refuse(wait time.Duration) error {
	p.refused++
	return &PacedError{RetryAfter: max(wait, time.Millisecond)}
}
