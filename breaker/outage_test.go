package breaker_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/breaker"
)

// reply is how the dependency will treat one call.
type reply struct {
	outcome breaker.Outcome
	after   time.Duration
	streams bool // it answers at once, and ends later
}

// world sends random arrivals through a breaker from one goroutine, so that a seed fixes the order.
type world struct {
	*breaker.Breaker
	rng      *rand.Rand
	inFlight []flight // soonest end first
	limit    int      // if not 0, arrivals beyond this many in flight are not sent
	sent     int
}

type flight struct {
	permit  breaker.Permit
	outcome breaker.Outcome
	end     time.Time
}

func inWorld(t *testing.T, name string, f func(*testing.T, *world)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			f(t, &world{Breaker: newBreaker(t, breaker.Config{}), rng: rand.New(rand.NewPCG(1, 2))})
		})
	})
}

func (w *world) run(d time.Duration, rate float64, serve func() reply) {
	for stop := time.Now().Add(d); time.Now().Before(stop); {
		arrival := time.Now().Add(time.Duration(w.rng.ExpFloat64() / rate * 1e9))
		for len(w.inFlight) > 0 && w.inFlight[0].end.Before(arrival) {
			time.Sleep(time.Until(w.inFlight[0].end))
			w.inFlight[0].permit.Release(w.inFlight[0].outcome)
			w.inFlight = w.inFlight[1:]
		}
		time.Sleep(time.Until(arrival))
		if w.limit == 0 || len(w.inFlight) < w.limit {
			w.send(serve)
		}
	}
}

func (w *world) send(serve func() reply) {
	p, err := w.TryAcquire()
	if err != nil {
		return
	}
	w.sent++
	r := serve()
	if r.streams {
		p.Answered()
	}
	f := flight{p, r.outcome, time.Now().Add(r.after)}
	i, _ := slices.BinarySearchFunc(w.inFlight, f, func(a, b flight) int { return a.end.Compare(b.end) })
	w.inFlight = slices.Insert(w.inFlight, i, f)
}

// healthy answers in a log-normal time.
func (w *world) healthy(median time.Duration) func() reply {
	return func() reply {
		return reply{outcome: breaker.Success, after: time.Duration(float64(median) * math.Exp(w.rng.NormFloat64()/4))}
	}
}

func (w *world) mix(share float64, bad reply, good func() reply) func() reply {
	return func() reply {
		if w.rng.Float64() < share {
			return bad
		}
		return good()
	}
}

func always(r reply) func() reply { return func() reply { return r } }

func (w *world) wantNeverOpened(t *testing.T) {
	t.Helper()
	if s := w.Stats(); s.Trips != 0 || s.Counts.Failures() == 0 || s.Counts.Successes == 0 {
		t.Errorf("got %+v", s)
	}
}

var (
	busy    = reply{outcome: breaker.ServerError, after: ms}
	refused = reply{outcome: breaker.ConnectionFailure, after: ms}
)

func hang(deadline time.Duration) reply { return reply{outcome: breaker.Timeout, after: deadline} }

func TestPartialFailureNeverOpens(t *testing.T) {
	for name, tc := range map[string]struct {
		rate, share float64
		bad         reply
		median      time.Duration
	}{
		"5% errors":                          {400, 0.05, busy, 40 * ms},
		"50% errors":                         {400, 0.5, busy, 40 * ms},
		"50% hang":                           {400, 0.5, hang(2 * time.Second), 40 * ms},
		"50% errors, answers take minutes":   {20, 0.5, busy, time.Minute},
		"50% refused, answers take minutes":  {20, 0.5, refused, time.Minute},
		"20% errors at a call every 3 s":     {0.33, 0.2, busy, 40 * ms},
		"50% errors at five calls a second":  {5, 0.5, busy, 40 * ms},
		"20% hang at a call a second or two": {0.7, 0.2, hang(time.Minute), 2 * time.Second},
	} {
		inWorld(t, name, func(t *testing.T, w *world) {
			w.run(time.Duration(5000/tc.rate*1e9), tc.rate, w.mix(tc.share, tc.bad, w.healthy(tc.median)))
			w.wantNeverOpened(t)
		})
	}
}

func TestFullDependencyNeverOpens(t *testing.T) {
	for name, tc := range map[string]struct {
		capacity int
		median   time.Duration
	}{
		"30 calls of 2 s":       {30, 2 * time.Second},
		"30 calls of 3 minutes": {30, 3 * time.Minute},
		"one call of a minute":  {1, time.Minute},
	} {
		inWorld(t, name, func(t *testing.T, w *world) {
			w.run(5*time.Minute, 20, func() reply {
				if len(w.inFlight) >= tc.capacity {
					return busy
				}
				return w.healthy(tc.median)()
			})
			w.wantNeverOpened(t)
		})
	}
}

func TestTimeoutsThatArriveTogetherAreNotARun(t *testing.T) {
	for name, good := range map[string]reply{
		"among fast answers": {outcome: breaker.Success, after: 40 * ms},
		"among long streams": {outcome: breaker.Success, after: time.Minute, streams: true},
	} {
		inWorld(t, name, func(t *testing.T, w *world) {
			for range 100 {
				w.send(always(hang(2 * time.Second)))
				w.send(always(good))
			}
			w.run(2*time.Minute, 0.05, always(good))
			w.wantNeverOpened(t)
		})
	}
}

func TestTotalOutageOpensSoon(t *testing.T) {
	for name, tc := range map[string]struct {
		rate   float64
		limit  int
		bad    reply
		within time.Duration
	}{
		"refused, busy client":     {300, 0, refused, 200 * ms},
		"503, busy client":         {300, 0, reply{outcome: breaker.ServerError, after: 40 * ms}, 300 * ms},
		"streams that break":       {300, 0, reply{breaker.ServerError, 40 * ms, true}, 300 * ms},
		"refused, quiet client":    {0.33, 0, refused, 30 * time.Second},
		"hang, busy client":        {300, 0, hang(2 * time.Second), 2100 * ms},
		"hang, four let through":   {300, 4, hang(2 * time.Second), 2100 * ms},
		"60 s hang, four through":  {20, 4, hang(time.Minute), 61 * time.Second},
		"60 s hang, one at a time": {20, 1, hang(time.Minute), 181 * time.Second},
		"60 s hang, quiet client":  {0.33, 0, hang(time.Minute), 80 * time.Second},
	} {
		inWorld(t, name, func(t *testing.T, w *world) {
			w.limit = tc.limit
			w.run(time.Duration(500/tc.rate*1e9), tc.rate, w.healthy(40*ms))
			start := time.Now()
			for w.Stats().Trips == 0 && time.Since(start) < tc.within {
				w.run(tc.within/10, tc.rate, always(tc.bad))
			}
			changes := w.Stats().Changes
			if len(changes) == 0 || changes[0].Reason != breaker.ReasonOutage || changes[0].At.Sub(start) > tc.within {
				t.Fatalf("not open within %v: %+v", tc.within, changes)
			}
			t.Logf("open after %v on %+v", changes[0].At.Sub(start), changes[0].Counts)
		})
	}
}

func TestEndlessCallDelaysOpeningOnlySoLong(t *testing.T) {
	for name, tc := range map[string]struct {
		bad    reply
		within time.Duration
	}{
		"server errors":       {busy, 11 * time.Minute},
		"refused connections": {refused, time.Minute},
	} {
		inWorld(t, name, func(t *testing.T, w *world) {
			acquire(t, w.Breaker)
			w.run(tc.within, 1, always(tc.bad))
			if s := w.Stats(); s.Trips != 1 {
				t.Errorf("got %+v", s)
			}
		})
	}
}

func TestEndlessCallThatLeftRoomForOthersDelaysOpeningBySeconds(t *testing.T) {
	inWorld(t, "503", func(t *testing.T, w *world) {
		acquire(t, w.Breaker).Answered()
		w.run(time.Minute, 20, w.healthy(40*ms))
		w.run(11*time.Second, 20, always(busy))
		if s := w.Stats(); s.Trips != 1 {
			t.Errorf("got %+v", s)
		}
	})
}

func TestCapacityLostToAnotherClientIsNoOutage(t *testing.T) {
	inWorld(t, "calls of a minute", func(t *testing.T, w *world) {
		for capacity := 30; capacity > 0; capacity-- {
			w.run(time.Minute, 5, func() reply {
				if len(w.inFlight) >= capacity {
					return busy
				}
				return w.healthy(time.Minute)()
			})
		}
		w.wantNeverOpened(t)
	})
}

func TestBadLuckInTheFirstCallsRarelyOpens(t *testing.T) {
	inWorld(t, "50% errors", func(t *testing.T, w *world) {
		var opened uint64
		for range 1000 {
			w.Breaker, w.inFlight = newBreaker(t, breaker.Config{}), nil
			w.run(10*time.Second, 5, w.mix(0.5, busy, w.healthy(40*ms)))
			opened += min(w.Stats().Trips, 1)
		}
		if opened > 10 {
			t.Errorf("%d of 1000 new breakers opened", opened)
		}
	})
}

func TestRecoveryIsNoticedInAboutASecondForFewCalls(t *testing.T) {
	for name, bad := range map[string]reply{"refused": refused, "2 s hang": hang(2 * time.Second), "10 s hang": hang(10 * time.Second)} {
		inWorld(t, name, func(t *testing.T, w *world) {
			const outages = 60
			var lag time.Duration
			var probes int
			for range outages {
				w.run(5*time.Second, 20, w.healthy(40*ms))
				for w.State() == breaker.Closed {
					w.run(100*ms, 20, always(bad))
				}
				w.sent = 0
				w.run(30*time.Second, 10, always(bad))
				probes += w.sent
				back := time.Now()
				for w.State() != breaker.Closed {
					w.run(ms, 100, w.healthy(40*ms))
				}
				lag += time.Since(back)
			}
			t.Logf("mean lag %v, mean probes %d", lag/outages, probes/outages)
			// The breaker's jitter is not seeded: the bound leaves some five standard errors for it.
			if lag/outages > 1600*ms || probes/outages > 20 {
				t.Error("too slow, or too many probes")
			}
		})
	}
}

func TestIgnoringRefusalsLeavesTheStateToTheProbes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBreaker(t, breaker.Config{})
		for _, o := range []breaker.Outcome{breaker.ServerError, breaker.Success} {
			for range 1000 {
				p, _ := b.TryAcquire()
				time.Sleep(10 * ms)
				p.Release(o)
			}
		}
		if s := b.Stats(); s.State != breaker.Closed || s.Trips != 1 || s.Refused == 0 {
			t.Errorf("got %+v", s)
		}
	})
}
