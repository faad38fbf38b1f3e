package weirtest_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/weir/weir/ingress"
	"github.com/weir/weir/transport"
	"github.com/weir/weir/weirtest"
)

// surge is a dependency that can serve about 100 calls a second, and is asked for 50, then 200.
var surge = weirtest.Scenario{
	Work:     weirtest.Work{Median: 80 * time.Millisecond, Sigma: 0.25},
	Deadline: 2 * time.Second,
	Slack:    300 * time.Millisecond,
	Phases: []weirtest.Phase{
		{For: 10 * time.Second, Rate: 50, Server: weirtest.Server{Slots: 8}},
		{For: 30 * time.Second, Rate: 200, Server: weirtest.Server{Slots: 8}},
	},
}

func TestClientSurvivesASurge(t *testing.T) {
	result := weirtest.Run(t, surge, func(base http.RoundTripper) http.RoundTripper {
		rt, err := transport.New(base, transport.Config{})
		if err != nil {
			t.Fatal(err)
		}
		return rt
	}, 1)
	if result.Score < 80 {
		t.Errorf("too few answers on time: %+v", result)
	}
}

func TestServerSurvivesASurge(t *testing.T) {
	result := weirtest.Run(t, surge, weirtest.Middleware(func(next http.Handler) http.Handler {
		limiter, err := ingress.New(ingress.Config{})
		if err != nil {
			t.Fatal(err)
		}
		return limiter.Guard(next)
	}), 1)
	if result.Score < 80 {
		t.Errorf("too few answers on time: %+v", result)
	}
}

// Run needs a *testing.T, so this is the body of a test.
func ExampleRun() {
	_ = func(t *testing.T) {
		unprotected := func(base http.RoundTripper) http.RoundTripper { return base }
		result := weirtest.Run(t, weirtest.Scenario{
			Work:     weirtest.Work{Median: time.Second},
			Deadline: time.Minute,
			Phases:   []weirtest.Phase{{For: time.Minute, Backlog: 20, Server: weirtest.Server{Cap: 5}}},
		}, unprotected, 1)
		if result.Answered != 5 {
			t.Errorf("got %+v", result)
		}
	}
}

func ExampleWork_Mean() {
	work := weirtest.Work{Median: 10 * time.Millisecond, SlowShare: 0.1, SlowMedian: 910 * time.Millisecond}
	fmt.Printf("8 slots serve %.0f calls a second\n", 8/work.Mean().Seconds())
	// Output: 8 slots serve 80 calls a second
}
