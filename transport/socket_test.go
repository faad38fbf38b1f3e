package transport_test

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/retrybudget"
	"github.com/weir/weir/transport"
)

var quickRetries = transport.Config{Retry: retrybudget.Config{Backoff: retrybudget.Backoff{Base: time.Microsecond}}}

// A loopback is a real server with a transport in front of it.
type loopback struct {
	*httptest.Server
	rt           *transport.Transport
	calls, conns atomic.Int32
}

func newLoopback(t *testing.T, h2 bool, cfg transport.Config, handler http.HandlerFunc) *loopback {
	l := new(loopback)
	l.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		l.calls.Add(1)
		handler(w, req)
	}))
	l.Config.ErrorLog = log.New(io.Discard, "", 0)
	l.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			l.conns.Add(1)
		}
	}
	if l.EnableHTTP2 = h2; h2 {
		l.StartTLS()
		l.rt = mustNew(t, l.Client().Transport, cfg)
	} else {
		l.Start()
		l.rt = mustNew(t, nil, cfg)
	}
	t.Cleanup(func() { l.rt.CloseIdleConnections(); l.Close() })
	return l
}

func (l *loopback) request(method string, body io.Reader) *http.Request {
	req, _ := http.NewRequestWithContext(context.Background(), method, l.URL, body)
	return req
}

func bothProtocols(t *testing.T, f func(t *testing.T, h2 bool)) {
	t.Run("HTTP1", func(t *testing.T) { f(t, false) })
	t.Run("HTTP2", func(t *testing.T) { f(t, true) })
}

func TestAPostThatTheServerDropsIsNeverSentAgain(t *testing.T) {
	bothProtocols(t, func(t *testing.T, h2 bool) {
		l := newLoopback(t, h2, quickRetries, func(_ http.ResponseWriter, req *http.Request) {
			if req.Method == http.MethodPost {
				panic(http.ErrAbortHandler)
			}
		})
		do(l.rt, l.request("GET", nil)) // net/http resends only on a connection that it has used
		err := do(l.rt, l.request("POST", strings.NewReader("a=1"))).err
		want(t, "failed, and may have been sent", err != nil && !errors.Is(err, transport.ErrNotSent), true)
		want(t, "calls", l.calls.Load(), 2)
	})
}

func TestAPostThatCannotConnectIsRetriedAndNotSent(t *testing.T) {
	dials := 0
	rt := mustNew(t, &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		dials++
		return nil, errRefusedDial
	}}, quickRetries)
	want(t, "matches ErrNotSent", errors.Is(do(rt, post(t.Context())).err, transport.ErrNotSent), true)
	want(t, "dials", dials, 3)
}

func TestAnUntrustedCertificateIsNeitherRetriedNorCounted(t *testing.T) {
	l := newLoopback(t, true, quickRetries, func(http.ResponseWriter, *http.Request) {})
	rt := mustNew(t, nil, quickRetries)
	want(t, "matches ErrNotSent", errors.Is(do(rt, l.request("POST", nil)).err, transport.ErrNotSent), true)
	want(t, "invalid", rt.Stats()[0].Attempts[transport.Invalid], 1)
	want(t, "retries", rt.Stats()[0].Retries, 0)
}

func TestRetriesReuseTheirConnection(t *testing.T) {
	bothProtocols(t, func(t *testing.T, h2 bool) {
		l := newLoopback(t, h2, quickRetries, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "busy", http.StatusServiceUnavailable) })
		want(t, "body", do(l.rt, l.request("GET", nil)).body, "busy\n")
		want(t, "calls", l.calls.Load(), 3)
		want(t, "connections", l.conns.Load(), 1)
	})
}

func TestTheDefaultBaseKeepsAConnectionForEachConcurrentCall(t *testing.T) {
	const calls = 10
	var together sync.WaitGroup
	l := newLoopback(t, false, transport.Config{}, func(w http.ResponseWriter, _ *http.Request) {
		together.Done()
		together.Wait()
		_, _ = io.WriteString(w, "ok")
	})
	for range 2 {
		together.Add(calls)
		concurrently(calls, func(int) { do(l.rt, l.request("GET", nil)) })
	}
	want(t, "connections", l.conns.Load(), calls)
}

func TestAGibibyteUploadIsSentOnceInConstantMemory(t *testing.T) {
	var received int64
	r := newRig(t, quickRetries, func(req *http.Request) (*http.Response, error) {
		received, _ = io.Copy(io.Discard, req.Body)
		return status(503)(req)
	})
	endless := readerFunc(func(p []byte) (int, error) { return len(p), nil })
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	do(r, request(t.Context(), "PUT", io.LimitReader(endless, 1<<30)))
	runtime.ReadMemStats(&after)
	want(t, "bytes", received, 1<<30)
	want(t, "attempts", r.attempts(), 1)
	want(t, "allocated under 16 MiB", after.TotalAlloc-before.TotalAlloc < 16<<20, true)
}

func TestADroppedBodyGivesItsPermitsBackWhenCollected(t *testing.T) {
	bothProtocols(t, func(t *testing.T, h2 bool) {
		hungUp := make(chan struct{})
		l := newLoopback(t, h2, transport.Config{}, func(w http.ResponseWriter, req *http.Request) {
			_ = http.NewResponseController(w).Flush()
			select {
			case <-req.Context().Done():
				close(hungUp)
			case <-t.Context().Done():
			}
		})
		if _, err := l.rt.RoundTrip(l.request("GET", nil)); err != nil {
			t.Fatal(err)
		}
		for giveUp := time.After(10 * time.Second); ; {
			runtime.GC()
			select {
			case <-hungUp:
				s := l.rt.Stats()[0]
				want(t, "permits", s.Bulkhead.InFlight+s.Limiter.InFlight, 0)
				return
			case <-giveUp:
				t.Fatal("the body was never closed")
			default:
			}
		}
	})
}

func TestTrailersArriveWhetherDeclaredOrNot(t *testing.T) {
	bothProtocols(t, func(t *testing.T, h2 bool) {
		for _, declared := range []bool{true, false} {
			l := newLoopback(t, h2, transport.Config{}, func(w http.ResponseWriter, _ *http.Request) {
				if declared {
					w.Header().Set("Trailer", "Sum")
				}
				_ = http.NewResponseController(w).Flush()
				w.Header().Set(http.TrailerPrefix+"Sum", "42")
			})
			resp, err := l.rt.RoundTrip(l.request("GET", nil))
			if err != nil {
				t.Fatal(err)
			}
			_, _ = io.ReadAll(resp.Body)
			want(t, "trailer", resp.Trailer.Get("Sum"), "42")
		}
	})
}

func TestAnUpgradedConnectionCanBeWrittenToAndHoldsNoPermit(t *testing.T) {
	l := newLoopback(t, false, transport.Config{AttemptTimeout: time.Minute}, func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
		_, _ = io.CopyN(conn, conn, 4)
	})
	req := l.request("GET", nil)
	req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"echo"}}
	resp, err := l.rt.RoundTrip(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	want(t, "in flight", l.rt.Stats()[0].Limiter.InFlight, 0)
	_, _ = io.WriteString(resp.Body.(io.Writer), "ping")
	echo, _ := io.ReadAll(resp.Body)
	want(t, "echo", string(echo), "ping")
}
