package metrics_test

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"github.com/weir/weir/transport"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// echo is a dependency that answers with the status that the request's path names.
type echo struct{}

func (echo) RoundTrip(req *http.Request) (*http.Response, error) {
	status := must(strconv.Atoi(req.URL.Path[1:]))
	header := http.Header{}
	if status == http.StatusTooManyRequests {
		header.Set("Retry-After", "30")
	}
	return &http.Response{StatusCode: status, Header: header, Body: http.NoBody, Request: req}, nil
}

type keyKey struct{}

func newTransport(cfg transport.Config) *transport.Transport {
	cfg.Key = func(req *http.Request) string { return req.Context().Value(keyKey{}).(string) }
	return must(transport.New(echo{}, cfg))
}

func request(key string, status int) *http.Request {
	ctx := context.WithValue(context.Background(), keyKey{}, key)
	return must(http.NewRequestWithContext(ctx, http.MethodGet, "http://echo.test/"+strconv.Itoa(status), nil))
}

// call makes n calls, whose outcomes the tests read from the metrics.
func call(rt http.RoundTripper, key string, status, n int) {
	req := request(key, status)
	for range n {
		if resp, err := rt.RoundTrip(req); err == nil {
			resp.Body.Close()
		}
	}
}

func register(collectors ...prometheus.Collector) *prometheus.Registry {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(collectors...)
	return registry
}

// A page maps each series, as the text format writes it, to its value.
type page map[string]float64

func scrape(t *testing.T, g prometheus.Gatherer) page {
	t.Helper()
	families, err := g.Gather()
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	for _, f := range families {
		must(expfmt.MetricFamilyToText(&text, f))
	}
	p := page{}
	for line := range strings.Lines(text.String()) {
		if i := strings.LastIndexByte(line, ' '); line[0] != '#' {
			p[line[:i]] = must(strconv.ParseFloat(strings.TrimSpace(line[i:]), 64))
		}
	}
	return p
}

// only returns the series that start with prefix.
func (p page) only(prefix string) page {
	found := page{}
	for series, v := range p {
		if strings.HasPrefix(series, prefix) {
			found[series] = v
		}
	}
	return found
}

// expect checks values. A * in a series stands for the given labels.
func (p page) expect(t *testing.T, labels string, want page) {
	t.Helper()
	for series, v := range want {
		series = strings.Replace(series, "*", labels, 1)
		if got, ok := p[series]; !ok {
			t.Errorf("%s is missing", series)
		} else if got != v {
			t.Errorf("%s = %v, want %v", series, got, v)
		}
	}
}
