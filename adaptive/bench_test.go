package adaptive_test

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/weir/weir/adaptive"
)

func BenchmarkAcquireRelease(b *testing.B) {
	l := newLimiter(b, adaptive.Config{})
	b.ReportAllocs()
	for b.Loop() {
		p, _ := l.Acquire(context.Background())
		p.Release(adaptive.Answered)
	}
}

func BenchmarkAcquireReleaseParallel(b *testing.B) {
	l := newLimiter(b, adaptive.Config{})
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			p, _ := l.Acquire(context.Background())
			p.Release(adaptive.Answered)
		}
	})
}

// BenchmarkWaiters passes one permit round a standing queue.
func BenchmarkWaiters(b *testing.B) {
	for _, waiters := range []int{10, 100, 1000, 10_000} {
		b.Run(fmt.Sprint(waiters), func(b *testing.B) {
			l := newLimiter(b, adaptive.Config{Max: 1})
			first := hold(b, l, 1)[0]
			ctx, cancel := context.WithCancel(b.Context())
			var served atomic.Int64
			var wg sync.WaitGroup
			for range waiters {
				wg.Go(func() {
					for p, err := l.Wait(ctx); err == nil; p, err = l.Wait(ctx) {
						if served.Add(1) == int64(b.N) {
							b.StopTimer()
							cancel()
						}
						p.Release(adaptive.Answered)
					}
				})
			}
			for l.Stats().Queued < waiters {
				runtime.Gosched()
			}
			b.ResetTimer()
			first.Release(adaptive.Ignored)
			wg.Wait()
			cancel()
		})
	}
}
