// Package bulkhead puts a fixed cap on concurrent callers, so that one slow dependency cannot
// take all of a process's memory, connections or goroutines.
//
// The cap never moves. For a limit that follows the dependency's capacity, see package adaptive.
package bulkhead

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/bridge"
	"github.com/weir/weir/internal/check"
	"github.com/weir/weir/internal/line"
	"github.com/weir/weir/internal/refusal"
)

// ErrFull matches every refusal by a Bulkhead.
var ErrFull = refusal.New("bulkhead: full")

var (
	errQueueFull = fmt.Errorf("%w, and so is its queue", ErrFull)
	errWaitOver  = fmt.Errorf("%w for all of MaxWait", ErrFull)
)

// Config sets up a Bulkhead. The zero value admits 10,000 callers and refuses the next at once.
type Config struct {
	_ [0]func() // not comparable, so that it can gain a hook

	// MaxConcurrent is how many permits can be out at a time. The default is 10,000.
	MaxConcurrent int

	// MaxWait is how long Acquire and Do wait for a permit. By default they do not wait.
	MaxWait time.Duration

	// MaxQueue is how many callers can wait at a time, in Acquire, Do and Wait together.
	// The default is MaxConcurrent.
	MaxQueue int
}

// A Bulkhead hands out a fixed number of permits. Callers that wait for one are served by priority,
// then tenant by tenant, then in order of arrival. Most callers want [Bulkhead.Do]. It is safe for
// concurrent use.
type Bulkhead struct {
	// The permits out are admitted less released. While nobody waits, a call takes no lock.
	admitted atomic.Uint64
	released atomic.Uint64
	queued   atomic.Int64 // the line's length
	cfg      atomic.Pointer[Config]
	refused  atomic.Uint64

	mu   sync.Mutex
	line line.Line[struct{}]
}

type waiter = line.Waiter[struct{}]

// New returns a Bulkhead, or an error that names the field of cfg that is wrong.
func New(cfg Config) (*Bulkhead, error) {
	b := new(Bulkhead)
	if err := b.Reconfigure(cfg); err != nil {
		return nil, err
	}
	return b, nil
}

// Reconfigure replaces the settings, or returns the error that [New] would and changes nothing.
// Permits that are out still count, so a lower cap takes hold as they come back. Callers that are
// waiting keep their places and their wait limits.
func (b *Bulkhead) Reconfigure(cfg Config) error {
	if err := check.First("bulkhead: Config.",
		check.NotNegative("MaxConcurrent", cfg.MaxConcurrent),
		check.NotNegative("MaxWait", cfg.MaxWait),
		check.NotNegative("MaxQueue", cfg.MaxQueue),
	); err != nil {
		return err
	}
	cfg.MaxConcurrent = cmp.Or(cfg.MaxConcurrent, 10_000)
	cfg.MaxQueue = cmp.Or(cfg.MaxQueue, cfg.MaxConcurrent)
	b.cfg.Store(&cfg)
	b.serveWaiters()
	return nil
}

// TryAcquire returns a permit if one is free and nobody is waiting for it, and otherwise [ErrFull].
func (b *Bulkhead) TryAcquire() (Permit, error) {
	if b.queued.Load() == 0 && b.take() {
		return Permit{b: b}, nil
	}
	return b.refuse(ErrFull)
}

// Acquire waits up to Config.MaxWait for a permit. The error matches [ErrFull] if none came or the
// line is full, and is the context's cause if ctx ended first. A full line makes room for a higher
// priority or a quieter tenant, by refusing a caller that was waiting.
func (b *Bulkhead) Acquire(ctx context.Context) (Permit, error) {
	limit := b.cfg.Load().MaxWait
	if limit == 0 && ctx.Err() == nil {
		return b.TryAcquire()
	}
	return b.acquire(ctx, limit)
}

// Wait is like [Bulkhead.Acquire] but waits until ctx ends. Config.MaxQueue still applies on
// arrival, but a caller that has a place keeps it.
func (b *Bulkhead) Wait(ctx context.Context) (Permit, error) {
	return b.acquire(ctx, 0)
}

// Do runs fn under a permit from [Bulkhead.Acquire]. The permit comes back even if fn panics.
func (b *Bulkhead) Do(ctx context.Context, fn func(context.Context) error) error {
	p, err := b.Acquire(ctx)
	if err != nil {
		return err
	}
	defer p.Release()
	return fn(ctx)
}

// take counts one more permit as out, if the cap allows.
func (b *Bulkhead) take() bool {
	for {
		n := b.admitted.Load()
		if int64(n-b.released.Load()) >= int64(b.cfg.Load().MaxConcurrent) {
			return false
		}
		if b.admitted.CompareAndSwap(n, n+1) {
			return true
		}
	}
}

// acquire waits in line if it must. A wait limit of 0 leaves the wait to ctx alone.
func (b *Bulkhead) acquire(ctx context.Context, limit time.Duration) (Permit, error) {
	if ctx.Err() != nil {
		return Permit{}, context.Cause(ctx)
	}
	if b.queued.Load() == 0 && b.take() {
		return Permit{b: b}, nil
	}
	w := line.NewWaiter(ctx, struct{}{})
	w.Patient = limit == 0
	b.join(w)
	why := errQueueFull
	if !w.Await(ctx, limit) {
		b.leave(w)
		why = errWaitOver
	}
	switch {
	case ctx.Err() != nil:
		if w.Served() {
			b.release()
		}
		return Permit{}, context.Cause(ctx)
	case w.Served():
		return Permit{b: b}, nil
	default:
		return b.refuse(why)
	}
}

func (b *Bulkhead) join(w *waiter) {
	b.mu.Lock()
	defer b.unlock()
	b.line.Push(w)
	// Either a release sees that someone waits, or serve sees the release.
	b.queued.CompareAndSwap(0, 1)
	b.serve()
	if w.Waiting() && b.line.Len() > b.cfg.Load().MaxQueue {
		b.line.Remove(b.line.Displaced(w))
	}
}

func (b *Bulkhead) leave(w *waiter) {
	b.mu.Lock()
	defer b.unlock()
	if w.Waiting() {
		b.line.Remove(w)
	}
}

func (b *Bulkhead) release() {
	if b.released.Add(1); b.queued.Load() > 0 {
		b.serveWaiters()
	}
}

func (b *Bulkhead) serveWaiters() {
	b.mu.Lock()
	defer b.unlock()
	b.serve()
}

// serve gives the free permits to waiters. It needs b.mu.
func (b *Bulkhead) serve() {
	for b.line.Len() > 0 && b.take() {
		b.line.Serve(b.line.Next(false))
	}
}

func (b *Bulkhead) unlock() {
	b.queued.Store(int64(b.line.Len()))
	b.mu.Unlock()
}

func (b *Bulkhead) refuse(err error) (Permit, error) {
	b.refused.Add(1)
	return Permit{}, err
}

// A Permit lets one caller into a Bulkhead. It is a value so that it costs no allocation: keep it in one
// variable or field, and do not release a copy as well. The zero Permit holds nothing.
type Permit struct {
	b        *Bulkhead
	released uint32 // not an atomic.Bool, which vet would not let a caller move into a struct
}

// Release gives the permit back. Only the first call acts, whichever goroutine makes it.
func (p *Permit) Release() {
	if p.b == nil || !atomic.CompareAndSwapUint32(&p.released, 0, 1) {
		return
	}
	p.b.release()
}

// For guard, where no other goroutine knows of the permit.
func init() {
	bridge.Offer(func(p *Permit) {
		if p.b != nil && p.released == 0 {
			p.released = 1
			p.b.release()
		}
	})
}

// Stats is a snapshot of a Bulkhead.
type Stats struct {
	Limit    int // Config.MaxConcurrent
	InFlight int // permits out now
	Queued   int // callers waiting now

	Admitted uint64 // permits ever given
	Refused  uint64 // callers ever turned away with ErrFull
}

// Stats returns the current counts.
func (b *Bulkhead) Stats() Stats {
	admitted := b.admitted.Load()
	released := min(b.released.Load(), admitted) // read second, so InFlight never passes the limit
	return Stats{
		Limit:    b.cfg.Load().MaxConcurrent,
		InFlight: int(admitted - released),
		Queued:   int(b.queued.Load()),
		Admitted: admitted,
		Refused:  b.refused.Load(),
	}
}
