package ratebench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"

	"github.com/weir/weir/ratelimit"
)

func newLocal(t testing.TB, a ratelimit.Algorithm, maxKeys int) *ratelimit.Local {
	t.Helper()
	l, err := ratelimit.New(ratelimit.Config{Algorithm: a, MaxKeys: maxKeys})
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func allow(l ratelimit.Limiter, key string) bool {
	r, _ := l.TryAcquire(context.Background(), key, 1)
	return r.Allowed
}

func TestTokenBucketAgreesWithXTimeRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rng := rand.New(rand.NewPCG(4, 4))
		for range 200 {
			perSecond, burst := 1+rng.IntN(1000), 1+rng.IntN(50)
			ours := newLocal(t, ratelimit.TokenBucket{Rate: perSecond, Per: time.Second, Burst: burst}, 0)
			theirs := rate.NewLimiter(rate.Limit(perSecond), burst)
			for step := range 500 {
				// Whole microseconds, because x/time/rate forgives a wait of under a nanosecond.
				time.Sleep(time.Duration(rng.IntN(burst*1e6/perSecond)>>rng.IntN(8)) * time.Microsecond)
				cost := 1 + rng.IntN(burst)>>rng.IntN(4)
				got, _ := ours.TryAcquire(t.Context(), "", cost)
				allowed := theirs.AllowN(time.Now(), cost)
				if tokens := theirs.Tokens(); got.Allowed != allowed || got.Remaining != int(tokens+1e-9) {
					t.Fatalf("%d a second, burst %d, step %d: got %+v, want %v with %v left", perSecond, burst, step, got, allowed, tokens)
				}
			}
		}
	})
}

// bothWays times f from one goroutine, and from one on each processor.
func bothWays(b *testing.B, name string, f func()) {
	b.Run(name+"/serial", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			f()
		}
	})
	b.Run(name+"/parallel", func(b *testing.B) {
		b.ReportAllocs()
		b.RunParallel(func(pb *testing.PB) {
			for pb.Next() {
				f()
			}
		})
	})
}

func BenchmarkOneLimit(b *testing.B) {
	for _, c := range []struct {
		name      string
		perSecond int
	}{{"allowed", 1e9}, {"denied", 1}} {
		ours := newLocal(b, ratelimit.TokenBucket{Rate: c.perSecond, Per: time.Second}, 0)
		theirs := rate.NewLimiter(rate.Limit(c.perSecond), c.perSecond)
		bothWays(b, c.name+"/weir", func() { allow(ours, "") })
		bothWays(b, c.name+"/xtimerate", func() { theirs.Allow() })
	}
}

func BenchmarkAlgorithms(b *testing.B) {
	for _, a := range []ratelimit.Algorithm{
		ratelimit.TokenBucket{Rate: 100_000, Per: time.Millisecond},
		ratelimit.FixedWindow{Rate: 100_000, Per: time.Millisecond},
		ratelimit.SlidingLog{Rate: 100_000, Per: time.Millisecond},
		ratelimit.SlidingCounter{Rate: 100_000, Per: time.Millisecond},
	} {
		l := newLocal(b, a, 0)
		bothWays(b, fmt.Sprintf("%T", a), func() { allow(l, "") })
	}
}

// manyKeys returns a function that gives one of n keys, at random. The keys lie in one string, in
// the order in which they are used, so that fetching one costs the same whatever n is.
func manyKeys(n int) func(i int) string {
	const width, count = 8, 1 << 20
	all := make([]byte, 0, width*count)
	for _, i := range rand.Perm(count) {
		all = strconv.AppendInt(all, int64(10_000_000+i%n), 10)
	}
	s := string(all)
	return func(i int) string { return s[i%count*width:][:width] }
}

func heapBytes() float64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc)
}

// BenchmarkKeys visits the keys in random order, which is the worst case for the processor's cache.
func BenchmarkKeys(b *testing.B) {
	for _, n := range []int{1, 1000, 100_000, 1_000_000} {
		key := manyKeys(n)
		run := func(b *testing.B, allow func(string)) {
			before := heapBytes()
			for i := range 1 << 20 {
				allow(key(i))
			}
			size := (heapBytes() - before) / float64(n)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				allow(key(i))
			}
			if n > 1 {
				b.ReportMetric(size, "B/key")
			}
		}
		b.Run(fmt.Sprintf("%d/weir", n), func(b *testing.B) {
			l := newLocal(b, ratelimit.TokenBucket{Rate: 1e9, Per: time.Hour}, n)
			run(b, func(key string) { allow(l, key) })
		})
		b.Run(fmt.Sprintf("%d/xtimerate", n), func(b *testing.B) { // the usual map, with no bound
			var mu sync.Mutex
			limiters := map[string]*rate.Limiter{}
			run(b, func(key string) {
				mu.Lock()
				l := limiters[key]
				if l == nil {
					l = rate.NewLimiter(1e9/3600.0, 1e9)
					limiters[key] = l
				}
				mu.Unlock()
				l.Allow()
			})
		})
	}
}

// BenchmarkKeyFlood offers new keys to a table that is full of keys that it may not drop.
func BenchmarkKeyFlood(b *testing.B) {
	l, key := newLocal(b, ratelimit.TokenBucket{Rate: 10, Per: time.Hour}, 10_000), manyKeys(1_000_000)
	for i := 0; b.Loop(); i++ {
		allow(l, key(i))
	}
}
