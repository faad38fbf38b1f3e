package gcra

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"
	"time"
)

func mustRate(t *testing.T, count int64, period time.Duration, burst int64) Rate {
	t.Helper()
	r, err := New(count, period, burst)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestNoRateDrifts(t *testing.T) {
	for _, count := range []int64{3, 7, 300_000, 1_000_000, 700_000_001, MaxCount} {
		r := mustRate(t, count, time.Second, count)
		var s State
		r.Take(&s, 0, count)
		var total int64
		for now := time.Duration(0); now <= 10*time.Second; now += time.Millisecond {
			n := r.Take(&s, now, 0).Remaining
			if !r.Take(&s, now, n).Allowed() {
				t.Fatalf("%d a second: the %d remaining at %v were refused", count, n, now)
			}
			total += n
		}
		if total != 10*count {
			t.Errorf("%d a second admitted %d in 10 s", count, total)
		}
	}
}

// The model counts tokens as exact fractions, with no bound on their size.
func TestDecisionsMatchAnExactTokenBucket(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	anySize := func(limit int64) int64 { return 1 + rng.Int64N(limit)>>rng.IntN(50) }
	for range 300 {
		count, period, burst := anySize(MaxCount), anySize(int64(MaxSpan)), anySize(MaxCount)
		r, err := New(count, time.Duration(period), burst)
		if err != nil {
			continue
		}
		rate, full := big.NewRat(count, period), big.NewRat(burst, 1)
		tokens := new(big.Rat).Set(full)
		until := func(n int64) time.Duration {
			wait := new(big.Rat).Sub(big.NewRat(min(n, burst), 1), tokens)
			wait.Quo(wait, rate).Neg(wait)
			return max(0, -time.Duration(new(big.Int).Div(wait.Num(), wait.Denom()).Int64()))
		}
		var s State
		now := 90 * 365 * 24 * time.Hour
		for range 30 {
			gap, cost := rng.Int64N(int64(r.depth.Whole)/32+2), anySize(burst)
			now += time.Duration(gap)
			if tokens.Add(tokens, new(big.Rat).Mul(rate, big.NewRat(gap, 1))); tokens.Cmp(full) > 0 {
				tokens.Set(full)
			}
			want := Decision{RetryAfter: until(cost)}
			if want.Allowed() {
				tokens.Sub(tokens, big.NewRat(cost, 1))
			}
			want.Remaining = new(big.Int).Div(tokens.Num(), tokens.Denom()).Int64()
			want.RefillAfter, want.ResetAfter = until(want.Remaining+1), until(burst)
			if got := r.Take(&s, now, cost); got != want {
				t.Fatalf("%d in %d ns, burst %d, cost %d:\n got %+v\nwant %+v", count, period, burst, cost, got, want)
			}
		}
	}
}

func TestTimeThatGoesBackEarnsNothing(t *testing.T) {
	r := mustRate(t, 10, time.Second, 10)
	var s State
	admitted := 0
	for i := range 1000 {
		before := s.full.Ceil()
		if r.Take(&s, time.Hour-time.Duration(i%2)*time.Second, 1).Allowed() {
			admitted++
		}
		if s.full.Ceil() < before {
			t.Fatal("the stored time went back")
		}
	}
	if admitted != 10 {
		t.Errorf("admitted %d, want 10", admitted)
	}
}

func TestImpossibleCostsAreRefusedForGood(t *testing.T) {
	r := mustRate(t, 30, time.Minute, 16)
	for _, cost := range []int64{-1, 17, math.MaxInt64, math.MinInt64} {
		var s State
		if got, want := r.Take(&s, time.Hour, cost), (Decision{Remaining: 16, RetryAfter: -1}); got != want {
			t.Errorf("cost %d: got %+v, want %+v", cost, got, want)
		}
	}
}

func TestStateKeepsItsTimeUnderAnotherRate(t *testing.T) {
	fine, coarse := mustRate(t, 999_983, time.Second, 1), mustRate(t, 1, time.Second, 1)
	var s State
	fine.Take(&s, 0, 1)
	if got := coarse.Take(&s, 0, 1).RetryAfter; got != s.full.Ceil() {
		t.Errorf("retry after %v, want %v", got, s.full.Ceil())
	}
}

func TestRatesThatCouldOverflowAreRejected(t *testing.T) {
	for _, c := range [][3]int64{
		{0, 1, 1}, {1, 0, 1}, {1, 1, 0}, {MaxCount + 1, 1, 1}, {1, 1, MaxCount + 1},
		{1, math.MaxInt64, 1}, {1, math.MaxInt64, MaxCount}, {1, int64(time.Hour), 1_000_000},
	} {
		if _, err := New(c[0], time.Duration(c[1]), c[2]); err == nil {
			t.Errorf("New%v gave no error", c)
		}
	}
}
