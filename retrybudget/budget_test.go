package retrybudget_test

import (
	"errors"
	"math"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/retrybudget"
)

func newBudget(tb testing.TB, cfg retrybudget.Config) *retrybudget.Budget {
	tb.Helper()
	b, err := retrybudget.New(cfg)
	if err != nil {
		tb.Fatal(err)
	}
	return b
}

func record(b *retrybudget.Budget, calls int) {
	for range calls {
		b.RecordCall()
	}
}

// drain spends every retry that b allows, and returns how many that was.
func drain(b *retrybudget.Budget) (n int) {
	for ; ; n++ {
		if _, err := b.TryAcquire(); errors.Is(err, retrybudget.ErrExhausted) {
			return n
		}
	}
}

func TestNewNamesTheBadField(t *testing.T) {
	for want, cfg := range map[string]retrybudget.Config{
		"Ratio is -1":          {Ratio: -1},
		"Ratio is NaN":         {Ratio: math.NaN()},
		"Ratio is +Inf":        {Ratio: math.Inf(1)},
		"Reserve is -2":        {Reserve: -2},
		"Window is 10ns":       {Window: 10},
		"MaxAttempts is -1":    {MaxAttempts: -1},
		"MaxWait is -1ns":      {MaxWait: -1},
		"Backoff.Base is -1ns": {Backoff: retrybudget.Backoff{Base: -1}},
		"Backoff.Max is -1ns":  {Backoff: retrybudget.Backoff{Max: -1}},
		"Backoff.Max is 1ns":   {Backoff: retrybudget.Backoff{Base: 2, Max: 1}},
	} {
		if _, err := retrybudget.New(cfg); err == nil || !strings.HasPrefix(err.Error(), "retrybudget: Config."+want) {
			t.Errorf("%s: got %v", want, err)
		}
	}
}

func TestRetriesAreAShareOfRecentCallsPlusTheReserve(t *testing.T) {
	for name, tc := range map[string]struct {
		cfg   retrybudget.Config
		calls int
		idle  time.Duration
		want  int
	}{
		"quiet client":      {calls: 6, want: 10},
		"busy client":       {calls: 1000, want: 110},
		"inside the window": {calls: 1000, idle: 9 * time.Second, want: 110},
		"past the window":   {calls: 1000, idle: 10 * time.Second, want: 10},
		"idle for a year":   {calls: 1000, idle: 9000 * time.Hour, want: 10},
		"no reserve":        {cfg: retrybudget.Config{Reserve: retrybudget.NoReserve}, calls: 19, want: 1},
		"inexact ratio":     {cfg: retrybudget.Config{Ratio: 0.29, Reserve: retrybudget.NoReserve}, calls: 100, want: 29},
	} {
		synctest.Test(t, func(t *testing.T) {
			b := newBudget(t, tc.cfg)
			time.Sleep(time.Minute)
			record(b, tc.calls)
			time.Sleep(tc.idle)
			if available, got := b.Stats().Available, drain(b); got != tc.want || available != tc.want {
				t.Errorf("%s: %d available and %d allowed, want %d", name, available, got, tc.want)
			}
		})
	}
}

func TestLongOutageKeepsToTheRatio(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget(t, retrybudget.Config{})
		retries := 0
		for range 600 {
			record(b, 50)
			retries += drain(b)
			time.Sleep(100 * time.Millisecond)
		}
		if want := 30_000/10 + 6*10; retries != want {
			t.Errorf("%d retries for 30,000 calls in six windows, want %d", retries, want)
		}
	})
}

func TestRefundActsOnceAndNeverMintsARetry(t *testing.T) {
	for _, delay := range []time.Duration{0, 9 * time.Second, 10 * time.Second, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			b := newBudget(t, retrybudget.Config{Reserve: 2})
			p, _ := b.TryAcquire()
			time.Sleep(delay)
			before := drain(b)
			p.Refund()
			p.Refund()
			if got := before + drain(b); got != 2 || b.Stats().Refunded != 1 {
				t.Errorf("refund after %v: %d retries with %+v, want 2", delay, got, b.Stats())
			}
		})
	}
}

func TestConcurrentCallersCannotOverspend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget(t, retrybudget.Config{})
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				for range 500 {
					b.RecordCall()
					_, _ = b.TryAcquire()
				}
			})
		}
		wg.Wait()
		if got, want := b.Stats(), (retrybudget.Stats{Calls: 4000, Retries: 410, Refused: 3590}); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}

func TestRecordCallDoesNotAllocate(t *testing.T) {
	if n := testing.AllocsPerRun(100, newBudget(t, retrybudget.Config{}).RecordCall); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkRecordCall(b *testing.B) {
	budget := newBudget(b, retrybudget.Config{})
	for b.Loop() {
		budget.RecordCall()
	}
}
