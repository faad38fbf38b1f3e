package transport_test

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/transport"
)

func TestA409OnARetryWithNoKeyIsTheAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, transport.Config{}, status(429), status(409), status(200))
		want(t, "status", do(r, post(t.Context())).status, 409)
	})
}

func TestATLSSetupThatCannotWorkIsNotAnOutage(t *testing.T) {
	for name, err := range map[string]error{
		"our certificate is rejected": &net.OpError{Op: "remote error", Err: errors.New("tls: bad certificate")},
		"the port does not speak TLS": tls.RecordHeaderError{Msg: "first record does not look like a TLS handshake"},
	} {
		bubble(t, name, func(t *testing.T) {
			r := newRig(t, transport.Config{}, dialFailure(err))
			r.get(t.Context())
			want(t, "invalid", r.stats().Attempts[transport.Invalid], 1)
		})
	}
}

func TestAnAttemptTimeoutSpentOnTheCallersUploadIsTheCallers(t *testing.T) {
	for upload, verdict := range map[time.Duration]transport.Verdict{time.Second: transport.Failed, 9 * time.Second: transport.Invalid} {
		bubble(t, upload.String(), func(t *testing.T) {
			r := newRig(t, transport.Config{AttemptTimeout: 10 * time.Second}, func(req *http.Request) (*http.Response, error) {
				_, _ = io.Copy(io.Discard, req.Body)
				return hang(req)
			})
			do(r, request(t.Context(), http.MethodPut, readerFunc(func([]byte) (int, error) {
				time.Sleep(upload)
				return 0, io.EOF
			})))
			want(t, "attempts with the verdict "+verdict.String(), r.stats().Attempts[verdict], 1)
		})
	}
}

func TestAnSDKsRetryEarnsNoBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, transport.Config{}, status(200))
		do(r, request(t.Context(), http.MethodGet, nil, "X-Stainless-Retry-Count", "1"))
		want(t, "first attempts", r.stats().Retry.Calls, 0)
	})
}

func TestABatchCallsThrottledAttemptsLeaveItsRetriesWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, transport.Config{Mode: transport.Batch}, status(429), status(429), status(429), status(503), status(200))
		want(t, "status", r.get(t.Context()).status, 200)
	})
}
