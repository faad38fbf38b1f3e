package bulkhead_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/bulkhead"
)

func newBulkhead(tb testing.TB, cfg bulkhead.Config) *bulkhead.Bulkhead {
	tb.Helper()
	b, err := bulkhead.New(cfg)
	if err != nil {
		tb.Fatal(err)
	}
	return b
}

// newFull returns a bulkhead of one place, and the permit that fills it.
func newFull(t *testing.T, cfg bulkhead.Config) (*bulkhead.Bulkhead, *bulkhead.Permit) {
	t.Helper()
	cfg.MaxConcurrent = 1
	b := newBulkhead(t, cfg)
	p, err := b.TryAcquire()
	if err != nil {
		t.Fatal(err)
	}
	return b, &p
}

func TestNewNamesTheBadField(t *testing.T) {
	for field, cfg := range map[string]bulkhead.Config{
		"MaxConcurrent": {MaxConcurrent: -1},
		"MaxWait":       {MaxWait: -1},
		"MaxQueue":      {MaxQueue: -1},
	} {
		if _, err := bulkhead.New(cfg); err == nil || !strings.Contains(err.Error(), "Config."+field+" is -1") {
			t.Errorf("%s: got %v", field, err)
		}
	}
}

func TestZeroConfigAdmitsTenThousandAndRefusesAtOnce(t *testing.T) {
	b := newBulkhead(t, bulkhead.Config{})
	var err error
	for err == nil {
		_, err = b.Acquire(t.Context())
	}
	want := bulkhead.Stats{Limit: 10_000, InFlight: 10_000, Admitted: 10_000, Refused: 1}
	if got := b.Stats(); got != want || !errors.Is(err, bulkhead.ErrFull) {
		t.Errorf("got %+v and %v, want %+v and ErrFull", got, err, want)
	}
}

func TestAcquireGivesUpAfterMaxWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, _ := newFull(t, bulkhead.Config{MaxWait: time.Second})
		start := time.Now()
		_, err := b.Acquire(t.Context())
		if !errors.Is(err, bulkhead.ErrFull) || errors.Is(err, context.DeadlineExceeded) || time.Since(start) != time.Second {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
		if s := b.Stats(); s.Queued != 0 || s.Refused != 1 {
			t.Errorf("got %+v", s)
		}
	})
}

func TestWaitersAreBoundedAndServedInOrderHoweverLongItTakes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, held := newFull(t, bulkhead.Config{MaxQueue: 3, MaxWait: time.Second})
		var order []int
		for i := range 3 {
			go func() {
				if p, err := b.Wait(t.Context()); err == nil {
					order = append(order, i)
					p.Release()
				}
			}()
			synctest.Wait()
		}
		if _, err := b.Wait(t.Context()); !errors.Is(err, bulkhead.ErrFull) || b.Stats().Queued != 3 {
			t.Errorf("fourth waiter: got %v and %+v", err, b.Stats())
		}
		time.Sleep(time.Hour)
		held.Release()
		synctest.Wait()
		if !slices.Equal(order, []int{0, 1, 2}) {
			t.Errorf("served %v", order)
		}
	})
}

func TestEndedContextGivesItsCauseAndIsNoRefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cause := errors.New("shutting down")
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, cause)
		defer cancel()
		full, _ := newFull(t, bulkhead.Config{MaxWait: time.Minute})
		for _, b := range []*bulkhead.Bulkhead{full, newBulkhead(t, bulkhead.Config{})} {
			if _, err := b.Acquire(ctx); !errors.Is(err, cause) || b.Stats().Refused != 0 {
				t.Errorf("got %v and %+v", err, b.Stats())
			}
		}
	})
}

func TestWaiterWhoGivesUpAsAPermitIsFreedDoesNotLoseIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for range 200 {
			b, held := newFull(t, bulkhead.Config{MaxWait: time.Second})
			time.AfterFunc(time.Second, held.Release)
			p, _ := b.Acquire(t.Context())
			p.Release()
			synctest.Wait()
			if _, err := b.TryAcquire(); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func TestReleaseActsOnce(t *testing.T) {
	b, held := newFull(t, bulkhead.Config{})
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(held.Release)
	}
	wg.Wait()
	_, first := b.TryAcquire()
	_, second := b.TryAcquire()
	if first != nil || !errors.Is(second, bulkhead.ErrFull) {
		t.Errorf("got %v and then %v", first, second)
	}
}

func TestDoReleasesOnPanic(t *testing.T) {
	b := newBulkhead(t, bulkhead.Config{})
	defer func() {
		if r := recover(); r != "boom" || b.Stats().InFlight != 0 {
			t.Errorf("recovered %v with %+v", r, b.Stats())
		}
	}()
	_ = b.Do(t.Context(), func(context.Context) error { panic("boom") })
}

func TestCapHoldsUnderContention(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBulkhead(t, bulkhead.Config{MaxConcurrent: 4, MaxQueue: 8, MaxWait: 2 * time.Millisecond})
		var running atomic.Int64
		var wg sync.WaitGroup
		for range 32 {
			wg.Go(func() {
				for range 50 {
					_ = b.Do(t.Context(), func(context.Context) error {
						if n := running.Add(1); n > 4 || b.Stats().Queued > 8 {
							t.Errorf("%d running with %+v", n, b.Stats())
						}
						time.Sleep(time.Millisecond)
						running.Add(-1)
						return nil
					})
				}
			})
		}
		wg.Wait()
		if s := b.Stats(); s.InFlight != 0 || s.Queued != 0 || s.Admitted+s.Refused != 32*50 {
			t.Errorf("got %+v", s)
		}
	})
}

func TestFreePermitCostsNoAllocation(t *testing.T) {
	b := newBulkhead(t, bulkhead.Config{MaxWait: time.Second})
	ctx := t.Context()
	if n := testing.AllocsPerRun(100, func() {
		p, _ := b.Acquire(ctx)
		p.Release()
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkAcquireRelease(b *testing.B) {
	bh := newBulkhead(b, bulkhead.Config{})
	for b.Loop() {
		p, _ := bh.TryAcquire()
		p.Release()
	}
}
