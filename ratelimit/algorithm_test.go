package ratelimit_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/ratelimit"
)

func newLocal(t testing.TB, cfg ratelimit.Config) *ratelimit.Local {
	t.Helper()
	l, err := ratelimit.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// try is TryAcquire for a cost that is known to be possible.
func try(l ratelimit.Limiter, key string, cost int) ratelimit.Result {
	r, err := l.TryAcquire(context.Background(), key, cost)
	if err != nil {
		panic(err)
	}
	return r
}

// offer makes n requests at once and returns the number admitted.
func offer(l ratelimit.Limiter, key string, n int) (admitted int) {
	for range n {
		if try(l, key, 1).Allowed {
			admitted++
		}
	}
	return admitted
}

// eachAlgorithm runs test in virtual time for every algorithm, set to admit rate at once and in each per.
func eachAlgorithm(t *testing.T, rate int, per time.Duration, test func(*testing.T, ratelimit.Algorithm)) {
	for _, a := range []ratelimit.Algorithm{
		ratelimit.TokenBucket{Rate: rate, Per: per},
		ratelimit.GCRA{Rate: rate, Per: per, MaxBurst: rate - 1},
		ratelimit.LeakyBucket{Rate: rate, Per: per, Burst: rate - 1, NoDelay: true},
		ratelimit.FixedWindow{Rate: rate, Per: per},
		ratelimit.SlidingLog{Rate: rate, Per: per},
		ratelimit.SlidingCounter{Rate: rate, Per: per},
	} {
		t.Run(algorithmName(a), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, a) })
		})
	}
}

func algorithmName(a ratelimit.Algorithm) string {
	return strings.TrimPrefix(fmt.Sprintf("%T", a), "ratelimit.")
}

func TestOnlyAFixedWindowDoublesAcrossABoundary(t *testing.T) {
	want := map[string]int{"FixedWindow": 200, "SlidingLog": 100, "SlidingCounter": 101, "TokenBucket": 100, "GCRA": 100, "LeakyBucket": 100}
	eachAlgorithm(t, 100, time.Minute, func(t *testing.T, a ratelimit.Algorithm) {
		time.Sleep(17 * time.Second) // windows follow the clock, not the limiter's birth
		l := newLocal(t, ratelimit.Config{Algorithm: a})
		time.Sleep(42900 * time.Millisecond)
		got := offer(l, "k", 150)
		time.Sleep(200 * time.Millisecond)
		if got += offer(l, "k", 150); got != want[algorithmName(a)] {
			t.Errorf("admitted %d, want %d", got, want[algorithmName(a)])
		}
	})
}

func TestTokenBucketSpendsItsCapacityThenItsRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLocal(t, ratelimit.Config{Algorithm: ratelimit.TokenBucket{Rate: 2, Per: time.Second, Burst: 10}})
		first := offer(l, "", 20)
		time.Sleep(3 * time.Second)
		if second := offer(l, "", 20); first != 10 || second != 6 {
			t.Errorf("admitted %d then %d, want 10 then 6", first, second)
		}
	})
}

func TestAMillionASecondIsExact(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLocal(t, ratelimit.Config{Algorithm: ratelimit.TokenBucket{Rate: 1_000_000, Per: time.Second}})
		try(l, "", 1_000_000)
		got := 0
		for range 4000 {
			time.Sleep(2500 * time.Nanosecond)
			got += offer(l, "", 4)
		}
		if got != 10_000 {
			t.Errorf("admitted %d in 10 ms, want 10000", got)
		}
	})
}

func TestLeakyBucketAnswersAsNginxDoes(t *testing.T) {
	for noDelay, step := range map[bool]time.Duration{false: 100 * time.Millisecond, true: 0} {
		synctest.Test(t, func(t *testing.T) {
			l := newLocal(t, ratelimit.Config{Algorithm: ratelimit.LeakyBucket{Rate: 10, Per: time.Second, Burst: 20, NoDelay: noDelay}})
			for i := range 25 {
				r := try(l, "", 1)
				if r.Allowed != (i < 21) || r.Allowed && r.Delay != time.Duration(i)*step {
					t.Errorf("NoDelay %v, request %d: %+v", noDelay, i+1, r)
				}
			}
		})
	}
}

func TestGCRAAnswersAsRedisCellDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// CL.THROTTLE k 15 30 60
		l := newLocal(t, ratelimit.Config{Algorithm: ratelimit.GCRA{MaxBurst: 15, Rate: 30, Per: time.Minute}})
		expect := func(want string) {
			t.Helper()
			r := try(l, "k", 1)
			if got := fmt.Sprint(r.Allowed, r.Limit, r.Remaining, r.RetryAfter, r.ResetAfter); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		}
		expect("true 16 15 0s 2s")
		offer(l, "k", 14)
		expect("true 16 0 0s 32s")
		expect("false 16 0 2s 32s")
		time.Sleep(2 * time.Second)
		expect("true 16 0 0s 32s")
	})
}

func TestEveryIntervalKeepsTheAlgorithmsBound(t *testing.T) {
	const rate, per = 30, 7 * time.Second
	eachAlgorithm(t, rate, per, func(t *testing.T, a ratelimit.Algorithm) {
		bound := func(from, to time.Duration) int {
			switch a.(type) {
			case ratelimit.FixedWindow:
				return rate * int(to/per-from/per+1)
			case ratelimit.SlidingCounter: // as a fixed window, but the last one opens gradually
				if to/per == from/per {
					return rate
				}
				return rate*int(to/per-from/per) + int(rate*(to%per)/per) + 1
			case ratelimit.SlidingLog:
				return rate * int((to-from)/per+1)
			}
			return rate + int(rate*(to-from)/per)
		}
		// With room for one of the three keys, each moves between its own allowance and the shared one.
		for seed, maxKeys := range []int{1, 2, 100, 100} {
			rng := rand.New(rand.NewPCG(7, uint64(seed)))
			l := newLocal(t, ratelimit.Config{Algorithm: a, MaxKeys: maxKeys})
			times, costs := map[string][]time.Duration{}, map[string][]int{}
			for range 1500 {
				time.Sleep(time.Duration(rng.Int64N(int64(2*per)) >> rng.IntN(24)))
				if key, cost := fmt.Sprint(rng.IntN(3)), 1+rng.IntN(rate)>>rng.IntN(5); try(l, key, cost).Allowed {
					times[key], costs[key] = append(times[key], time.Duration(time.Now().UnixNano())), append(costs[key], cost)
				}
			}
			for key, at := range times {
				for i := range at {
					sum := 0
					for j := i; j < len(at); j++ {
						if sum += costs[key][j]; sum > bound(at[i], at[j]) {
							t.Fatalf("MaxKeys %d: %d units in %v, bound %d", maxKeys, sum, at[j]-at[i], bound(at[i], at[j]))
						}
					}
				}
			}
			if s := l.Stats(); s.Admitted < 100 || s.Refused < 100 {
				t.Errorf("the schedule does not test the limit: %+v", s)
			}
		}
	})
}

func TestEveryReportedWaitIsExact(t *testing.T) {
	const rate, per = 13, 3 * time.Second
	eachAlgorithm(t, rate, per, func(t *testing.T, a ratelimit.Algorithm) {
		rng := rand.New(rand.NewPCG(3, 3))
		l := newLocal(t, ratelimit.Config{Algorithm: a})
		for range 2000 {
			time.Sleep(time.Duration(rng.Int64N(int64(per)) >> rng.IntN(12)))
			cost := 1 + rng.IntN(rate)>>rng.IntN(4)
			r := try(l, "k", cost)
			wait, units := r.RetryAfter, cost
			switch pick := rng.IntN(8); {
			case pick == 0:
				wait, units = r.ResetAfter, r.Limit
			case pick == 1:
				wait, units = r.RefillAfter, r.Remaining+1
			case r.Allowed:
				continue
			}
			time.Sleep(wait - time.Nanosecond)
			early, _ := l.Peek(t.Context(), "k")
			time.Sleep(time.Nanosecond)
			if due, _ := l.Peek(t.Context(), "k"); early.Remaining >= units || due.Remaining < units {
				t.Fatalf("%+v promised %d units after %v: %d just before, %d then", r, units, wait, early.Remaining, due.Remaining)
			}
		}
	})
}

func TestPeekSpendsNothing(t *testing.T) {
	eachAlgorithm(t, 2, time.Minute, func(t *testing.T, a ratelimit.Algorithm) {
		l := newLocal(t, ratelimit.Config{Algorithm: a})
		if r, _ := l.Peek(t.Context(), "k"); r != (ratelimit.Result{Allowed: true, Limit: 2, Remaining: 2}) {
			t.Errorf("a new key: %+v", r)
		}
		if s := l.Stats(); s != (ratelimit.Stats{MaxKeys: 100_000}) {
			t.Errorf("a peek left a trace: %+v", s)
		}
		if got := offer(l, "k", 2); got != 2 {
			t.Errorf("admitted %d after a peek, want 2", got)
		}
		if r, _ := l.Peek(t.Context(), "k"); r != try(l, "k", 1) {
			t.Errorf("a spent key: peek says %+v, a request %+v", r, try(l, "k", 1))
		}
	})
}

func TestImpossibleCostsAreErrors(t *testing.T) {
	eachAlgorithm(t, 5, time.Second, func(t *testing.T, a ratelimit.Algorithm) {
		l := newLocal(t, ratelimit.Config{Algorithm: a})
		for _, cost := range []int{math.MinInt, -1, 0, 6, math.MaxInt} {
			_, tryErr := l.TryAcquire(t.Context(), "k", cost)
			_, waitErr := l.Wait(t.Context(), "k", cost)
			if !errors.Is(tryErr, ratelimit.ErrCost) || !errors.Is(waitErr, ratelimit.ErrCost) {
				t.Errorf("cost %d: %v; %v", cost, tryErr, waitErr)
			}
		}
		if !try(l, "k", 5).Allowed {
			t.Error("a bad cost spent something")
		}
	})
}

func TestLargeLimitsDoNotOverflow(t *testing.T) {
	const rate, per = math.MaxInt32, 10 * 365 * 24 * time.Hour
	eachAlgorithm(t, rate, per, func(t *testing.T, a ratelimit.Algorithm) {
		l := newLocal(t, ratelimit.Config{Algorithm: a})
		for range 4 {
			first, second := try(l, "k", rate), try(l, "k", rate)
			if !first.Allowed || second.Allowed || second.RetryAfter <= 0 || second.RetryAfter > 2*per {
				t.Fatalf("got %+v, then %+v", first, second)
			}
			time.Sleep(second.RetryAfter)
		}
	})
}

func TestABadSettingIsAnErrorThatNamesIt(t *testing.T) {
	for field, cfg := range map[string]ratelimit.Config{
		"Config.Algorithm":            {},
		"ratelimit: Config.Algorithm": {Algorithm: (*ratelimit.GCRA)(nil)},
		"Config.MaxKeys":              {Algorithm: ratelimit.GCRA{Rate: 1, Per: 1}, MaxKeys: -1},
		"TokenBucket.Rate":            {Algorithm: ratelimit.TokenBucket{Per: time.Second}},
		"TokenBucket.Per":             {Algorithm: ratelimit.TokenBucket{Rate: 1}},
		"TokenBucket.Burst":           {Algorithm: ratelimit.TokenBucket{Rate: 1, Per: time.Hour, Burst: 1e9}},
		"GCRA.MaxBurst":               {Algorithm: ratelimit.GCRA{Rate: 1, Per: 1, MaxBurst: math.MaxInt}},
		"LeakyBucket.Burst":           {Algorithm: ratelimit.LeakyBucket{Rate: 1, Per: 1, Burst: -1}},
		"FixedWindow.Per":             {Algorithm: ratelimit.FixedWindow{Rate: 1}},
		"SlidingLog.Rate":             {Algorithm: ratelimit.SlidingLog{Rate: -1, Per: 1}},
		"SlidingCounter.Per":          {Algorithm: ratelimit.SlidingCounter{Rate: 1, Per: math.MaxInt64}},
	} {
		if _, err := ratelimit.New(cfg); err == nil || !strings.Contains(err.Error(), field+" is") {
			t.Errorf("%s: got %v", field, err)
		}
	}
}
