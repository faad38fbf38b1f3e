package main

import (
	"cmp"
	"time"

	"github.com/weir/weir/adaptive"
)

// result is what became of the requests under one policy.
type result struct {
	policy policy

	ok       int // answered while the user still waited
	late     int // answered after that
	timedOut int
	shed     int // refused at the limit
	lost     int // held in a crash, or sent while the process was down
	peak     int

	crashes []time.Duration
	ticks   []sample
}

// sample is the state after a tick's admissions.
type sample struct{ inFlight, limit int }

// batch is the calls admitted in one tick, which share their fate.
type batch struct {
	start, latency time.Duration
	first          uint64
	size           int
	aged           bool
}

// process is the server, from one start to the next crash.
type process struct {
	controller adaptive.Controller
	decision   adaptive.Decision
	batches    []batch // oldest first
	inFlight   int
	lastCall   uint64
	meanHold   time.Duration
}

func start(p policy) (*process, error) {
	c, err := p.algorithm.NewController(p.limits)
	return &process{controller: c, decision: adaptive.Decision{Limit: p.limits.Initial}}, err
}

func simulate(m model, p policy) (result, error) {
	r := result{policy: p}
	proc, err := start(p)
	var upAt time.Duration
	for now := time.Duration(0); now < m.duration && err == nil; now += m.tick {
		proc.settle(now, m.patience, &r)

		arrivals := m.arrivedBy(min(now+m.tick, m.duration)) - m.arrivedBy(now)
		if now < upAt {
			r.lost += arrivals
		} else {
			r.shed += arrivals - proc.admit(now, arrivals, m.latency(now))
		}

		r.peak = max(r.peak, proc.inFlight)
		r.ticks = append(r.ticks, sample{proc.inFlight, proc.decision.Limit})
		if float64(proc.inFlight) > m.capacity() {
			r.crashes = append(r.crashes, now)
			r.lost += proc.inFlight
			upAt = now + m.downtime
			proc, err = start(p) // what the controller had learned is lost too
		}
	}
	return r, err
}

// settle ends the calls that are answered or have timed out, and reports those that have grown old.
func (p *process) settle(now, patience time.Duration, r *result) {
	atStart := p.inFlight
	running := p.batches[:0]
	for _, b := range p.batches {
		e := adaptive.Event{Kind: adaptive.Finished, Latency: now - b.start, InFlight: atStart}
		switch age := now - b.start; {
		case age >= b.latency:
			e.Outcome, e.Latency = adaptive.Answered, b.latency
			if b.latency <= patience {
				r.ok += b.size
			} else {
				r.late += b.size
			}
		case age >= r.policy.timeout:
			e.Outcome = adaptive.Overloaded
			r.timedOut += b.size
		case !b.aged && p.decision.AgeAfter > 0 && age > p.decision.AgeAfter:
			e.Kind, b.aged = adaptive.Aged, true
		default:
			running = append(running, b)
			continue
		}
		for i := range b.size {
			e.Call = b.first + uint64(i)
			p.observe(now, e)
		}
		if e.Kind == adaptive.Aged {
			running = append(running, b)
		} else {
			p.inFlight -= b.size
		}
	}
	p.batches = running
}

// admit starts as many of the arrivals as the limit allows, and returns how many that was.
func (p *process) admit(now time.Duration, arrivals int, latency time.Duration) int {
	b := batch{start: now, latency: latency, first: p.lastCall + 1}
	for range arrivals {
		if p.inFlight >= p.decision.Limit {
			p.observe(now, adaptive.Event{Kind: adaptive.Blocked, InFlight: p.inFlight})
		}
		if p.inFlight < p.decision.Limit { // the controller may just have made room
			p.inFlight++
			p.lastCall++
			b.size++
			p.observe(now, adaptive.Event{Kind: adaptive.Started, Call: p.lastCall, InFlight: p.inFlight})
		}
	}
	if b.size > 0 {
		p.batches = append(p.batches, b)
	}
	return b.size
}

// epoch is fixed because the default controller times its probes by the wall clock.
var epoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

func (p *process) observe(now time.Duration, e adaptive.Event) {
	e.MeanHold = p.meanHold
	p.decision = p.controller.Observe(epoch.Add(now), e)
	if e.Outcome == adaptive.Answered {
		p.meanHold = cmp.Or(p.meanHold, e.Latency)
		p.meanHold += (e.Latency - p.meanHold) / 32
	}
}
