package transport_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/transport"
)

// flakyServer answers its first calls with 503.
func flakyServer(failures int32) *httptest.Server {
	var calls atomic.Int32
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if calls.Add(1) <= failures {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
}

func Example() {
	server := flakyServer(1)
	defer server.Close()

	rt, err := transport.New(nil, transport.Config{})
	if err != nil {
		log.Print(err)
		return
	}
	client := &http.Client{Transport: rt}

	resp, err := client.Get(server.URL)
	if err != nil {
		log.Print(err)
		return
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status, "after", rt.Stats()[0].Retries, "retry")
	// Output: 200 OK after 1 retry
}

func ExampleConfig_overrides() {
	cfg := transport.Config{
		Overrides: map[string]func(*transport.Config){
			"api.stripe.com": func(c *transport.Config) { c.StrictRetries = true },
			"search.internal:8080": func(c *transport.Config) {
				c.Retry.MaxAttempts = 2
				c.AttemptTimeout = time.Second
			},
		},
	}
	_, err := transport.New(nil, cfg)
	fmt.Println(err)
	// Output: <nil>
}

func ExampleConfig_onAttempt() {
	server := flakyServer(1)
	defer server.Close()

	rt, _ := transport.New(nil, transport.Config{
		OnAttempt: func(_ context.Context, a transport.Attempt) {
			if a.Withheld != "" {
				fmt.Printf("attempt %d: %v, not retried: %s\n", a.Number, a.Verdict, a.Withheld)
			}
		},
	})
	if resp, err := (&http.Client{Transport: rt}).Post(server.URL, "text/plain", strings.NewReader("pay")); err == nil {
		resp.Body.Close()
	}
	// Output: attempt 1: failed, not retried: unsafe
}

func ExampleConfig_classify() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusInternalServerError)
	}))
	defer server.Close()

	rt, _ := transport.New(nil, transport.Config{
		Classify: func(a transport.Attempt) transport.Verdict {
			if a.Response != nil && a.Response.StatusCode == http.StatusInternalServerError {
				return transport.Declined // this API answers a malformed request with 500
			}
			return a.Verdict
		},
	})
	if resp, err := (&http.Client{Transport: rt}).Get(server.URL); err == nil {
		resp.Body.Close()
	}
	fmt.Println(rt.Stats()[0].Retries, "retries")
	// Output: 0 retries
}

func ExampleConfig_fallback() {
	server := flakyServer(3)
	defer server.Close()

	rt, _ := transport.New(nil, transport.Config{
		Fallback: func(*http.Request, *http.Response, error) *http.Response {
			return &http.Response{
				StatusCode: http.StatusOK,
				Header:     http.Header{"X-Stale": {"true"}},
				Body:       io.NopCloser(strings.NewReader(`{"price":101.5}`)),
			}
		},
	})
	if resp, err := (&http.Client{Transport: rt}).Get(server.URL); err == nil {
		defer resp.Body.Close()
		quote, _ := io.ReadAll(resp.Body)
		fmt.Println(string(quote), "stale:", resp.Header.Get("X-Stale"))
	}
	// Output: {"price":101.5} stale: true
}

// A batch job waits for its turn, and lets interactive calls to the same dependency go first.
func ExampleWithMode() {
	server := flakyServer(0)
	defer server.Close()
	rt, _ := transport.New(nil, transport.Config{})

	ctx := transport.WithMode(context.Background(), transport.Batch)
	ctx = adaptive.WithPriority(ctx, adaptive.Low)

	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, server.URL, nil)
	if resp, err := (&http.Client{Transport: rt}).Do(req); err == nil {
		resp.Body.Close()
		fmt.Println(resp.Status)
	}
	// Output: 200 OK
}

// trippedTransport has a dependency named "payments" whose breaker is open.
func trippedTransport() *transport.Transport {
	rt, _ := transport.New(status(http.StatusOK), transport.Config{Key: func(*http.Request) string { return "payments" }})
	do(rt, post(context.Background()))
	if b, ok := rt.Breaker("payments"); ok {
		b.Trip()
	}
	return rt
}

func ExampleRefusedError() {
	client := &http.Client{Transport: trippedTransport()}
	_, err := client.Post("http://payments.test/charges", "text/plain", strings.NewReader("pay"))

	if refused, ok := errors.AsType[*transport.RefusedError](err); ok {
		fmt.Println(refused.Dependency, "refused by the", refused.Stage, "for", refused.RetryAfter)
	}
	if errors.Is(err, transport.ErrNotSent) {
		fmt.Println("nothing was charged")
	}
	// Output:
	// payments refused by the breaker for 2s
	// nothing was charged
}

func ExampleProxyErrorHandler() {
	rt, target := trippedTransport(), &url.URL{Scheme: "http", Host: "payments.test"}

	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = rt
	proxy.ErrorHandler = transport.ProxyErrorHandler

	w := httptest.NewRecorder()
	proxy.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/charges", nil))
	fmt.Println(w.Code, "Retry-After:", w.Header().Get("Retry-After"))
	// Output: 503 Retry-After: 2
}
