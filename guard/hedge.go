package guard

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"time"

	"github.com/weir/weir/breaker"
	"github.com/weir/weir/internal/clock"
)

// A Racer is a [Sender] whose Send can run beside that of its Next. Only a Racer is hedged.
type Racer interface {
	Sender
	// Race is called before Send and Next if a hedge may follow, and reports whether one can. Both
	// senders' Send then run on goroutines of their own, and a loser is discarded there.
	Race() bool
}

// ErrHedgeLost is the cause with which the slower attempt of a hedged call is cancelled.
var ErrHedgeLost = errors.New("weir: another attempt of this call answered first")

// A runner is an attempt in a race.
type runner struct {
	Sender
	started  time.Time
	result   Result
	returned bool
	panicked any
	lost     chan struct{} // closed if the call goes on without it
}

// mayHedge reports whether s could get a hedge. A call has at most one.
func (c *Call) mayHedge(s Sender) bool {
	if !c.isPure() || c.Once || c.Resent || c.mode == Observe || c.bypass != 0 || c.retries.hedged || c.attemptsLeft() < 2 {
		return false
	}
	r, ok := s.(Racer)
	return ok && r.Race()
}

// race is send for an attempt that gets a hedge if it is slow. It leaves the winner in *s.
func (c *Call) race(s *Sender) Result {
	h := c.dep.hedges.get(func() *hedges { return new(hedges) })
	delay, known := h.begin(c.cfg.Hedge)
	if !known || delay >= timeLeft(c.ctx) {
		started := clock.Now()
		var result Result
		c.send(*s, &result)
		h.note(&result, time.Since(started))
		return result
	}

	spare, finished := (*s).Next(), make(chan *runner)
	first := c.launch(*s, finished)
	running := []*runner{first}
	*s, spare.attempt().held = spare, first.attempt().callHeld() // for a hook's panic to clear up
	defer func() {
		for _, r := range running {
			c.dismiss(r)
		}
	}()
	for due := time.After(delay); ; {
		select {
		case <-due:
			if c.admitHedge(h, first.attempt(), spare, delay) {
				running = append(running, c.launch(spare, finished))
			}
		case r := <-finished:
			if running[0] == r {
				running = running[1:]
			} else {
				running = running[:1]
			}
			*s = r.Sender
			c.finish(r)
			// An ordinary no wins only if it is the first attempt's: a hedge's may be about the first.
			if v := r.result.Verdict; len(running) == 0 || v == Success || v == Declined && r == first && !r.result.elsewhere() {
				if h.note(&r.result, time.Since(r.started)); r != first && v == Success {
					h.won.Add(1)
					c.emit(Event{Kind: EventHedgeWon, Endpoint: r.attempt().endpointName()})
				}
				return r.result
			}
			c.failOver(r.attempt(), &r.result, r.result.Wait)
			r.attempt().retire()
			r.Decided(Decision{})
			discard(r.Sender)
		}
	}
}

// launch sends an attempt on a goroutine of its own.
func (c *Call) launch(s Sender, finished chan<- *runner) *runner {
	a := s.attempt()
	c.start(a)
	a.Cancelable()
	r := &runner{Sender: s, started: clock.Now(), lost: make(chan struct{})}
	go func() {
		defer func() {
			r.panicked = recover()
			select {
			case finished <- r:
			case <-r.lost:
				r.clearUp()
			}
		}()
		r.result = s.Send()
		_ = a.StopTimeout()
		r.returned = true
	}()
	return r
}

// finish reports on a runner, or passes on what became of its goroutine.
func (c *Call) finish(r *runner) {
	if r.panicked != nil {
		panic(r.panicked)
	}
	if !r.returned {
		runtime.Goexit()
	}
	c.report(r.attempt(), &r.result)
}

// dismiss cancels a runner that has lost. The call does not wait for it to stop.
func (c *Call) dismiss(r *runner) {
	a := r.attempt()
	c.effect = MayHaveActed
	c.dep.counts.attempts[Canceled].Add(1)
	if l := a.leg; l != nil && l.member != nil {
		l.dep.counts.attempts[Canceled].Add(1)
		l.heard(newsNone, time.Since(r.started))
	}
	a.Cancel(ErrHedgeLost)
	close(r.lost)
}

// clearUp gives back what a loser holds, once it has stopped. It teaches the stages nothing.
func (r *runner) clearUp() {
	a := r.attempt()
	defer a.retire()
	if a.leg != nil {
		a.leg.endTrial(a.lane)
	}
	if a.verdict = Canceled; r.returned {
		r.Decided(Decision{})
	} else if l := a.held.dep.eventLog(); l != nil {
		l.write(context.Background(), &l.hedges, slog.LevelError, "weir: the loser of a hedge panicked", slog.Any("panic", r.panicked))
	}
	r.Discard()
}

// admitHedge admits s as a hedge of first, if there is budget for it and room to spare.
func (c *Call) admitHedge(h *hedges, first *Attempt, s Sender, after time.Duration) (ready bool) {
	if c.ctx.Err() != nil {
		return false
	}
	a := s.attempt()
	paid := h.spend()
	defer func() {
		if ready {
			return
		}
		a.retire()
		c.retries.permit.Refund()
		if h.withheld.Add(1); paid {
			h.refund()
		}
	}()
	if !paid {
		return false
	}
	var err error
	if c.retries.permit, err = c.lane.budget.TryAcquire(); err != nil {
		return false
	}
	if c.placeHedge(first, a) != nil || !a.leg.leavesRoom(a) || s.Prepare() != nil {
		return false
	}
	h.sent.Add(1)
	c.retries.hedged = true
	c.emit(Event{Kind: EventHedge, Wait: after, Endpoint: a.endpointName()})
	if l := c.dep.eventLog(); l != nil {
		l.write(c.ctx, &l.hedges, slog.LevelInfo, "weir: hedging", slog.Uint64("sent", h.sent.Load()), slog.Uint64("won", h.won.Load()))
	}
	return true
}

// placeHedge admits a at another endpoint than first's if there is one. It does not reach into a
// later tier, which is for when the earlier ones are full or down.
func (c *Call) placeHedge(first, a *Attempt) error {
	if first.Endpoint() == nil {
		return c.admitLeg(a, nil, c.dep.key, false)
	}
	b, m := c.balancer(), first.leg.member
	b.lock()
	s := search{avoid: []*member{m}, tiers: m.tier + 1, soundOnly: true, yields: true}
	short, same := b.waiting.Len() > 0, m.choice(false)
	b.unlock()
	for _, back := range c.retries.setbacks {
		s.avoid = append(s.avoid, back.member)
	}
	if c.Only == nil {
		if err := c.search(a, &s); !errors.Is(err, errNoRoom) || s.soonest != nil || s.full {
			return err
		}
	}
	if short || same.endpoint == nil {
		return errNoRoom
	}
	return c.enterAt(a, same, false)
}

// leavesRoom reports whether the next call could go out at once, after a hedge that is admitted.
func (l *leg) leavesRoom(a *Attempt) bool {
	if l.bypass != 0 || a.lane.breaker.State() != breaker.Closed {
		l.endTrial(a.lane)
		return false
	}
	load := a.lane.limiter.Load()
	return (a.limit == nil || load.Free > load.Limit/10) && a.pacer().Delay(l.ctx, a.Cost()) == 0
}

func (a *Attempt) endpointName() string {
	if e := a.Endpoint(); e != nil {
		return e.Name
	}
	return ""
}
