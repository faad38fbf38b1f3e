// Package keymap is a map of bounded size that evicts only values that nobody is using.
package keymap

import (
	"iter"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// sweep bounds the entries examined for one eviction, so that a miss costs the same at any size.
const sweep = 64

// evicted is the pin count of an entry that has left the map. No number of late pins lifts it to 0.
const evicted = math.MinInt64 / 2

// Map holds up to a fixed number of values. A value is pinned while in use; when the map is full,
// a new key replaces a value that is unpinned, idle and not recently used. Hits take no lock.
type Map[V any] struct {
	size int
	idle func(V) bool

	table atomic.Pointer[table[V]]

	mu   sync.Mutex
	ring []*Entry[V] // second-chance eviction order
	hand int
}

// Entry is a pinned value.
type Entry[V any] struct {
	Value V

	key  string
	next atomic.Pointer[Entry[V]] // in its bucket
	pins atomic.Int64
	used atomic.Bool
}

// New returns a map of at most size values. If idle is not nil, only values for which it returns
// true are evicted; it is called with the map's lock held.
func New[V any](size int, idle func(V) bool) *Map[V] {
	return &Map[V]{size: size, idle: idle}
}

// Pin returns the entry for key, or nil if there is none. The caller must Unpin it.
func (m *Map[V]) Pin(key string) *Entry[V] {
	if e := m.pin(key); e != nil {
		return e
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.pin(key)
}

// pin can miss an entry while the table grows, unless the lock is held.
func (m *Map[V]) pin(key string) *Entry[V] {
	e := m.table.Load().find(key)
	if e == nil || e.pins.Add(1) < 0 { // evicted since it was found
		return nil
	}
	if !e.used.Load() {
		e.used.Store(true)
	}
	return e
}

// PinOrCreate is Pin, but makes a missing value with create, which runs with the map's lock held.
// It returns nil if the map is full and no value could be evicted.
func (m *Map[V]) PinOrCreate(key string, create func(key string) V) *Entry[V] {
	if e := m.pin(key); e != nil {
		return e
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if e := m.pin(key); e != nil {
		return e
	}
	if len(m.ring) >= m.size && !m.evict() {
		return nil
	}
	// The key may be a slice of something large, such as a URL.
	e := &Entry[V]{key: strings.Clone(key)}
	e.Value = create(e.key)
	e.pins.Store(1)
	m.ring = append(m.ring, e)
	if last := len(m.ring) - 1; m.hand < last { // behind the hand, so that it is examined last
		m.ring[m.hand], m.ring[last] = e, m.ring[m.hand]
		m.hand++
	}
	if t := m.table.Load(); t.fits(len(m.ring)) {
		t.add(e)
	} else {
		m.table.Store(newTable(m.ring))
	}
	return e
}

// Unpin lets the entry be evicted once nobody else has it pinned.
func (e *Entry[V]) Unpin() { e.pins.Add(-1) }

// evict removes one entry and reports whether it could. Its second lap forgives recent use.
func (m *Map[V]) evict() bool {
	for step := range 2 * sweep {
		m.hand %= len(m.ring)
		e := m.ring[m.hand]
		recent := e.used.Swap(false) && step < sweep
		if !recent && e.pins.Load() == 0 && (m.idle == nil || m.idle(e.Value)) && e.pins.CompareAndSwap(0, evicted) {
			m.table.Load().remove(e)
			last := len(m.ring) - 1
			m.ring[m.hand], m.ring[last] = m.ring[last], nil
			m.ring = m.ring[:last]
			return true
		}
		m.hand++
	}
	return false
}

// All yields every key and value, in no order, without pinning them or holding the lock.
func (m *Map[V]) All() iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		m.mu.Lock()
		entries := slices.Clone(m.ring)
		m.mu.Unlock()
		for _, e := range entries {
			if !yield(e.key, e.Value) {
				return
			}
		}
	}
}
