package compare

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/platinummonkey/go-concurrency-limits/limit"

	"github.com/weir/weir/adaptive"
)

// limiters take a permit without waiting, and give it back as a success.
var limiters = []subject{
	shared("weir", func() func() bool {
		l := must(adaptive.New(adaptive.Config{}))
		return func() bool {
			p, err := l.TryAcquire()
			if err == nil {
				p.Release(adaptive.Answered)
			}
			return err == nil
		}
	}),
	shared("failsafe", func() func() bool {
		l := adaptivelimiter.NewWithDefaults[struct{}]()
		return func() bool {
			p, ok := l.TryAcquirePermit()
			if ok {
				p.Record()
			}
			return ok
		}
	}),
	// The first is what a real call costs, and the second what a loop this fast gets by default.
	shared("netflix-vegas", netflixVegas(0)),
	shared("netflix-vegas-unsampled", netflixVegas(netflixLeastSample)),
}

func netflixVegas(leastSample time.Duration) func() func() bool {
	return func() func() bool {
		l := netflixLimiter(limit.NewDefaultVegasLimit("", nil, nil), leastSample)
		return func() bool {
			p, ok := l.Acquire(context.Background())
			if ok {
				p.OnSuccess()
			}
			return ok
		}
	}
}

// shared returns a subject whose goroutines all run the one operation that build returns.
func shared(name string, build func() (op func() bool)) subject {
	return subject{name, func(*testing.B) func() func() bool {
		op := build()
		return func() func() bool { return op }
	}}
}

func BenchmarkLimiter(b *testing.B) { benchmark(b, limiters) }

func writeLimiters(_ *testing.T, w io.Writer, o options) {
	tb := table{
		caption: fmt.Sprintf("One acquire and release; best of %d rounds, %d goroutines in parallel", o.rounds, runtime.GOMAXPROCS(0)),
		head:    []string{"Limiter", "Serial ns", "Parallel ns", "Allocations", "Refused", "Noise"},
	}
	timings := timeAll(limiters, o.rounds)
	for _, s := range limiters {
		t := timings[s.name]
		tb.add(s.name, whole(t.serial.best()), whole(t.parallel.best()), t.allocs, t.refused, t.noise())
	}
	tb.write(w)
}
