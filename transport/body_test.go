package transport_test

import (
	"context"
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/breaker"
	"github.com/weir/weir/transport"
)

func TestPermitsAreHeldUntilTheFirstSignThatTheBodyIsOver(t *testing.T) {
	for name, end := range map[string]func(io.ReadCloser, context.CancelFunc){
		"read to the end": func(b io.ReadCloser, _ context.CancelFunc) { _, _ = io.ReadAll(b) },
		"closed early":    func(b io.ReadCloser, _ context.CancelFunc) { _ = b.Close() },
		"closed twice":    func(b io.ReadCloser, _ context.CancelFunc) { concurrently(2, func(int) { _ = b.Close() }) },
		"context ended":   func(_ io.ReadCloser, cancel context.CancelFunc) { cancel() },
		"cancelled mid-read": func(b io.ReadCloser, cancel context.CancelFunc) {
			time.AfterFunc(time.Second, cancel)
			_, _ = io.ReadAll(b)
		},
	} {
		bubble(t, name, func(t *testing.T) {
			r := newRig(t, transport.Config{}, after(time.Second, drip(200, time.Minute, "a", "b")))
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			resp, _ := r.RoundTrip(request(ctx, "GET", nil))
			defer resp.Body.Close()
			_, _ = resp.Body.Read(make([]byte, 1))
			s := r.stats()
			want(t, "permits mid-stream", s.Bulkhead.InFlight+s.Limiter.InFlight, 2)

			end(resp.Body, cancel)
			synctest.Wait()
			s = r.stats()
			want(t, "permits afterwards", s.Bulkhead.InFlight+s.Limiter.InFlight, 0)
			want(t, "breaker", s.Breaker.Counts, breaker.Counts{Successes: 1})
			want(t, "seconds of latency", s.Limiter.Latencies.Seconds, 1)
		})
	}
}

func TestTimeBodyEndsLatencyWithTheBody(t *testing.T) {
	readAll := func(b io.ReadCloser) { _, _ = io.ReadAll(b) }
	closeLater := func(b io.ReadCloser) { time.Sleep(5 * time.Second); _ = b.Close() }
	stream := drip(200, 10*time.Second, "a", "b")
	for name, tt := range map[string]struct {
		reply    reply
		deadline time.Duration
		use      func(io.ReadCloser)
		seconds  float64
		dropped  uint64
	}{
		"stream read to its end":   {stream, time.Hour, readAll, 21, 0},
		"stream closed early":      {stream, time.Hour, closeLater, 6, 0},
		"stream past its deadline": {stream, 15 * time.Second, readAll, 0, 1},
		"short body left open":     {status(200), time.Hour, closeLater, 6, 0},
		"no answer":                {status(404), 3 * time.Second, closeLater, 0, 0},
	} {
		bubble(t, name, func(t *testing.T) {
			r := newRig(t, transport.Config{TimeBody: true}, after(time.Second, tt.reply))
			ctx, cancel := context.WithTimeout(t.Context(), tt.deadline)
			defer cancel()
			resp, _ := r.RoundTrip(request(ctx, "GET", nil))
			defer resp.Body.Close()
			tt.use(resp.Body)
			synctest.Wait()
			s := r.stats()
			want(t, "seconds of latency", s.Limiter.Latencies.Seconds, tt.seconds)
			want(t, "overloaded calls", s.Limiter.Dropped, tt.dropped)
			want(t, "breaker", s.Breaker.Counts, breaker.Counts{Successes: 1})
			r.wantIdle()
		})
	}
}

// Taken for quick answers, such calls would make the whole ones that follow look slow.
func TestTimeBodyTakesNoSampleFromABodyThatItsCallerCutShort(t *testing.T) {
	for name, tt := range map[string]struct {
		cancelAfter, deadline time.Duration
		seconds               float64
	}{
		"cancelled":                        {3 * time.Second, time.Hour, 0},
		"deadline before the usual time":   {time.Hour, 3 * time.Second, 0},
		"deadline a little after the same": {time.Hour, 15 * time.Second, 15},
	} {
		bubble(t, name, func(t *testing.T) {
			r := newRig(t, transport.Config{TimeBody: true}, drip(200, 10*time.Second, "a"))
			for r.get(t.Context()); r.stats().Limiter.Baseline == 0; {
				r.get(t.Context())
			}
			before := r.stats().Limiter.Latencies.Seconds

			r.play(drip(200, time.Minute, "a"))
			ctx, cancel := context.WithCancel(within(t, tt.deadline))
			defer time.AfterFunc(tt.cancelAfter, cancel).Stop()
			r.get(ctx)
			r.wantIdle()
			want(t, "seconds of latency", r.stats().Limiter.Latencies.Seconds-before, tt.seconds)
			want(t, "overloaded calls", r.stats().Limiter.Dropped, 0)
		})
	}
}

func TestTimeBodyDoesNotBlameADeadlineSpentOnTheCallersUpload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, transport.Config{TimeBody: true}, func(req *http.Request) (*http.Response, error) {
			_, _ = io.ReadAll(req.Body)
			return drip(200, time.Second, "a")(req)
		})
		slow := readerFunc(func([]byte) (int, error) {
			time.Sleep(time.Minute - time.Millisecond)
			return 0, io.EOF
		})
		do(r, request(within(t, time.Minute), "PUT", slow))
		r.wantIdle()
		want(t, "overloaded calls", r.stats().Limiter.Dropped, 0)
	})
}

func TestShortBodiesLeftOpenGiveTheirPermitsBackWhenTheirContextEnds(t *testing.T) {
	for _, open := range []time.Duration{0, time.Minute} {
		bubble(t, open.String(), func(t *testing.T) {
			r := newRig(t, transport.Config{}, status(200))
			for range 2 {
				ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
				concurrently(10, func(int) {
					r.hold(ctx)
					r.get(ctx)
				})
				time.Sleep(open)
				want(t, "permits while open", r.stats().Bulkhead.InFlight, 10)
				cancel()
				time.Sleep(10 * time.Millisecond)
				synctest.Wait()
				want(t, "permits afterwards", r.stats().Bulkhead.InFlight, 0)
			}
		})
	}
}

func TestAResponseWithNoBodyHoldsNothing(t *testing.T) {
	for name, body := range map[string]io.ReadCloser{"NoBody": http.NoBody, "nil": nil} {
		bubble(t, name, func(t *testing.T) {
			r := newRig(t, transport.Config{}, streaming(204, body))
			defer r.hold(t.Context()).Close()
			r.wantIdle()
		})
	}
}

func TestAStreamIsNeitherBufferedNorDelayed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, chunks := time.Now(), []string{"data: {", "}\n", "\n"}
		resp, _ := newRig(t, transport.Config{}, drip(200, time.Second, chunks...)).RoundTrip(request(t.Context(), "GET", nil))
		defer resp.Body.Close()
		for i, chunk := range chunks {
			p := make([]byte, 100)
			n, _ := resp.Body.Read(p)
			want(t, "chunk", string(p[:n]), chunk)
			want(t, "time", time.Since(start), time.Duration(i+1)*time.Second)
		}
	})
}

func TestAnOverloadEventEndsTheCallAndTheRestStillReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const event = "event: error\n" + `data: {"type":"error","error":{"type":"overloaded_error"}}` + "\n\n"
		r := newRig(t, transport.Config{AttemptTimeout: time.Hour}, drip(200, time.Second, event, "rest"))
		resp, _ := r.RoundTrip(request(t.Context(), "GET", nil))
		_, _ = io.ReadFull(resp.Body, make([]byte, len(event)))
		r.wantIdle()
		rest, _ := io.ReadAll(resp.Body)
		want(t, "the rest", string(rest), "rest")
		want(t, "broken bodies", r.stats().BrokenBodies, 1)
		want(t, "attempts", r.attempts(), 1)
	})
}

func TestStreamIdleTimeoutCountsOnlyTheServersSilence(t *testing.T) {
	cfg := transport.Config{StreamIdleTimeout: 10 * time.Second}
	bubble(t, "silent", func(t *testing.T) {
		r := newRig(t, cfg, drip(200, time.Minute, "a"))
		got := r.get(t.Context())
		want(t, "error", got.err, transport.ErrStreamIdle)
		want(t, "time", got.took, 10*time.Second)
		want(t, "breaker", r.stats().Breaker.Counts, breaker.Counts{Timeouts: 1})
		r.wantIdle()
	})
	bubble(t, "steady, with a slow reader", func(t *testing.T) {
		resp, _ := newRig(t, cfg, drip(200, 9*time.Second, "a", "b", "c")).RoundTrip(request(t.Context(), "GET", nil))
		_, _ = resp.Body.Read(make([]byte, 1))
		time.Sleep(time.Hour)
		rest, err := io.ReadAll(resp.Body)
		want(t, "the rest", string(rest), "bc")
		want(t, "error", err, nil)
	})
}

func TestAPanicReachesTheCallerAndLosesNoPermitOrProbe(t *testing.T) {
	for _, where := range []string{"base", "Key", "Cost", "Classify", "Repeatable", "OnAttempt", "Fallback", "OnBreakerChange"} {
		bubble(t, where, func(t *testing.T) {
			armed := false
			at := func(place string) {
				if armed && place == where {
					armed = false
					panic(where)
				}
			}
			r := newRig(t, transport.Config{
				Limiter:    fixedLimit(1),
				Key:        func(*http.Request) string { at("Key"); return "" },
				Cost:       func(*http.Request) int { at("Cost"); return 0 },
				Classify:   func(a transport.Attempt) transport.Verdict { at("Classify"); return a.Verdict },
				Repeatable: func(*http.Request) bool { at("Repeatable"); return false },
				OnAttempt:  func(context.Context, transport.Attempt) { at("OnAttempt") },
				Fallback:   func(*http.Request, *http.Response, error) *http.Response { at("Fallback"); return nil },

				OnBreakerChange: func(string, breaker.Change) { at("OnBreakerChange") },
			})
			r.trip()
			time.Sleep(time.Minute)

			reqBody, respBody := newSpyBody(""), newSpyBody("")
			answered := int32(0)
			r.play(func(req *http.Request) (*http.Response, error) {
				at("base")
				answered++
				return streaming(503, respBody)(req)
			})
			func() {
				defer func() { want(t, "panic", recover(), any(where)) }()
				armed = true
				do(r, request(t.Context(), "POST", reqBody))
			}()
			want(t, "closes of the request body", reqBody.closes.Load(), 1)
			want(t, "closes of the response body", respBody.closes.Load(), answered)
			r.wantIdle()

			r.play(status(200))
			want(t, "status of the next probe", r.get(t.Context()).status, 200)
		})
	}
}

func TestAFallbackAnswersRefusedAndFailedCallsOnly(t *testing.T) {
	stale := func(*http.Request, *http.Response, error) *http.Response {
		return &http.Response{StatusCode: http.StatusNonAuthoritativeInfo}
	}
	for name, c := range map[string]struct {
		reply  reply
		status int
	}{
		"200": {status(200), 200}, "404": {status(404), 404},
		"429": {status(429), 203}, "503": {status(503), 203}, "reset": {fail(io.EOF), 203},
	} {
		bubble(t, name, func(t *testing.T) {
			r := newRig(t, transport.Config{Fallback: stale}, c.reply)
			want(t, "status", r.get(t.Context()).status, c.status)
			r.wantIdle()
		})
	}
	bubble(t, "refused", func(t *testing.T) {
		r := newRig(t, transport.Config{Fallback: stale})
		r.trip()
		req := post(t.Context())
		resp, _ := r.RoundTrip(req)
		want(t, "a complete response", resp.Header != nil && resp.Body != nil && resp.Request == req, true)
		want(t, "fallbacks", r.stats().Fallbacks, r.stats().Calls)
	})
	bubble(t, "cancelled", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		want(t, "error", newRig(t, transport.Config{Fallback: stale}, hang).get(ctx).err, context.Canceled)
	})
	bubble(t, "declined", func(t *testing.T) {
		decline := func(*http.Request, *http.Response, error) *http.Response { return nil }
		want(t, "body", newRig(t, transport.Config{Fallback: decline}, status(503)).get(t.Context()).body, "body")
	})
}
