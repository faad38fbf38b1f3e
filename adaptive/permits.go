package adaptive

import "time"

const (
	holdMemory  = 64 // calls in the mean hold time
	maxCooldown = 5 * time.Second
)

// permits accounts for the permits that are out, and for those cooling down after a refusal.
type permits struct {
	out      list[Permit]
	young    *node[Permit] // the oldest permit that has not been checked for age
	inFlight int
	issued   uint64
	meanHold time.Duration
	holds    int
	forgot   uint64      // calls up to this one are from before a reset
	cooling  []time.Time // when each comes free, roughly in order

	youngSince time.Time // no later than young's start, which lies in another processor's cache
}

func (s *permits) used() int { return s.inFlight + len(s.cooling) }

func (s *permits) known(p *Permit) bool { return p.call > s.forgot }

func (s *permits) issue(now time.Time, p *Permit) {
	s.issued++
	s.inFlight++
	p.call, p.start, p.out = s.issued, now, true
	s.out.push(&p.node, p)
	if s.young == nil {
		s.young = &p.node
	}
}

// retire takes p back, and learns from how long it was held or starts its cooldown.
func (s *permits) retire(now time.Time, p *Permit) {
	if s.young == &p.node {
		s.young = p.node.newer
	}
	s.out.remove(&p.node)
	s.inFlight--
	p.out = false
	switch {
	case p.outcome == Answered:
		if change := p.latency(now) - s.meanHold; s.holds == holdMemory {
			s.meanHold += change / holdMemory
		} else {
			s.holds++
			s.meanHold += change / time.Duration(s.holds)
		}
	case p.outcome == Overloaded && s.known(p):
		hold := s.meanHold
		if s.holds == 0 {
			hold = s.oldest(now) // calls take at least this long
		}
		if until := p.start.Add(min(hold, maxCooldown)); until.After(now) {
			s.cooling = append(s.cooling, until)
		}
	}
}

// oldest is the age of the oldest permit that is out.
func (s *permits) oldest(now time.Time) time.Duration {
	if s.out.oldest == nil {
		return 0
	}
	return max(0, now.Sub(s.out.oldest.value.start))
}

// age returns the next permit that has been out for longer than after with no outcome, or nil.
func (s *permits) age(now time.Time, after time.Duration) *Permit {
	for s.young != nil && now.Sub(s.youngSince) > after {
		p := s.young.value
		if s.youngSince = p.start; now.Sub(p.start) <= after {
			break
		}
		s.young = s.young.newer
		if p.stage == started && p.latency(now) > after {
			p.stage = aged
			return p
		}
	}
	return nil
}

func (s *permits) cool(now time.Time) {
	for len(s.cooling) > 0 && !now.Before(s.cooling[0]) {
		if s.cooling = s.cooling[1:]; len(s.cooling) == 0 {
			s.cooling = nil
		}
	}
}

// nextCooled is when a cooling permit next comes free, or zero.
func (s *permits) nextCooled() time.Time {
	if len(s.cooling) == 0 {
		return time.Time{}
	}
	return s.cooling[0]
}

func (s *permits) forget() { s.forgot, s.young, s.cooling = s.issued, nil, nil }
