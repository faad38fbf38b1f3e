package transport

import (
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"runtime"
	"time"

	"github.com/weir/weir/internal/sse"
)

// deliver returns the call's outcome. A response gets b as its body, which takes over the lease.
func (c *call) deliver(b *body, later *watchlist) (*http.Response, error) {
	resp := c.resp
	if resp == nil {
		return nil, c.withProof(c.err)
	}
	c.resp = nil
	if resp.Body == http.NoBody || resp.StatusCode == http.StatusSwitchingProtocols {
		// An upgraded connection is no longer a call. Left unwrapped, it keeps its Write methods.
		return resp, nil
	}

	b.src, resp.Body = resp.Body, b
	if types := resp.Header["Content-Type"]; len(types) > 0 && sse.IsStream(types[0]) {
		b.events = new(sse.Watcher)
	}
	if timeout := c.idleTimeout(); timeout > 0 && c.cancel != nil {
		b.src = newIdleBody(b.src, timeout, c.cancel)
	}
	c.delivered = true

	streamed := resp.ContentLength < 0
	switch {
	case c.ctx.Done() == nil:
	case streamed:
		b.watchContext()
	default:
		later.add(c.lease)
	}
	if _, bounded := c.ctx.Deadline(); streamed || !bounded {
		return watchForDrop(resp, b), nil
	}
	return resp, nil
}

// body passes a response body through, and finishes the lease when it ends, fails or is closed.
type body struct {
	lease
	src    io.ReadCloser
	events *sse.Watcher // nil unless this is an event stream
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.src.Read(p)
	if b.events != nil && b.events.Overloaded(p[:n]) {
		// This is the stream's last event, and some SDKs neither read on nor close.
		b.finish(errOverloadEvent)
	}
	switch {
	case err == nil:
	case err == io.EOF, b.gaveUp(), b.upload.failed():
		b.end(nil)
	default:
		b.end(err)
	}
	if err != nil && err != io.EOF && errors.Is(err, ErrNotSent) {
		err = provenError{err, false} // another call's refusal, as the context's cause
	}
	return n, err
}

// Close is no failure, however early: callers stop streams that they have heard enough of.
func (b *body) Close() error {
	b.finish(nil) // first, so that a Read which this interrupts is not taken for a broken body
	defer b.end(nil)
	return b.src.Close()
}

// end is finish when nothing more will be read, so that the attempt's context can go too.
func (b *body) end(err error) {
	b.finish(err)
	if b.cancel != nil {
		b.cancel(nil)
	}
}

// idleBody cancels its attempt when a Read takes too long. It times only the Read, since a caller
// that is slow to ask is not silence.
type idleBody struct {
	io.ReadCloser
	timeout time.Duration
	timer   *time.Timer
}

func newIdleBody(src io.ReadCloser, timeout time.Duration, cancel context.CancelCauseFunc) *idleBody {
	timer := time.AfterFunc(math.MaxInt64, func() { cancel(ErrStreamIdle) })
	timer.Stop()
	return &idleBody{src, timeout, timer}
}

func (b *idleBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.timeout)
	n, err := b.ReadCloser.Read(p)
	if !b.timer.Stop() && err != io.EOF {
		err = ErrStreamIdle
	}
	return n, err
}

// droppable is a response that finishes its call when it is collected. It is a copy because
// net/http keeps the original reachable for as long as the body is open.
type droppable struct {
	resp     http.Response
	original *http.Response
	body     *body
	cleanup  runtime.Cleanup
}

// watchForDrop covers a body that is neither read to its end nor closed. It is too dear for every
// call, and is left out where a deadline will soon do the same.
func watchForDrop(resp *http.Response, b *body) *http.Response {
	d := &droppable{resp: *resp, original: resp, body: b}
	d.resp.Body = d
	d.cleanup = runtime.AddCleanup(d, func(b *body) { go b.Close() }, b) // cleanups must not block
	return &d.resp
}

func (d *droppable) Read(p []byte) (int, error) {
	n, err := d.body.Read(p)
	if err != nil {
		d.cleanup.Stop()
	}
	if errors.Is(err, io.EOF) && d.resp.Trailer == nil {
		d.resp.Trailer = d.original.Trailer // net/http puts undeclared trailers there
	}
	return n, err
}

func (d *droppable) Close() error {
	d.cleanup.Stop()
	return d.body.Close()
}
