package metrics_test

import (
	"net/http"
	"strconv"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/metrics"
	"github.com/weir/weir/transport"
)

func use(k *adaptive.Keyed, key string, n int) {
	for range n {
		must(k.TryAcquire(key)).Release(adaptive.Ignored)
	}
}

// dependencies returns the label of each dependency that has series.
func dependencies(t *testing.T, g prometheus.Gatherer) (labels []string) {
	t.Helper()
	families, err := g.Gather()
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range families {
		if f.GetName() == "adaptive_concurrency_limit" {
			for _, m := range f.GetMetric() {
				labels = append(labels, m.GetLabel()[0].GetValue())
			}
		}
	}
	return labels
}

func TestAwkwardKeysOfATransportKeepTheirOwnSeries(t *testing.T) {
	long := strings.Repeat("x", 1<<20)
	keys := []string{"a\xff", "a\xfe", "a\uFFFD", "a\x00", "a", long + "1", long + "2"}
	rt := newTransport(transport.Config{})
	for _, key := range keys {
		call(rt, key, http.StatusOK, 1)
	}
	if got := dependencies(t, register(metrics.Transport("app", rt))); len(got) != len(keys) {
		t.Errorf("%d keys have the labels %q", len(keys), got)
	}
}

func TestOrdinaryKeysAreTheirOwnLabel(t *testing.T) {
	for _, key := range []string{"api.example.com:443 search", "[::1]:80", `"東京\`, strings.Repeat("x", 128)} {
		k := must(adaptive.NewKeyed(adaptive.KeyedConfig{}))
		use(k, key, 1)
		if got := dependencies(t, register(metrics.Keyed("shards", k))); got[0] != key {
			t.Errorf("%q has the label %q", key, got[0])
		}
	}
}

func FuzzEveryKeyHasAShortPrintableLabelOfItsOwn(f *testing.F) {
	f.Add("\xff", "\xfe")
	f.Add("", "\n")
	f.Add(strings.Repeat("é", 100), strings.Repeat("é", 101))
	f.Add(strings.Repeat("\xff", 128), "x"+strings.Repeat("東", 43))
	f.Fuzz(func(t *testing.T, a, b string) {
		k := must(adaptive.NewKeyed(adaptive.KeyedConfig{}))
		registry := register(metrics.Keyed("shards", k))
		use(k, a, 1)
		use(k, b, 1)
		for _, label := range dependencies(t, registry) {
			use(k, label, 1) // a key that imitates another's label
		}
		labels := dependencies(t, registry)
		if len(labels) != len(k.Stats()) {
			t.Errorf("%d keys have the labels %q", len(k.Stats()), labels)
		}
		for _, label := range labels {
			if label == "" || len(label) > 128 || !utf8.ValidString(label) || strings.ContainsFunc(label, unicode.IsControl) {
				t.Errorf("bad label %q", label)
			}
		}
	})
}

func TestAFloodOfKeysBringsNoNewSeriesAndHidesNoBusyDependency(t *testing.T) {
	// Fewer stages make each new dependency cheaper, and change nothing in the choice of keys.
	off := transport.StageBulkhead | transport.StageRetry | transport.StageBreaker | transport.StagePace
	rt := newTransport(transport.Config{MaxKeys: 500, Disable: off})
	registry := register(metrics.Transport("app", rt))
	for i := range 100_000 {
		call(rt, strconv.Itoa(i), http.StatusOK, 1)
		if i%50 == 0 {
			call(rt, "busy", http.StatusOK, 1)
		}
		if i%20_000 == 19_999 {
			if got := dependencies(t, registry); len(got) != 1 || got[0] != "busy" {
				t.Fatalf("after %d keys these have series: %q", i+1, got)
			}
		}
	}
	scrape(t, registry).expect(t, `name="app"`, page{`adaptive_omitted_dependencies{*}`: 499})
}

func TestAHundredDependenciesHaveSeriesByDefault(t *testing.T) {
	k := must(adaptive.NewKeyed(adaptive.KeyedConfig{}))
	for i := range 150 {
		use(k, strconv.Itoa(i), 10)
	}
	if got := dependencies(t, register(metrics.Keyed("shards", k))); len(got) != 100 {
		t.Errorf("%d dependencies have series", len(got))
	}
}

func TestAKeyKeepsItsSeriesUntilAnotherHasTwiceItsCalls(t *testing.T) {
	k := must(adaptive.NewKeyed(adaptive.KeyedConfig{}))
	registry := register(metrics.Keyed("shards", k, metrics.MaxKeys(1)))
	for _, step := range []struct {
		key   string
		calls int
		want  string
	}{{"a", 20, "a"}, {"b", 39, "a"}, {"b", 2, "b"}, {"a", 40, "b"}} {
		use(k, step.key, step.calls)
		if got := dependencies(t, registry); len(got) != 1 || got[0] != step.want {
			t.Fatalf("after %d calls to %s, got %q, want %q", step.calls, step.key, got, step.want)
		}
	}
}
