package ingress

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/clock"
)

// exchange is an admitted request and its ResponseWriter. It watches the response for the outcome,
// and keeps the time spent waiting for the client apart from the server's own.
type exchange struct {
	http.ResponseWriter
	limiter *Limiter
	ctx     context.Context
	body    body

	// The body may be read on another goroutine than the handler's, even after that has returned.
	mu      sync.Mutex
	permit  *adaptive.Permit // nil once given back
	over    bool             // the handler has returned, or has taken the connection
	refused bool             // readmit got no permit, and does not wait for one again
	status  int              // 0 until the handler has chosen one
	blocked int              // calls that are waiting for the client now
	since   time.Time        // when blocked rose from 0
	waited  time.Duration    // for the client, under this permit
	timer   *time.Timer      // runs while blocked
}

func (x *exchange) run(next http.Handler, r *http.Request) {
	outcome := adaptive.Ignored // a panic says nothing about load
	defer func() { x.finish(outcome) }()

	inner := r
	if r.Body != nil && r.Body != http.NoBody {
		// The server inspects the body of its own request, so the handler gets a copy. It deletes a
		// form's temporary files through that request too, and outer middleware reads the pattern.
		x.body = body{ReadCloser: r.Body, x: x, declared: r.ContentLength}
		inner = new(*r)
		inner.Body = &x.body
		defer func() { r.MultipartForm, r.Pattern = inner.MultipartForm, inner.Pattern }()
	}
	next.ServeHTTP(x, inner)
	outcome = x.outcome(x.respond(http.StatusOK))
}

// outcome says what a response tells about load. Errors are often fast, so none is a latency
// sample, and only those that mean "too busy" count against the limit.
func (x *exchange) outcome(status int) adaptive.Outcome {
	switch err := x.ctx.Err(); {
	case errors.Is(err, context.Canceled):
		return adaptive.Ignored
	case err != nil, status == http.StatusServiceUnavailable, status == http.StatusGatewayTimeout:
		return adaptive.Overloaded
	case status >= http.StatusOK && status < http.StatusBadRequest:
		return adaptive.Answered
	}
	return adaptive.Ignored
}

func (x *exchange) finish(o adaptive.Outcome) {
	x.mu.Lock()
	permit := x.permit
	x.permit, x.over = nil, true
	x.mu.Unlock()
	if permit != nil {
		permit.Release(o)
	}
}

// respond records the status unless there is one already, and returns the one in force.
func (x *exchange) respond(status int) int {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.status == 0 {
		x.status = status
	}
	return x.status
}

// block and unblock enclose a call that may wait for the client.
func (x *exchange) block() {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.blocked++; x.blocked == 1 {
		x.startWaiting()
	}
}

func (x *exchange) startWaiting() {
	if x.permit == nil {
		return
	}
	x.permit.Pause()
	x.since = clock.Now()
	if left := x.limiter.cfg.MaxClientWait - x.waited; x.timer == nil {
		x.timer = time.AfterFunc(left, x.giveBack)
	} else {
		x.timer.Reset(left)
	}
}

func (x *exchange) unblock() {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.blocked--; x.blocked > 0 || x.permit == nil {
		return
	}
	x.timer.Stop()
	x.waited += clock.Now().Sub(x.since)
	x.permit.Resume()
}

// giveBack frees the permit of a slow client. The request is not cut off: an honest upload may take
// minutes, and bounding that is the job of the server's timeouts.
func (x *exchange) giveBack() {
	x.mu.Lock()
	permit := x.permit
	x.permit = nil
	x.mu.Unlock()
	if permit != nil {
		x.limiter.slowClients.Add(1)
		permit.Release(adaptive.Ignored)
	}
}

// readmit brings the work that follows a slow upload back under the limit. The body has been read,
// so it is too late to shed: the request goes ahead of new ones, and goes on even if refused.
func (x *exchange) readmit() {
	x.mu.Lock()
	needed := x.permit == nil && !x.over && !x.refused
	x.mu.Unlock()
	if !needed {
		return
	}
	permit, err := x.limiter.limiter.Acquire(adaptive.WithPriority(x.ctx, High))
	x.mu.Lock()
	if err != nil {
		x.refused = true
		x.mu.Unlock()
		return
	}
	if needed = x.permit == nil && !x.over; needed {
		x.permit, x.waited = permit, 0
		if x.blocked > 0 {
			x.startWaiting()
		}
	}
	x.mu.Unlock()
	if !needed {
		permit.Release(adaptive.Ignored)
	}
}

func (x *exchange) WriteHeader(status int) {
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols { // other 1xx are not final
		x.respond(status)
	}
	x.ResponseWriter.WriteHeader(status)
}

func (x *exchange) Write(p []byte) (int, error) {
	x.respond(http.StatusOK)
	x.block()
	defer x.unblock()
	return x.ResponseWriter.Write(p)
}

// FlushError takes the latency sample, since the length of a stream says nothing about load. The
// stream keeps its permit.
func (x *exchange) FlushError() error {
	outcome := x.outcome(x.respond(http.StatusOK))
	x.mu.Lock()
	permit := x.permit
	x.mu.Unlock()
	if permit != nil {
		permit.Report(outcome)
	}
	x.block()
	defer x.unblock()
	return http.NewResponseController(x.ResponseWriter).Flush()
}

func (x *exchange) Flush() { _ = x.FlushError() }

// Hijack ends the request as far as the limit goes: the connection may now idle for days.
func (x *exchange) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(x.ResponseWriter).Hijack()
	if err == nil {
		x.finish(adaptive.Ignored)
	}
	return conn, buffered, err
}

// Unwrap gives http.ResponseController the rest of the writer's abilities.
func (x *exchange) Unwrap() http.ResponseWriter { return x.ResponseWriter }

// body is the request's body, as the handler sees it.
type body struct {
	io.ReadCloser
	x        *exchange
	declared int64 // the request's ContentLength
	got      atomic.Int64
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.read(p)
	// A decoder stops at the last byte, and over HTTP/2 the EOF would come only with another read.
	if n > 0 && b.got.Add(int64(n)) == b.declared || errors.Is(err, io.EOF) {
		b.x.readmit()
	}
	return n, err
}

func (b *body) read(p []byte) (int, error) {
	b.x.block()
	defer b.x.unblock()
	return b.ReadCloser.Read(p)
}

// Close can wait for the client too, because the server reads what is left of the body.
func (b *body) Close() error {
	b.x.block()
	defer b.x.unblock()
	return b.ReadCloser.Close()
}
