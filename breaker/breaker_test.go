package breaker_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/breaker"
)

const ms = time.Millisecond

func newBreaker(tb testing.TB, cfg breaker.Config) *breaker.Breaker {
	tb.Helper()
	b, err := breaker.New(cfg)
	if err != nil {
		tb.Fatal(err)
	}
	return b
}

func acquire(t *testing.T, b *breaker.Breaker) *breaker.Permit {
	t.Helper()
	p, err := b.TryAcquire()
	if err != nil {
		t.Fatalf("refused: %v", err)
	}
	return &p
}

func wantState(t *testing.T, b *breaker.Breaker, want breaker.State) {
	t.Helper()
	if got := b.State(); got != want {
		t.Fatalf("state is %v, want %v; changes: %+v", got, want, b.Stats().Changes)
	}
}

// newOpen returns a breaker that one failure has just opened.
func newOpen(t *testing.T, cfg breaker.Config) *breaker.Breaker {
	t.Helper()
	cfg.ConsecutiveFailures = 1
	b := newBreaker(t, cfg)
	acquire(t, b).Release(breaker.ServerError)
	return b
}

func TestNewNamesTheBadField(t *testing.T) {
	for want, cfg := range map[string]breaker.Config{
		"ConsecutiveFailures is -1": {ConsecutiveFailures: -1},
		"FailureRate is 50":         {FailureRate: 50},
		"FailureRate is NaN":        {FailureRate: math.NaN()},
		"MinCalls is -1":            {FailureRate: 1, MinCalls: -1},
		"MinCalls is 5":             {MinCalls: 5},
		"Thresholds.Timeouts is -1": {Thresholds: breaker.Thresholds{Timeouts: -1}},
		"Window is 5ns":             {FailureRate: 1, Window: 5},
		"Window is 1s":              {Window: time.Second},
		"MinOpen is -1ns":           {MinOpen: -1},
		"MaxOpen is -1ns":           {MaxOpen: -1},
		"MaxOpen is 1ns":            {MinOpen: 2, MaxOpen: 1},
		"Probes is -1":              {Probes: -1},
	} {
		if _, err := breaker.New(cfg); err == nil || !strings.HasPrefix(err.Error(), "breaker: Config."+want) {
			t.Errorf("%s: got %v", want, err)
		}
	}
}

func TestDoCountsOnlyOverload(t *testing.T) {
	for err, want := range map[error]breaker.Counts{
		nil:                      {Successes: 1},
		sql.ErrNoRows:            {Successes: 1},
		context.Canceled:         {},
		context.DeadlineExceeded: {Timeouts: 1},
		fmt.Errorf("read: %w", os.ErrDeadlineExceeded):      {Timeouts: 1},
		&net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}: {ConnectionFailures: 1},
		&net.DNSError{IsNotFound: true}:                     {ConnectionFailures: 1},
		io.ErrUnexpectedEOF:                                 {ConnectionFailures: 1},
		driver.ErrBadConn:                                   {ConnectionFailures: 1},
	} {
		b := newBreaker(t, breaker.Config{})
		got := b.Do(t.Context(), func(context.Context) error { return err })
		if !errors.Is(got, err) || b.Stats().Counts != want {
			t.Errorf("%v: returned %v and counted %+v", err, got, b.Stats().Counts)
		}
	}
}

func TestCancelledCallIsNotCountedWhateverItsError(t *testing.T) {
	b := newBreaker(t, breaker.Config{ConsecutiveFailures: 1})
	ctx, cancel := context.WithCancelCause(t.Context())
	_ = b.Do(ctx, func(context.Context) error {
		cancel(io.ErrUnexpectedEOF)
		return context.Cause(ctx)
	})
	wantState(t, b, breaker.Closed)
}

func TestAnErrorAtTheDeadlineIsNoAnswerWhateverItsType(t *testing.T) {
	errTooSlow := errors.New("too slow")
	for err, want := range map[error]breaker.Counts{
		errTooSlow: {Timeouts: 1}, // net/http returns the cause
		errors.New("canceling statement due to user request"): {Timeouts: 1},
		driver.ErrBadConn: {ConnectionFailures: 1},
		nil:               {Successes: 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			b := newBreaker(t, breaker.Config{})
			ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, errTooSlow)
			defer cancel()
			_ = b.Do(ctx, func(ctx context.Context) error {
				<-ctx.Done()
				return err
			})
			if got := b.Stats().Counts; got != want {
				t.Errorf("%v: counted %+v, want %+v", err, got, want)
			}
		})
	}
}

func TestReleaseActsOnce(t *testing.T) {
	b := newBreaker(t, breaker.Config{})
	p := acquire(t, b)
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() { p.Release(breaker.Timeout) })
	}
	wg.Wait()
	if got := b.Stats().Counts; got != (breaker.Counts{Timeouts: 1}) {
		t.Errorf("counted %+v", got)
	}
}

func TestTripHoldsUntilReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newOpen(t, breaker.Config{})
		probe := nextProbe(t, b)
		b.Trip()
		probe.Release(breaker.Success)
		time.Sleep(time.Hour)
		refusal, _ := errors.AsType[*breaker.OpenError](b.Check())
		if s := b.Stats(); !s.Held || s.State != breaker.Open || refusal == nil || refusal.RetryAfter != 2*time.Second {
			t.Errorf("got %v with %+v", refusal, s)
		}
		b.Reset()
		acquire(t, b)
		wantState(t, b, breaker.Closed)
	})
}

func TestTripOfAnOpenBreakerIsReportedOnce(t *testing.T) {
	b := newOpen(t, breaker.Config{MinOpen: time.Hour})
	b.Trip()
	b.Trip()
	if s := b.Stats(); len(s.Changes) != 2 || s.Changes[1].Reason != breaker.ReasonManual || s.Trips != 1 {
		t.Errorf("got %+v", s)
	}
}

func TestResetForgetsFailuresAndCallsInFlight(t *testing.T) {
	b := newBreaker(t, breaker.Config{ConsecutiveFailures: 2})
	old := acquire(t, b)
	acquire(t, b).Release(breaker.Timeout)
	b.Reset()
	old.Release(breaker.Timeout)
	acquire(t, b).Release(breaker.Timeout)
	if s := b.Stats(); s.Transitions != 0 {
		t.Errorf("got %+v", s)
	}
}

func TestEveryChangeIsReportedWithItsCauseAndCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var heard []breaker.Change
		b := newOpen(t, breaker.Config{OnChange: func(c breaker.Change) { heard = append(heard, c) }})
		nextProbe(t, b).Release(breaker.Timeout)
		nextProbe(t, b).Release(breaker.Success)
		b.Trip()
		b.Reset()

		var got []string
		for _, c := range heard {
			got = append(got, fmt.Sprintf("%v to %v: %s %v", c.From, c.To, c.Reason, c.Counts))
		}
		want := []string{
			"closed to open: consecutive failures {0 0 0 1}",
			"open to half-open: open time over {0 0 0 0}",
			"half-open to open: probe failed {0 1 0 0}",
			"open to half-open: open time over {0 1 0 0}",
			"half-open to closed: probe succeeded {1 1 0 0}",
			"closed to open: manual {0 0 0 0}",
			"open to closed: manual {0 0 0 0}",
		}
		if !slices.Equal(got, want) {
			t.Errorf("got\n%s", strings.Join(got, "\n"))
		}
		b.Trip()
		b.Reset()
		if s := b.Stats(); s.Transitions != 9 || s.Trips != 3 || !slices.Equal(s.Changes, heard[1:]) {
			t.Errorf("got %+v", s)
		}
	})
}

func TestHookMayUseTheBreaker(t *testing.T) {
	var b *breaker.Breaker
	var seen []breaker.State
	b = newBreaker(t, breaker.Config{OnChange: func(breaker.Change) {
		state := b.Stats().State
		b.Reset()
		seen = append(seen, state)
	}})
	b.Trip()
	if !slices.Equal(seen, []breaker.State{breaker.Open, breaker.Closed}) {
		t.Errorf("the hook saw %v", seen)
	}
}

func TestChangesArriveInOrderUnderContention(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var last breaker.State
		var heard uint64
		b := newBreaker(t, breaker.Config{ConsecutiveFailures: 2, MinOpen: ms, OnChange: func(c breaker.Change) {
			if c.From != last {
				t.Errorf("%+v follows a change to %v", c, last)
			}
			last = c.To
			heard++
		}})
		var wg sync.WaitGroup
		for g := range 8 {
			wg.Go(func() {
				for i := range 200 {
					p, _ := b.Wait(t.Context())
					time.Sleep(time.Duration(i%4) * ms)
					p.Release(breaker.Outcome((g + i) % 5))
				}
			})
		}
		wg.Wait()
		if s := b.Stats(); s.Trips == 0 || s.Transitions != heard {
			t.Errorf("heard %d changes with %+v", heard, s)
		}
	})
}

func TestClosedBreakerDoesNotAllocate(t *testing.T) {
	for _, cfg := range []breaker.Config{{}, {FailureRate: 0.5}} {
		b := newBreaker(t, cfg)
		if n := testing.AllocsPerRun(100, func() { healthyCall(b) }); n != 0 {
			t.Errorf("%+v: %v allocations", cfg, n)
		}
	}
}

func healthyCall(b *breaker.Breaker) {
	if b.Check() == nil {
		p, _ := b.TryAcquire()
		p.Release(breaker.Success)
	}
}

func BenchmarkClosed(b *testing.B) {
	br := newBreaker(b, breaker.Config{})
	for b.Loop() {
		healthyCall(br)
	}
}

func BenchmarkNew(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		_, _ = breaker.New(breaker.Config{})
	}
}
