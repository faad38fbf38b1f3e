package guard

import (
	"context"

	"github.com/weir/weir/adaptive"
)

// An enclosing is the context that [Do] gives its function. Through it a call finds the calls that
// it is part of.
type enclosing struct {
	context.Context
	lane   *lane
	permit *adaptive.Permit // nil if the limiter is off
}

type enclosingKey struct{}

// enclose returns the context for the function that a is an attempt of.
func (a *Attempt) enclose() enclosing {
	if d := a.lane.dep; !d.encloses.Load() {
		d.encloses.Store(true)
	}
	return enclosing{a.Context(), a.lane, a.limit}
}

func (e *enclosing) Value(key any) any {
	if _, ok := key.(enclosingKey); ok {
		return e
	}
	return e.Context.Value(key)
}

// excuseEnclosing takes the calls that are waiting for this one out of the limit that it needs.
// They could otherwise hold every permit, and none would ever come free. It does so even if there is
// room, which another inner call may just have made for itself.
func (c *Call) excuseEnclosing() {
	for ctx := c.ctx; ; {
		e, ok := ctx.Value(enclosingKey{}).(*enclosing)
		if !ok {
			return
		}
		if ctx = e.Context; e.lane == c.lane && e.permit != nil {
			e.permit.Excuse()
		}
	}
}
