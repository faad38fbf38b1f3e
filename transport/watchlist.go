package transport

import (
	"sync"
	"time"

	"github.com/weir/weir/breaker"
)

const (
	// watchDelay is how late a permit can come back when a context ends on a short body left open.
	watchDelay = 10 * time.Millisecond

	shortBody = 64 << 10
)

// endsSoon reports whether a is a success whose body is likely to be done with within watchDelay.
// The stages then hear of its headers and its end together, which saves a turn at their locks.
func (c *call) endsSoon(a *attempt) bool {
	return a.Verdict == Success && a.Response != nil &&
		a.Response.ContentLength >= 0 && a.Response.ContentLength <= shortBody && c.ctx.Done() != nil
}

// A watchlist puts off what a body of known length needs only if it stays open: watching its
// context, which would be a fifth of the cost of a call, and reporting its headers.
type watchlist struct {
	shards sync.Pool // of *watchShard; a pool keeps each on one processor
}

type watchShard struct {
	mu     sync.Mutex
	leases []*lease // nil while no timer is set
}

func (w *watchlist) add(l *lease) {
	s, ok := w.shards.Get().(*watchShard)
	if !ok {
		s = new(watchShard)
	}
	s.add(l)
	w.shards.Put(s)
}

func (s *watchShard) add(l *lease) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.leases == nil {
		s.leases = make([]*lease, 0, 8)
		time.AfterFunc(watchDelay, s.flush)
	}
	n := len(s.leases)
	for n > 0 && s.leases[n-1].finished.Load() {
		n--
	}
	s.leases = append(s.leases[:n], l)
}

func (s *watchShard) flush() {
	s.mu.Lock()
	leases := s.leases
	s.leases = nil
	s.mu.Unlock()
	for _, l := range leases {
		l.linger()
	}
}

// linger does what was put off for a lease, if it is still held.
func (l *lease) linger() {
	if l.finished.Load() {
		return
	}
	l.watchContext()
	if l.health == breaker.Success {
		l.pass.Answered()
	}
	if l.permit != nil && !l.timesBody {
		l.permit.Report(l.outcome)
		l.permit.Resume()
	}
}
