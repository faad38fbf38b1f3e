package ingress_test

import (
	"context"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/ingress"
)

// arrive calls start at random times, rate a second for a span, and waits for the functions that
// it returns.
func arrive(random *rand.Rand, rate float64, span time.Duration, start func() func()) {
	var wg sync.WaitGroup
	for end := time.Now().Add(span); time.Now().Before(end); {
		wg.Go(start())
		time.Sleep(time.Duration(random.ExpFloat64() / rate * float64(time.Second)))
	}
	wg.Wait()
}

// logNormal returns a duration with the given mean.
func logNormal(random *rand.Rand, mean time.Duration) time.Duration {
	const sigma = 0.4
	return time.Duration(float64(mean) * math.Exp(sigma*random.NormFloat64()-sigma*sigma/2))
}

func TestHighIsServedAtThreeTimesCapacity(t *testing.T) {
	const (
		workers, work = 8, 40 * ms
		capacity      = float64(workers * time.Second / work)
		span          = 40 * time.Second
		timeout       = 3 * time.Second // Slack's, the shortest of the senders
	)
	for name, algorithm := range map[string]adaptive.Algorithm{"default": nil, "Gradient2": adaptive.Gradient2{}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := newLimiter(t, ingress.Config{Algorithm: algorithm})
				random, pool := rand.New(rand.NewPCG(1, 1)), make(chan struct{}, workers)
				var high, highServed, served atomic.Int64
				arrive(random, 3*capacity, span, func() func() {
					cost, priority := logNormal(random, work), ingress.Default
					switch share := random.Float64() * 3; {
					case share < 0.2:
						priority = ingress.High
						high.Add(1)
					case share > 2:
						priority = ingress.Low
					}
					return func() {
						ctx, leave := context.WithCancel(t.Context())
						defer time.AfterFunc(timeout, leave).Stop()
						w := serve(l.GuardAt(priority, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
							pool <- struct{}{}
							time.Sleep(cost)
							<-pool
						})), new(http.Request).WithContext(ctx))
						if w.Code == http.StatusOK && ctx.Err() == nil {
							served.Add(1)
							if priority == ingress.High {
								highServed.Add(1)
							}
						}
					}
				})
				goodput := float64(served.Load()) / (capacity * span.Seconds())
				t.Logf("%d of %d High served in time; goodput %.1f%% of capacity", highServed.Load(), high.Load(), 100*goodput)
				if float64(highServed.Load()) <= 0.999*float64(high.Load()) || goodput < 0.9 {
					t.Error("want over 99.9% of High, and at least 90% of capacity")
				}
			})
		})
	}
}

func TestSlowUploadsDoNotThrottleAHealthyServer(t *testing.T) {
	for i, upload := range slices.Repeat([]time.Duration{60 * ms, 5 * time.Second}, 10) {
		synctest.Test(t, func(t *testing.T) {
			l := newLimiter(t, ingress.Config{})
			random := rand.New(rand.NewPCG(uint64(i/2), 2))
			for _, slowShare := range []float64{0, 0.8} {
				arrive(random, 400, 5*time.Second, func() func() {
					h, r := l.Guard(uploading(working(logNormal(random, 10*ms)))), &http.Request{Body: http.NoBody}
					if random.Float64() < slowShare {
						r.Body = io.NopCloser(trickle(1, logNormal(random, upload)))
					}
					return func() { serve(h, r) }
				})
			}
			s := l.Stats()
			t.Logf("uploads of %v: shed %d, admitted %d, limit %d, baseline %v", upload, s.Shed.Default, s.Admitted.Default, s.Limiter.Limit, s.Limiter.Baseline)
			if s.Shed.Default > s.Admitted.Default/100 || s.Limiter.Baseline > 15*ms {
				t.Error("want under 1% shed, and a baseline near the handler's 10 ms")
			}
		})
	}
}
