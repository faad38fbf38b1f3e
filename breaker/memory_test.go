package breaker_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/breaker"
)

// repeat makes n calls, one after another.
func repeat(t *testing.T, b *breaker.Breaker, n int, took time.Duration, o breaker.Outcome) {
	t.Helper()
	for range n {
		p := acquire(t, b)
		time.Sleep(took)
		p.Release(o)
	}
}

func untilHalfOpen(b *breaker.Breaker) {
	for b.State() != breaker.HalfOpen {
		time.Sleep(ms)
	}
}

func TestAStreamThatBeginsAmongTimeoutsShowsThatTheDependencyLives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBreaker(t, breaker.Config{})
		repeat(t, b, 2, time.Second, breaker.Timeout)
		acquire(t, b).Answered()
		repeat(t, b, 2, time.Second, breaker.Timeout)
		wantState(t, b, breaker.Closed)
	})
}

func TestARunWaitsLongerWhileNewStreamsBegin(t *testing.T) {
	for begins, want := range map[bool]breaker.State{false: breaker.Open, true: breaker.Closed} {
		synctest.Test(t, func(t *testing.T) {
			b := newBreaker(t, breaker.Config{})
			acquire(t, b).Answered()
			repeat(t, b, 1, 0, breaker.Success)
			repeat(t, b, 30, 0, breaker.ServerError)
			if begins {
				acquire(t, b).Answered()
			}
			repeat(t, b, 1, time.Minute, breaker.ServerError)
			wantState(t, b, want)
		})
	}
}

func TestAFlakyPastIsForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBreaker(t, breaker.Config{})
		for range 100 {
			repeat(t, b, 1, 0, breaker.ServerError)
			repeat(t, b, 1, 0, breaker.Success)
		}
		repeat(t, b, 1000, 0, breaker.Success)
		repeat(t, b, 5, time.Second, breaker.ServerError)
		wantState(t, b, breaker.Open)
	})
}

func TestCallsFromBeforeAResetDoNotHoldTheBreakerClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBreaker(t, breaker.Config{})
		p := acquire(t, b)
		b.Reset()
		p.Release(breaker.Success)
		repeat(t, b, 30, 0, breaker.ServerError)
		wantState(t, b, breaker.Open)
	})
}

func TestProbesThatFailTogetherCountAsOneRound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const probes = 8
		b := newOpen(t, breaker.Config{Probes: probes, MinOpen: time.Second, MaxOpen: time.Hour})
		for round := range 2 {
			untilHalfOpen(b)
			var out []*breaker.Permit
			for range probes {
				out = append(out, acquire(t, b))
			}
			for _, p := range out {
				p.Release(breaker.ServerError)
			}
			if last := b.Stats().Changes; last[len(last)-1].From != breaker.HalfOpen || last[len(last)-1].OpenFor > 6*time.Second {
				t.Fatalf("round %d: %+v", round, last)
			}
		}
	})
}

func TestAFailedProbeCancelsThoseThatPassed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newOpen(t, breaker.Config{Probes: 2})
		for _, o := range []breaker.Outcome{breaker.Success, breaker.ServerError, breaker.Success} {
			untilHalfOpen(b)
			acquire(t, b).Release(o)
		}
		wantState(t, b, breaker.HalfOpen)
	})
}

func TestAWaiterProbesAsSoonAsAProbeIsWithdrawn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newOpen(t, breaker.Config{})
		untilHalfOpen(b)
		probe, start := acquire(t, b), time.Now()
		time.AfterFunc(ms, func() { probe.Release(breaker.Ignored) })
		if _, err := b.Wait(t.Context()); err != nil || time.Since(start) != ms {
			t.Errorf("error %v after %v, want a permit after 1ms", err, time.Since(start))
		}
	})
}
