package main

import (
	"encoding/xml"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir/weir/adaptive"
)

func output(t *testing.T, args ...string) string {
	t.Helper()
	var out strings.Builder
	if err := run(args, &out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestTableEqualsAnIndependentImplementation(t *testing.T) {
	const want = `
policy               ok    late  timedOut  shed  lost  crashes  peak
unbounded            2380  0     0         0     1200  2        402
timeout only         2380  0     1200      0     0     0        300
limit 50 + timeout   2380  0     200       1000  0     0        50
aimd + timeout       2319  0     56        1205  0     0        41
`
	got := output(t)
	above, below, found := strings.Cut(got, want)
	if !found || !strings.Contains(above, "20 x 30 = 600 in flight") || strings.Count(below, "+ timeout") != 3 {
		t.Errorf("got\n%s", got)
	}
	if again := output(t); again != got {
		t.Errorf("a second run gave\n%s", again)
	}
}

func TestEveryRequestIsAccountedFor(t *testing.T) {
	for args, requests := range map[string]int{
		"-rps 20":                          3600,
		"-rps 0.7":                         126,
		"-rps 133.3 -heap-mb 150":          23994,
		"-tick 70ms -duration 100s":        2000,
		"-timeout 40s -heap-mb 1000":       3600,
		"-downtime 0 -heap-mb 0.5 -rps 10": 1800,
	} {
		var m model
		if err := m.flags().Parse(strings.Fields(args)); err != nil {
			t.Fatal(err)
		}
		for _, p := range m.policies() {
			r, err := simulate(m, p)
			held := r.ticks[len(r.ticks)-1].inFlight
			if float64(held) > m.capacity() { // a crash in the last tick has counted them as lost
				held = 0
			}
			if got := r.ok + r.late + r.timedOut + r.shed + r.lost + held; got != requests || err != nil {
				t.Errorf("%s, %s: %d requests, want %d; error %v", args, p.name, got, requests, err)
			}
		}
	}
}

func TestLargeHeapReachesLittlesLawAndAnswersLate(t *testing.T) {
	got := strings.Join(strings.Fields(output(t, "-heap-mb", "1000")), " ")
	if want := "unbounded 2380 1200 0 0 0 0 600"; !strings.Contains(got, want) {
		t.Errorf("no %q in %s", want, got)
	}
}

func TestBadFlagIsNamed(t *testing.T) {
	bad := []string{
		"-rps 0", "-rps NaN", "-rps 1e9", "-heap-mb Inf", "-tick 0", "-tick 1h", "-tick 1us", "-duration 1000h",
		"-slow-from 100s", "-min 300", "-max 10", "-initial 4", "-backoff 1", "-target 0", "-nonsense 1",
		"-svg " + filepath.Join("no", "such", "folder.svg"),
	}
	new(model).flags().VisitAll(func(f *flag.Flag) {
		bad = append(bad, "-"+f.Name+" -1", "-"+f.Name+" -1s")
	})
	for _, line := range bad {
		args := strings.Fields(line)
		if err := run(args, new(strings.Builder)); err == nil || !strings.Contains(err.Error(), args[0]) {
			t.Errorf("%s: got %v", line, err)
		}
	}
}

func TestChartHasAPanelForEachPolicy(t *testing.T) {
	for _, args := range []string{"", "-rps 0.001", "-duration 1ms -tick 1ms", "-heap-mb 1e300 -call-mb 1e-300"} {
		path := filepath.Join(t.TempDir(), "chart.svg")
		output(t, append(strings.Fields(args), "-svg", path)...)
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		var svg struct {
			InFlight []struct{} `xml:"g>polygon"`
			Limits   []struct{} `xml:"g>polyline"`
		}
		if err := xml.Unmarshal(data, &svg); err != nil || len(svg.InFlight) != 7 || len(svg.Limits) != 5 || strings.Contains(string(data), "NaN") {
			t.Errorf("%q: %d panels with %d limits; error %v", args, len(svg.InFlight), len(svg.Limits), err)
		}
	}
}

func TestDefaultRowUsesTheLimitersOwnRange(t *testing.T) {
	l, err := adaptive.New(adaptive.Config{})
	if err != nil {
		t.Fatal(err)
	}
	if s := l.Stats(); defaultLimits != (adaptive.Limits{Initial: s.Limit, Min: s.Min, Max: s.Max}) {
		t.Errorf("the simulation has %+v, and the limiter %d within %d to %d", defaultLimits, s.Limit, s.Min, s.Max)
	}
}
