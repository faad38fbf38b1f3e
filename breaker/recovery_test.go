package breaker_test

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/breaker"
)

// nextProbe sleeps for just as long as the breaker says, and must then be admitted.
func nextProbe(t *testing.T, b *breaker.Breaker) *breaker.Permit {
	t.Helper()
	if refusal, ok := errors.AsType[*breaker.OpenError](b.Check()); ok {
		time.Sleep(refusal.RetryAfter)
	}
	return acquire(t, b)
}

func TestProbesBackOffAtOnePaceHoweverTheyFail(t *testing.T) {
	for _, failAfter := range []time.Duration{0, 100 * ms, 700 * ms, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			b := newOpen(t, breaker.Config{})
			distinct := map[time.Duration]bool{}
			wants := []time.Duration{250 * ms, 500 * ms, 1000 * ms}
			for len(wants) < 25 {
				wants = append(wants, min(wants[len(wants)-1]*105/100, 2000*ms))
			}
			for _, want := range wants {
				start := time.Now()
				p, _ := b.Wait(t.Context())
				gap := time.Since(start)
				// A failure just before the next probe is due puts it off by up to MinOpen and its jitter.
				if gap < want*3/4 || gap > want*5/4+313*ms {
					t.Errorf("probes that fail after %v: a gap of %v, want about %v", failAfter, gap, want)
				}
				distinct[gap] = true
				defer time.AfterFunc(failAfter, func() { p.Release(breaker.Timeout) }).Stop()
			}
			if len(distinct) < 5 {
				t.Errorf("no jitter in %v", distinct)
			}
		})
	}
}

func TestAnEagerBreakerKeepsItsPausesToAShareOfTheOutage(t *testing.T) {
	for name, tc := range map[string]struct {
		cfg         breaker.Config
		failure     breaker.Outcome
		least, most int // probes in the first 5 s
	}{
		"the default":     {breaker.Config{}, breaker.ServerError, 4, 7},
		"eager":           {breaker.Config{Eager: true}, breaker.ServerError, 14, 24},
		"probes time out": {breaker.Config{Eager: true}, breaker.Timeout, 14, 24},
	} {
		synctest.Test(t, func(t *testing.T) {
			b := newOpen(t, tc.cfg)
			probes := func(lasting time.Duration) (n int) {
				for range lasting / (5 * ms) {
					time.Sleep(5 * ms)
					if p, err := b.TryAcquire(); err == nil {
						p.Release(tc.failure)
						n++
					}
				}
				return n
			}
			if n := probes(5 * time.Second); n < tc.least || n > tc.most {
				t.Errorf("%s: %d probes, want from %d to %d", name, n, tc.least, tc.most)
			}
			probes(time.Minute)
			if n := probes(30 * time.Second); n > 21 {
				t.Errorf("%s: %d probes in half a minute of a long outage", name, n)
			}
		})
	}
}

func TestAnEagerBreakerDoesNotWaitForAProbeThatOutlastsTheFailures(t *testing.T) {
	for _, eager := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			b := newOpen(t, breaker.Config{Eager: eager})
			failed, _ := b.Wait(t.Context())
			time.Sleep(30 * ms)
			failed.Release(breaker.ServerError)

			_, _ = b.Wait(t.Context()) // a long poll, like those after it
			var gaps []time.Duration
			for range 20 {
				start := time.Now()
				_, _ = b.Wait(t.Context())
				gaps = append(gaps, time.Since(start))
			}
			if (gaps[0] == 60*ms) != eager || gaps[len(gaps)-1] < 250*ms*3/4 {
				t.Errorf("eager %v: the probes were %v apart", eager, gaps)
			}
		})
	}
}

func TestOnlyTheConfiguredProbesPassAndAllMustSucceed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBreaker(t, breaker.Config{ConsecutiveFailures: 1, Probes: 3})
		var inFlight []*breaker.Permit
		for range 6 {
			inFlight = append(inFlight, acquire(t, b))
		}
		for _, p := range inFlight {
			p.Release(breaker.Timeout)
		}
		if s := b.Stats(); s.Transitions != 1 || s.Counts.Timeouts != 6 {
			t.Fatalf("got %+v", s)
		}

		time.Sleep(time.Second)
		probes := make(chan breaker.Permit, 100)
		for range 100 {
			go func() {
				if p, err := b.TryAcquire(); err == nil {
					probes <- p
				} else if !errors.Is(err, breaker.ErrOpen) {
					t.Error(err)
				}
			}()
		}
		synctest.Wait()
		if len(probes) != 3 || b.Stats().Refused != 97 {
			t.Fatalf("%d probes with %+v", len(probes), b.Stats())
		}
		for range 3 {
			wantState(t, b, breaker.HalfOpen)
			p := <-probes
			p.Release(breaker.Success)
		}
		wantState(t, b, breaker.Closed)
	})
}

func TestCheckAndCancelledProbesUseUpNoSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newOpen(t, breaker.Config{})
		time.Sleep(time.Second)
		for range 3 {
			if err := b.Check(); err != nil {
				t.Fatal(err)
			}
			acquire(t, b).Release(breaker.Ignored)
		}
		wantState(t, b, breaker.HalfOpen)
	})
}

func TestSlowProbeStillClosesAfterLaterOnesFail(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newOpen(t, breaker.Config{})
		slow := nextProbe(t, b)
		for range 50 {
			nextProbe(t, b).Release(breaker.ServerError)
		}
		wantState(t, b, breaker.Open)
		slow.Release(breaker.Success)
		wantState(t, b, breaker.Closed)
	})
}

func TestHungProbeCannotReopenAfterRecovery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newOpen(t, breaker.Config{})
		hung := nextProbe(t, b)
		nextProbe(t, b).Release(breaker.Success)
		hung.Release(breaker.Timeout)
		wantState(t, b, breaker.Closed)
	})
}

func TestStreamingProbeIsSettledOnceWhenAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newOpen(t, breaker.Config{Probes: 2})
		first := nextProbe(t, b)
		first.Answered()
		first.Answered()
		first.Release(breaker.Success)
		wantState(t, b, breaker.HalfOpen)
		acquire(t, b).Answered()
		wantState(t, b, breaker.Closed)
	})
}

func TestPanicLosesNoProbeSlot(t *testing.T) {
	boom := func(where, here string) {
		if where == here {
			panic(where)
		}
	}
	for _, where := range []string{"hook", "function", "classifier"} {
		synctest.Test(t, func(t *testing.T) {
			var last breaker.State
			b := newOpen(t, breaker.Config{
				Classify: func(error) breaker.Outcome { panic("classifier") },
				OnChange: func(c breaker.Change) {
					if last = c.To; last == breaker.HalfOpen {
						boom(where, "hook")
					}
				},
			})
			time.Sleep(time.Second)
			defer func() {
				r := recover()
				acquire(t, b).Release(breaker.Success)
				if r != where || last != breaker.Closed {
					t.Errorf("%s: recovered %v, and the hook last heard %v", where, r, last)
				}
			}()
			_ = b.Do(t.Context(), func(context.Context) error {
				boom(where, "function")
				return errors.New("failed")
			})
		})
	}
}

func TestWaitersProbeOneAtATimeAndAllPassOnClosing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newOpen(t, breaker.Config{})
		permits := make(chan breaker.Permit, 500)
		for range cap(permits) {
			go func() {
				p, _ := b.Wait(t.Context())
				permits <- p
			}()
		}
		for _, o := range []breaker.Outcome{breaker.Timeout, breaker.Ignored, breaker.Success} {
			p := <-permits
			if synctest.Wait(); len(permits) != 0 {
				t.Fatalf("%d more waiters passed with the probe", len(permits))
			}
			p.Release(o)
		}
		if synctest.Wait(); len(permits) != 497 || b.Stats().Refused != 0 {
			t.Errorf("%d waiters passed at once, with %+v", len(permits), b.Stats())
		}
	})
}

func TestWaiterWhoGivesUpHandsOnItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBreaker(t, breaker.Config{})
		b.Trip()
		cause := errors.New("out of patience")
		var gaveUp, passed atomic.Int64
		for _, patience := range []time.Duration{2 * time.Second, time.Second, time.Hour} {
			go func() {
				ctx, cancel := context.WithTimeoutCause(t.Context(), patience, cause)
				defer cancel()
				if _, err := b.Wait(ctx); errors.Is(err, cause) {
					gaveUp.Add(1)
				} else if err == nil {
					passed.Add(1)
				}
			}()
			synctest.Wait()
		}
		time.Sleep(time.Minute)
		b.Reset()
		if synctest.Wait(); gaveUp.Load() != 2 || passed.Load() != 1 {
			t.Errorf("%d gave up and %d passed", gaveUp.Load(), passed.Load())
		}
	})
}

func TestExtremeOpenTimesStillGiveAProbe(t *testing.T) {
	for _, open := range []time.Duration{1, math.MaxInt64} {
		synctest.Test(t, func(t *testing.T) {
			b := newOpen(t, breaker.Config{MinOpen: open})
			nextProbe(t, b).Release(breaker.Timeout)
			nextProbe(t, b).Release(breaker.Success)
			wantState(t, b, breaker.Closed)
		})
	}
}
