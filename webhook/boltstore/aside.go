package boltstore

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/weir/weir/webhook"
)

// ErrNotSetAside means that no event with the given source and id is set aside.
var ErrNotSetAside = errors.New("boltstore: no such event is set aside")

// Failure describes an event that could not be handled.
type Failure struct {
	// Event is the zero value if its record is damaged. See [Store.DiscardDamaged].
	Event webhook.Event
	// Attempts is how often the event has been handed over.
	Attempts int
	// Cause is the text of the last error.
	Cause string
	// SetAside reports that the event is not tried again until [Store.Requeue].
	SetAside bool
}

// SetAside yields the events that are set aside, in order of arrival, and stops after an error.
// The loop's body may call any method of the store.
func (s *Store) SetAside() iter.Seq2[Failure, error] {
	return func(yield func(Failure, error) bool) {
		// One transaction for each event: a write made inside a read can deadlock bbolt.
		for from := []byte{}; ; {
			var f Failure
			err := s.db.read(func(t tables) error {
				key, value := t.aside.Cursor().Seek(from)
				if key == nil {
					return nil
				}
				e, err := decodeEntry(key, value)
				event, _ := decodeEvent(t.events.Get(key)) // damage must not hide the events after it
				f = Failure{Event: event, Attempts: e.attempts, Cause: e.cause, SetAside: true}
				from = slices.Concat(key, []byte{0})
				return err
			})
			if err != nil {
				yield(Failure{}, err)
				return
			}
			if !f.SetAside || !yield(f, nil) {
				return
			}
		}
	}
}

// Requeue gives an event that was set aside a fresh round of attempts.
func (s *Store) Requeue(source, id string) error {
	return s.takeAside(source, id, 1, func(t tables, e entry) error {
		return t.enqueue(entry{key: e.key, id: e.id, due: time.Now()})
	})
}

// Discard deletes an event that was set aside. Its id is kept like that of a handled event.
func (s *Store) Discard(source, id string) error {
	return s.takeAside(source, id, 0, s.retire)
}

// DiscardDamaged deletes the set-aside events whose records are damaged, which Discard cannot name,
// and returns their number. Their ids are forgotten, so a redelivery is stored as a new event.
func (s *Store) DiscardDamaged() (int, error) {
	var damaged []entry
	err := s.update(func(t tables) error {
		err := t.aside.ForEach(func(key, value []byte) error {
			if intact(t.events.Get(key)) {
				return nil
			}
			e, err := decodeEntry(key, value)
			damaged = append(damaged, e)
			return err
		})
		if err != nil {
			return err
		}
		for _, e := range damaged { // a bucket must not change during ForEach
			if err := errors.Join(t.aside.Delete(e.key[:]), t.events.Delete(e.key[:]), t.ids.Delete(e.id)); err != nil {
				return err
			}
		}
		return nil
	}, func(st *Stats) { st.SetAside -= len(damaged) })
	if err != nil {
		return 0, err
	}
	return len(damaged), nil
}

// takeAside removes an event's entry from those set aside and passes it to then, which adds queued
// events to the queue.
func (s *Store) takeAside(source, id string, queued int, then func(tables, entry) error) error {
	var found bool
	err := s.update(func(t tables) error {
		key := t.ids.Get(idKey(source, id))
		e, err := decodeEntry(key, t.aside.Get(key))
		if found = err == nil; !found {
			return nil
		}
		return errors.Join(t.aside.Delete(e.key[:]), then(t, e))
	}, func(st *Stats) {
		if found {
			st.SetAside--
			st.Pending += queued
		}
	})
	if err == nil && !found {
		return fmt.Errorf("%w: source %q, id %q", ErrNotSetAside, source, id)
	}
	return err
}
