package adaptive

import (
	"cmp"
	"time"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/list"
)

// A standing is how a permit that is out counts against the limit.
type standing uint8

const (
	counted standing = iota
	slow             // it was overtaken unanswered, and counts only as slowWork says
	excused
)

// permits accounts for the permits that are out, and for those cooling down after a refusal.
type permits struct {
	young      *Permit // the oldest counted permit that has not been checked for age
	unanswered *Permit // and for an excuse
	inFlight   int
	issued     uint64
	completed  uint64                         // returned after an answer
	overtaken  uint64                         // the latest Decision.Overtaken, which the limiter's copy may lag
	hold       average                        // of the time for which an answered call counts, less its pauses
	life       average                        // of the time for which a call with a usual answer keeps its permit
	shortest   time.Duration                  // life of an answered call since the last scout left, or 0
	out        [excused + 1]list.List[Permit] // by standing
	forgot     uint64                         // calls up to this one are from before a reset
	cooling    []clock.Instant                // when each comes free, roughly in order

	youngSince clock.Instant // no later than young's start, which lies in another processor's cache
	nextExcuse clock.Instant
	passing    passing

	flowing    int  // permits that are out after an answer
	work       int  // above 0 if most slow calls lately ended as work does: answered, and not very late
	atCapacity bool // as the decision says
}

// An average is the mean of about the last holdMemory durations.
type average struct {
	mean  time.Duration
	count time.Duration
}

func (a *average) add(d time.Duration) {
	if a.count == holdMemory {
		a.mean += (d - a.mean) / holdMemory // a constant divisor is several times faster
		return
	}
	a.count++
	a.mean += (d - a.mean) / a.count
}

// used is what counts against the limit, and held what counts against Config.Max.
func (s *permits) used() int {
	if s.atCapacity {
		return s.out[counted].Len() + len(s.cooling) + s.slowWork()
	}
	return s.out[counted].Len() + len(s.cooling)
}

func (s *permits) held() int { return s.inFlight + len(s.cooling) }

// slowWork is how many slow calls are likely to take the dependency's capacity.
func (s *permits) slowWork() int {
	if s.work > 0 {
		return s.out[slow].Len()
	}
	return 0
}

// returned is how many permits have stopped counting against the limit.
func (s *permits) returned() uint64 { return s.issued - uint64(s.used()-len(s.cooling)) }

// known reports whether the controller is still to hear of p.
func (s *permits) known(p *Permit) bool { return p.call > s.forgot && !p.dismissed }

func (s *permits) issue(now clock.Instant, p *Permit) {
	s.issued++
	s.inFlight++
	p.call, p.start, p.out = s.issued, now, true
	s.out[counted].Push(&p.node, p)
	if s.young == nil {
		s.young = p
	}
	if s.unanswered == nil {
		s.unanswered = p
	}
}

// flow notes that p has been answered, and stays out for what is to come.
func (s *permits) flow(p *Permit) {
	p.flowing = true
	s.flowing++
}

func (s *permits) unlink(p *Permit) {
	if s.young == p {
		s.young = p.node.Next()
	}
	if s.unanswered == p {
		s.unanswered = p.node.Next()
	}
	s.out[p.standing].Remove(&p.node)
}

func (s *permits) move(p *Permit, to standing) {
	s.unlink(p)
	p.standing = to
	s.out[to].Push(&p.node, p)
}

// vote notes whether a call that was excused unanswered turned out to be slow work.
func (s *permits) vote(work bool) {
	if work {
		s.work = min(s.work+1, mixMemory)
	} else {
		s.work = max(s.work-1, -mixMemory)
	}
}

// retire takes p back, and learns from how long it was held or starts its cooldown. It returns
// when the permit comes free.
func (s *permits) retire(now clock.Instant, p *Permit) clock.Instant {
	s.inFlight--
	p.out = false
	s.unlink(p)
	if p.outcome == Answered {
		s.completed++
	}
	if p.flowing {
		s.flowing--
	}
	if p.standing == slow {
		s.vote(p.outcome == Answered)
	}
	switch {
	case p.standing == excused || p.standing == slow && s.work <= 0:
	case p.outcome == Answered:
		life := now.Sub(p.start)
		s.shortest = max(1, min(life, cmp.Or(s.shortest, life)))
		if s.hold.add(p.unpaused(life)); p.usual {
			s.life.add(life)
		}
	case p.outcome == Overloaded && s.known(p):
		hold := s.hold.mean
		if s.hold.count == 0 {
			hold = s.oldest(now) // calls take at least this long
		}
		if until := p.start.Add(min(hold, maxCooldown)); until.After(now) {
			s.cooling = append(s.cooling, until)
			return until
		}
	}
	return now
}

// oldest is the age of the oldest permit that is out.
func (s *permits) oldest(now clock.Instant) (age time.Duration) {
	for of := range excused + 1 {
		if p := s.out[of].First(); p != nil {
			age = max(age, now.Sub(p.start))
		}
	}
	return age
}

// age returns the next permit that has been out for longer than after with no outcome, or nil.
func (s *permits) age(now clock.Instant, after time.Duration) *Permit {
	for s.young != nil && now.Sub(s.youngSince) > after {
		p := s.young
		if s.youngSince = p.start; now.Sub(p.start) <= after {
			break
		}
		s.young = p.node.Next()
		if p.stage == started && p.latency(now) > after {
			p.stage = aged
			return p
		}
	}
	return nil
}

func (s *permits) cool(now clock.Instant) {
	for len(s.cooling) > 0 && !now.Before(s.cooling[0]) {
		if s.cooling = s.cooling[1:]; len(s.cooling) == 0 {
			s.cooling = nil
		}
	}
}

// nextCooled is when a cooling permit next comes free, or zero.
func (s *permits) nextCooled() clock.Instant {
	if len(s.cooling) == 0 {
		return 0
	}
	return s.cooling[0]
}

func (s *permits) forget() { s.forgot, s.young, s.cooling = s.issued, nil, nil }
