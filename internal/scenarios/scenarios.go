// Package scenarios holds the workloads that weir is scored on, and their targets. One default
// configuration has to meet them all. Its test prints the scores; see docs/testing.md.
package scenarios

import (
	"cmp"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/weir/weir/weirtest"
)

// Short names keep each workload to a line or two.
type (
	scenario = weirtest.Scenario
	phase    = weirtest.Phase
	server   = weirtest.Server
	work     = weirtest.Work
)

const (
	ms  = time.Millisecond
	sec = time.Second
)

var (
	api   = work{Median: 40 * ms, Sigma: 0.25}
	llm   = work{Median: 2 * sec, Sigma: 0.9}
	mixed = work{Median: 10 * ms, Sigma: 0.3, SlowShare: 0.1, SlowMedian: 800 * ms}
)

// Case is a workload and its target.
type Case struct {
	Name string
	Want Want
	weirtest.Scenario
}

// Want is a target. A zero Waste means 3; any other zero field is not checked.
type Want struct {
	Score, Waste, TimedOut float64
	Peak                   int
	Refused                float64 // the most attempts that the server may turn away, per 100 attempts
}

// MetBy reports whether r reaches w.
func (w Want) MetBy(r weirtest.Result) bool {
	return r.Score >= w.Score && r.Waste <= cmp.Or(w.Waste, 3) &&
		(w.TimedOut == 0 || r.TimedOut <= w.TimedOut) && (w.Peak == 0 || r.Peak <= w.Peak) &&
		(w.Refused == 0 || refusedShare(r) <= w.Refused)
}

func refusedShare(r weirtest.Result) float64 {
	return 100 * float64(r.Refused) / float64(max(1, r.Attempts))
}

// Mean plays c once for each of n seeds from first on. It returns the mean of the scores and of
// the peaks, the longest of the times, and the sum of the counts.
func (c Case) Mean(t *testing.T, client weirtest.Client, first uint64, n int) (mean weirtest.Result) {
	t.Helper()
	for i := range n {
		r := weirtest.Run(t, c.Scenario, client, first+uint64(i))
		mean = weirtest.Result{
			Score: mean.Score + r.Score, Waste: mean.Waste + r.Waste, TimedOut: mean.TimedOut + r.TimedOut,
			Peak: mean.Peak + r.Peak, P99: max(mean.P99, r.P99), Elapsed: max(mean.Elapsed, r.Elapsed),
			Calls: mean.Calls + r.Calls, Answered: mean.Answered + r.Answered,
			Attempts: mean.Attempts + r.Attempts, Refused: mean.Refused + r.Refused,
		}
	}
	mean.Score /= float64(n)
	mean.Waste /= float64(n)
	mean.TimedOut /= float64(n)
	mean.Peak /= n
	return mean
}

// Report writes a row for each case and a summary, and returns how many cases miss their target.
func Report(t *testing.T, w io.Writer, title string, cases []Case, client weirtest.Client, first uint64, seeds int) (missed int) {
	t.Helper()
	fmt.Fprintf(w, "\n%-24s %6s %6s %8s %7s %6s %9s\n", title, "score", "waste", "timedout", "refused", "peak", "p99")
	sum, worst := 0.0, 100.0
	for _, c := range cases {
		r, verdict := c.Mean(t, client, first, seeds), ""
		if !c.Want.MetBy(r) {
			missed++
			verdict = fmt.Sprintf("  short of %+v", c.Want)
		}
		fmt.Fprintf(w, "%-24s %6.1f %6.1f %8.1f %7.1f %6d %9v%s\n",
			c.Name, r.Score, r.Waste, r.TimedOut, refusedShare(r), r.Peak, r.P99.Round(ms), verdict)
		sum, worst = sum+r.Score, min(worst, r.Score)
	}
	fmt.Fprintf(w, "%s: %d of %d targets met, mean score %.1f, worst %.1f\n",
		title, len(cases)-missed, len(cases), sum/float64(len(cases)), worst)
	return missed
}
