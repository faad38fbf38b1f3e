package transport_test

import (
	"bytes"
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/transport"
)

// answersEarly replies 503 and reads on, as net/http does when a server does not wait for the body.
func answersEarly(req *http.Request) (*http.Response, error) {
	go func() {
		for err := error(nil); err == nil; time.Sleep(10 * time.Millisecond) {
			_, err = req.Body.Read(make([]byte, 100))
		}
	}()
	return status(503)(req)
}

func TestARetryHasASharedReaderToItself(t *testing.T) {
	content := bytes.Repeat([]byte("0123456"), 10_000)
	for name, first := range map[string]reply{
		"first pass": answersEarly,
		"net/http's own resend": func(req *http.Request) (*http.Response, error) {
			again := *req
			again.Body, _ = req.GetBody()
			return answersEarly(&again)
		},
	} {
		bubble(t, name, func(t *testing.T) {
			var received []byte
			r := newRig(t, transport.Config{}, first, after(time.Second, func(req *http.Request) (*http.Response, error) {
				received, _ = io.ReadAll(req.Body)
				return status(200)(req)
			}))
			shared := bytes.NewReader(content)
			req := request(t.Context(), "PUT", shared)
			req.GetBody = func() (io.ReadCloser, error) {
				_, err := shared.Seek(0, io.SeekStart)
				return io.NopCloser(shared), err
			}
			want(t, "status", do(r, req).status, 200)
			want(t, "the retry carried every byte", bytes.Equal(received, content), true)
			r.wantIdle()
		})
	}
}

func TestNoRetryFollowsWhileAReadOfTheBodyIsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, transport.Config{}, answersEarly)
		req := request(t.Context(), "PUT", readerFunc(func([]byte) (int, error) {
			time.Sleep(5 * time.Second)
			return 0, io.EOF
		}))
		req.GetBody = func() (io.ReadCloser, error) { return req.Body, nil }
		got := do(r, req)
		want(t, "status", got.status, 503)
		want(t, "body", got.body, "body")
		want(t, "attempts", r.attempts(), 1)
		want(t, "withheld", r.stats().Withheld[transport.ReasonBody], 1)
		r.wantIdle()
	})
}
