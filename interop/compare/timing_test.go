package compare

import (
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
)

// A subject is something to time. start builds it afresh, and returns a function that gives each
// goroutine its operation. An operation reports false if it was refused.
type subject struct {
	name  string
	start func(b *testing.B) (worker func() (op func() bool))
}

// A refusal is cheaper than a call, so a time that includes any is too low.
const refusedUnit = "refused"

func (s subject) serial(b *testing.B) {
	op, refused := s.start(b)(), 0
	b.ReportAllocs()
	for b.Loop() {
		if !op() {
			refused++
		}
	}
	b.ReportMetric(float64(refused), refusedUnit)
}

func (s subject) parallel(b *testing.B) {
	worker := s.start(b)
	var refused atomic.Int64
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for op := worker(); pb.Next(); {
			if !op() {
				refused.Add(1)
			}
		}
	})
	b.ReportMetric(float64(refused.Load()), refusedUnit)
}

func benchmark(b *testing.B, subjects []subject) {
	for _, s := range subjects {
		b.Run(s.name+"/serial", s.serial)
		b.Run(s.name+"/parallel", s.parallel)
	}
}

// samples holds the nanoseconds that an operation took in each round.
type samples []float64

func (s samples) best() float64 { return slices.Min(s) }

// noise is how far the median round is above the best, in percent.
func (s samples) noise() float64 {
	return 100 * (slices.Sorted(slices.Values(s))[len(s)/2]/s.best() - 1)
}

type timing struct {
	serial, parallel samples
	allocs, refused  int64
}

// timeAll gives every subject a turn in each round, so that a noisy spell hits all alike.
func timeAll(subjects []subject, rounds int) map[string]timing {
	timings := map[string]timing{}
	for range rounds {
		for _, s := range subjects {
			runtime.GC()
			serial, parallel, t := testing.Benchmark(s.serial), testing.Benchmark(s.parallel), timings[s.name]
			timings[s.name] = timing{
				serial: append(t.serial, nanoseconds(serial)), parallel: append(t.parallel, nanoseconds(parallel)),
				allocs: serial.AllocsPerOp(), refused: t.refused + int64(serial.Extra[refusedUnit]+parallel.Extra[refusedUnit]),
			}
		}
	}
	return timings
}

func nanoseconds(r testing.BenchmarkResult) float64 { return float64(r.T) / float64(r.N) }

func (t timing) noise() string { return whole(max(t.serial.noise(), t.parallel.noise())) + "%" }
