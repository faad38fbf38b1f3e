package ratebench

import (
	"cmp"
	"net"
	"os"
	"os/exec"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/ratelimit"
	"github.com/weir/weir/ratelimit/redisstore"
)

// startRedis starts a server on loopback and returns its address.
func startRedis(b *testing.B) string {
	binary, err := exec.LookPath(cmp.Or(os.Getenv("WEIR_REDIS_SERVER"), "redis-server"))
	if err != nil {
		b.Skip(err)
	}
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	ln.Close()
	addr := ln.Addr().String()
	_, port, _ := net.SplitHostPort(addr)
	cmd := exec.CommandContext(b.Context(), binary, "--bind", "127.0.0.1", "--port", port, "--save", "")
	cmd.Dir = b.TempDir()
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = cmd.Wait() })
	for range 1000 {
		if conn, err := net.Dial("tcp", addr); err == nil {
			conn.Close()
			return addr
		}
		time.Sleep(10 * time.Millisecond)
	}
	b.Fatal("the server did not start")
	return ""
}

// BenchmarkRedis gives the two libraries turns of a few milliseconds and reports the median of
// each, because a round trip varies more from one second to the next than between them.
func BenchmarkRedis(b *testing.B) {
	addr := startRedis(b)
	for _, c := range []struct {
		name            string
		callers         int
		contextTimeouts bool
		perHour         int
	}{
		{"serial", 1, true, 100_000_000},
		{"parallel", 8, true, 100_000_000},
		{"serial-default-client", 1, false, 100_000_000},
		{"parallel-default-client", 8, false, 100_000_000},
		{"serial-odd-rate", 1, true, 100_000_007}, // not a whole number of microseconds a unit
		{"parallel-odd-rate", 8, true, 100_000_007},
	} {
		b.Run(c.name, func(b *testing.B) {
			client := redis.NewClient(&redis.Options{Addr: addr, ContextTimeoutEnabled: c.contextTimeouts})
			defer client.Close()
			ours, err := redisstore.New(redisstore.Config{
				Client: client, Algorithm: ratelimit.TokenBucket{Rate: c.perHour, Per: time.Hour},
				Fallback: redisstore.Deny, Timeout: 10 * time.Second,
			})
			if err != nil {
				b.Fatal(err)
			}
			theirs := redis_rate.NewLimiter(client)
			var weir, peer []float64
			for b.Loop() {
				weir = append(weir, turn(b, c.callers, func() bool { return allow(ours, "key") }))
				peer = append(peer, turn(b, c.callers, func() bool {
					r, err := theirs.Allow(b.Context(), "key", redis_rate.PerHour(c.perHour))
					return err == nil && r.Allowed == 1
				}))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(weir), "weir-ns/call")
			b.ReportMetric(median(peer), "redis_rate-ns/call")
		})
	}
}

// turn returns the nanoseconds that a call took, on average.
func turn(b *testing.B, callers int, allow func() bool) float64 {
	const calls = 80
	start := time.Now()
	var wg sync.WaitGroup
	for range callers {
		wg.Go(func() {
			for range calls / callers {
				if !allow() {
					b.Error("a call was refused")
				}
			}
		})
	}
	wg.Wait()
	return float64(time.Since(start)) / calls
}

func median(v []float64) float64 {
	slices.Sort(v)
	return v[len(v)/2]
}
