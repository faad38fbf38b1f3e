package pool_test

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/guard"
	"github.com/weir/weir/pool"
	"github.com/weir/weir/transport"
)

func TestNewNamesWhatIsWrong(t *testing.T) {
	of := func(all ...pool.Endpoint) pool.Config { return pool.Config{Endpoints: all} }
	a := pool.Endpoint{URL: "http://a"}
	set := func(edit func(*transport.Config)) pool.Config {
		return of(pool.Endpoint{URL: "http://a", Settings: edit})
	}
	for _, c := range []struct {
		cfg  pool.Config
		want string
	}{
		{of(), "Config.Endpoints is empty"},
		{of(make([]pool.Endpoint, 1025)...), "at most 1024"},
		{of(a, pool.Endpoint{}), "Endpoints[1].URL"},
		{of(pool.Endpoint{URL: "a.example:443"}), "without http://"},
		{of(pool.Endpoint{URL: "ftp://a"}), "without http://"},
		{of(pool.Endpoint{URL: "http:///secret"}), "without a host"},
		{of(pool.Endpoint{URL: "http://a b/secret"}), "cannot be parsed"},
		{of(pool.Endpoint{URL: "http://a:70000"}), "port"},
		{of(pool.Endpoint{URL: "http://me:secret@a"}), "put the credential in Header"},
		{of(pool.Endpoint{URL: "http://a#secret"}), "fragment"},
		{of(pool.Endpoint{URL: "http://a?secret=%zz"}), "malformed query"},
		{of(pool.Endpoint{URL: "http://a", Tier: -1}), "Tier"},
		{of(pool.Endpoint{URL: "http://a", Base: (*http.Transport)(nil)}), "Base"},
		{of(pool.Endpoint{URL: "http://a", Header: http.Header{"Key: secret": nil}}), "Header has a name"},
		{of(pool.Endpoint{URL: "http://a", Header: headers("Key", "secret\n")}), "line break"},
		{of(a, pool.Endpoint{URL: "http://A:80/", Tier: 1}), "Endpoints[1] is a duplicate of Endpoints[0]"},
		{of(a, pool.Endpoint{URL: "http://a", Name: "other"}), "duplicate"},
		{of(pool.Endpoint{URL: "http://a", Name: "x"}, pool.Endpoint{URL: "http://b", Name: "x"}), "Endpoints[1].Name"},
		{set(func(c *transport.Config) { c.AttemptTimeout = -1 }), "Endpoints[0].Settings: "},
		{set(func(c *transport.Config) { c.Retry.MaxAttempts = 5 }), "Settings: Retry"},
		{set(func(c *transport.Config) { c.Bulkhead.MaxConcurrent = 5 }), "Settings: Bulkhead"},
		{set(func(c *transport.Config) { *c = transport.Payments() }), "Settings: StrictRetries"},
		{pool.Config{Endpoints: tiers(0), Transport: transport.Config{MaxKeys: -1}}, "Config.MaxKeys"},
		{pool.Config{Endpoints: tiers(0), Hedge: &transport.HedgeConfig{Ratio: 2}}, "Hedge.Ratio"},
		{pool.Config{Endpoints: tiers(0), Hedge: &transport.HedgeConfig{Delay: 1}, Transport: transport.Config{Hedge: &transport.HedgeConfig{}}}, "Transport.Hedge"},
	} {
		_, err := pool.New(nil, c.cfg)
		if text := fmt.Sprint(err); !strings.HasPrefix(text, "pool: ") || !strings.Contains(text, c.want) || strings.Contains(text, "secret") {
			t.Errorf("got %q, want it to say %q and hold no secret", text, c.want)
		}
	}
}

func TestTwoKeysAtOneHostAreTwoEndpoints(t *testing.T) {
	bubble(t, "each with a name", func(t *testing.T) {
		r := newRig(t, pool.Config{Endpoints: []pool.Endpoint{
			{URL: "http://a", Header: headers("Authorization", "one")}, {URL: "http://a", Header: headers("Authorization", "two")},
		}}, once(status(429, "Retry-After", "30"), ok))
		want(t, "took", r.get(t.Context()).took, 40*ms)
		want(t, "names", r.endpoint(0).Name+" "+r.endpoint(1).Name, "a a#2")
	})
}

func TestReconfigure(t *testing.T) {
	bubble(t, "a call in flight to an endpoint that goes is left to finish", func(t *testing.T) {
		r := inOrder(t, transport.Config{}, takes(sec), ok)
		flying := r.start(t.Context())
		admitted := r.stats().Limiter.Admitted
		r.reconfigure(pool.Config{Endpoints: tiers(0, 0)[1:]})
		want(t, "admitted, which must not fall", r.stats().Limiter.Admitted, admitted)
		want(t, "the next", r.get(t.Context()).from, "b")
		want(t, "the one in flight", (<-flying).from, "a")
		r.wantIdle()
	})
	bubble(t, "a new endpoint takes a call that is waiting", func(t *testing.T) {
		r := full(t, transport.Config{}, time.Minute)
		waiting := r.start(t.Context())
		r.set("c", ok)
		r.reconfigure(pool.Config{Endpoints: ranked(3), Transport: limitOf(1)})
		got := <-waiting
		want(t, "from", got.from, "c")
		want(t, "took", got.took, 40*ms)
	})
	bubble(t, "a call that waits at an endpoint which goes is not sent there", func(t *testing.T) {
		r := newRig(t, pool.Config{Endpoints: tiers(0), Transport: limitOf(1)}, takes(sec), ok)
		r.start(t.Context())
		waiting := r.start(t.Context())
		r.reconfigure(pool.Config{Endpoints: tiers(0, 0)[1:]})
		want(t, "from", (<-waiting).from, "b")
		r.wantIdle()
	})
	bubble(t, "what was learned carries over, even as a named endpoint's key changes", func(t *testing.T) {
		config := func(key string) pool.Config {
			return pool.Config{Endpoints: []pool.Endpoint{{URL: "http://a", Name: "east", Header: headers("Authorization", key)}, {URL: "http://b", Tier: 1}}}
		}
		r := newRig(t, config("old"), once(status(429, "Retry-After", "30"), ok), ok)
		r.get(t.Context())
		r.reconfigure(config("new"))
		want(t, "during the pause", r.get(t.Context()).from, "b")
		time.Sleep(time.Minute)
		r.drain()
		r.get(t.Context())
		want(t, "key", r.drain()[0].Header.Get("Authorization"), "new")
	})
	bubble(t, "new settings reach the endpoints that stay", func(t *testing.T) {
		r := inOrder(t, limitOf(1), ok, ok)
		r.get(t.Context())
		r.reconfigure(pool.Config{Endpoints: ranked(2), Transport: limitOf(3)})
		r.burst(3)
		want(t, "route", r.route(), "aaaa")
	})
	bubble(t, "a wrong config changes nothing", func(t *testing.T) {
		r := inOrder(t, transport.Config{}, ok, ok)
		if r.Reconfigure(pool.Config{Endpoints: []pool.Endpoint{{URL: "http://b"}, {URL: "c"}}}) == nil {
			t.Error("no error")
		}
		want(t, "from", r.get(t.Context()).from, "a")
	})
	bubble(t, "no call is lost while endpoints come and go", func(t *testing.T) {
		r := newRig(t, pool.Config{Transport: limitOf(3)}, slices.Repeat([]reply{ok}, 6)...)
		go func() {
			for i := range 100 {
				time.Sleep(30 * ms)
				r.reconfigure(pool.Config{Endpoints: tiers(0, 0, 0, 1, 0, 1)[i%4:][:1+i%3], Transport: limitOf(3)})
			}
		}()
		want(t, "answered", r.load(60, 4*sec).onTime(sec), 1)
		r.wantIdle()
	})
}

func TestAPoolOfOneBehavesAsATransport(t *testing.T) {
	// These leave jitter nothing to change.
	cfg := limitOf(2)
	cfg.Limiter.CoDel = &adaptive.CoDel{Target: 50 * ms, Interval: 100 * ms}
	cfg.Retry.Backoff.Base, cfg.Retry.Backoff.Max = 1, 1
	cfg.Breaker.MinOpen = 250 * ms
	for name, script := range map[string]func() reply{
		"healthy": func() reply { return ok },
		"blips":   func() reply { return inTurn(ok, ok, ok, status(503), ok, reset, ok, ok, status(404)) },
		"slow":    func() reply { return takes(333 * ms) },
		"hung":    func() reply { return hang },
	} {
		bubble(t, name, func(t *testing.T) {
			play := func(rt http.RoundTripper) string {
				outcomes := map[string]int{}
				for _, got := range offer(20, 3*sec, func() result { return do(rt, request(within(t, sec), http.MethodGet, "/x", "")) }) {
					outcomes[fmt.Sprint(got.status, errors.Is(got.err, transport.ErrNotSent), got.took.Round(10*ms))]++
				}
				return fmt.Sprint(outcomes)
			}
			plain, err := transport.New(script(), cfg)
			if err != nil {
				t.Fatal(err)
			}
			r := newRig(t, pool.Config{Transport: cfg}, script())
			want(t, "outcomes", play(r), play(plain))
			counts := func(s transport.Stats) string {
				return fmt.Sprint(s.Calls, s.Attempts, s.Retries, s.Withheld, s.Refused, s.Limiter.Max, s.Limiter.Latencies.Count, s.Breaker.Counts)
			}
			want(t, "counts", counts(r.stats()), counts(plain.Stats()[0]))
		})
	}
}

func TestStatsAndLogsSayWhyAnEndpointIsPassedOver(t *testing.T) {
	bubble(t, "failing, and back", func(t *testing.T) {
		var log strings.Builder
		r := inOrder(t, transport.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}, refused, ok)
		for range 10 {
			r.get(t.Context())
		}
		a, b := r.endpoint(0), r.endpoint(1)
		want(t, "why", a.Why, guard.PassedFailing)
		between(t, "passed over", a.PassedOver[guard.PassedFailing], 5, 10)
		between(t, "shares", a.Share+b.Share, 0.999, 1.001)
		want(t, "b's attempts", b.Stats.Attempts[transport.Success], 10)
		want(t, "b's latency", b.Latency.Round(ms), 40*ms)
		want(t, "the pool's latencies", r.stats().Limiter.Latencies.Count, 10)

		r.set("a", ok)
		r.load(10, 30*sec)
		for _, line := range []string{
			`level=WARN msg="weir: endpoint passed over" dependency=api:80 endpoint=a why=failing`,
			`level=INFO msg="weir: endpoint is back" dependency=api:80 endpoint=a`,
		} {
			want(t, line+" in:\n"+log.String(), strings.Count(log.String(), line), 1)
		}
	})
}

func TestARequestWithNoURLIsAnError(t *testing.T) {
	_, err := newRig(t, pool.Config{}, ok).RoundTrip(&http.Request{}) //nolint:bodyclose // there is none
	want(t, "not sent", errors.Is(err, transport.ErrNotSent), true)
}
