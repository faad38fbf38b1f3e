package transport

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/clock"
)

const (
	// smallBody is as much as net/http reads as soon as it has written the headers: one HTTP/2 frame.
	smallBody = 16 << 10

	// stopTime bounds the wait for a Read of an upload that is being replaced.
	stopTime = time.Second
)

var (
	errUploadStopped = errors.New("transport: the request body has passed to a later attempt")
	errUploadBusy    = errors.New("transport: an earlier attempt is still reading the request body")
)

// needsWatching reports whether reading req's body can block, fail or outlast the attempt. A small
// one in memory is left as it is, because net/http recognises those and sends them with the headers.
func needsWatching(req *http.Request) bool {
	if !hasBody(req) {
		return false
	}
	_, copies := req.Body.(io.WriterTo)
	return !copies || req.GetBody == nil || req.ContentLength <= 0 || req.ContentLength > smallBody
}

// An upload is an attempt's request body, whose delays and failures are the caller's and not the
// dependency's. The base transport reads it on a goroutine of its own, perhaps after RoundTrip has
// returned.
type upload struct {
	length int64 // as declared; not positive if unknown
	permit *adaptive.Permit

	reader  atomic.Pointer[uploadReader] // the latest: net/http asks for another when it resends
	stalled atomic.Int64                 // nanoseconds spent in Read
	broken  atomic.Bool
}

// watchUpload takes over the body of req, which must be the attempt's own copy.
func watchUpload(req *http.Request, permit *adaptive.Permit) *upload {
	u := &upload{length: req.ContentLength, permit: permit}
	req.Body = u.newReader(req.Body)
	if getBody := req.GetBody; getBody != nil {
		req.GetBody = func() (io.ReadCloser, error) {
			body, err := getBody()
			if err != nil {
				return nil, err
			}
			return u.newReader(body), nil
		}
	}
	return u
}

func (u *upload) newReader(body io.ReadCloser) *uploadReader {
	r := &uploadReader{ReadCloser: body, upload: u, turn: make(chan struct{}, 1)}
	u.reader.Store(r)
	return r
}

// stop ends the base transport's reading. It comes before a retry's GetBody, which may rewind the
// very same reader, as it does for a file and in the LLM SDKs.
func (u *upload) stop(ctx context.Context) error {
	select {
	case u.reader.Load().turn <- struct{}{}:
		return nil
	case <-time.After(stopTime):
		return errUploadBusy
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (u *upload) failed() bool { return u != nil && u.broken.Load() }

// dependencyTime returns how much of an attempt's time was not spent waiting for the caller.
func (u *upload) dependencyTime(total time.Duration) time.Duration {
	switch {
	case u == nil:
		return total
	case len(u.reader.Load().turn) > 0:
		return 0
	default:
		return total - time.Duration(u.stalled.Load())
	}
}

// An uploadReader is one pass over an upload.
type uploadReader struct {
	io.ReadCloser
	upload *upload
	turn   chan struct{} // full during a Read, and for good after stop
	read   int64
	closed atomic.Bool
}

func (r *uploadReader) Read(p []byte) (int, error) {
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	default:
		return 0, errUploadStopped
	}
	u, start := r.upload, clock.Now()
	if u.permit != nil {
		u.permit.Pause()
		defer u.permit.Resume()
	}
	n, err := r.ReadCloser.Read(p)
	u.stalled.Add(int64(time.Since(start)))

	r.read += int64(n)
	wrongLength := u.length > 0 && (r.read > u.length || err == io.EOF && r.read < u.length)
	if wrongLength || err != nil && err != io.EOF && !r.closed.Load() {
		u.broken.Store(true)
	}
	return n, err
}

// Close is how the base transport interrupts a Read, so an error after it is not the caller's.
func (r *uploadReader) Close() error {
	r.closed.Store(true)
	return r.ReadCloser.Close()
}
