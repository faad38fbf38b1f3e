package main

import (
	"fmt"
	"math"
	"time"

	"github.com/weir/weir/adaptive"
)

const (
	noLimit   = math.MaxInt
	noTimeout = time.Duration(math.MaxInt64)
)

// A policy is one way to guard the calls.
type policy struct {
	name      string
	timeout   time.Duration
	algorithm adaptive.Algorithm
	limits    adaptive.Limits
}

// defaultLimits are those of the zero adaptive.Config.
var defaultLimits = adaptive.Limits{Initial: 20, Min: 1, Max: 10_000}

func (m *model) policies() []policy {
	return []policy{
		{"unbounded", noTimeout, fixed{}, adaptive.Limits{Initial: noLimit}},
		{"timeout only", m.timeout, fixed{}, adaptive.Limits{Initial: noLimit}},
		{fmt.Sprintf("limit %d + timeout", m.limit), m.timeout, fixed{}, adaptive.Limits{Initial: m.limit}},
		{"aimd + timeout", m.timeout, m.aimd, m.limits},
		{"vegas + timeout", m.timeout, adaptive.Vegas{}, m.limits},
		{"gradient2 + timeout", m.timeout, adaptive.Gradient2{}, m.limits},
		{"default + timeout", m.timeout, adaptive.Auto{}, defaultLimits},
	}
}

// fixed is a bulkhead in the shape of a controller: it keeps its initial limit.
type fixed struct{ limit int }

func (fixed) NewController(l adaptive.Limits) (adaptive.Controller, error) {
	return fixed{l.Initial}, nil
}

func (f fixed) Observe(time.Time, adaptive.Event) adaptive.Decision {
	return adaptive.Decision{Limit: f.limit}
}
