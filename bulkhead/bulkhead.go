// Package bulkhead puts a fixed cap on concurrent callers, so that one slow dependency cannot
// take all of a process's memory, connections or goroutines.
//
// The cap never moves. For a limit that follows the dependency's capacity, see package adaptive.
package bulkhead

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// ErrFull matches every refusal by a Bulkhead.
var ErrFull = errors.New("bulkhead: full")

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

// A Bulkhead hands out a fixed number of permits, in order of arrival. Most callers want
// [Bulkhead.Do]. It is safe for concurrent use.
type Bulkhead struct {
	// What every call writes comes first, to share one cache line.
	admitted atomic.Uint64
	released atomic.Uint64
	sem      semaphore.Weighted

	cfg     Config
	queued  atomic.Int64 // the semaphore neither reveals nor bounds its queue
	refused atomic.Uint64
}

// New returns a Bulkhead, or an error that names the field of cfg that is wrong.
func New(cfg Config) (*Bulkhead, error) {
	switch {
	case cfg.MaxConcurrent < 0:
		return nil, fmt.Errorf("bulkhead: Config.MaxConcurrent is %d, must be 0 or more", cfg.MaxConcurrent)
	case cfg.MaxWait < 0:
		return nil, fmt.Errorf("bulkhead: Config.MaxWait is %v, must be 0 or more", cfg.MaxWait)
	case cfg.MaxQueue < 0:
		return nil, fmt.Errorf("bulkhead: Config.MaxQueue is %d, must be 0 or more", cfg.MaxQueue)
	}
	cfg.MaxConcurrent = cmp.Or(cfg.MaxConcurrent, 10_000)
	cfg.MaxQueue = cmp.Or(cfg.MaxQueue, cfg.MaxConcurrent)
	return &Bulkhead{cfg: cfg, sem: *semaphore.NewWeighted(int64(cfg.MaxConcurrent))}, nil
}

// TryAcquire returns a permit if one is free and nobody is waiting for it, and otherwise [ErrFull].
func (b *Bulkhead) TryAcquire() (Permit, error) {
	if !b.sem.TryAcquire(1) {
		return b.refuse(ErrFull)
	}
	return b.admit()
}

// Acquire waits up to Config.MaxWait for a permit. The error matches [ErrFull] if none came or the
// queue is full, and is the context's cause if ctx ended first.
func (b *Bulkhead) Acquire(ctx context.Context) (Permit, error) {
	if b.cfg.MaxWait == 0 && ctx.Err() == nil {
		return b.TryAcquire()
	}
	return b.acquire(ctx, b.cfg.MaxWait)
}

// Wait is like [Bulkhead.Acquire] but waits until ctx ends. Config.MaxQueue still applies.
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

// acquire queues for a permit. A limit of 0 leaves the wait to ctx alone.
func (b *Bulkhead) acquire(ctx context.Context, limit time.Duration) (Permit, error) {
	if ctx.Err() != nil {
		return Permit{}, context.Cause(ctx)
	}
	if b.sem.TryAcquire(1) {
		return b.admit()
	}
	if !b.joinQueue() {
		return b.refuse(errQueueFull)
	}
	defer b.queued.Add(-1)

	waitCtx := ctx
	if limit > 0 {
		var cancel context.CancelFunc
		waitCtx, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
	}
	switch err := b.sem.Acquire(waitCtx, 1); {
	case err == nil:
		return b.admit()
	case ctx.Err() != nil:
		return Permit{}, context.Cause(ctx)
	default:
		return b.refuse(errWaitOver)
	}
}

// joinQueue never overshoots, so a caller who is turned away cannot cost another its place.
func (b *Bulkhead) joinQueue() bool {
	for {
		n := b.queued.Load()
		if n >= int64(b.cfg.MaxQueue) {
			return false
		}
		if b.queued.CompareAndSwap(n, n+1) {
			return true
		}
	}
}

func (b *Bulkhead) admit() (Permit, error) {
	b.admitted.Add(1)
	return Permit{b: b}, nil
}

func (b *Bulkhead) refuse(err error) (Permit, error) {
	b.refused.Add(1)
	return Permit{}, err
}

// A Permit is one place in a Bulkhead. It is a value so that it costs no allocation: keep it in one
// variable or field, and do not release a copy as well. The zero Permit holds nothing.
type Permit struct {
	b        *Bulkhead
	released uint32 // not an atomic.Bool, which vet would not let a caller move into a struct
}

// Release gives the place back. Only the first call acts, whichever goroutine makes it.
func (p *Permit) Release() {
	if p.b == nil || !atomic.CompareAndSwapUint32(&p.released, 0, 1) {
		return
	}
	p.b.released.Add(1)
	p.b.sem.Release(1)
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
		Limit:    b.cfg.MaxConcurrent,
		InFlight: int(admitted - released),
		Queued:   int(b.queued.Load()),
		Admitted: admitted,
		Refused:  b.refused.Load(),
	}
}
