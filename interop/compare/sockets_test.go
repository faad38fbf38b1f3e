package compare

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/internal/scenarios"
	"github.com/weir/weir/weirtest"
)

// socketCases returns those of cases that server can play.
func socketCases(cases []scenarios.Case) []scenarios.Case {
	return slices.DeleteFunc(slices.Clone(cases), func(c scenarios.Case) bool {
		return !slices.Contains([]string{"surge", "capacity-drop", "cap-429"}, c.Name)
	})
}

// stretched makes the calls of sc k times longer and rarer. That keeps the concurrency and the
// overload, for a kth of the processor. The phases keep their length, so a client has fewer calls
// to learn from.
func stretched(sc weirtest.Scenario, k int) weirtest.Scenario {
	sc.Work.Median *= time.Duration(k)
	sc.Deadline *= time.Duration(k)
	sc.Slack *= time.Duration(k)
	sc.Phases = slices.Clone(sc.Phases)
	for i := range sc.Phases {
		sc.Phases[i].Rate /= float64(k)
	}
	return sc
}

// writeSockets writes each contender's score on loopback beside its score in the model.
func writeSockets(t *testing.T, w io.Writer, o options) {
	cases, cs := socketCases(o.cases), o.contenders
	if len(cases) == 0 {
		t.Fatal("-only: sockets need surge, capacity-drop or cap-429")
	}
	if !o.named {
		cs = must(lookUp("weir", "failsafe", "failsafe-tuned"))
	}
	tb := table{
		caption: fmt.Sprintf("Score (waste) with calls stretched %d times, seed %d", o.stretch, o.seed),
		head:    []string{"Scenario and client", "Model", "HTTP/1.1", "HTTP/2", "Lag ms"},
	}
	cell := func(score, waste float64) string { return fmt.Sprintf("%.1f (%.1f)", score, waste) }
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			sc := stretched(c.Scenario, o.stretch)
			results := overSockets(t, record(t, sc, o.seed), cs)
			for i, who := range cs {
				model, h1, h2 := weirtest.Run(t, sc, who.client, o.seed), results[i][0], results[i][1]
				lag := max(h1.lag, h2.lag)
				tb.add(c.Name+", "+who.name, cell(model.Score, model.Waste), cell(h1.score, h1.waste), cell(h2.score, h2.waste), lag.Milliseconds())
				if lag > sc.Work.Median/4 {
					t.Errorf("%s: calls started up to %v late; the machine is too busy for this row to count", who.name, lag)
				}
			}
		})
	}
	tb.write(w)
}

// overSockets replays s for every contender in HTTP/1.1 and HTTP/2. Each has its own server, and
// all run at once, so that they share the machine's noise.
func overSockets(t *testing.T, s script, cs []contender) [][2]replayed {
	results := make([][2]replayed, len(cs))
	var runs sync.WaitGroup
	for i, c := range cs {
		for j := range results[i] {
			srv := &server{}
			url, base := listen(t, srv, j+1)
			runs.Go(func() { results[i][j] = s.replay(c.client(base), url, srv) })
		}
	}
	runs.Wait()
	return results
}

func TestServerAnswersInBothProtocols(t *testing.T) {
	for _, major := range []int{1, 2} {
		url, base := listen(t, &server{}, major)
		req := must(http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil))
		req.Header.Set(workHeader, "0s")
		if !fetch(weir(base), req) {
			t.Errorf("no answer in HTTP/%d", major)
		}
	}
}
