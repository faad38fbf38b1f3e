// Package ingress keeps an HTTP server within its capacity, and chooses what to shed beyond it.
//
// [Limiter.Guard] admits requests up to a concurrency limit that package adaptive finds from the
// handler's own latency. Other requests wait briefly, by [Priority], and are then answered 503 with
// their bodies unread. All state is in this process.
package ingress

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/retryafter"
)

// Limiter admits requests to any number of handlers, which share one limit and one queue. It is
// safe for concurrent use and needs no closing.
type Limiter struct {
	cfg     Config
	limiter *adaptive.Limiter

	admitted, shed           counters
	rateLimited, slowClients atomic.Uint64
}

// New returns a limiter, or an error that names the wrong field of cfg.
func New(cfg Config) (*Limiter, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, fmt.Errorf("ingress: %w", err)
	}
	limiter, err := adaptive.New(cfg.limiter())
	if err != nil {
		return nil, fmt.Errorf("ingress: %w", err)
	}
	return &Limiter{cfg: cfg, limiter: limiter}, nil
}

// Guard returns a handler that passes to next the requests that are admitted, at the priority that
// [Config.Priority] gives each. A request must not pass two guards of one limiter, or it waits for
// a second permit while it holds the first.
func (l *Limiter) Guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { l.serve(w, r, l.cfg.Priority(r), next) })
}

// GuardAt is [Limiter.Guard] for a route whose requests all have priority p.
func (l *Limiter) GuardAt(p Priority, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { l.serve(w, r, p, next) })
}

func (l *Limiter) serve(w http.ResponseWriter, r *http.Request, p Priority, next http.Handler) {
	p = min(max(p, Low), High)
	if wait, err := l.checkSender(r); err != nil {
		l.refuse(w, r, p, wait, err)
		return
	}
	permit, err := l.acquire(r, p)
	if err != nil {
		l.refuse(w, r, p, 0, err)
		return
	}
	l.admitted.add(p)
	(&exchange{ResponseWriter: w, limiter: l, ctx: r.Context(), permit: permit}).run(next, r)
}

// checkSender applies the limit for each sender. With ErrSenderLimit comes the sender's true wait.
func (l *Limiter) checkSender(r *http.Request) (time.Duration, error) {
	if l.cfg.PerSender == nil {
		return 0, nil
	}
	switch result, err := l.cfg.PerSender.TryAcquire(r.Context(), l.cfg.Sender(r), 1); {
	case err != nil:
		return 0, err
	case !result.Allowed:
		return result.RetryAfter, ErrSenderLimit
	case result.Delay > 0:
		select {
		case <-time.After(result.Delay):
		case <-r.Context().Done():
		}
	}
	return 0, nil
}

func (l *Limiter) acquire(r *http.Request, p Priority) (*adaptive.Permit, error) {
	ctx := r.Context()
	if p == Low && ctx.Err() == nil {
		return l.limiter.TryAcquire()
	}
	if adaptive.PriorityFrom(ctx) != p {
		ctx = adaptive.WithPriority(ctx, p)
	}
	return l.limiter.Acquire(ctx)
}

// ErrSenderLimit is the cause of a request that [Config.PerSender] refused.
var ErrSenderLimit = errors.New("ingress: the sender is over its rate limit")

// Shed describes a request that did not reach the handler.
type Shed struct {
	Priority Priority
	// Err is [adaptive.ErrLimitExceeded], [ErrSenderLimit], the error of a context that ended in
	// the queue, or that of a [Config.PerSender] that failed.
	Err error
	// Status and RetryAfter are what the response says: 429 for ErrSenderLimit, and otherwise 503.
	Status     int
	RetryAfter time.Duration
}

// refuse answers even a client that seems to have left, because silence would read as 200.
func (l *Limiter) refuse(w http.ResponseWriter, r *http.Request, p Priority, wait time.Duration, cause error) {
	status, seconds := http.StatusServiceUnavailable, retryafter.Unknown()
	if errors.Is(cause, ErrSenderLimit) {
		l.rateLimited.Add(1)
		status, seconds = http.StatusTooManyRequests, min(retryafter.AtLeast(wait), int64(math.MaxInt64/time.Second))
	}
	l.shed.add(p)
	w.Header().Set("Retry-After", strconv.FormatInt(seconds, 10))
	http.Error(w, http.StatusText(status), status)
	if l.cfg.OnShed != nil {
		l.cfg.OnShed(r, Shed{Priority: p, Err: cause, Status: status, RetryAfter: time.Duration(seconds) * time.Second})
	}
}
