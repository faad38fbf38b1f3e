package guard

import (
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/bulkhead"
)

// bulkheads cap the calls inside a dependency. Low calls, and those of a route that is set apart,
// pass a smaller one first, so that a large batch or a route that hangs cannot lock the rest out.
type bulkheads struct {
	all *bulkhead.Bulkhead
	low lazy[bulkhead.Bulkhead]
}

func (b *bulkheads) init(cfg bulkhead.Config) { b.all = validated(bulkhead.New(cfg)) }

func (b *bulkheads) reconfigure(cfg bulkhead.Config) {
	accepted(b.all.Reconfigure(cfg))
	if low := b.low.Load(); low != nil {
		accepted(low.Reconfigure(b.lowConfig(cfg)))
	}
}

// lowConfig leaves a tenth of the places to the others.
func (b *bulkheads) lowConfig(cfg bulkhead.Config) bulkhead.Config {
	limit := b.all.Stats().Limit
	cfg.MaxConcurrent = max(1, limit-max(1, limit/10))
	return cfg
}

func (b *bulkheads) stats() bulkhead.Stats {
	s := b.all.Stats()
	if low := b.low.Load(); low != nil {
		share := low.Stats()
		s.Queued += share.Queued
		s.Refused += share.Refused
	}
	return s
}

func (c *Call) enterBulkhead(a *Attempt) (err error) {
	b, held := &c.dep.bulkhead, a.held
	if adaptive.PriorityFrom(c.ctx) == adaptive.Low || c.lane.apart != nil {
		low := b.low.get(func() *bulkhead.Bulkhead { return validated(bulkhead.New(b.lowConfig(c.dep.config().Bulkhead))) })
		if held.lowPlace, err = c.takePlace(low); err != nil {
			return err
		}
	}
	if held.place, err = c.takePlace(b.all); err != nil {
		held.lowPlace.Release()
	}
	return err
}

func (c *Call) takePlace(b *bulkhead.Bulkhead) (bulkhead.Permit, error) {
	switch {
	case c.mode == Protect && c.cfg.Bulkhead.MaxWait > 0:
		return b.Acquire(c.ctx)
	case c.mode == Batch:
		return b.Wait(c.ctx)
	default:
		return b.TryAcquire()
	}
}
