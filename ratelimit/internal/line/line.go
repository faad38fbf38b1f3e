// Package line turns a limiter that only answers yes or no into one that can be waited for.
//
// The callers who wait for one key stand in line, and only those at the front ask the limiter.
// Nothing is reserved, so a caller who gives up has spent nothing and delays nobody.
package line

import (
	"container/list"
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Answer is what the limiter said.
type Answer struct {
	Allowed    bool
	Remaining  int
	RetryAfter time.Duration
}

// Lines holds a line for each key that has waiters. Set its fields before the first Wait.
type Lines struct {
	// Burst is the most units that the limiter admits at once.
	Burst int
	// Spacing is the least time in which the limiter admits n more units, counted from the
	// admission of a request that had to wait.
	Spacing func(n int) time.Duration
	// TooLate is the error of a caller whose deadline would pass before its turn.
	TooLate error

	waiting atomic.Int64
	mu      sync.Mutex
	lines   map[string]*line
}

type line struct {
	queue  list.List // of *waiter: those not yet called to the front
	queued int       // their cost
	called int       // the cost of those at the front
	due    time.Time // when one at the front was told to ask again
}

type waiter struct {
	cost  int
	place *list.Element // nil once called
	call  chan struct{}
}

// Queued returns the number of callers in line.
func (ls *Lines) Queued() int { return int(ls.waiting.Load()) }

// Wait calls ask, in the caller's turn, until it allows or fails. With TooLate comes the least
// time that the caller would have had to wait.
func (ls *Lines) Wait(ctx context.Context, key string, cost int, ask func() (Answer, error)) (time.Duration, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	if !ls.occupied(key) {
		a, err := ask()
		if err != nil || a.Allowed {
			return 0, err
		}
		if TooLate(ctx, a.RetryAfter) {
			return a.RetryAfter, ls.TooLate
		}
	}

	w := &waiter{cost: cost, call: make(chan struct{})}
	l, least := ls.join(ctx, key, w)
	if l == nil {
		return least, ls.TooLate
	}
	remaining := 0
	defer func() { ls.leave(key, l, w, remaining) }()

	select {
	case <-w.call:
	case <-ctx.Done():
	}
	for ctx.Err() == nil {
		a, err := ask()
		if err != nil || a.Allowed {
			remaining = a.Remaining
			return 0, err
		}
		if TooLate(ctx, a.RetryAfter) {
			return a.RetryAfter, ls.TooLate
		}
		ls.mu.Lock()
		l.due = time.Now().Add(a.RetryAfter)
		ls.mu.Unlock()
		if err := Sleep(ctx, a.RetryAfter); err != nil {
			return 0, err
		}
	}
	return 0, ctx.Err()
}

func (ls *Lines) occupied(key string) bool {
	if ls.waiting.Load() == 0 {
		return false
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return ls.lines[key] != nil
}

// join puts w in the key's line. If the line is too long for the deadline it returns nil and the
// least wait.
func (ls *Lines) join(ctx context.Context, key string, w *waiter) (*line, time.Duration) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.lines[key]
	if l == nil {
		if ls.lines == nil {
			ls.lines = make(map[string]*line)
		}
		l = new(line)
		ls.lines[key] = l
	} else if least := ls.leastWait(l, w.cost); TooLate(ctx, least) {
		return nil, least
	}
	ls.waiting.Add(1)
	w.place = l.queue.PushBack(w)
	l.queued += w.cost
	l.advance(0)
	return l, 0
}

func (ls *Lines) leastWait(l *line, cost int) time.Duration {
	if front := time.Until(l.due); front > 0 {
		return front + ls.Spacing(l.queued+cost)
	}
	// The front has not been refused, so a whole burst may be there for the taking.
	return ls.Spacing(max(0, l.queued+cost-ls.Burst))
}

func (ls *Lines) leave(key string, l *line, w *waiter, remaining int) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.waiting.Add(-1)
	if w.place != nil {
		l.queue.Remove(w.place)
		l.queued -= w.cost
	} else {
		l.called -= w.cost
		l.due = time.Time{}
	}
	l.advance(remaining)
	if l.called == 0 {
		delete(ls.lines, key)
	}
}

// advance keeps one waiter at the front, and as many more as there are units for: one at a time
// would hold a remote limiter to one admission a round trip.
func (l *line) advance(remaining int) {
	for l.queue.Len() > 0 {
		w := l.queue.Front().Value.(*waiter)
		if l.called > 0 && l.called+w.cost > remaining {
			return
		}
		l.queue.Remove(w.place)
		w.place = nil
		l.queued -= w.cost
		l.called += w.cost
		close(w.call)
	}
}

// TooLate reports whether a wait would last until the context's deadline.
func TooLate(ctx context.Context, wait time.Duration) bool {
	deadline, ok := ctx.Deadline()
	return ok && wait > 0 && wait >= time.Until(deadline)
}

// Sleep waits for d, or returns the context's error if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return nil
	}
	t := time.NewTimer(d)
	defer t.Stop()
	select {
	case <-t.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
