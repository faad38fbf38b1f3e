package transport

import (
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/bulkhead"
)

// newLowShare returns a smaller bulkhead that Low calls pass first, so that a large batch cannot
// lock interactive calls out.
func (d *dependency) newLowShare() *bulkhead.Bulkhead {
	cfg, limit := d.cfg.Bulkhead, d.bulkhead.Stats().Limit
	cfg.MaxConcurrent = max(1, limit-max(1, limit/10))
	return validated(bulkhead.New(cfg))
}

func (c *call) enterBulkhead() (err error) {
	if c.priority == adaptive.Low {
		if c.lowSlot, err = c.takeSlot(c.dep.lowShare.get(c.dep.newLowShare)); err != nil {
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
	all := d.bulkhead.Stats()
	if share := d.lowShare.Load(); share != nil {
		low := share.Stats()
		all.Queued += low.Queued
		all.Refused += low.Refused
	}
	return all
}
