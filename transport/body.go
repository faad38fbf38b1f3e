package transport

import (
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"runtime"
	"time"
)

// becomeBody puts x in the place of resp's body, so that the call ends when that does.
func (x *exchange) becomeBody(resp *http.Response) *http.Response {
	a := x.following()
	if x.src = resp.Body; x.isReusable() {
		resp.Body = x.reusable.lend()
	} else {
		resp.Body = (*body)(x)
		x.Keep(x.t.guard, x.rest)
	}
	if a != nil {
		x.src = a.follow(x.src, resp.Header)
	}
	if _, bounded := x.req.Context().Deadline(); resp.ContentLength < 0 || !bounded || a != nil && a.watcher.NeedsClose() {
		return watchForDrop(resp)
	}
	return resp
}

// A body is an exchange as its caller sees it. It passes the response body through, and ends the
// call when that ends, fails or is closed.
type body exchange

func (b *body) Read(p []byte) (int, error) {
	n, err := b.src.Read(p)
	if err != nil {
		err = (*exchange)(b).stoppedReading(err)
	}
	return n, err
}

// stoppedReading ends the call at its body's error, and returns the caller's.
func (x *exchange) stoppedReading(err error) error {
	switch {
	case err == io.EOF: //nolint:errorlint // as io.Reader has it
		x.end(nil)
		return err
	case x.gaveUp(), x.upload.failed():
		x.end(nil)
	default:
		err = x.explain(err)
		x.end(err)
	}
	return x.Sent(err) // it may be another call's refusal, as the context's cause
}

// Close is no failure, however early: callers stop streams that they have heard enough of.
func (b *body) Close() error {
	defer b.Cancel(nil)
	(*exchange)(b).stopFollowing()
	b.End(nil) // first, so that a Read which this interrupts is not taken for a broken body
	return b.src.Close()
}

// end is End when nothing more will be read, so that the attempt's context can go too.
func (x *exchange) end(err error) {
	defer x.Cancel(nil)
	x.End(err)
}

// limitSilence applies Config.StreamIdleTimeout to whoever reads the response's body.
func (x *exchange) limitSilence() {
	if resp := x.resp; resp != nil && resp.Body != http.NoBody && resp.StatusCode != http.StatusSwitchingProtocols {
		resp.Body = newIdleBody(resp.Body, x.idleTimeout(), x.Cancel)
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
	body     io.ReadCloser
	cleanup  runtime.Cleanup
}

// watchForDrop covers a body that is neither read to its end nor closed. It is too dear for every
// call, and is left out where a deadline will soon do the same.
func watchForDrop(resp *http.Response) *http.Response {
	d := &droppable{resp: *resp, original: resp, body: resp.Body}
	d.resp.Body = d
	d.cleanup = runtime.AddCleanup(d, func(b io.ReadCloser) { go b.Close() }, d.body) // cleanups must not block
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
