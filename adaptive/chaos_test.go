package adaptive_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/adaptive"
)

// chaos plays events that a limiter could send but no sane dependency would cause.
type chaos struct {
	*driver
	rng     *rand.Rand
	running []uint64
}

var oddLatencies = []time.Duration{0, 1, 50 * time.Microsecond, ms, 40 * ms, time.Second, time.Minute, 24 * time.Hour}

func pick[T any](rng *rand.Rand, from ...T) T { return from[rng.IntN(len(from))] }

// spell plays a stretch with one character, as pure noise would average out within each window.
func (c *chaos) spell(check func()) {
	rng := c.rng
	usual, spread := pick(rng, oddLatencies...), pick(rng, 0, 0.1, 10)
	drops, ignored := pick(rng, 0, 0, 0.05, 0.5, 1), pick(rng, 0, 0, 0.5, 1)
	demand, slots := pick(rng, 1, 10, 1000), pick(rng, 1, 8, 1000)
	for range rng.IntN(1500) {
		n := len(c.running)
		latency := time.Duration(float64(usual) * (1 + spread*rng.Float64()) * max(1, float64(n)/float64(slots)))
		c.now = c.now.Add(max(-ms, time.Duration(float64(latency)*(rng.Float64()-0.1)/float64(n+1)))) // at times backwards
		e := adaptive.Event{InFlight: n, Queued: max(0, demand-c.Limit), MeanHold: usual}
		switch roll := rng.IntN(2000); {
		case roll == 0:
			e.Kind, c.running = adaptive.Reset, nil
		case n < min(c.Limit, demand) && (n == 0 || roll > 200):
			c.calls++
			e.Kind, e.Call, e.InFlight, c.running = adaptive.Started, c.calls, n+1, append(c.running, c.calls)
		case roll < 400 && demand > n && n >= c.Limit:
			e.Kind = adaptive.Blocked
		default:
			i := rng.IntN(n)
			e.Call, e.Latency = c.running[i], latency
			c.running = slices.Delete(c.running, i, i+1)
			if c.AgeAfter > 0 && latency > c.AgeAfter {
				e.Kind = adaptive.Aged
				c.observe(e)
			}
			e.Kind, e.Outcome = adaptive.Finished, adaptive.Answered
			if rng.Float64() < drops {
				e.Outcome = adaptive.Overloaded
			} else if rng.Float64() < ignored {
				e.Outcome = adaptive.Ignored
			}
		}
		c.observe(e)
		check()
	}
}

// The calls that are running when the chaos stops never end, so no controller may wait for them.
func TestAfterAnyEventsTheLimitIsInRangeAndHealthRestoresIt(t *testing.T) {
	forEachAlgorithm(t, func(t *testing.T, a adaptive.Algorithm) {
		for seed := range uint64(100) {
			rng := rand.New(rand.NewPCG(seed, 1))
			limits := pick(rng, []adaptive.Limits{{Initial: 20, Min: 1, Max: 100}, {Initial: 1, Min: 1, Max: 30}, {Initial: 60, Min: 10, Max: 60}, {Initial: 7, Min: 7, Max: 7}}...)
			c := chaos{driver: drive(t, a, limits), rng: rng}
			check := func() {
				if d := c.Decision; d.Limit < limits.Min || d.Limit > limits.Max || min(d.Baseline, d.Latency, d.Patience, d.AgeAfter) < 0 {
					t.Fatalf("seed %d: %+v within %+v", seed, d, limits)
				}
			}
			for range 1 + rng.IntN(8) {
				c.spell(check)
			}
			healthy := pick(rng, 0, ms, 40*ms, 90*ms)
			if a == (adaptive.Vegas{}) {
				healthy = 0 // it never forgets its fastest batch
			}
			for rounds := 0; c.Limit < limits.Max; rounds++ {
				if rounds == 5000 {
					t.Errorf("seed %d: %+v after %d rounds of %v", seed, c.Decision, rounds, healthy)
					break
				}
				c.now = c.now.Add(ms)
				c.round(c.Limit, 1, healthy, adaptive.Answered)
				check()
			}
		}
	})
}
