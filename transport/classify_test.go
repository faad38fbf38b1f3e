package transport_test

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/weir/weir/breaker"
	"github.com/weir/weir/transport"
)

var errRefusedDial = &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}

func TestEachVerdictHasItsConsequences(t *testing.T) {
	type consequences struct {
		samples, drops      uint64
		breaker             breaker.Counts
		retryGET, retryPOST bool
	}
	var (
		success = breaker.Counts{Successes: 1}
		nothing = consequences{}
		normal  = consequences{breaker: success}
		failure = func(c breaker.Counts) consequences { return consequences{drops: 1, breaker: c, retryGET: true} }
		server  = failure(breaker.Counts{ServerErrors: 1})
		again   = consequences{retryGET: true, retryPOST: true}
	)
	for name, c := range map[string]struct {
		reply   reply
		verdict transport.Verdict
		want    consequences
	}{
		"200":               {status(200), transport.Success, consequences{samples: 1, breaker: success}},
		"304":               {status(304), transport.Success, consequences{samples: 1, breaker: success}},
		"403":               {status(403), transport.Declined, normal},
		"404":               {status(404), transport.Declined, normal},
		"409":               {status(409), transport.Declined, normal},
		"501":               {status(501), transport.Declined, normal},
		"505":               {status(505), transport.Declined, normal},
		"429":               {status(429), transport.Throttled, consequences{drops: 1, retryGET: true, retryPOST: true}},
		"429 with a wait":   {status(429, "Retry-After", "1"), transport.Throttled, again},
		"403 with a wait":   {status(403, "Retry-After", "1"), transport.Throttled, again},
		"credit spent":      {answer(429, `{"error":{"type":"insufficient_quota"}}`), transport.Permanent, nothing},
		"stored error":      {status(500, "Idempotent-Replayed", "true"), transport.Permanent, nothing},
		"lock timeout":      {answer(429, `{"error":{"code":"lock_timeout"}}`), transport.Conflict, again},
		"408":               {status(408), transport.Failed, server},
		"500":               {status(500), transport.Failed, server},
		"503":               {status(503), transport.Failed, server},
		"529":               {status(529), transport.Failed, server},
		"503, do not retry": {status(503, "X-Should-Retry", "false"), transport.Failed, consequences{drops: 1, breaker: server.breaker}},
		"400, do retry":     {status(400, "X-Should-Retry", "true"), transport.Declined, consequences{breaker: success, retryGET: true}},
		"reset":             {fail(syscall.ECONNRESET), transport.Failed, failure(breaker.Counts{ConnectionFailures: 1})},
		"header timeout":    {fail(context.DeadlineExceeded), transport.Failed, failure(breaker.Counts{Timeouts: 1})},
		"unproven dial":     {fail(errRefusedDial), transport.Failed, failure(breaker.Counts{ConnectionFailures: 1})},
		"never sent": {dialFailure(errRefusedDial), transport.Unreachable,
			consequences{drops: 1, breaker: breaker.Counts{ConnectionFailures: 1}, retryGET: true, retryPOST: true}},
		"bad certificate": {dialFailure(&tls.CertificateVerificationError{Err: io.EOF}), transport.Invalid, nothing},
		"body breaks off": {streaming(200, io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF))), transport.Success,
			consequences{samples: 1, drops: 1, breaker: breaker.Counts{ConnectionFailures: 1}}},
		"overload event": {drip(200, 0, "data: {}\n\n", `data: {"error":{"type":"overloaded_error"}}`+"\n\n"), transport.Success,
			consequences{samples: 1, drops: 1, breaker: server.breaker}},
	} {
		bubble(t, name, func(t *testing.T) {
			once := newRig(t, transport.Config{}, c.reply)
			do(once, post(transport.WithMaxAttempts(t.Context(), 1)))
			s := once.stats()
			want(t, "attempts with the verdict "+c.verdict.String(), s.Attempts[c.verdict], 1)

			retried := func(req *http.Request) bool {
				r := newRig(t, transport.Config{}, c.reply, status(200))
				do(r, req)
				r.wantIdle()
				return r.attempts() > 1
			}
			got := consequences{s.Limiter.Latencies.Count, s.Limiter.Dropped, s.Breaker.Counts, retried(request(t.Context(), "GET", nil)), retried(post(t.Context()))}
			want(t, "samples, drops, breaker, GET retried, POST retried", got, c.want)
		})
	}
}

func TestA409OnOurOwnKeyedRetryIsRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, transport.Config{}, fail(io.EOF), status(409), status(200))
		want(t, "status", do(r, post(t.Context(), "Idempotency-Key", "k")).status, 200)
		want(t, "conflicts", r.stats().Attempts[transport.Conflict], 1)
	})
}

func TestCancelledCallsTeachNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, transport.Config{Breaker: breaker.Config{ConsecutiveFailures: 1}}, hang)
		cause := errors.New("user left")
		for range 20 {
			ctx, cancel := context.WithCancelCause(t.Context())
			time.AfterFunc(time.Second, func() { cancel(cause) })
			want(t, "error", r.get(ctx).err, cause)
		}
		s := r.stats()
		want(t, "cancelled", s.Attempts[transport.Canceled], 20)
		want(t, "breaker counts", s.Breaker.Counts, breaker.Counts{})
		want(t, "drops and cuts", s.Limiter.Dropped+s.Limiter.Decreases, 0)
		want(t, "budget use", s.Retry.Calls+s.Retry.Retries, 0)
		r.wantIdle()
	})
}

func TestADeadlineCountsOnlyIfItGaveAFairChance(t *testing.T) {
	for deadline, verdict := range map[time.Duration]transport.Verdict{
		time.Second: transport.Canceled, 5 * time.Second: transport.Failed,
	} {
		bubble(t, deadline.String(), func(t *testing.T) {
			r := newRig(t, transport.Config{}, after(2*time.Second, status(200)))
			for range 100 {
				r.get(t.Context())
			}
			r.play(hang)
			ctx, cancel := context.WithTimeoutCause(t.Context(), deadline, errors.New("own cause"))
			defer cancel()
			r.get(ctx)
			s := r.stats()
			want(t, "attempts with the verdict "+verdict.String(), s.Attempts[verdict], 1)
			want(t, "timeouts", s.Breaker.Counts.Timeouts, s.Attempts[transport.Failed])
		})
	}
}

func TestCallsThatAllTimeOutCutTheLimitAndOpenTheBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, transport.Config{}, after(50*time.Millisecond, status(200)))
		for range 20 {
			concurrently(15, func(int) { r.get(t.Context()) })
		}
		before := r.stats().Limiter
		r.play(hang)
		concurrently(610, func(i int) { // ten a second, until just after the first time out
			time.Sleep(time.Duration(i) * 100 * time.Millisecond)
			r.get(within(t, time.Minute))
		})
		s := r.stats()
		if s.Limiter.Limit >= before.Limit {
			t.Errorf("the limit went from %d to %d, want it lower", before.Limit, s.Limiter.Limit)
		}
		want(t, "baseline", s.Limiter.Baseline, before.Baseline)
		want(t, "trips", s.Breaker.Trips, 1)
	})
}

func TestTheCallersOwnFaultsAreNotHeldAgainstTheDependency(t *testing.T) {
	readAll := func(req *http.Request) (*http.Response, error) {
		if req.Body != nil {
			_, _ = io.Copy(io.Discard, req.Body)
		}
		return nil, errors.New("net/http gave up")
	}
	for name, spoil := range map[string]func(*http.Request){
		"scheme":       func(req *http.Request) { req.URL.Scheme = "ftp" },
		"no host":      func(req *http.Request) { req.URL.Host = "" },
		"header name":  func(req *http.Request) { req.Header.Set("a b", "c") },
		"header value": func(req *http.Request) { req.Header.Set("A", "b\n") },
		"body fails":   func(req *http.Request) { req.Body = io.NopCloser(iotest.ErrReader(syscall.EIO)) },
		"body short":   func(req *http.Request) { req.Body, req.ContentLength = io.NopCloser(strings.NewReader("a")), 2 },
	} {
		bubble(t, name, func(t *testing.T) {
			r := newRig(t, transport.Config{}, readAll)
			req := request(t.Context(), http.MethodPut, nil)
			spoil(req)
			do(r, req)
			want(t, "invalid", r.stats().Attempts[transport.Invalid], 1)
			want(t, "attempts", r.attempts(), 1)
		})
	}
}

func TestASlowUploadIsNotTheDependencysLatency(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, transport.Config{}, func(req *http.Request) (*http.Response, error) {
			_, _ = io.Copy(io.Discard, req.Body)
			return after(time.Second, status(200))(req)
		})
		do(r, request(t.Context(), http.MethodPut, readerFunc(func([]byte) (int, error) {
			time.Sleep(time.Minute)
			return 0, io.EOF
		})))
		want(t, "seconds of latency", r.stats().Limiter.Latencies.Seconds, 1)
	})
}

func TestAClassifierReplacesTheVerdict(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, transport.Config{Classify: func(a transport.Attempt) transport.Verdict {
			if a.Response != nil && a.Response.Header.Get("Busy") != "" {
				return transport.Throttled
			}
			return a.Verdict
		}}, status(200, "Busy", "1"), status(404))
		want(t, "status", do(r, post(t.Context())).status, 404)
		s := r.stats()
		want(t, "throttled and declined", [2]uint64{s.Attempts[transport.Throttled], s.Attempts[transport.Declined]}, [2]uint64{1, 1})
	})
}

func TestLookingIntoAnErrorBodyIsBoundedAndLeavesItWhole(t *testing.T) {
	once := func(t *testing.T) *http.Request { return post(transport.WithMaxAttempts(t.Context(), 1)) }
	bubble(t, "long", func(t *testing.T) {
		long := strings.Repeat("0123456789", 100_000)
		src := strings.NewReader(long)
		resp, _ := newRig(t, transport.Config{}, streaming(429, io.NopCloser(src))).RoundTrip(once(t))
		if read := len(long) - src.Len(); read > 16<<10 {
			t.Errorf("read %d bytes ahead, want at most 16 KiB", read)
		}
		if err := iotest.TestReader(resp.Body, []byte(long)); err != nil {
			t.Error(err)
		}
	})
	bubble(t, "slow", func(t *testing.T) {
		start := time.Now()
		resp, _ := newRig(t, transport.Config{}, drip(429, 200*time.Millisecond, "a", "b", "c", "d")).RoundTrip(once(t))
		want(t, "time to the response", time.Since(start), 250*time.Millisecond)
		body, err := io.ReadAll(resp.Body)
		want(t, "body", string(body), "abcd")
		want(t, "error", err, nil)
	})
}
