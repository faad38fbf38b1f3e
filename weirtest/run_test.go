package weirtest

import (
	"context"
	"errors"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func unprotected(base http.RoundTripper) http.RoundTripper { return base }

// backlog is n calls of exactly one second, made at once.
func backlog(n int, s Server) Scenario {
	return Scenario{Work: Work{Median: time.Second}, Deadline: time.Minute, Phases: []Phase{{For: time.Minute, Backlog: n, Server: s}}}
}

func TestServersGiveTheirKnownAnswers(t *testing.T) {
	for name, tt := range map[string]struct {
		server            Server
		answered, refused int
		elapsed           time.Duration
	}{
		"no limit": {Server{}, 20, 0, time.Second},
		"slots":    {Server{Slots: 4}, 20, 0, 5 * time.Second},
		"sharing":  {Server{Knee: 10, Thrash: 1}, 20, 0, 2 * time.Second},
		"thrash":   {Server{Knee: 10, Thrash: 2}, 20, 0, 4 * time.Second},
		"cap":      {Server{Cap: 5}, 5, 15, time.Second},
		"quota":    {Server{Quota: 3}, 3, 17, time.Second},
		"burst":    {Server{Quota: 3, Burst: 2 * time.Second}, 6, 14, time.Second},
		"window":   {Server{Quota: 3, Window: 4 * time.Second}, 12, 8, time.Second},
		"slower":   {Server{Slower: 3}, 20, 0, 3 * time.Second},
		"flaky":    {Server{Flaky: 1}, 0, 0, roundTrip},
		"invalid":  {Server{Invalid: 1}, 20, 0, roundTrip},
		"hang":     {Server{Hang: true}, 0, 0, time.Minute},
		"refuse":   {Server{Refuse: true}, 0, 0, roundTrip},
	} {
		r := Run(t, backlog(20, tt.server), unprotected, 1)
		if r.Answered != tt.answered || r.Refused != tt.refused || r.Elapsed.Round(time.Millisecond) != tt.elapsed ||
			r.Waste != float64(5*(20-tt.answered)) || r.Peak != 20 || math.IsNaN(r.Score) {
			t.Errorf("%s: got %+v, want %+v", name, r, tt)
		}
	}
}

func TestOnlyAnswersWithinTheSlackScore(t *testing.T) {
	sc := backlog(20, Server{Slots: 4})
	sc.Slack, sc.Deadline = 1500*time.Millisecond, 4500*time.Millisecond
	if r := Run(t, sc, unprotected, 1); r.Score != 40 || r.Answered != 16 || r.TimedOut != 20 {
		t.Errorf("got %+v, want 8 of 20 on time, 16 answered and 4 timed out", r)
	}
}

func TestAbandonedWorkIsDroppedOnlyIfTheServerCancels(t *testing.T) {
	sc := backlog(20, Server{Slots: 1})
	sc.Deadline, sc.Phases[0].For = 1500*time.Millisecond, 2*time.Second
	sc.Phases = append(sc.Phases, Phase{For: time.Second, Backlog: 1, Server: Server{Slots: 1}})
	for cancels, want := range map[bool]int{false: 1, true: 2} {
		sc.Cancels = cancels
		if r := Run(t, sc, unprotected, 1); r.Answered != want {
			t.Errorf("Cancels %v: %d answered, want %d", cancels, r.Answered, want)
		}
	}
}

func TestTheSeedFixesTheTraffic(t *testing.T) {
	sc := Scenario{Work: Work{Median: time.Second, Sigma: 1}, Deadline: time.Hour, Phases: []Phase{{For: time.Minute, Rate: 10}}}
	a, again, b := Run(t, sc, unprotected, 1), Run(t, sc, unprotected, 1), Run(t, sc, unprotected, 2)
	if a != again || a == b || a.Calls < 500 || a.Calls > 700 {
		t.Errorf("seed 1 gave %+v, then %+v; seed 2 gave %+v", a, again, b)
	}
}

func TestStreamsAndQuotasShowInTheHeaders(t *testing.T) {
	sc := backlog(1, Server{Quota: 2, Window: 5 * time.Second, Advertise: true})
	sc.Stream = true
	var header http.Header
	var toHeaders time.Duration
	r := Run(t, sc, func(base http.RoundTripper) http.RoundTripper {
		return roundTripFunc(func(req *http.Request) (*http.Response, error) {
			start := time.Now()
			resp, err := base.RoundTrip(req)
			header, toHeaders = resp.Header, time.Since(start)
			return resp, err
		})
	}, 1)
	if got := header.Get("RateLimit"); got != `"default";r=9;t=5` || toHeaders > time.Second/4 || r.Elapsed < time.Second {
		t.Errorf("RateLimit is %q, the headers took %v and the body %v", got, toHeaders, r.Elapsed)
	}
}

func TestAMadeUpAnswerEarnsNothing(t *testing.T) {
	var err error
	r := Run(t, backlog(1, Server{}), func(base http.RoundTripper) http.RoundTripper {
		return roundTripFunc(func(req *http.Request) (*http.Response, error) {
			_, err = base.RoundTrip(req.WithContext(context.Background()))
			return httptest.NewRecorder().Result(), nil
		})
	}, 1)
	if r.Score != 0 || r.Answered != 0 || !errors.Is(err, errForeignContext) {
		t.Errorf("got %+v and %v", r, err)
	}
}

func TestEachReplicaAndDeployGetsANewMiddleware(t *testing.T) {
	sc := backlog(20, Server{Cap: 15})
	sc.Replicas, sc.Phases[0].Deploy = 3, true
	built := 0
	r := Run(t, sc, Middleware(func(next http.Handler) http.Handler { built++; return next }), 1)
	if built != 4 || r.Answered != 15 {
		t.Errorf("%d built, want 4; got %+v, want 15 answered", built, r)
	}
}

func TestABadScenarioNamesItsField(t *testing.T) {
	for field, spoil := range map[string]func(*Scenario){
		"Deadline":               func(sc *Scenario) { sc.Deadline = 0 },
		"Phases":                 func(sc *Scenario) { sc.Phases = nil },
		"Work.SlowMedian":        func(sc *Scenario) { sc.Work.SlowShare = 0.5 },
		"Phases[0].Rate":         func(sc *Scenario) { sc.Phases[0].Rate = math.Inf(1) },
		"Phases[0].Server.Quota": func(sc *Scenario) { sc.Phases[0].Server.Quota = math.NaN() },
		"Phases[0].Server.Flaky": func(sc *Scenario) { sc.Phases[0].Server.Flaky = 5 },
		"Phases[0].Server.Busy":  func(sc *Scenario) { sc.Phases[0].Server.Busy = 200 },
	} {
		sc := backlog(1, Server{})
		spoil(&sc)
		if err := sc.validate(); err == nil || !strings.HasPrefix(err.Error(), "weirtest: Scenario."+field+" is") {
			t.Errorf("%s: got %v", field, err)
		}
	}
}
