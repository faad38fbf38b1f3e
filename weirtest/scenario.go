// Package weirtest plays traffic against a modelled dependency in virtual time, and scores the
// client or middleware in front of it. Minutes of traffic take a fraction of a second.
//
// Describe the traffic and the dependency in a [Scenario], pass it to [Run] with the
// http.RoundTripper under test, and assert on the [Result]. [Middleware] does the same for a
// server's own admission control. Any RoundTripper will do: the package knows nothing of weir.
//
// It is a model. It has no sockets, no CPU contention and no real provider behind it.
package weirtest

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"
)

// A Scenario is one workload. The client sees only requests, their deadlines and the answers.
type Scenario struct {
	Work     Work
	Phases   []Phase       // played in order; at least one
	Deadline time.Duration // on every request's context; required
	Slack    time.Duration // an answer is on time within its own unloaded latency plus Slack
	Replicas int           // independent clients that share the dependency; the default is 1
	Stream   bool          // the headers come early, and the body ends when the work does
	Cancels  bool          // the dependency drops work whose caller has left
}

// Work is how long calls take on an idle dependency: a log-normal time, of which a share may be of
// a second, slower kind.
type Work struct {
	Median     time.Duration // required
	Sigma      float64       // the spread: 0 is none, 0.25 a steady API, 0.9 an LLM
	SlowShare  float64       // from 0 to 1
	SlowMedian time.Duration // required if SlowShare is set
}

// Mean returns the average time of a call. A dependency with n slots completes n/Mean calls a second.
func (w Work) Mean() time.Duration {
	median := (1-w.SlowShare)*float64(w.Median) + w.SlowShare*float64(w.SlowMedian)
	return time.Duration(median * math.Exp(w.Sigma*w.Sigma/2))
}

func (w Work) draw(rng *rand.Rand) time.Duration {
	median := w.Median
	if rng.Float64() < w.SlowShare {
		median = w.SlowMedian
	}
	return time.Duration(float64(median) * math.Exp(w.Sigma*rng.NormFloat64()))
}

// A Phase is a stretch of time with one arrival rate and one behaviour of the dependency.
type Phase struct {
	For     time.Duration // required
	Rate    float64       // arrivals a second, at random (Poisson) times
	Batch   int           // calls in each arrival; the default is 1
	Backlog int           // calls that arrive together as the phase starts
	Deploy  bool          // one replica is replaced by a new client as the phase starts
	Server  Server
}

// Server is how the dependency behaves during a phase. The zero value has no limits and no faults.
type Server struct {
	Slots  int     // calls served at once; the rest wait in order, without bound
	Knee   int     // with n calls in service and n above Knee, each runs at speed (Knee/n)^Thrash
	Thrash float64 // 1 shares the capacity; above 1, throughput falls as load rises
	Cap    int     // calls held at once; the rest are refused, with no Retry-After
	Busy   int     // the status of those refusals; the default is 429

	Quota     float64       // calls a second; the rest get 429 and a Retry-After in whole seconds
	Burst     time.Duration // how much unused Quota is kept; the default is 1 s
	Window    time.Duration // if set, Quota is granted this much at a time, and none is kept
	Advertise bool          // answers say what is left of Quota, in the IETF RateLimit field

	Slower  float64 // multiplies every call's work, whatever the load; the default is 1
	Flaky   float64 // the share of attempts that get 503 at once, whatever the load
	Invalid float64 // the share of calls that get 404 at once, which is a normal answer
	Hang    bool    // nothing is ever answered
	Refuse  bool    // connections are refused
}

// capacity is the most calls a second that s can complete, given their mean work.
func (s Server) capacity(mean time.Duration) float64 {
	if s.Hang || s.Refuse {
		return 0
	}
	best := cmp.Or(s.Quota, math.Inf(1))
	for _, n := range []int{s.Slots, s.Knee, s.Cap} {
		if n > 0 {
			best = min(best, float64(n)/s.stretch(mean).Seconds())
		}
	}
	return best
}

func (s Server) stretch(work time.Duration) time.Duration {
	return time.Duration(float64(work) * cmp.Or(s.Slower, 1))
}

func (sc Scenario) validate() error {
	if len(sc.Phases) == 0 {
		return errors.New("weirtest: Scenario.Phases is empty, must hold at least one")
	}
	w := sc.Work
	err := cmp.Or(
		positive("Deadline", sc.Deadline), notNegative("Slack", sc.Slack), notNegative("Replicas", sc.Replicas),
		positive("Work.Median", w.Median), notNegative("Work.Sigma", w.Sigma), share("Work.SlowShare", w.SlowShare),
	)
	if w.SlowShare > 0 {
		err = cmp.Or(err, positive("Work.SlowMedian", w.SlowMedian))
	}
	for i, p := range sc.Phases {
		if bad := p.validate(); bad != nil {
			err = cmp.Or(err, fmt.Errorf("Phases[%d].%w", i, bad))
		}
	}
	if err != nil {
		return fmt.Errorf("weirtest: Scenario.%w", err)
	}
	return nil
}

func (p Phase) validate() error {
	s := p.Server
	return cmp.Or(
		positive("For", p.For), notNegative("Rate", p.Rate), notNegative("Batch", p.Batch), notNegative("Backlog", p.Backlog),
		notNegative("Server.Slots", s.Slots), notNegative("Server.Knee", s.Knee), notNegative("Server.Thrash", s.Thrash),
		notNegative("Server.Cap", s.Cap), check(s.Busy == 0 || s.Busy >= 400 && s.Busy <= 599, "Server.Busy", s.Busy, "from 400 to 599"),
		notNegative("Server.Quota", s.Quota), notNegative("Server.Burst", s.Burst), notNegative("Server.Window", s.Window),
		notNegative("Server.Slower", s.Slower), share("Server.Flaky", s.Flaky), share("Server.Invalid", s.Invalid),
	)
}

type number interface{ ~int | ~int64 | ~float64 }

func positive[T number](field string, v T) error { return check(v > 0, field, v, "positive") }

func notNegative[T number](field string, v T) error {
	return check(v >= 0 && !math.IsInf(float64(v), 0), field, v, "finite and not negative")
}

func share(field string, v float64) error { return check(v >= 0 && v <= 1, field, v, "from 0 to 1") }

func check[T number](ok bool, field string, v T, want string) error {
	if ok {
		return nil
	}
	return fmt.Errorf("%s is %v, must be %s", field, v, want)
}
