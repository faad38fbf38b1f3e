package adaptive_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/adaptive"
)

func newLimiter(tb testing.TB, cfg adaptive.Config) *adaptive.Limiter {
	tb.Helper()
	l, err := adaptive.New(cfg)
	if err != nil {
		tb.Fatal(err)
	}
	return l
}

func hold(tb testing.TB, l *adaptive.Limiter, n int) (permits []*adaptive.Permit) {
	tb.Helper()
	for range n {
		p, err := l.TryAcquire()
		if err != nil {
			tb.Fatalf("permit %d of %d: %v", len(permits)+1, n, err)
		}
		permits = append(permits, p)
	}
	return permits
}

// fixed is a custom algorithm that always gives one decision, and records its events.
type fixed struct {
	adaptive.Decision
	events []adaptive.Event
}

func (f *fixed) NewController(adaptive.Limits) (adaptive.Controller, error) { return f, nil }

func (f *fixed) Observe(_ time.Time, e adaptive.Event) adaptive.Decision {
	f.events = append(f.events, e)
	return f.Decision
}

func (f *fixed) heard(kind adaptive.EventKind) []adaptive.Event {
	return slices.DeleteFunc(slices.Clone(f.events), func(e adaptive.Event) bool { return e.Kind != kind })
}

func TestBadSettingsAreNamed(t *testing.T) {
	for field, cfg := range map[string]adaptive.Config{
		"Config.Initial is -1":  {Initial: -1},
		"Config.Initial is 9":   {Initial: 9, Max: 8},
		"Config.Initial is 2":   {Initial: 2, Min: 3},
		"Config.Min is -1":      {Min: -1},
		"Config.Min is 5":       {Min: 5, Max: 4},
		"Config.Max":            {Max: -1},
		"Config.MaxQueue":       {MaxQueue: -1},
		"Config.MaxWait":        {MaxWait: -1},
		"Config.CoDel.Target":   {CoDel: &adaptive.CoDel{Target: -1}},
		"Config.CoDel.Interval": {CoDel: &adaptive.CoDel{Interval: -1}},
		"nil *adaptive.AIMD":    {Algorithm: (*adaptive.AIMD)(nil)},
		"AIMD.Target":           {Algorithm: adaptive.AIMD{Target: -1}},
	} {
		if _, err := adaptive.New(cfg); err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("error %v, want one with %q", err, field)
		}
	}
}

func TestInitialLimitIsAdmittedAndNoMore(t *testing.T) {
	forEachAlgorithm(t, func(t *testing.T, a adaptive.Algorithm) {
		for want, cfg := range map[int]adaptive.Config{20: {}, 7: {Initial: 7}, 5: {Max: 5}, 30: {Min: 30}} {
			synctest.Test(t, func(t *testing.T) {
				cfg.Algorithm = a
				l := newLimiter(t, cfg)
				hold(t, l, want)
				if _, err := l.TryAcquire(); !errors.Is(err, adaptive.ErrLimitExceeded) {
					t.Errorf("call %d: error %v", want+1, err)
				}
				if s := l.Stats(); s.Limit != want || s.InFlight != want || s.Admitted != uint64(want) || s.Refused != 1 {
					t.Errorf("stats %+v, want %d admitted and 1 refused", s, want)
				}
			})
		}
	})
}

func TestPermitIsReleasedOnce(t *testing.T) {
	forEachAlgorithm(t, func(t *testing.T, a adaptive.Algorithm) {
		l := newLimiter(t, adaptive.Config{Algorithm: a})
		hold(t, l, 1)
		for range 200 {
			p := hold(t, l, 1)[0]
			p.Report(adaptive.Answered)
			p.Release(adaptive.Answered)
			p.Release(adaptive.Answered)
			p.Release(adaptive.Overloaded)
			p.Report(adaptive.Overloaded)
		}
		if s := l.Stats(); s.InFlight != 1 || s.Latencies.Count != 200 || s.Dropped != 0 {
			t.Errorf("%d in flight, %d samples and %d drops, want 1, 200 and 0", s.InFlight, s.Latencies.Count, s.Dropped)
		}
	})
}

func TestConcurrentUseNeverPassesTheMaximumOrLosesAPermit(t *testing.T) {
	forEachAlgorithm(t, func(t *testing.T, a adaptive.Algorithm) {
		synctest.Test(t, func(t *testing.T) {
			l := newLimiter(t, adaptive.Config{Algorithm: a, Max: 8, OnChange: func(adaptive.Change) {}})
			var inside atomic.Int32
			var wg sync.WaitGroup
			for seed := range uint64(32) {
				wg.Go(func() {
					rng := rand.New(rand.NewPCG(seed, 1))
					for range 100 {
						ctx, cancel := context.WithTimeout(t.Context(), time.Duration(rng.IntN(8))*ms)
						p, err := []func(context.Context) (*adaptive.Permit, error){l.Acquire, l.Wait}[rng.IntN(2)](ctx)
						if cancel(); err != nil {
							continue
						}
						if inside.Add(1) > 8 {
							t.Error("more than Max in flight")
						}
						p.Report(adaptive.Outcome(rng.IntN(3)))
						time.Sleep(time.Duration(rng.IntN(3)) * ms)
						inside.Add(-1)
						p.Release(adaptive.Outcome(rng.IntN(3)))
					}
				})
			}
			wg.Wait()
			if s := l.Stats(); s.InFlight != 0 || s.Queued != 0 || s.Admitted == 0 {
				t.Errorf("%d in flight and %d queued after %d calls", s.InFlight, s.Queued, s.Admitted)
			}
		})
	})
}

func TestLatencyEndsAtTheReportAndLeavesOutPauses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixed{Decision: adaptive.Decision{Limit: 5}}
		l := newLimiter(t, adaptive.Config{Algorithm: f})
		p := hold(t, l, 1)[0]
		p.Resume()
		for range 2 {
			time.Sleep(15 * ms)
			p.Pause()
			p.Pause()
			time.Sleep(35 * ms)
			p.Resume()
		}
		p.Report(adaptive.Answered)
		time.Sleep(time.Minute)
		if s := l.Stats(); s.InFlight != 1 || s.OldestPermit != time.Minute+100*ms || time.Since(p.Started()) != s.OldestPermit {
			t.Errorf("%d in flight, the oldest for %v", s.InFlight, s.OldestPermit)
		}
		p.Release(adaptive.Overloaded)
		got := f.heard(adaptive.Finished)
		if len(got) != 2 || got[0].Latency != 30*ms || got[0].Outcome != adaptive.Answered || got[1].Outcome != adaptive.Overloaded {
			t.Errorf("events %+v, want an answer in 30ms and then a drop", got)
		}
		for bound, count := range l.Stats().Latencies.Buckets() {
			if (count == 1) != (bound >= 30*ms) {
				t.Errorf("%d latencies up to %v", count, bound)
			}
		}
	})
}

func TestOnlyUnansweredCallsAgeAndOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixed{Decision: adaptive.Decision{Limit: 5, AgeAfter: time.Second}}
		l := newLimiter(t, adaptive.Config{Algorithm: f})
		permits := hold(t, l, 4)
		permits[3].Pause()
		permits[0].Release(adaptive.Answered)
		permits[1].Report(adaptive.Answered)
		for i, want := range []int{0, 1, 1} {
			time.Sleep(time.Second)
			l.Stats()
			if got := f.heard(adaptive.Aged); len(got) != want || want == 1 && got[0].Call != 3 {
				t.Errorf("after %d s: %+v", i+1, got)
			}
		}
	})
}

func TestRefusedCallKeepsItsPlaceForOneCallsTime(t *testing.T) {
	for service, want := range map[time.Duration]time.Duration{200 * ms: 200 * ms, time.Minute: 5 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			l := newLimiter(t, adaptive.Config{Max: 1})
			p := hold(t, l, 1)[0]
			time.Sleep(service)
			p.Release(adaptive.Answered)
			hold(t, l, 1)[0].Release(adaptive.Overloaded)
			start := time.Now()
			p, err := l.Acquire(t.Context())
			if err != nil || time.Since(start) != want {
				t.Fatalf("admitted after %v with error %v, want %v", time.Since(start), err, want)
			}
			p.Release(adaptive.Overloaded)
			l.Reset()
			hold(t, l, 1)
		})
	}
}

func TestCallsFromBeforeAResetAreNotSamples(t *testing.T) {
	f := &fixed{Decision: adaptive.Decision{Limit: 5}}
	l := newLimiter(t, adaptive.Config{Algorithm: f})
	p := hold(t, l, 1)[0]
	l.Reset()
	p.Release(adaptive.Overloaded)
	if len(f.heard(adaptive.Reset)) != 1 || len(f.heard(adaptive.Finished)) != 0 || l.Stats().InFlight != 0 {
		t.Errorf("events %+v", f.events)
	}
}

func TestCustomControllerIsKeptInRange(t *testing.T) {
	for limit, want := range map[int]int{-5: 2, 99: 8} {
		l := newLimiter(t, adaptive.Config{Algorithm: &fixed{Decision: adaptive.Decision{Limit: limit}}, Min: 2, Initial: 4, Max: 8})
		if hold(t, l, 1); l.Stats().Limit != want {
			t.Errorf("limit %d, want %d", l.Stats().Limit, want)
		}
	}
}

func TestDoJudgesTheError(t *testing.T) {
	l := newLimiter(t, adaptive.Config{})
	for _, want := range []error{nil, context.DeadlineExceeded, context.Canceled, errors.New("no such row")} {
		if err := l.Do(t.Context(), func(context.Context) error { return want }); !errors.Is(err, want) {
			t.Errorf("error %v, want %v", err, want)
		}
	}
	if !panics(func() { _ = l.Do(t.Context(), func(context.Context) error { panic("boom") }) }) {
		t.Error("the panic was swallowed")
	}
	if s := l.Stats(); s.InFlight != 0 || s.Latencies.Count != 1 || s.Dropped != 1 {
		t.Errorf("%d in flight, %d samples and %d drops, want 0, 1 and 1", s.InFlight, s.Latencies.Count, s.Dropped)
	}
}

func TestDoTakesAnyErrorAtTheDeadlineForATimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.Config{})
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, errors.New("too slow"))
		defer cancel()
		_ = l.Do(ctx, func(ctx context.Context) error { <-ctx.Done(); return context.Cause(ctx) })
		if dropped := l.Stats().Dropped; dropped != 1 {
			t.Errorf("%d drops, want 1", dropped)
		}
	})
}

func panics(f func()) (did bool) {
	defer func() { did = recover() != nil }()
	f()
	return false
}

func TestChangesAreReportedOutsideTheLockAndKept(t *testing.T) {
	var l *adaptive.Limiter
	var heard []int
	l = newLimiter(t, adaptive.Config{Algorithm: adaptive.AIMD{Target: time.Hour, Backoff: 0.5}, Initial: 16, OnChange: func(c adaptive.Change) {
		heard = append(heard, c.From, l.Stats().Limit)
	}})
	for _, p := range hold(t, l, 2) {
		p.Release(adaptive.Overloaded)
	}
	s := l.Stats()
	if !slices.Equal(heard, []int{16, 8, 8, 4}) || s.Decreases != 2 || s.Increases != 0 {
		t.Errorf("heard %v; %d decreases and %d increases", heard, s.Decreases, s.Increases)
	}
	if c := s.Changes; len(c) != 1 || c[0].From != 16 || c[0].To != 4 || c[0].Reason != adaptive.ReasonOverload {
		t.Errorf("changes %+v, want one from 16 to 4", c)
	}
}

func TestPanickingHookLosesNoPermit(t *testing.T) {
	f := &fixed{Decision: adaptive.Decision{Limit: 1}}
	l := newLimiter(t, adaptive.Config{Algorithm: f, OnChange: func(adaptive.Change) { panic("boom") }})
	if !panics(func() { _, _ = l.TryAcquire() }) {
		t.Fatal("no panic on admission")
	}
	p := hold(t, l, 1)[0]
	f.Limit = 2
	if !panics(func() { _, _ = l.Acquire(t.Context()) }) {
		t.Fatal("no panic when blocked")
	}
	f.Limit = 3
	if !panics(func() { p.Release(adaptive.Answered) }) {
		t.Fatal("no panic on release")
	}
	if s := l.Stats(); s.InFlight != 0 || s.Queued != 0 {
		t.Errorf("%d in flight and %d queued", s.InFlight, s.Queued)
	}
}

func TestTryIntoAdmitsOnceAndCountsNoRefusal(t *testing.T) {
	l := newLimiter(t, adaptive.Config{Max: 1})
	var first, second adaptive.Permit
	if !l.TryInto(&first) || l.TryInto(&second) {
		t.Fatal("want the first admitted and not the second")
	}
	first.Release(adaptive.Answered)
	if l.TryInto(&first) || !l.TryInto(&second) {
		t.Error("want a used permit turned down, and a fresh one admitted")
	}
	if s := l.Stats(); s.Admitted != 2 || s.Refused != 0 || s.InFlight != 1 {
		t.Errorf("%d admitted, %d refused and %d in flight", s.Admitted, s.Refused, s.InFlight)
	}
}
