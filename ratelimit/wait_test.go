package ratelimit_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/ratelimit"
)

// queueUp starts one waiter for each cost, in order. The times at which they pass are valid after wg.Wait.
func queueUp(ctx context.Context, l ratelimit.Limiter, costs ...int) (passed []time.Duration, wg *sync.WaitGroup) {
	start := time.Now()
	passed, wg = make([]time.Duration, len(costs)), new(sync.WaitGroup)
	for i, cost := range costs {
		wg.Go(func() {
			passed[i] = -1
			if r, err := l.Wait(ctx, "k", cost); err == nil && r.Allowed && r.Delay == 0 {
				passed[i] = time.Since(start)
			}
		})
		synctest.Wait()
	}
	return passed, wg
}

func waitWithin(l ratelimit.Limiter, d time.Duration) (ratelimit.Result, error) {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	defer cancel()
	return l.Wait(ctx, "k", 1)
}

func TestWaitersPassInOrderWhateverTheirCost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLocal(t, ratelimit.Config{Algorithm: ratelimit.TokenBucket{Rate: 1, Per: time.Second, Burst: 5}})
		passed, wg := queueUp(t.Context(), l, 5, 5, 1, 3, 1)
		if _, err := l.Wait(t.Context(), "other", 1); err != nil || l.Stats().Queued != 4 {
			t.Errorf("another key got %v, with %+v", err, l.Stats())
		}
		wg.Wait()
		for i, want := range []float64{0, 5, 6, 9, 10} {
			if passed[i].Seconds() != want {
				t.Fatalf("passed at %v", passed)
			}
		}
		if s := l.Stats(); s.Admitted != 6 || s.Refused != 0 || s.Queued != 0 {
			t.Errorf("stats: %+v", s)
		}
	})
}

func TestWaitFailsAtOnceIfTheDeadlineCannotBeMet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLocal(t, ratelimit.Config{Algorithm: ratelimit.GCRA{Rate: 1, Per: time.Second}})
		start := time.Now()
		try(l, "k", 1)
		if r, err := waitWithin(l, time.Second); !errors.Is(err, ratelimit.ErrLimited) || r.Allowed || r.RetryAfter != time.Second {
			t.Errorf("alone: %+v, %v", r, err)
		}
		_, wg := queueUp(t.Context(), l, 1, 1, 1)
		if r, err := waitWithin(l, 3500*time.Millisecond); !errors.Is(err, ratelimit.ErrLimited) || r.RetryAfter != 4*time.Second {
			t.Errorf("behind three: %+v, %v", r, err)
		}
		if time.Since(start) != 0 {
			t.Errorf("failing took %v", time.Since(start))
		}
		if _, err := waitWithin(l, 4001*time.Millisecond); err != nil || l.Stats().Refused != 2 {
			t.Errorf("with just enough time: %v, %+v", err, l.Stats())
		}
		wg.Wait()
	})
}

func TestWaitNeverRefusesADeadlineThatItCouldMeet(t *testing.T) {
	eachAlgorithm(t, 4, time.Second, func(t *testing.T, a ratelimit.Algorithm) {
		rng := rand.New(rand.NewPCG(5, 5))
		for range 50 {
			time.Sleep(time.Duration(rng.Int64N(int64(time.Second))))
			l := newLocal(t, ratelimit.Config{Algorithm: a})
			costs := []int{4}
			for range rng.IntN(12) {
				costs = append(costs, 1+rng.IntN(4)>>rng.IntN(3))
			}
			_, wg := queueUp(t.Context(), l, costs...)
			r, _ := waitWithin(l, 1)
			start := time.Now()
			if _, err := l.Wait(t.Context(), "k", 1); err != nil || r.RetryAfter <= 0 || r.RetryAfter > time.Since(start) {
				t.Fatalf("behind %v the least wait was given as %v, but it took %v (%v)", costs, r.RetryAfter, time.Since(start), err)
			}
			wg.Wait()
		}
	})
}

func TestWaitersWhoGiveUpSpendNothing(t *testing.T) {
	eachAlgorithm(t, 1, time.Second, func(t *testing.T, a ratelimit.Algorithm) {
		l := newLocal(t, ratelimit.Config{Algorithm: a})
		ctx, cancel := context.WithCancel(t.Context())
		_, quitters := queueUp(ctx, l, 1, 1, 1, 1, 1, 1)
		due := try(l, "k", 1).RetryAfter
		passed, patient := queueUp(t.Context(), l, 1)
		cancel()
		quitters.Wait()
		patient.Wait()
		if passed[0] != due {
			t.Errorf("the last waiter passed after %v, want %v", passed[0], due)
		}
		if _, err := l.Wait(ctx, "rested", 1); !errors.Is(err, context.Canceled) || !try(l, "rested", 1).Allowed {
			t.Errorf("a wait that was cancelled beforehand returned %v, or spent something", err)
		}
	})
}

func TestWaitHoldsForALeakyBucket(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLocal(t, ratelimit.Config{Algorithm: ratelimit.LeakyBucket{Rate: 1, Per: time.Second, Burst: 3}})
		passed, wg := queueUp(t.Context(), l, 1, 1, 1)
		if r, err := waitWithin(l, 2*time.Second); !errors.Is(err, ratelimit.ErrLimited) || r.Remaining != 1 {
			t.Errorf("a hold of 3 s with 2 s left: %+v, %v", r, err)
		}
		later, laterWG := queueUp(t.Context(), l, 1, 1, 1)
		wg.Wait()
		laterWG.Wait()
		for i, got := range append(passed, later...) {
			if got != time.Duration(i)*time.Second {
				t.Errorf("waiter %d passed after %v", i, got)
			}
		}
	})
}
