package ingress_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/ingress"
	"github.com/weir/weir/ratelimit"
)

const ms = time.Millisecond

func newLimiter(t testing.TB, cfg ingress.Config) *ingress.Limiter {
	t.Helper()
	l, err := ingress.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func post(body io.Reader) *http.Request { return httptest.NewRequest(http.MethodPost, "/", body) }

func serve(h http.Handler, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func working(d time.Duration) http.Handler {
	return http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(d) })
}

// readerFunc makes a function a request body.
type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// arrival is a request whose handler takes 1 ms.
type arrival struct {
	at       time.Duration
	priority ingress.Priority
}

// play keeps the only permit for busy, and returns each arrival's status and the time of its answer.
func play(t *testing.T, cfg ingress.Config, busy time.Duration, arrivals ...arrival) []string {
	results := make([]string, len(arrivals))
	synctest.Test(t, func(t *testing.T) {
		cfg.Max = 1
		l, start := newLimiter(t, cfg), time.Now()
		var wg sync.WaitGroup
		wg.Go(func() { serve(l.Guard(working(busy)), post(nil)) })
		for i, a := range arrivals {
			time.Sleep(a.at - time.Since(start))
			synctest.Wait()
			wg.Go(func() {
				w := serve(l.GuardAt(a.priority, working(ms)), post(nil))
				results[i] = fmt.Sprint(w.Code, " at ", time.Since(start))
			})
		}
		wg.Wait()
	})
	return results
}

func TestWhoWaitsAndWhoIsShed(t *testing.T) {
	const low, normal, high = ingress.Low, ingress.Default, ingress.High
	for name, tc := range map[string]struct {
		cfg      ingress.Config
		busy     time.Duration
		arrivals []arrival
		want     []string
	}{
		"Low never queues and High goes first": {
			busy: 50 * ms, arrivals: []arrival{{ms, low}, {2 * ms, normal}, {3 * ms, normal}, {4 * ms, high}},
			want: []string{"503 at 1ms", "200 at 52ms", "200 at 53ms", "200 at 51ms"},
		},
		"overload sheds Default at twice the target and serves the newest": {
			busy: 200 * ms, arrivals: []arrival{{0, normal}, {0, high}, {150 * ms, normal}, {195 * ms, normal}, {196 * ms, normal}},
			want: []string{"503 at 105ms", "200 at 201ms", "503 at 160ms", "200 at 203ms", "200 at 202ms"},
		},
		"CoDel can be set": {
			cfg: ingress.Config{CoDel: adaptive.CoDel{Target: 50 * ms, Interval: time.Second}}, busy: 2 * time.Second,
			arrivals: []arrival{{0, normal}, {1100 * ms, normal}}, want: []string{"503 at 1.05s", "503 at 1.2s"},
		},
		"High is shed when its wait runs out": {
			busy: time.Minute, arrivals: []arrival{{0, high}}, want: []string{"503 at 5s"},
		},
		"High is shed from a queue only when it is full of High": {
			cfg: ingress.Config{MaxQueue: 1}, busy: 50 * ms, arrivals: []arrival{{ms, normal}, {2 * ms, high}, {3 * ms, high}},
			want: []string{"503 at 2ms", "200 at 51ms", "503 at 3ms"},
		},
		"priorities out of range count as the nearest": {
			busy: time.Second, arrivals: []arrival{{0, -100}, {0, 100}}, want: []string{"503 at 0s", "200 at 1.001s"},
		},
	} {
		if got := play(t, tc.cfg, tc.busy, tc.arrivals...); !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestShedRequestIsUnreadHeardOfAndToldWhenToReturn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var last ingress.Shed
		var l *ingress.Limiter
		var heard uint64
		l = newLimiter(t, ingress.Config{Max: 1, OnShed: func(_ *http.Request, s ingress.Shed) { last, heard = s, l.Stats().Shed.Default }})
		h := l.Guard(working(time.Hour))
		go serve(h, post(nil))
		synctest.Wait()
		waits := make(map[time.Duration]bool)
		for range 500 {
			r := post(readerFunc(func([]byte) (int, error) { panic("the body was read") }))
			r.Header.Set("Priority", "u=0")
			w := serve(h, r)
			if w.Code != http.StatusServiceUnavailable || w.Header().Get("Retry-After") != fmt.Sprint(last.RetryAfter.Seconds()) ||
				last.RetryAfter < 5*time.Second || last.RetryAfter > 15*time.Second || !errors.Is(last.Err, adaptive.ErrLimitExceeded) {
				t.Fatalf("got %d %v, heard %+v", w.Code, w.Header(), last)
			}
			waits[last.RetryAfter] = true
		}
		if heard != 500 || len(waits) != 11 || !l.Stats().Limiter.Overloaded {
			t.Errorf("heard of %d with %d different waits; stats %+v", heard, len(waits), l.Stats())
		}

		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(ms, cancel)
		if w := serve(h, post(nil).WithContext(ctx)); w.Code != http.StatusServiceUnavailable || !errors.Is(last.Err, context.Canceled) {
			t.Errorf("a client that left the queue: got %d, heard %+v", w.Code, last)
		}
		time.Sleep(time.Hour)
	})
}

func TestPriorityComesFromTheRouteThenTheFunctionOrContext(t *testing.T) {
	l := newLimiter(t, ingress.Config{Priority: func(*http.Request) ingress.Priority { return ingress.Low }})
	serve(l.Guard(working(0)), post(nil))
	serve(l.GuardAt(ingress.High, working(0)), post(nil))
	if got := l.Stats().Admitted; got != (ingress.Counts{Low: 1, High: 1}) {
		t.Errorf("with a function: %+v", got)
	}
	l = newLimiter(t, ingress.Config{})
	serve(l.Guard(working(0)), post(nil).WithContext(adaptive.WithPriority(t.Context(), ingress.High)))
	if got := l.Stats().Admitted; got.Of(ingress.High) != 1 {
		t.Errorf("from the context: %+v", got)
	}
}

func TestSenderOverItsLimitGets429AndOthersPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		perSender, err := ratelimit.New(ratelimit.Config{Algorithm: ratelimit.LeakyBucket{Rate: 1, Per: 2500 * ms, Burst: 1}})
		if err != nil {
			t.Fatal(err)
		}
		var heard ingress.Shed
		l := newLimiter(t, ingress.Config{PerSender: perSender, OnShed: func(_ *http.Request, s ingress.Shed) { heard = s }})
		h := l.Guard(working(0))
		serve(h, post(nil))
		go serve(h, post(nil)) // held for its turn
		synctest.Wait()
		w := serve(h, post(nil))
		if wait, _ := strconv.Atoi(w.Header().Get("Retry-After")); w.Code != http.StatusTooManyRequests || wait != 3 || !errors.Is(heard.Err, ingress.ErrSenderLimit) {
			t.Errorf("got %d %v, heard %+v", w.Code, w.Header(), heard)
		}
		other := post(nil)
		other.RemoteAddr = "192.0.2.9:1"
		serve(h, other)
		if got := l.Stats(); got.Admitted.Default != 2 || got.Shed.Default != 1 || got.RateLimited != 1 {
			t.Errorf("stats %+v", got)
		}
		time.Sleep(3 * time.Second)
		if got := l.Stats().Admitted.Default; got != 3 {
			t.Errorf("%d admitted after the held request's turn", got)
		}
	})
}

func TestGradient2HasItsOwnRange(t *testing.T) {
	for want, cfg := range map[[3]int]ingress.Config{
		{20, 4, 200}: {}, {2, 2, 2}: {Max: 2}, {2, 2, 200}: {Initial: 2}, {300, 300, 300}: {Min: 300},
	} {
		cfg.Algorithm = adaptive.Gradient2{}
		if s := newLimiter(t, cfg).Stats().Limiter; [3]int{s.Limit, s.Min, s.Max} != want {
			t.Errorf("limit %d within %d to %d, want %v", s.Limit, s.Min, s.Max, want)
		}
	}
}

func TestBadConfigNamesItsField(t *testing.T) {
	for field, cfg := range map[string]ingress.Config{
		"Max": {Max: -1, Algorithm: adaptive.Gradient2{}}, "MaxQueue": {MaxQueue: -1}, "MaxWait": {MaxWait: -1}, "MaxClientWait": {MaxClientWait: -1},
		"CoDel.Target": {CoDel: adaptive.CoDel{Target: -1}}, "PerSender": {Sender: ratelimit.ByHeader("X")},
	} {
		if _, err := ingress.New(cfg); err == nil || !strings.Contains(err.Error(), "Config."+field+" is") {
			t.Errorf("%s: got %v", field, err)
		}
	}
}

func TestANilPointerAsTheSendersLimitIsAnErrorAndNotALaterPanic(t *testing.T) {
	if _, err := ingress.New(ingress.Config{PerSender: (*ratelimit.Local)(nil)}); err == nil || !strings.Contains(err.Error(), "Config.PerSender is a nil") {
		t.Errorf("got %v", err)
	}
}

func BenchmarkGuard(b *testing.B) {
	h, w, r := newLimiter(b, ingress.Config{}).Guard(working(0)), httptest.NewRecorder(), post(nil)
	b.ReportAllocs()
	for b.Loop() {
		h.ServeHTTP(w, r)
	}
}

// never refuses with the longest wait there is, as x/time/rate does for "not at all".
type never struct{ ratelimit.Limiter }

func (never) TryAcquire(context.Context, string, int) (ratelimit.Result, error) {
	return ratelimit.Result{RetryAfter: math.MaxInt64}, nil
}

func TestTheLongestWaitDoesNotOverflow(t *testing.T) {
	var shed ingress.Shed
	l := newLimiter(t, ingress.Config{PerSender: never{}, OnShed: func(_ *http.Request, s ingress.Shed) { shed = s }})
	if w := serve(l.Guard(working(0)), post(nil)); w.Header().Get("Retry-After") != "9223372036" || shed.RetryAfter != 9223372036*time.Second {
		t.Errorf("Retry-After is %q, and the hook heard %v", w.Header().Get("Retry-After"), shed.RetryAfter)
	}
}
