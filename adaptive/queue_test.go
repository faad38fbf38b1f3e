package adaptive_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/adaptive"
)

// A line is a limiter of one permit, which is taken, and the callers who wait for it.
type line struct {
	*adaptive.Limiter
	t       *testing.T
	first   *adaptive.Permit
	service time.Duration
	callers sync.WaitGroup

	mu              sync.Mutex
	served, refused []string
}

func inLine(t *testing.T, cfg adaptive.Config, patience time.Duration, test func(*testing.T, *line)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		cfg.Max, cfg.Algorithm = 1, &fixed{Decision: adaptive.Decision{Limit: 1, Patience: patience}}
		l := &line{Limiter: newLimiter(t, cfg), t: t}
		l.first = hold(t, l.Limiter, 1)[0]
		test(t, l)
	})
}

func (l *line) join(name string, p adaptive.Priority, acquire func(context.Context) (*adaptive.Permit, error)) {
	l.callers.Go(func() {
		permit, err := acquire(adaptive.WithPriority(l.t.Context(), p))
		l.mu.Lock()
		if errors.Is(err, adaptive.ErrLimitExceeded) {
			l.refused = append(l.refused, name)
		} else if err == nil {
			l.served = append(l.served, name)
		}
		l.mu.Unlock()
		if err == nil {
			time.Sleep(l.service)
			permit.Release(adaptive.Ignored)
		}
	})
	synctest.Wait()
}

// expect frees the permit, and checks the order of service and the set of the refused.
func (l *line) expect(served, refused []string) {
	l.t.Helper()
	l.first.Release(adaptive.Ignored)
	l.callers.Wait()
	if slices.Sort(l.refused); !slices.Equal(l.served, served) || !slices.Equal(l.refused, refused) {
		l.t.Errorf("served %v and refused %v, want %v and %v", l.served, l.refused, served, refused)
	}
	if s := l.Stats(); s.InFlight != 0 || s.Queued != 0 || s.Refused != uint64(len(refused)) {
		l.t.Errorf("%d in flight, %d queued and %d refused at the end", s.InFlight, s.Queued, s.Refused)
	}
}

func TestOrderOfService(t *testing.T) {
	for patience, want := range map[time.Duration][]string{
		0:         {"high", "a", "b", "batch 1", "batch 2", "low"},
		time.Hour: {"high", "b", "a", "batch 1", "batch 2", "low"},
	} {
		inLine(t, adaptive.Config{}, patience, func(_ *testing.T, l *line) {
			l.join("low", adaptive.Low, l.Acquire)
			l.join("batch 1", adaptive.Default, l.Wait)
			l.join("a", adaptive.Default, l.Acquire)
			l.join("batch 2", adaptive.Default, l.Wait)
			l.join("b", adaptive.Default, l.Acquire)
			l.join("high", adaptive.High+7, l.Acquire)
			l.expect(want, nil)
		})
	}
}

func TestFullQueueRefusesTheLowestFirst(t *testing.T) {
	inLine(t, adaptive.Config{MaxQueue: 2}, 0, func(_ *testing.T, l *line) {
		l.join("default", adaptive.Default, l.Acquire)
		l.join("low", adaptive.Low, l.Acquire)
		l.join("high", adaptive.High, l.Acquire)
		l.join("too late", adaptive.Default, l.Acquire)
		l.join("batch", adaptive.Low, l.Wait)
		l.expect([]string{"high", "default", "batch"}, []string{"low", "too late"})
	})
}

func TestWaitIsBounded(t *testing.T) {
	for _, c := range []struct {
		name                    string
		maxWait, deadline, want time.Duration
		err                     error
	}{
		{"by a minute", 0, 0, time.Minute, adaptive.ErrLimitExceeded},
		{"by a longer deadline", 0, time.Hour, time.Hour, context.DeadlineExceeded},
		{"by MaxWait", time.Second, time.Hour, time.Second, adaptive.ErrLimitExceeded},
		{"by a deadline before MaxWait", time.Second, ms, ms, context.DeadlineExceeded},
	} {
		inLine(t, adaptive.Config{MaxWait: c.maxWait}, 0, func(t *testing.T, l *line) {
			ctx, start := t.Context(), time.Now()
			if c.deadline > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, c.deadline)
				defer cancel()
			}
			if _, err := l.Acquire(ctx); !errors.Is(err, c.err) || time.Since(start) != c.want {
				t.Errorf("%s: %v after %v", c.name, err, time.Since(start))
			}
		})
	}
}

func TestWaitOutlastsMaxWaitAndOverload(t *testing.T) {
	inLine(t, adaptive.Config{MaxWait: time.Second}, 20*ms, func(t *testing.T, l *line) {
		l.join("batch", adaptive.Low, l.Wait)
		time.Sleep(time.Hour)
		l.expect([]string{"batch"}, nil)
		if waits := l.Stats().Waits; waits.Count != 2 || waits.Seconds != 3600 {
			t.Errorf("waits %+v", waits)
		}
	})
}

func TestWaiterThatGivesUpAsThePermitComesPassesItOn(t *testing.T) {
	for range 100 {
		inLine(t, adaptive.Config{}, 0, func(t *testing.T, l *line) {
			ctx, cancel := context.WithCancel(t.Context())
			l.join("b", adaptive.Default, func(context.Context) (*adaptive.Permit, error) { return l.Acquire(ctx) })
			l.callers.Go(cancel)
			l.first.Release(adaptive.Ignored)
			l.callers.Wait()
			hold(t, l.Limiter, 1)
		})
	}
}

func TestEndedContextIsNotAdmitted(t *testing.T) {
	l := newLimiter(t, adaptive.Config{})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := l.Acquire(ctx); !errors.Is(err, context.Canceled) || l.Stats().Admitted != 0 {
		t.Errorf("error %v", err)
	}
}

func TestOverloadShedsAGrowingQueue(t *testing.T) {
	inLine(t, adaptive.Config{}, 100*ms, func(t *testing.T, l *line) {
		for i := range 100 {
			l.join(strconv.Itoa(i), adaptive.Default, l.Acquire)
			time.Sleep(10 * ms)
		}
		if s := l.Stats(); !s.Overloaded || s.Queued < 9 || s.Queued > 20 {
			t.Errorf("%d queued, want those of the last 100 to 200ms", s.Queued)
		}
		l.first.Release(adaptive.Ignored)
		if l.callers.Wait(); l.served[0] != "99" {
			t.Errorf("served %v, want the newest first", l.served)
		}
	})
}

func TestOverloadRefusesAndStarvesNoWorkerOfAFixedPool(t *testing.T) {
	inLine(t, adaptive.Config{}, 10*ms, func(t *testing.T, l *line) {
		for range 32 {
			l.callers.Go(func() {
				for range 20 {
					start := time.Now()
					err := l.Do(t.Context(), func(context.Context) error { time.Sleep(10 * ms); return nil })
					if took := time.Since(start); err != nil || took > (32+9)*10*ms {
						t.Errorf("error %v after %v", err, took)
					}
				}
			})
		}
		l.expect(nil, nil)
	})
}

func TestOverloadServesABurstThatDrains(t *testing.T) {
	inLine(t, adaptive.Config{}, 100*ms, func(_ *testing.T, l *line) {
		l.service = 100 * ms
		for range 50 {
			l.join("", adaptive.Default, l.Acquire)
		}
		l.expect(make([]string, 50), nil)
	})
}

func TestCoDelShedsOnlyAfterAStandingQueue(t *testing.T) {
	inLine(t, adaptive.Config{CoDel: &adaptive.CoDel{}}, 0, func(t *testing.T, l *line) {
		state := func(after time.Duration, overloaded bool, queued int) {
			t.Helper()
			time.Sleep(after)
			synctest.Wait()
			if s := l.Stats(); s.Overloaded != overloaded || s.Queued != queued {
				t.Errorf("overloaded %v with %d queued, want %v with %d", s.Overloaded, s.Queued, overloaded, queued)
			}
		}
		l.join("old", adaptive.Default, l.Acquire)
		l.join("high", adaptive.High, l.Acquire)
		state(104*ms, false, 2)
		state(ms, true, 1)
		l.join("new", adaptive.Default, l.Acquire)
		state(9*ms, true, 2)
		state(ms, true, 1)
		l.expect([]string{"high"}, []string{"new", "old"})
		state(99*ms, true, 0)
		state(ms, false, 0)
	})
}
