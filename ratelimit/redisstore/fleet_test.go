package redisstore_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/ratelimit"
	"github.com/weir/weir/ratelimit/redisstore"
	"github.com/weir/weir/transport"
)

// The provider allows 100 calls a second and a burst of 100. The fleet keeps half of that burst in
// hand, because calls that leave evenly do not arrive evenly.
const (
	fleetRate     = 100
	fleetBurst    = 50
	providerBurst = 100
	fleetRun      = 5 * time.Second
)

func TestFourProcessesShareOneQuota(t *testing.T) {
	needSlow(t)
	quota, err := ratelimit.New(ratelimit.Config{Algorithm: ratelimit.TokenBucket{Rate: fleetRate, Per: time.Second, Burst: providerBurst}})
	if err != nil {
		t.Fatal(err)
	}
	var (
		mu       sync.Mutex
		arrivals []time.Time
		sent     = map[string]int{}
	)
	// The provider only keeps count. With no refusals or headers to learn from, Redis alone sets the pace.
	provider := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = quota.TryAcquire(r.Context(), "", 1)
		mu.Lock()
		defer mu.Unlock()
		arrivals = append(arrivals, time.Now())
		sent[r.URL.Path]++
	}))
	defer provider.Close()

	// An even split would give each 25 a second, and so use 65% of the quota.
	addr, offered := startServer(t).addr, []int{200, 60, 10, 5}
	start := time.Now()
	var wg sync.WaitGroup
	for _, rate := range offered {
		cmd := exec.CommandContext(t.Context(), os.Args[0])
		cmd.Env = append(os.Environ(), fmt.Sprintf("%s=%s %s %d", replicaEnv, addr, provider.URL, rate))
		wg.Go(func() {
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("the replica at %d a second: %v\n%s", rate, err, out)
			}
		})
	}
	wg.Wait()
	provider.Close()
	if len(sent) != len(offered) {
		t.Fatalf("calls by replica: %v", sent)
	}

	for i, at := range arrivals { // a delay on the way can only help, so this bound needs no margin
		if since := at.Sub(start); float64(i+1) > fleetBurst+fleetRate*since.Seconds() {
			t.Fatalf("%d calls in the first %v", i+1, since)
		}
	}

	// Leave out the opening burst, and the end, when the replicas stop one by one.
	from, to := arrivals[0].Add(time.Second), arrivals[0].Add(fleetRun-time.Second/2)
	steady := slices.DeleteFunc(slices.Clone(arrivals), func(at time.Time) bool { return at.Before(from) || at.After(to) })
	used := float64(len(steady)) / to.Sub(from).Seconds() / fleetRate
	t.Logf("used %.1f%% of the quota, %d calls over it; calls by offered rate: %v", 100*used, quota.Stats().Refused, sent)
	if used < 0.95 || quota.Stats().Refused > 0 {
		t.Error("want at least 95% used, and no call over")
	}
}

// replicaEnv turns the test binary into one process of the fleet.
const replicaEnv = "WEIR_TEST_REPLICA"

func runReplica(settings string) error {
	var addr, url string
	var rate float64
	if _, err := fmt.Sscan(settings, &addr, &url, &rate); err != nil {
		return err
	}
	limiter, err := redisstore.New(redisstore.Config{
		Client:    redis.NewClient(&redis.Options{Addr: addr, ContextTimeoutEnabled: true}),
		Algorithm: ratelimit.TokenBucket{Rate: fleetRate, Per: time.Second, Burst: fleetBurst},
		Timeout:   fleetRun, // a busy machine is not an outage
	})
	if err != nil {
		return err
	}
	rt, err := transport.New(nil, transport.Config{RateLimit: limiter})
	if err != nil {
		return err
	}
	var wg sync.WaitGroup
	rng, start := rand.New(rand.NewPCG(1, uint64(rate))), time.Now()
	for at := time.Duration(0); at < fleetRun; at += time.Duration(rng.ExpFloat64() / rate * float64(time.Second)) {
		time.Sleep(at - time.Since(start))
		wg.Go(func() {
			ctx, cancel := context.WithTimeout(context.Background(), time.Second)
			defer cancel()
			req, _ := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprint(url, "/", rate), nil)
			if resp, err := rt.RoundTrip(req); err == nil {
				resp.Body.Close()
			}
		})
	}
	wg.Wait()
	if s := limiter.Stats(); s.Fallbacks > 0 {
		return fmt.Errorf("decided without Redis: %+v", s)
	}
	return nil
}
