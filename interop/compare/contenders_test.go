package compare

import (
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/budget"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/failsafehttp"
	"github.com/failsafe-go/failsafe-go/retrypolicy"
	"github.com/hashicorp/go-retryablehttp"
	"github.com/platinummonkey/go-concurrency-limits/core"
	"github.com/platinummonkey/go-concurrency-limits/limit"
	"github.com/platinummonkey/go-concurrency-limits/limiter"
	"github.com/platinummonkey/go-concurrency-limits/strategy"
	"github.com/sony/gobreaker/v2"

	"github.com/weir/weir/transport"
	"github.com/weir/weir/weirtest"
)

// A contender is a client in the one configuration that it uses for every scenario.
// docs/benchmarks.md states each; keep the two in step.
type contender struct {
	name   string
	client weirtest.Client
}

var contenders = []contender{
	{"weir", weir},
	{"failsafe", failsafe},
	{"failsafe-tuned", failsafeTuned},
	{"netflix-vegas", netflix(func() core.Limit { return limit.NewDefaultVegasLimit("", nil, nil) })},
	{"netflix-gradient2", netflix(func() core.Limit { return limit.NewDefaultGradient2Limit("", nil, nil) })},
	{"netflix-aimd", netflix(func() core.Limit { return limit.NewDefaultAIMDLimit("", nil) })},
	{"retry-gobreaker", retryAndBreaker},
	{"fixed-32", fixed(32)},
	{"bare", bare},
}

const (
	ms = time.Millisecond

	statusOverloaded = 529 // Anthropic's
)

var errShed = errors.New("shed")

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func weir(base http.RoundTripper) http.RoundTripper {
	return must(transport.New(base, transport.Config{}))
}

func bare(base http.RoundTripper) http.RoundTripper { return base }

// failsafe is retry with a budget, then a breaker, then the adaptive limiter on its defaults.
func failsafe(base http.RoundTripper) http.RoundTripper {
	breaker := circuitbreaker.NewBuilder[*http.Response]().
		HandleIf(func(resp *http.Response, err error) bool {
			return !errors.Is(err, adaptivelimiter.ErrExceeded) && (err != nil || resp.StatusCode >= 500)
		}).WithFailureRateThreshold(0.5, 20, 10*time.Second).WithDelay(5 * time.Second).WithSuccessThreshold(3).Build()
	return failsafehttp.NewRoundTripper(base, failsafeRetry().Build(), breaker, adaptivelimiter.NewWithDefaults[*http.Response]())
}

// failsafeTuned is the best all-round configuration of eight that were tried on the Core suite.
func failsafeTuned(base http.RoundTripper) http.RoundTripper {
	refused := func(resp *http.Response, err error) bool {
		return err == nil && (resp.StatusCode == http.StatusTooManyRequests || resp.StatusCode == statusOverloaded)
	}
	breaker := circuitbreaker.NewBuilder[*http.Response]().
		HandleIf(func(resp *http.Response, err error) bool {
			return !errors.Is(err, adaptivelimiter.ErrExceeded) && overloaded(resp, err) && !refused(resp, err)
		}).WithFailureThreshold(10).WithDelay(time.Second).WithSuccessThreshold(1).Build()
	gate := adaptivelimiter.NewBuilder[*http.Response]().WithLimits(4, 1000, 100).
		WithRecentQuantile(0.5).WithRecentWindow(10*ms, 10*ms, 10).WithBaselineWindow(100).
		WithMaxLimitFactor(3).WithMaxLimitStabilizationWindow(10 * time.Second).WithMaxWaitTime(30 * ms).Build()
	return failsafehttp.NewRoundTripper(base, failsafeRetry().AbortIf(refused).Build(), breaker, gate)
}

func failsafeRetry() retrypolicy.Builder[*http.Response] {
	return failsafehttp.NewRetryPolicyBuilder().WithBackoff(50*ms, time.Second).WithJitterFactor(0.5).WithBudget(budget.New()).
		AbortOnErrors(circuitbreaker.ErrOpen, adaptivelimiter.ErrExceeded).ReturnLastFailure()
}

// netflix puts go-concurrency-limits, the Go port of Netflix's limiter, around each call.
func netflix(algorithm func() core.Limit) weirtest.Client {
	return func(base http.RoundTripper) http.RoundTripper {
		gate := netflixLimiter(algorithm(), netflixLeastSample)
		return roundTripFunc(func(req *http.Request) (*http.Response, error) {
			permit, ok := gate.Acquire(req.Context())
			if !ok {
				return nil, errShed
			}
			resp, err := base.RoundTrip(req)
			if overloaded(resp, err) {
				permit.OnDropped()
			} else {
				permit.OnSuccess()
			}
			return resp, err
		})
	}
}

// netflixLeastSample is that library's default: it takes no sample of a faster call.
const netflixLeastSample = 100 * time.Microsecond

// netflixLimiter uses one-second windows of at least ten samples. The default of 100 would leave
// it blind for a long time where calls are slow.
func netflixLimiter(l core.Limit, leastSample time.Duration) *limiter.DefaultLimiter {
	const window = int64(time.Second)
	return must(limiter.NewDefaultLimiter(l, window, window, int64(leastSample), 10, strategy.NewPreciseStrategy(l.EstimatedLimit()), nil, nil))
}

// retryAndBreaker is the usual pairing of go-retryablehttp and gobreaker, both on their defaults.
func retryAndBreaker(base http.RoundTripper) http.RoundTripper {
	breaker := gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{})
	c := retryablehttp.NewClient()
	c.Logger = nil
	c.HTTPClient = &http.Client{Transport: base}
	inner := &retryablehttp.RoundTripper{Client: c}
	return roundTripFunc(func(req *http.Request) (*http.Response, error) {
		done, err := breaker.Allow()
		if err != nil {
			return nil, err
		}
		resp, err := inner.RoundTrip(req)
		done(err)
		return resp, err
	})
}

// fixed is a plain semaphore. On the Core suite 32 scored best of 16, 32, 64 and 128.
func fixed(n int) weirtest.Client {
	return func(base http.RoundTripper) http.RoundTripper {
		slots := make(chan struct{}, n)
		return roundTripFunc(func(req *http.Request) (*http.Response, error) {
			select {
			case slots <- struct{}{}:
			default:
				return nil, errShed
			}
			resp, err := base.RoundTrip(req)
			if err != nil {
				<-slots
				return nil, err
			}
			resp.Body = releasingBody{resp.Body, sync.OnceFunc(func() { <-slots })}
			return resp, nil
		})
	}
}

type releasingBody struct {
	io.ReadCloser
	release func()
}

func (b releasingBody) Close() error {
	b.release()
	return b.ReadCloser.Close()
}

func overloaded(resp *http.Response, err error) bool {
	return err != nil || resp.StatusCode == http.StatusTooManyRequests || resp.StatusCode >= 500
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
