package ratelimit

// sample is the number of keys examined to make room for one, so that a miss costs the same at any size.
const sample = 16

// slots is a hash table with linear probing, from a hash other than 0 to a state. Among a million
// keys a lookup is all cache misses: one here, where the built-in map has several.
type slots[S any] struct {
	all  []slot[S] // a power of two of them, at most three quarters used
	used int
}

type slot[S any] struct {
	hash  uint64
	state S
}

// probe returns the slot that holds hash, or the free one where it belongs.
func (s *slots[S]) probe(hash uint64) *slot[S] {
	for i, mask := hash, uint64(len(s.all)-1); ; i++ {
		if p := &s.all[i&mask]; p.hash == hash || p.hash == 0 {
			return p
		}
	}
}

// find returns the state for hash, or nil. It is valid until the next add or drop.
func (s *slots[S]) find(hash uint64) *S {
	if s.used > 0 {
		if p := s.probe(hash); p.hash == hash {
			return &p.state
		}
	}
	return nil
}

// add stores the state for a hash that has none.
func (s *slots[S]) add(hash uint64, state S) *S {
	if s.used++; 4*s.used > 3*len(s.all) {
		old := s.all
		s.all = make([]slot[S], max(2*len(old), 8))
		for _, o := range old {
			if o.hash != 0 {
				*s.probe(o.hash) = o
			}
		}
	}
	p := s.probe(hash)
	*p = slot[S]{hash, state}
	return &p.state
}

// dropNear removes one state that is spare, if it finds one among the first few after hash.
func (s *slots[S]) dropNear(hash uint64, spare func(*S) bool) bool {
	mask := uint64(len(s.all) - 1)
	for i, left := hash&mask, min(s.used, sample); left > 0; i = (i + 1) & mask {
		if s.all[i].hash == 0 {
			continue
		}
		if spare(&s.all[i].state) {
			s.drop(i)
			return true
		}
		left--
	}
	return false
}

// drop frees a slot, and moves back those after it that a probe would no longer reach.
func (s *slots[S]) drop(gap uint64) {
	mask := uint64(len(s.all) - 1)
	for i := (gap + 1) & mask; s.all[i].hash != 0; i = (i + 1) & mask {
		if fromHome := (i - s.all[i].hash) & mask; fromHome >= (i-gap)&mask {
			s.all[gap], gap = s.all[i], i
		}
	}
	s.all[gap] = slot[S]{}
	s.used--
}
