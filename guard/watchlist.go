package guard

import (
	"sync"
	"time"

	"github.com/weir/weir/breaker"
)

// watchDelay is how late a permit can come back when a context ends on a short answer left open.
const watchDelay = 10 * time.Millisecond

// A watchlist puts off what a short answer needs only if it stays open: watching its context, and
// telling the stages that it has begun. It is a speed trick, which BenchmarkKeep measures.
type watchlist struct {
	shards sync.Pool // of *watchShard; a pool keeps each on one processor
}

type watchShard struct {
	mu      sync.Mutex
	answers []shortAnswer // nil while no timer is set
}

// A shortAnswer is an attempt, or the lender of one.
type shortAnswer interface {
	over() bool
	linger()
}

func (w *watchlist) add(a shortAnswer) {
	s, ok := w.shards.Get().(*watchShard)
	if !ok {
		s = new(watchShard)
	}
	s.add(a)
	w.shards.Put(s)
}

func (s *watchShard) add(a shortAnswer) {
	s.mu.Lock()
	if s.answers == nil {
		s.answers = make([]shortAnswer, 0, 8)
		time.AfterFunc(watchDelay, s.flush)
	}
	n := len(s.answers)
	for n > 0 && s.answers[n-1].over() {
		n--
	}
	s.answers = append(s.answers[:n], a)
	s.mu.Unlock()
}

func (s *watchShard) flush() {
	s.mu.Lock()
	answers := s.answers
	s.answers = nil
	s.mu.Unlock()
	for _, a := range answers {
		a.linger()
	}
}

func (a *Attempt) over() bool { return a.ended.Load() }

// linger does what was put off for an attempt, if it is still held.
func (a *Attempt) linger() {
	if a.over() {
		return
	}
	a.watchContext()
	if a.health == breaker.Success {
		a.breaker.Answered()
	}
	if a.limit != nil && !a.timing.Load() {
		a.limit.Report(a.outcome)
		a.limit.Resume()
	}
}
