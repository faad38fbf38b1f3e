package redisstore

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/breaker"
	"github.com/weir/weir/ratelimit"
)

const (
	// Each failure can cost a request the whole timeout, and the fallback is cheap, so few are needed.
	failuresToOpen = 5
	minOpen        = 250 * time.Millisecond
)

// A remote runs an algorithm's script, behind a timeout and a breaker.
type remote struct {
	algorithm
	client  redis.Scripter
	prompt  bool // the client keeps to the timeout by itself
	prefix  string
	timeout time.Duration
	breaker *breaker.Breaker
	onError func(error)
	errors  atomic.Uint64
}

func newRemote(cfg Config, a algorithm) (*remote, error) {
	b, err := breaker.New(breaker.Config{ConsecutiveFailures: failuresToOpen, MinOpen: minOpen})
	if err != nil {
		return nil, err
	}
	r := &remote{
		algorithm: a,
		client:    cfg.Client,
		prefix:    cmp.Or(cfg.Prefix, "weir:") + a.String() + ":",
		timeout:   cmp.Or(cfg.Timeout, 100*time.Millisecond),
		breaker:   b,
		onError:   cfg.OnError,
	}
	switch c := cfg.Client.(type) {
	case *redis.Client:
		r.prompt = true
		if !c.Options().ContextTimeoutEnabled { // then the context bounds all but the socket
			r.client = c.WithTimeout(r.timeout)
		}
	case *redis.ClusterClient:
		r.prompt = c.Options().ContextTimeoutEnabled
	}
	return r, nil
}

// decide returns the decision of Redis, if it gave one.
func (r *remote) decide(ctx context.Context, key string, cost int) (ratelimit.Result, bool) {
	if ctx.Err() != nil {
		return ratelimit.Result{}, false
	}
	permit, err := r.breaker.TryAcquire()
	if err != nil {
		return ratelimit.Result{}, false
	}
	if deadline, ok := ctx.Deadline(); !ok || time.Until(deadline) > r.timeout {
		return r.ask(ctx, permit, key, cost)
	}
	// The call outlives a caller with less time than the timeout. Otherwise such callers would never
	// find out that Redis is down, and would all fail instead of reaching the fallback.
	answer := make(chan ratelimit.Result, 1)
	go func() {
		defer close(answer)
		if result, ok := r.ask(context.WithoutCancel(ctx), permit, key, cost); ok {
			answer <- result
		}
	}()
	select {
	case result, ok := <-answer:
		return result, ok
	case <-ctx.Done():
		return ratelimit.Result{}, false
	}
}

// ask makes one call to Redis, and tells the breaker how it went.
func (r *remote) ask(ctx context.Context, permit breaker.Permit, key string, cost int) (ratelimit.Result, bool) {
	defer permit.Release(breaker.Ignored)

	first, second, err := numbers(r.run(ctx, []string{r.redisKey(key)}, r.args(cost)))
	if err == nil {
		permit.Release(breaker.Success)
		return r.result(first, second, cost), true
	}
	if ended(ctx) == nil { // a caller that left says nothing about Redis
		permit.Release(breaker.ServerError)
		r.errors.Add(1)
		if r.onError != nil {
			r.onError(fmt.Errorf("redisstore: %w", err))
		}
	}
	return ratelimit.Result{}, false
}

// run sends the script's digest, and its source if the server turns out not to know it.
func (r *remote) run(ctx context.Context, keys []string, args []any) *redis.Cmd {
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	if r.prompt {
		return r.script().Run(ctx, r.client, keys, args...)
	}
	done := make(chan *redis.Cmd, 1)
	go func() { done <- r.script().Run(ctx, r.client, keys, args...) }()
	select {
	case cmd := <-done:
		return cmd
	case <-ctx.Done():
		return redis.NewCmdResult(nil, ctx.Err())
	}
}

// numbers reads a script's reply: two numbers, or one if the second would be 0.
func numbers(reply *redis.Cmd) (first, second int64, err error) {
	if n, ok := reply.Val().(int64); ok {
		return n, 0, reply.Err()
	}
	pair, err := reply.Int64Slice()
	if err != nil {
		return 0, 0, err
	}
	if len(pair) != 2 {
		return 0, 0, fmt.Errorf("the script returned %d values, not 2", len(pair))
	}
	return pair[0], pair[1], nil
}

// redisKey hashes the key, which may be a credential, be very long, or hold the braces that pick a
// cluster node.
func (r *remote) redisKey(key string) string {
	sum := sha256.Sum256([]byte(key))
	var digits [32]byte
	hex.Encode(digits[:], sum[:16])
	return r.prefix + string(digits[:])
}
