package compare

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"slices"
	"testing"
	"time"
)

// instant answers every call at once, so that only the client's own work is timed.
type instant struct{}

func (instant) RoundTrip(req *http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: &oneByte{}, ContentLength: 1, Request: req}, nil
}

type oneByte struct{ read bool }

func (b *oneByte) Read(p []byte) (int, error) {
	if b.read {
		return 0, io.EOF
	}
	b.read = true
	return copy(p, "x"), nil
}

func (*oneByte) Close() error { return nil }

// calls returns, for each contender, a GET with a deadline whose body is read and closed.
func calls(cs []contender) (subjects []subject) {
	for _, c := range cs {
		subjects = append(subjects, subject{c.name, func(b *testing.B) func() func() bool {
			rt := c.client(instant{})
			return func() func() bool {
				// A context for each goroutine, or they would contend for its lock.
				ctx, cancel := context.WithTimeout(context.Background(), time.Hour)
				b.Cleanup(cancel)
				req := must(http.NewRequestWithContext(ctx, http.MethodGet, "http://dependency.test/v1/call", nil))
				return func() bool { return fetch(rt, req) }
			}
		}})
	}
	return subjects
}

// fetch reports whether req got a 200 whose body could be read to the end.
func fetch(rt http.RoundTripper, req *http.Request) bool {
	resp, err := rt.RoundTrip(req)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return err == nil && resp.StatusCode == http.StatusOK
}

func BenchmarkCall(b *testing.B) { benchmark(b, calls(contenders)) }

// writeCost writes what each contender adds to a bare call. It always times failsafe, the yardstick.
func writeCost(_ *testing.T, w io.Writer, o options) {
	cs := slices.Clone(o.contenders)
	for _, needed := range must(lookUp("failsafe", "bare")) {
		if !slices.ContainsFunc(cs, func(c contender) bool { return c.name == needed.name }) {
			cs = append(cs, needed)
		}
	}
	timings := timeAll(calls(cs), o.rounds)
	base := timings["bare"]
	added := func(t timing) (serial, parallel float64) {
		return t.serial.best() - base.serial.best(), t.parallel.best() - base.parallel.best()
	}
	tb := table{
		caption: fmt.Sprintf("Added to a bare call of %.0f ns and %d allocations; best of %d rounds, %d goroutines in parallel",
			base.serial.best(), base.allocs, o.rounds, runtime.GOMAXPROCS(0)),
		head: []string{"Client", "Serial ns", "Parallel ns", "Serial ÷ failsafe", "Parallel ÷ failsafe", "Allocations", "Refused", "Noise"},
	}
	peerSerial, peerParallel := added(timings["failsafe"])
	for _, c := range cs {
		if t := timings[c.name]; c.name != "bare" {
			serial, parallel := added(t)
			tb.add(c.name, whole(serial), whole(parallel), ratio(serial, peerSerial), ratio(parallel, peerParallel),
				t.allocs-base.allocs, t.refused, t.noise())
		}
	}
	tb.write(w)
}
