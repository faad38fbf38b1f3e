package keymap

import (
	"hash/maphash"
	"math/bits"
	"sync/atomic"
)

// table is a chained hash table with one writer at a time and lock-free readers. A sync.Map would
// do the same at three times the cost of a lookup, which every call pays. A nil table is empty.
type table[V any] struct{ buckets []atomic.Pointer[Entry[V]] }

var seed = maphash.MakeSeed()

// newTable links entries into a new table. Readers of the old one may then miss, but never loop:
// an entry only ever points to one that was added before it.
func newTable[V any](entries []*Entry[V]) *table[V] {
	t := &table[V]{make([]atomic.Pointer[Entry[V]], 1<<bits.Len(uint(len(entries))))}
	for _, e := range entries {
		e.next.Store(nil)
	}
	for _, e := range entries {
		t.add(e)
	}
	return t
}

func (t *table[V]) fits(entries int) bool { return t != nil && entries <= len(t.buckets) }

func (t *table[V]) bucket(key string) *atomic.Pointer[Entry[V]] {
	return &t.buckets[maphash.String(seed, key)&uint64(len(t.buckets)-1)]
}

func (t *table[V]) find(key string) *Entry[V] {
	if t == nil {
		return nil
	}
	e := t.bucket(key).Load()
	for e != nil && e.key != key {
		e = e.next.Load()
	}
	return e
}

func (t *table[V]) add(e *Entry[V]) {
	head := t.bucket(e.key)
	e.next.Store(head.Load())
	head.Store(e)
}

func (t *table[V]) remove(e *Entry[V]) {
	link := t.bucket(e.key)
	for link.Load() != e {
		link = &link.Load().next
	}
	link.Store(e.next.Load())
}
