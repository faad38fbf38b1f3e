package adaptive_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/adaptive"
)

// wantWait times an Acquire. Polling Stats instead would do the work of a missing wake-up.
func wantWait(t *testing.T, l *adaptive.Limiter, want time.Duration, wantErr error) {
	t.Helper()
	start := time.Now()
	if _, err := l.Acquire(t.Context()); time.Since(start) != want || !errors.Is(err, wantErr) {
		t.Errorf("error %v after %v, want %v after %v", err, time.Since(start), wantErr, want)
	}
}

// teach gives l a history of calls that each take the given time.
func teach(t *testing.T, l *adaptive.Limiter, calls int, service time.Duration) {
	t.Helper()
	for range calls {
		p := hold(t, l, 1)[0]
		time.Sleep(service)
		p.Release(adaptive.Answered)
	}
}

func TestEveryReleaseOfAStreamWakesAWaiterAndCountsABreak(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.Config{Max: 1})
		for range 200 { // past the point at which releases stop being timed
			p := hold(t, l, 1)[0]
			p.Report(adaptive.Answered)
			time.AfterFunc(ms, func() { p.Release(adaptive.Answered) })
			next, err := l.Acquire(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			next.Release(adaptive.Ignored)

			p = hold(t, l, 1)[0]
			p.Report(adaptive.Answered)
			time.Sleep(ms)
			p.Release(adaptive.Overloaded)
		}
		if s := l.Stats(); s.Dropped != 200 || s.Waits.Seconds > 0.201 {
			t.Errorf("%d drops and %v s of waiting, want 200 and 0.2", s.Dropped, s.Waits.Seconds)
		}
	})
}

func TestOnlyTheFirstReportCounts(t *testing.T) {
	l := newLimiter(t, adaptive.Config{})
	p := hold(t, l, 1)[0]
	p.Report(adaptive.Overloaded)
	p.Report(adaptive.Answered)
	p.Release(adaptive.Overloaded)
	if s := l.Stats(); s.Dropped != 1 || s.Latencies.Count != 0 {
		t.Errorf("%d drops and %d samples, want 1 and 0", s.Dropped, s.Latencies.Count)
	}
}

func TestANewcomerDoesNotTakeAWaitersPlaceWhenTheLimitRises(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixed{Decision: adaptive.Decision{Limit: 1}}
		l := newLimiter(t, adaptive.Config{Algorithm: f})
		hold(t, l, 1)
		time.AfterFunc(ms, func() {
			synctest.Wait()
			f.Limit = 2
			if _, err := l.TryAcquire(); err == nil {
				t.Error("the newcomer was admitted")
			}
		})
		wantWait(t, l, ms, nil)
	})
}

func TestANewcomerDoesNotTakeAWaitersPlaceWhenACallAges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixed{Decision: adaptive.Decision{Limit: 1, AgeAfter: ms}}
		l := newLimiter(t, adaptive.Config{Algorithm: f})
		hold(t, l, 1)
		time.AfterFunc(time.Second, func() {
			synctest.Wait()
			f.Limit = 2
			_, _ = l.TryAcquire()
		})
		wantWait(t, l, time.Second, nil)
	})
}

func TestAWaiterThatIsServedAndCancelledAtOnceGivesThePermitBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var held []*adaptive.Permit
		f := &fixed{Decision: adaptive.Decision{Limit: 2}}
		// The hook runs once the caller has joined the queue, and before it waits.
		l := newLimiter(t, adaptive.Config{Algorithm: f, Initial: 2, OnChange: func(adaptive.Change) {
			for _, p := range held {
				p.Release(adaptive.Ignored)
			}
			cancel()
		}})
		held = hold(t, l, 2)
		f.Limit = 1
		if _, err := l.Acquire(ctx); !errors.Is(err, context.Canceled) || l.Stats().InFlight != 0 {
			t.Errorf("error %v with %d in flight", err, l.Stats().InFlight)
		}
	})
}

func TestCooldownEndsWhenAnAnswerWouldHaveCome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.Config{Max: 1})
		teach(t, l, 1, time.Second)
		hold(t, l, 1)[0].Release(adaptive.Ignored) // a quick 404 does not shorten it
		p := hold(t, l, 1)[0]
		for range 3 { // each needs a wake-up of its own
			time.Sleep(300 * ms)
			p.Release(adaptive.Overloaded)
			start := time.Now()
			var err error
			if p, err = l.Acquire(t.Context()); err != nil || time.Since(start) != 700*ms {
				t.Fatalf("error %v after %v, want a permit after 700ms", err, time.Since(start))
			}
		}
		l.Reset()
		p.Release(adaptive.Overloaded)
		wantWait(t, l, 0, nil) // a call from before the outage ended has no cooldown
	})
}

func TestBeforeAnyAnswerCooldownIsTheAgeOfTheOldestCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.Config{Max: 2})
		hold(t, l, 1)
		time.Sleep(time.Second)
		hold(t, l, 1)[0].Release(adaptive.Overloaded)
		wantWait(t, l, time.Second, nil)
	})
}

func TestAnEarlierWakeUpReplacesALaterOne(t *testing.T) {
	inLine(t, adaptive.Config{CoDel: &adaptive.CoDel{Target: time.Second, Interval: time.Second}}, 0, func(t *testing.T, l *line) {
		l.first.Release(adaptive.Ignored)
		teach(t, l.Limiter, 1, 100*ms)
		p := hold(t, l.Limiter, 1)[0]
		time.AfterFunc(ms, func() { p.Release(adaptive.Overloaded) })
		wantWait(t, l.Limiter, 100*ms, nil)
	})
}

var testCoDel = adaptive.Config{CoDel: &adaptive.CoDel{Target: 10 * ms, Interval: time.Second}}

func TestCoDelShedsOnTimeWithNoOtherTraffic(t *testing.T) {
	inLine(t, testCoDel, 0, func(t *testing.T, l *line) {
		wantWait(t, l.Limiter, 1010*ms, adaptive.ErrLimitExceeded)
		wantWait(t, l.Limiter, 20*ms, adaptive.ErrLimitExceeded)
	})
}

func TestCoDelForgetsAQueueThatDrained(t *testing.T) {
	inLine(t, testCoDel, 0, func(t *testing.T, l *line) {
		ctx, cancel := context.WithTimeout(t.Context(), 900*ms)
		defer cancel()
		time.AfterFunc(500*ms, func() { l.Stats() })
		_, _ = l.Acquire(ctx)
		wantWait(t, l.Limiter, 1010*ms, adaptive.ErrLimitExceeded)
	})
}

func TestCoDelShedsOthersWhenHighCallersStandInLine(t *testing.T) {
	inLine(t, testCoDel, 0, func(t *testing.T, l *line) {
		l.join("high", adaptive.High, l.Acquire)
		time.Sleep(2 * time.Second)
		wantWait(t, l.Limiter, 20*ms, adaptive.ErrLimitExceeded)
	})
}

func TestNothingRunsOnceNobodyWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixed{Decision: adaptive.Decision{Limit: 1, AgeAfter: 10 * ms}}
		l := newLimiter(t, adaptive.Config{Algorithm: f, CoDel: testCoDel.CoDel, MaxWait: ms})
		hold(t, l, 1)
		wantWait(t, l, ms, adaptive.ErrLimitExceeded)
		time.Sleep(time.Hour)
		if synctest.Wait(); len(f.heard(adaptive.Aged)) > 0 {
			t.Error("a timer looked at the calls' ages")
		}
	})
}
