// Package boltstore keeps webhook events in one local file, on go.etcd.io/bbolt.
//
// A [Store] is both the [webhook.Store] of any number of routes and the queue behind them.
// [Store.Put] returns once the event is on disk, and [Store.Work] hands each event to the
// application at least once. One process at a time can have the file open.
package boltstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weir/weir/webhook"
)

// ErrClosed is returned by a store that has been closed.
var ErrClosed = errors.New("boltstore: closed")

// Config holds a store's settings. The zero value works. None is kept in the file, so they may
// change from one Open to the next.
type Config struct {
	// Retention is how long the id of a handled event is kept, to recognise a redelivery.
	// Default: 7 days, about twice the longest retry schedule of the known senders.
	Retention time.Duration
	// MaxIDs is how many ids of handled events are kept; beyond it the oldest are forgotten early.
	// Default: 10,000,000.
	MaxIDs int

	// MaxAttempts is how often an event is handed over before it is set aside. Default: 20, which
	// the default backoff spreads over about 100 minutes.
	MaxAttempts int
	// Backoff is the wait after an event's first failure; it doubles with each further one.
	// Default: 1 second.
	Backoff time.Duration
	// MaxBackoff caps that wait. Default: 10 minutes.
	MaxBackoff time.Duration

	// OnFailure hears of each failed attempt once it is recorded. It runs outside locks.
	OnFailure func(Failure)
}

func (c Config) withDefaults() (Config, error) {
	c.Retention = cmp.Or(c.Retention, 7*24*time.Hour)
	c.MaxIDs = cmp.Or(c.MaxIDs, 10_000_000)
	c.MaxAttempts = cmp.Or(c.MaxAttempts, 20)
	c.Backoff = cmp.Or(c.Backoff, time.Second)
	c.MaxBackoff = cmp.Or(c.MaxBackoff, 10*time.Minute)
	switch {
	case c.Retention < 0:
		return c, fmt.Errorf("boltstore: Config.Retention is %v, must not be negative", c.Retention)
	case c.MaxIDs < 0:
		return c, fmt.Errorf("boltstore: Config.MaxIDs is %d, must not be negative", c.MaxIDs)
	case c.MaxAttempts < 0:
		return c, fmt.Errorf("boltstore: Config.MaxAttempts is %d, must not be negative", c.MaxAttempts)
	case c.Backoff < 0:
		return c, fmt.Errorf("boltstore: Config.Backoff is %v, must not be negative", c.Backoff)
	case c.MaxBackoff < c.Backoff:
		return c, fmt.Errorf("boltstore: Config.MaxBackoff is %v, must be at least Backoff (%v)", c.MaxBackoff, c.Backoff)
	}
	return c, nil
}

// Store is a durable queue of events that drops duplicates. It is safe for concurrent use, and
// does no work in the background.
type Store struct {
	cfg    Config
	db     *database
	writer *writer

	mu      sync.Mutex
	claimed map[eventKey]bool // events that a worker has now
	changed chan struct{}     // closed and replaced to wake idle workers
	stats   Stats
}

// Open opens the store at path. A missing or empty file becomes a new store. A file that is
// damaged, belongs to another program or was written in a newer format is left as it is, and the
// error matches [ErrFormat].
func Open(path string, cfg Config) (*Store, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, err
	}
	file, stats, err := openFile(path)
	if err != nil {
		return nil, fmt.Errorf("boltstore: opening %s: %w", path, err)
	}
	db := newDatabase(file)
	return &Store{
		cfg: cfg, db: db, writer: newWriter(db), stats: stats,
		claimed: make(map[eventKey]bool), changed: make(chan struct{}),
	}, nil
}

// Close waits for the commit in progress and releases the file. An event that a worker has at that
// moment is handed over again after the next Open. If damaged pages have stopped the store, Close
// returns that error, and the file may stay locked until the process ends.
func (s *Store) Close() error {
	defer s.note(func(*Stats) {}) // idle workers wake to find the store closed
	return s.db.close()
}

// Put implements [webhook.Store]. Concurrent calls share one commit. If ctx ends first, the event
// may or may not be stored. A redelivery takes the place of a record that is damaged.
func (s *Store) Put(ctx context.Context, e webhook.Event) error {
	if e.ID == "" {
		return errors.New("boltstore: Event.ID is empty, must identify the event")
	}
	id, record := idKey(e.Source, e.ID), encodeEvent(e)
	var did Stats
	err := s.writer.write(ctx, func(t tables) (err error) {
		did, err = t.put(id, record)
		return err
	}, func() {
		s.note(func(st *Stats) {
			st.Pending += did.Pending
			st.SetAside += did.SetAside
			st.Stored += did.Stored
			st.Duplicates += did.Duplicates
		})
	})
	if err == nil && did.Duplicates > 0 {
		return webhook.ErrDuplicate
	}
	return err
}

// put stores a record unless its event is already safe, and returns the change to the stats.
func (t tables) put(id, record []byte) (Stats, error) {
	known := t.ids.Get(id)
	if known == nil {
		seq, err := t.events.NextSequence()
		if err != nil {
			return Stats{}, err
		}
		key := eventKey(number(seq))
		return Stats{Stored: 1, Pending: 1},
			errors.Join(t.events.Put(key[:], record), t.ids.Put(id, key[:]), t.enqueue(entry{key: key, id: id, due: time.Now()}))
	}
	old, aside := t.events.Get(known), t.aside.Get(known)
	if handled := old == nil && aside == nil; handled || intact(old) {
		return Stats{Duplicates: 1}, nil
	}
	// To acknowledge this copy as a duplicate would lose the event.
	e, err := decodeEntry(known, aside)
	if err != nil { // not set aside, so it still has its place in the queue
		return Stats{Stored: 1}, t.events.Put(known, record)
	}
	return Stats{Stored: 1, Pending: 1, SetAside: -1},
		errors.Join(t.events.Put(e.key[:], record), t.aside.Delete(e.key[:]), t.enqueue(entry{key: e.key, id: id, due: time.Now()}))
}

// Stats is a snapshot of a [Store].
type Stats struct {
	Pending  int // events that wait or are being handled now
	SetAside int // events that are set aside now

	// Counts since Open.
	Stored     uint64 // new events
	Duplicates uint64 // events that the store already had
	Handled    uint64 // attempts that succeeded
	Failures   uint64 // attempts that failed
	Commits    uint64 // transactions, each shared by all the writes that were waiting
}

// Stats returns the store's state and counts.
func (s *Store) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := s.stats
	stats.Commits = s.writer.commits.Load()
	return stats
}

// note records a committed change and wakes the idle workers.
func (s *Store) note(change func(*Stats)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.stats)
	close(s.changed)
	s.changed = make(chan struct{})
}
