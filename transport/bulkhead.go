package transport

import (
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/bulkhead"
)

// newBulkheads returns a dependency's bulkhead and a smaller one that Low calls pass first, so
// that a large batch cannot lock interactive calls out.
func newBulkheads(cfg bulkhead.Config) (all, low *bulkhead.Bulkhead) {
	all = validated(bulkhead.New(cfg))
	limit := all.Stats().Limit
	cfg.MaxConcurrent = max(1, limit-max(1, limit/10))
	return all, validated(bulkhead.New(cfg))
}

func (c *call) enterBulkhead() (err error) {
	if c.priority == adaptive.Low {
		if c.lowSlot, err = c.takeSlot(c.dep.lowShare); err != nil {
			return err
		}
	}
	if c.slot, err = c.takeSlot(c.dep.bulkhead); err != nil {
		c.lowSlot.Release()
	}
	return err
}

func (c *call) takeSlot(b *bulkhead.Bulkhead) (bulkhead.Permit, error) {
	switch c.mode {
	case Protect:
		return b.Acquire(c.ctx)
	case Batch:
		return b.Wait(c.ctx)
	default:
		return b.TryAcquire()
	}
}

func (d *dependency) bulkheadStats() bulkhead.Stats {
	all, low := d.bulkhead.Stats(), d.lowShare.Stats()
	all.Queued += low.Queued
	all.Refused += low.Refused
	return all
}
