package scenarios

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/ratelimit"
	"github.com/weir/weir/transport"
	"github.com/weir/weir/weirtest"
)

func TestClientPacesItselfByTheMiddlewaresHeaders(t *testing.T) {
	for name, algorithm := range map[string]ratelimit.Algorithm{
		"bucket-second":  ratelimit.TokenBucket{Rate: 20, Per: sec},
		"bucket-minute":  ratelimit.TokenBucket{Rate: 100, Per: time.Minute},
		"bucket-shallow": ratelimit.TokenBucket{Rate: 20, Per: sec, Burst: 5},
		"gcra-no-burst":  ratelimit.GCRA{Rate: 10, Per: sec},
		"leaky":          ratelimit.LeakyBucket{Rate: 10, Per: sec, Burst: 20},
		"window-second":  ratelimit.FixedWindow{Rate: 20, Per: sec},
		"window-minute":  ratelimit.FixedWindow{Rate: 100, Per: time.Minute},
		"log-second":     ratelimit.SlidingLog{Rate: 20, Per: sec},
		"log-minute":     ratelimit.SlidingLog{Rate: 100, Per: time.Minute},
		"counter-second": ratelimit.SlidingCounter{Rate: 20, Per: sec},
		"counter-minute": ratelimit.SlidingCounter{Rate: 100, Per: time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			const quota = 1000 // over the whole run
			policy := must(ratelimit.New(ratelimit.Config{Algorithm: algorithm})).Policy()
			length := policy.Window * quota / time.Duration(policy.Quota)
			sc := scenario{Work: api, Deadline: 5 * sec, Phases: []phase{{For: length, Rate: 3 * quota / length.Seconds()}}}

			var limiter *ratelimit.Local
			var early, late atomic.Uint64
			guarded := weirtest.Middleware(func(next http.Handler) http.Handler {
				limiter = must(ratelimit.New(ratelimit.Config{Algorithm: algorithm}))
				// Use is measured without the first burst and the last waiters, which would flatter it.
				time.AfterFunc(length/5, func() { early.Store(limiter.Stats().Admitted) })
				time.AfterFunc(length, func() { late.Store(limiter.Stats().Admitted) })
				return must(ratelimit.NewMiddleware(ratelimit.MiddlewareConfig{Limiter: limiter})).Guard(next)
			})
			weirtest.Run(t, sc, func(base http.RoundTripper) http.RoundTripper {
				return outbound(transport.Config{})(guarded(base))
			}, *seed)

			s := limiter.Stats()
			used, refused := 100*float64(late.Load()-early.Load())/(quota*4/5), 100*float64(s.Refused)/float64(s.Admitted+s.Refused)
			t.Logf("%.1f%% of the quota used, %.1f%% of attempts refused", used, refused)
			if used < 95 || refused >= 1 {
				t.Error("want at least 95% used and under 1% refused")
			}
		})
	}
}
