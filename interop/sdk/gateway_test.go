package sdk

import (
	"context"
	"io"
	"log"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/breaker"
	"github.com/weir/weir/internal/fakeapi"
	"github.com/weir/weir/transport"
)

func (r *rig) proxy() http.Handler {
	proxy := newGateway(r.rt, must(url.Parse(r.URL)))
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	return proxy
}

// front serves h, and returns the way to it for a client that has no weir of its own.
func front(t *testing.T, p fakeapi.Protocol, h http.Handler) dial {
	s := fakeapi.Start(p, h)
	t.Cleanup(s.Close)
	return dial{rt: s.Transport, url: s.URL, key: apiKey, model: "small"}
}

// post returns the response with its body read.
func (d dial) post(path string) (*http.Response, string) {
	resp := must((&http.Client{Transport: d.rt}).Post(d.url+path, "application/json", strings.NewReader("{}")))
	defer resp.Body.Close()
	return resp, string(must(io.ReadAll(resp.Body)))
}

func TestAGatewayPassesAStreamOnWordByWord(t *testing.T) {
	withEachModel(t, func(t *testing.T, p fakeapi.Protocol, connect connect) {
		step := make(chan struct{})
		r := llmRig(t, p, &fakeapi.LLM{Step: step})
		r.wantLockstep(connect(front(t, p, r.proxy())), step)
	})
}

func TestAGatewaysClientWhoLeavesIsNoFailure(t *testing.T) {
	withEachModel(t, func(t *testing.T, p fakeapi.Protocol, connect connect) {
		r := llmRig(t, p, &fakeapi.LLM{Step: make(chan struct{})})
		s := connect(front(t, p, r.proxy())).stream(context.Background())
		equal(t, "word", s.next(), firstWord)
		_ = s.Close()
		r.wantIdle()
		equal(t, "failures", r.failures(), 0)
	})
}

func TestAGatewayRetriesOnlyABodyThatItKept(t *testing.T) {
	withEachModel(t, func(t *testing.T, p fakeapi.Protocol, connect connect) {
		r := llmRig(t, p, &fakeapi.LLM{Faults: fakeapi.Always(fakeapi.ServerError)})
		_, err := connect(front(t, p, r.proxy())).chat(context.Background())
		equal(t, "status", statusOf(err), http.StatusInternalServerError)
		r.wantRequests(1)
		equal(t, "withheld for the body", r.stats().Withheld[transport.ReasonBody], 1)

		// The gateway's retries stop those of the SDK beyond it.
		r = llmRig(t, p, &fakeapi.LLM{Faults: fakeapi.Always(fakeapi.ServerError)})
		d := front(t, p, replayable(r.proxy()))
		d.defaults = true
		_, err = connect(d).chat(context.Background())
		equal(t, "status", statusOf(err), http.StatusInternalServerError)
		r.wantRequests(3)
		equal(t, "calls", r.stats().Calls, 1)
		equal(t, "key", r.stats().Dependency, must(url.Parse(r.URL)).Host+" small")
	})
}

func TestAGatewayTellsABreakATimeoutAndARefusalApart(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, p fakeapi.Protocol) {
		r := newRig(t, p, &fakeapi.LLM{Faults: fakeapi.Always(fakeapi.Reset)}, transport.Config{})
		resp, _ := front(t, p, r.proxy()).post("/v1/messages")
		equal(t, "status after a reset", resp.StatusCode, http.StatusBadGateway)

		r = newRig(t, p, &fakeapi.LLM{Faults: fakeapi.Always(fakeapi.Stall)}, transport.Config{
			AttemptTimeout: 200 * time.Millisecond,
			Breaker:        breaker.Config{ConsecutiveFailures: 1, MinOpen: time.Hour},
		})
		d := front(t, p, replayable(r.proxy()))
		resp, _ = d.post("/v1/messages")
		equal(t, "status after a timeout", resp.StatusCode, http.StatusGatewayTimeout)

		resp, body := d.post("/v1/messages")
		equal(t, "status of a refusal", resp.StatusCode, http.StatusServiceUnavailable)
		equal(t, "body", body, "Service Unavailable\n")
		if wait := must(time.ParseDuration(resp.Header.Get("Retry-After") + "s")); wait < r.stats().Breaker.RetryAfter {
			t.Errorf("Retry-After is %v, which is before the breaker's next probe", wait)
		}
	})
}

func TestAGatewayPassesTrailersOn(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, p fakeapi.Protocol) {
		r := newRig(t, p, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_ = http.NewResponseController(w).Flush()
			w.Header().Set(http.TrailerPrefix+"Checksum", "42")
		}), transport.Config{})
		resp, _ := front(t, p, r.proxy()).post("/")
		equal(t, "trailer", resp.Trailer.Get("Checksum"), "42")
	})
}

func TestAGatewayPassesAnUpgradeOnAndHoldsNoPermitForIt(t *testing.T) {
	t.Parallel()
	forbidLeaks(t)
	r := newRig(t, fakeapi.HTTP1, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
		_, _ = io.Copy(conn, conn)
	}), transport.Config{})
	d := front(t, fakeapi.HTTP1, r.proxy())

	req := must(http.NewRequest(http.MethodGet, d.url, nil))
	req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"echo"}}
	conn := must(d.rt.RoundTrip(req)).Body.(io.ReadWriteCloser)
	defer conn.Close()
	must(io.WriteString(conn, "ping"))
	equal(t, "echo", string(must(io.ReadAll(io.LimitReader(conn, 4)))), "ping")
	equal(t, "in flight", r.inFlight(), [2]int{})
}
