package ratelimit

import (
	"hash/maphash"
	"math/bits"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxShards    = 64
	keysPerShard = 1024 // at least, so that every shard of a full table has keys to choose from
	sample       = 16   // keys examined to make room for one, so that a miss costs the same at any size
)

// A store is a table of any state.
type store interface {
	// take decides a request, or only looks if its cost is 0. A refusal counts only if it is final.
	take(key string, now time.Duration, cost int, final bool) Result
	stats() Stats
}

// A table holds the state of up to maxKeys keys.
//
// It knows a key by its 64-bit hash under a secret seed, so a long key takes no more room than a
// short one and no credential stays in memory. Two keys that collide would share an allowance.
type table[S any] struct {
	rule    rule[S]
	seed    maphash.Seed
	maxKeys int64
	shards  []shard[S]
	solo    shard[S] // the empty key, in its common state: a single limit needs no hash or map
	keys    atomic.Int64
}

type shard[S any] struct {
	mu  sync.Mutex
	now time.Duration // the latest time seen: callers read the clock before they get the lock

	allowed, denied, overflow uint64

	common  S // the allowance of all the keys for which there is no room
	scratch S // the state being decided on; a local variable would escape to the heap
	states  map[uint64]S

	_ [64]byte // keeps the next shard's lock off this one's cache line
}

func newTable[S any](r rule[S], maxKeys int) *table[S] {
	n := min(max(maxKeys/keysPerShard, 1), maxShards)
	return &table[S]{rule: r, seed: maphash.MakeSeed(), maxKeys: int64(maxKeys), shards: make([]shard[S], n)}
}

func (t *table[S]) take(key string, now time.Duration, cost int, final bool) (r Result) {
	sh, hash := &t.solo, uint64(0)
	if key != "" {
		hash = maphash.String(t.seed, key)
		i, _ := bits.Mul64(hash, uint64(len(t.shards)))
		sh = &t.shards[i]
	}
	sh.mu.Lock()
	sh.now = max(sh.now, now)
	if key == "" {
		r = t.rule.take(&sh.common, sh.now, cost)
	} else {
		r = t.takeKeyed(sh, hash, cost)
	}
	if r.Allowed && cost > 0 {
		sh.allowed++
	} else if final {
		sh.denied++
	}
	sh.mu.Unlock()
	return r
}

func (t *table[S]) takeKeyed(sh *shard[S], hash uint64, cost int) Result {
	state, known := sh.states[hash]
	if !known {
		// A new key may have been spending the common allowance until now, so it starts from
		// there. It needs room only to record what it spends.
		r := t.rule.take(&sh.common, sh.now, 0)
		if cost == 0 {
			return r
		}
		if cost > r.Remaining || !t.makeRoom(sh) {
			sh.overflow++
			return t.rule.take(&sh.common, sh.now, cost)
		}
		state = t.rule.clone(sh.common)
	}
	sh.scratch = state
	r := t.rule.take(&sh.scratch, sh.now, cost)
	if r.Allowed && cost > 0 {
		sh.states[hash] = sh.scratch
	}
	return r
}

// makeRoom finds a place for one more key in sh. It drops only keys that are fully rested, about
// which there is nothing to remember.
func (t *table[S]) makeRoom(sh *shard[S]) bool {
	for n := t.keys.Load(); n < t.maxKeys; n = t.keys.Load() {
		if t.keys.CompareAndSwap(n, n+1) {
			if sh.states == nil {
				sh.states = make(map[uint64]S)
			}
			return true
		}
	}
	seen := 0
	for hash, state := range sh.states { // from a random place
		sh.scratch = state
		if r := t.rule.take(&sh.scratch, sh.now, 0); r.Remaining == r.Limit {
			delete(sh.states, hash)
			return true
		}
		if seen++; seen == sample {
			break
		}
	}
	return false
}

func (t *table[S]) stats() Stats {
	s := Stats{Keys: int(t.keys.Load()), MaxKeys: int(t.maxKeys)}
	t.solo.addTo(&s)
	for i := range t.shards {
		t.shards[i].addTo(&s)
	}
	return s
}

func (sh *shard[S]) addTo(s *Stats) {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	s.Allowed += sh.allowed
	s.Denied += sh.denied
	s.Overflow += sh.overflow
}
