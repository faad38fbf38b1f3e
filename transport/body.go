package transport

import (
	"context"
	"errors"
	"io"
	"net/http"
	"runtime"
	"time"

	"github.com/weir/weir/internal/sse"
)

// deliver returns the call's outcome, and leaves its permits with the response body.
func (c *call) deliver() (*http.Response, error) {
	resp := c.resp
	if resp == nil {
		return nil, c.withProof(c.err)
	}
	c.resp = nil
	if resp.Body == http.NoBody || resp.StatusCode == http.StatusSwitchingProtocols {
		// An upgraded connection is no longer a call. Left unwrapped, it keeps its Write methods.
		return resp, nil
	}

	b := &c.body
	b.call, b.src, resp.Body = c, resp.Body, b
	if types := resp.Header["Content-Type"]; len(types) > 0 && sse.IsStream(types[0]) {
		b.events = new(sse.Watcher)
	}
	c.delivered = true
	if c.ctx.Done() != nil {
		b.stop = context.AfterFunc(c.ctx, func() { c.finish(nil) })
	}
	if _, bounded := c.ctx.Deadline(); !bounded || resp.ContentLength < 0 {
		return watchForDrop(resp, b), nil
	}
	return resp, nil
}

// body passes a response body through, and finishes the call when it ends, fails or is closed.
type body struct {
	call   *call
	src    io.ReadCloser
	stop   func() bool  // stops watching the context; nil if that cannot end
	events *sse.Watcher // nil unless this is an event stream
	idle   *time.Timer
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.readWithinIdleTimeout(p)
	if b.events != nil && b.events.Overloaded(p[:n]) {
		// This is the stream's last event, and some SDKs neither read on nor close.
		b.finish(errOverloadEvent)
	}
	switch c := b.call; {
	case err == nil:
	case err == io.EOF, c.gaveUp(), c.upload.failed(): //nolint:errorlint // a wrapped EOF is a broken body
		b.end(nil)
	default:
		b.end(err)
	}
	return n, err
}

// readWithinIdleTimeout times only the Read, since a caller that is slow to ask is not silence.
func (b *body) readWithinIdleTimeout(p []byte) (int, error) {
	timeout, cancel := b.call.idleTimeout(), b.call.cancel
	switch {
	case timeout == 0 || cancel == nil:
		return b.src.Read(p)
	case b.idle == nil:
		b.idle = time.AfterFunc(timeout, func() { cancel(ErrStreamIdle) })
	default:
		b.idle.Reset(timeout)
	}
	n, err := b.src.Read(p)
	if !b.idle.Stop() && err != io.EOF {
		err = ErrStreamIdle
	}
	return n, err
}

// Close is no failure, however early: callers stop streams that they have heard enough of.
func (b *body) Close() error {
	b.finish(nil) // first, so that a Read which this interrupts is not taken for a broken body
	defer b.end(nil)
	return b.src.Close()
}

func (b *body) finish(err error) {
	if b.stop != nil && !b.call.finished.Load() {
		b.stop()
	}
	b.call.finish(err)
}

// end is finish when nothing more will be read, so that the attempt's context can go too.
func (b *body) end(err error) {
	b.finish(err)
	if cancel := b.call.cancel; cancel != nil {
		cancel(nil)
	}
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
