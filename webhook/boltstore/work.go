package boltstore

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/weir/weir/internal/backoff"
	"github.com/weir/weir/webhook"
)

// Work hands events to handle, one at a time and longest due first, until ctx ends, the store is
// closed, or the disk or the file fails; it returns that error. Run it in several goroutines to
// handle several events at once.
//
// An event is deleted when handle returns nil. After an error, a panic or a crash of the process it
// is handed over again, and after [Config.MaxAttempts] it is set aside. A crash can come just after
// handle succeeds, so handle must be idempotent. An error returned once ctx has ended does not use
// up an attempt.
func (s *Store) Work(ctx context.Context, handle func(context.Context, webhook.Event) error) error {
	if handle == nil { // or its panics would use up the attempts of every event
		return errors.New("boltstore: Work's function is nil, must handle an event")
	}
	for {
		e, err := s.next(ctx)
		if err != nil {
			return err
		}
		if err := s.attempt(ctx, e, handle); err != nil {
			return err
		}
	}
}

// next waits for an event to be due, and claims it.
func (s *Store) next(ctx context.Context) (entry, error) {
	for ctx.Err() == nil {
		e, changed, err := s.claim()
		if changed == nil || err != nil {
			return e, err
		}
		var due <-chan time.Time
		if !e.due.IsZero() {
			due = time.After(time.Until(e.due))
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-due:
		case <-s.db.broken:
		}
	}
	return entry{}, ctx.Err()
}

// claim finds the first entry that no worker has, and claims it if it is due. Otherwise it returns
// that entry, if any, and a channel that is closed at the next change.
func (s *Store) claim() (first entry, changed <-chan struct{}, err error) {
	// With the lock held, the snapshot is newer than the last write of any claim that has ended.
	s.mu.Lock()
	defer s.mu.Unlock()
	err = s.db.read(func(t tables) error {
		c := t.queue.Cursor()
		for key, value := c.First(); key != nil; key, value = c.Next() {
			if e, err := decodeQueued(key, value); err != nil || !s.claimed[e.key] {
				first = e
				return err
			}
		}
		return nil
	})
	if err != nil || first.due.IsZero() || first.due.After(time.Now()) {
		return first, s.changed, err
	}
	s.claimed[first.key] = true
	return first, nil, nil
}

// attempt hands over a claimed event and records the result. Its error is the store's, not handle's.
func (s *Store) attempt(ctx context.Context, e entry, handle func(context.Context, webhook.Event) error) error {
	defer s.note(func(*Stats) { delete(s.claimed, e.key) })

	event, err := s.load(e.key)
	switch {
	case errors.Is(err, errDamaged):
		e.cause = errDamaged.Error()
		return s.fail(e, event, true)
	case err != nil:
		return err
	case e.attempts >= s.cfg.MaxAttempts:
		return s.fail(e, event, true)
	}

	// The attempt is counted first, or an event that kills the process would do so for ever.
	before := e
	e.attempts++
	e.cause = "the process stopped while handling the event"
	if err := s.update(func(t tables) error { return t.enqueue(e) }, nil); err != nil {
		return err
	}
	switch err := protect(ctx, event, handle); {
	case err == nil:
		return s.update(func(t tables) error {
			return errors.Join(t.queue.Delete(e.queueKey()), s.retire(t, e))
		}, func(st *Stats) {
			st.Pending--
			st.Handled++
		})
	case ctx.Err() != nil:
		return s.update(func(t tables) error { return t.enqueue(before) }, nil)
	default:
		e.cause = fmt.Sprintf("%.4096s", err.Error())
		return s.fail(e, event, e.attempts >= s.cfg.MaxAttempts)
	}
}

func protect(ctx context.Context, e webhook.Event, handle func(context.Context, webhook.Event) error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return handle(ctx, e)
}

func (s *Store) load(key eventKey) (e webhook.Event, err error) {
	err = s.db.read(func(t tables) error {
		e, err = decodeEvent(t.events.Get(key[:]))
		return err
	})
	return e, err
}

// update commits a change whatever becomes of the worker's context. count may be nil.
func (s *Store) update(apply func(tables) error, count func(*Stats)) error {
	return s.writer.write(context.Background(), apply, func() {
		if count != nil {
			s.note(count)
		}
	})
}

// fail moves a queued event to a later time, or aside.
func (s *Store) fail(e entry, event webhook.Event, setAside bool) error {
	err := s.update(func(t tables) error {
		if err := t.queue.Delete(e.queueKey()); err != nil {
			return err
		}
		if setAside {
			return t.aside.Put(e.key[:], e.value())
		}
		e.due = time.Now().Add(backoff.Nth(e.attempts, s.cfg.Backoff, s.cfg.MaxBackoff))
		return t.enqueue(e)
	}, func(st *Stats) {
		st.Failures++
		if setAside {
			st.Pending--
			st.SetAside++
		}
	})
	if err == nil && s.cfg.OnFailure != nil {
		s.cfg.OnFailure(Failure{Event: event, Attempts: e.attempts, Cause: e.cause, SetAside: setAside})
	}
	return err
}

// retire deletes an event and starts the retention of its id. It also forgets a few old ids: more
// than the one it adds, so that a backlog shrinks without a background task or a long transaction.
func (s *Store) retire(t tables, e entry) error {
	const maxForgotten = 16
	now := time.Now()
	newest, err := t.handled.NextSequence()
	if err != nil {
		return err
	}
	if err := errors.Join(t.events.Delete(e.key[:]), t.handled.Put(number(newest), append(encodeTime(now), e.id...))); err != nil {
		return err
	}
	for range maxForgotten {
		key, value := t.handled.Cursor().First()
		if len(key) != 8 || len(value) < 8 {
			return errDamaged
		}
		kept := newest - binary.BigEndian.Uint64(key) + 1
		if kept == 1 || (kept <= uint64(s.cfg.MaxIDs) && now.Sub(decodeTime(value)) < s.cfg.Retention) {
			break
		}
		if err := errors.Join(t.ids.Delete(value[8:]), t.handled.Delete(key)); err != nil {
			return err
		}
	}
	return nil
}
