package transport_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/transport"
)

// reuses is enough calls in a row for some to share an exchange, though a pool may drop what it is given.
const reuses = 50

func short(read readerFunc) reply {
	return func(req *http.Request) (*http.Response, error) {
		resp, _ := status(http.StatusOK)(req)
		resp.Body = io.NopCloser(read)
		return resp, nil
	}
}

func TestAnOldBodyHasNoSayInALaterCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, transport.Config{}, short(func([]byte) (int, error) { return 0, transport.ErrNotSent }))
		ctx := within(t, time.Hour)
		for range reuses {
			old := r.hold(ctx).(io.ReadCloser)
			_ = old.Close()
			later := r.hold(ctx)
			if _, err := old.Read(nil); err == nil || errors.Is(err, transport.ErrNotSent) {
				t.Fatalf("a read of the old body gave %v, want an error that does not match ErrNotSent", err)
			}
			_ = old.Close()
			want(t, "in flight", r.stats().Bulkhead.InFlight, 1)
			_ = later.Close()
		}
		want(t, "broken bodies", r.stats().BrokenBodies, 0)
		r.wantIdle()
	})
}

func TestACallThatFollowsQuickOnesStillEndsWithItsContext(t *testing.T) {
	for name, pause := range map[string]time.Duration{"at once": 0, "after a pause": time.Second} {
		bubble(t, name, func(t *testing.T) {
			r := newRig(t, transport.Config{}, status(http.StatusOK))
			for range reuses {
				ctx, cancel := context.WithCancel(within(t, time.Hour))
				r.get(ctx)
				time.Sleep(pause)
				forgotten := r.hold(ctx)
				cancel()
				r.wantIdle()

				later := r.hold(within(t, time.Hour))
				_ = forgotten.Close()
				want(t, "in flight", r.stats().Bulkhead.InFlight, 1)
				_ = later.Close()
			}
		})
	}
}

func TestACallLeavesNothingToTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, transport.Config{})
		ctx := within(t, time.Hour)
		for range reuses {
			r.play(status(http.StatusOK))
			r.get(ctx)
			r.play(short(func([]byte) (int, error) { return 0, io.ErrUnexpectedEOF }))
			r.get(ctx)
		}
		s := r.stats()
		want(t, "broken bodies", s.BrokenBodies, reuses)
		want(t, "attempts that began well", s.Attempts[transport.Success], 2*reuses)
		want(t, "the breaker's successes", s.Breaker.Counts.Successes, reuses)
		r.wantIdle()
	})
}

func TestAShortBodyMayBeReadClosedAndCancelledAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, transport.Config{}, short(func([]byte) (int, error) { return 0, io.EOF }))
		const callers = 8
		concurrently(callers, func(caller int) {
			for i := range reuses {
				ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
				body := r.hold(ctx).(io.ReadCloser)
				time.Sleep(time.Duration((caller+i)%4) * 5 * time.Millisecond) // some end just as the watchlist looks
				go cancel()
				go func() { _, _ = body.Read(nil) }()
				_ = body.Close()
			}
		})
		r.wantIdle()
		want(t, "calls that the breaker saw end", r.stats().Breaker.Counts.Successes, callers*reuses)
	})
}
