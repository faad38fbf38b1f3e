package webhook_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/ingress"
	"github.com/weir/weir/webhook"
)

// oneConn is a listener that yields one connection, and then waits to be closed.
type oneConn chan net.Conn

func (l oneConn) Accept() (net.Conn, error) {
	if conn, ok := <-l; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l oneConn) Close() error { close(l); return nil }
func (oneConn) Addr() net.Addr { return new(net.TCPAddr) }

// connect serves h on one connection in memory. The function sends a request and returns the status.
func connect(t *testing.T, h http.Handler) func(request string) int {
	t.Helper()
	client, conn := net.Pipe()
	listener, server := make(oneConn, 1), &http.Server{Handler: h, ReadHeaderTimeout: time.Hour}
	listener <- conn
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() {
		client.Close()
		server.Close()
		time.Sleep(time.Second) // a server lingers after it has cut a body short
	})
	_ = client.SetDeadline(time.Now().Add(time.Minute))
	responses := bufio.NewReader(client)
	return func(request string) int {
		t.Helper()
		if _, err := io.WriteString(client, request); err != nil {
			t.Fatal(err)
		}
		resp, err := http.ReadResponse(responses, nil)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		return resp.StatusCode
	}
}

// slowRoute has a store that takes longer than its ReadTimeout.
func slowRoute(t *testing.T) http.Handler {
	t.Helper()
	h, err := webhook.New(webhook.Config{
		Verifier: webhook.GitHub{Secrets: []string{"s"}}, ReadTimeout: time.Second, MaxBodyBytes: 100,
		Store: webhook.StoreFunc(func(ctx context.Context, _ webhook.Event) error {
			time.Sleep(2 * time.Second)
			return ctx.Err()
		}),
	})
	if err != nil {
		t.Fatal(err)
	}
	return h
}

func TestReadTimeoutEndsWithTheBody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		route := slowRoute(t)
		buffering := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			r = r.Clone(r.Context())
			r.Body = io.NopCloser(bytes.NewReader(body))
			route.ServeHTTP(w, r)
		})
		for name, h := range map[string]http.Handler{"alone": route, "behind middleware that reads the body": buffering} {
			send := connect(t, h)
			for _, body := range []string{"first", "", "last"} {
				const form = "POST / HTTP/1.1\r\nHost: h\r\nX-GitHub-Delivery: 1\r\nX-Hub-Signature-256: sha256=%s\r\nContent-Length: %d\r\n\r\n%s"
				if status := send(fmt.Sprintf(form, sign("s", body), len(body), body)); status != http.StatusOK {
					t.Errorf("%s, body %q: status %d", name, body, status)
				}
			}
		}
	})
}

func TestReadTimeoutBoundsABodyThatIsRefusedUnread(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for method, want := range map[string]int{"POST": http.StatusRequestEntityTooLarge, "PUT": http.StatusMethodNotAllowed} {
			start := time.Now()
			status := connect(t, slowRoute(t))(method + " / HTTP/1.1\r\nHost: h\r\nContent-Length: 101\r\n\r\n")
			if took := time.Since(start); status != want || took > time.Second {
				t.Errorf("%s: status %d after %v, want %d within the timeout", method, status, took, want)
			}
		}
	})
}

func TestReadTimeoutBoundsTheBodyOfAShedRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter, err := ingress.New(ingress.Config{Max: 1})
		if err != nil {
			t.Fatal(err)
		}
		busy := limiter.Guard(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-t.Context().Done() }))
		go busy.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
		synctest.Wait()
		h, err := webhook.New(webhook.Config{
			Verifier: webhook.GitHub{Secrets: []string{"s"}}, ReadTimeout: time.Second, Limiter: limiter,
			Store: webhook.StoreFunc(func(context.Context, webhook.Event) error { return nil }),
		})
		if err != nil {
			t.Fatal(err)
		}
		send := connect(t, h)
		// The connection outlives the first two, so neither may leave a deadline on it.
		for _, rest := range []string{"0\r\n\r\n", "1\r\n\r\nx", "1\r\n\r\n"} {
			start := time.Now()
			status := send("POST / HTTP/1.1\r\nHost: h\r\nContent-Length: " + rest)
			if took := time.Since(start); status != http.StatusServiceUnavailable || took < 5*time.Second || took > 6*time.Second {
				t.Errorf("%q: status %d after %v, want 503 after MaxWait and at most the timeout", rest, status, took)
			}
			time.Sleep(2 * time.Second)
		}
	})
}
