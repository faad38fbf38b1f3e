package transport

import (
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/weir/weir/guard"
	"github.com/weir/weir/internal/hint"
	"github.com/weir/weir/internal/provider"
	"github.com/weir/weir/internal/stream"
)

// An answer follows the body of a successful response that is a stream, or a model's. It tells the
// stages what only the body shows: how soon output came, an error event, the tokens used.
// What happens before a stream's first output is in hold.go, and how it is timed in timing.go.
type answer struct {
	call provider.Call // zero unless the request has been read as a model call

	x         *exchange
	src       io.ReadCloser
	header    http.Header
	streaming bool
	timed     bool // by its output
	seen      int  // bytes still to come from src that the watcher has had already

	sent    time.Time
	timeout *time.Timer // Config.FirstOutputTimeout

	mu      sync.Mutex
	watcher stream.Watcher
	first   time.Duration // to the first output
	began   bool          // something has come that is more than an announcement
	sampled bool
	settled bool
	closed  bool
}

// watchAnswer starts to follow the response's body, if that can tell anything.
func (x *exchange) watchAnswer() {
	format := stream.Unknown
	if resp := x.resp; resp != nil && resp.StatusCode/100 == 2 && resp.Body != http.NoBody {
		format = stream.FormatOf(resp.Header)
	}
	if x.answer != nil || format != stream.Unknown {
		x.watchAs(format)
	}
}

func (x *exchange) watchAs(format stream.Format) {
	a, call := x.answer, x.model()
	if a == nil && format != stream.Unknown {
		found := provider.Find(x.req)
		call = &found
	}
	streaming := format != stream.Unknown && (format != stream.JSON || call.Stream)
	if !streaming && (format == stream.Unknown || a == nil || !x.cfg.CountTokens) {
		a.stopTimeout()
		return
	}
	isModel := call.Provider != nil
	if a == nil {
		a = &answer{sent: x.Started()}
		x.answer = a
	}
	a.x, a.streaming = x, streaming
	a.watcher.Start(format, x.resp.Header, isModel)
	// Other streams may be silent for hours, so one is timed only if there is reason to expect output.
	if a.timed = streaming && (isModel || x.firstOutputTimeout() > 0 || x.t.models.has(x.streamKind())); a.timed {
		a.startTimeout(x)
	} else {
		a.stopTimeout()
	}
}

// streamKind is what streams are taken to be alike by, where their paths do not show a model.
func (x *exchange) streamKind() string { return x.req.Method + x.Dependency() }

// following returns the answer if its body is being followed.
func (x *exchange) following() *answer {
	if x.answer == nil || x.answer.x == nil {
		return nil
	}
	return x.answer
}

// note shows the watcher the body's next bytes.
func (a *answer) note(p []byte) {
	w := &a.watcher
	outputs := w.Outputs
	if w.Write(p); outputs == 0 && w.Outputs > 0 && a.timed {
		a.first = time.Since(a.sent)
		a.x.FirstOutput(a.first)
	}
	if clock := a.x.Clock(); clock != nil && a.timed && w.Outputs > outputs {
		clock.Progress(w.Outputs - outputs)
	}
	if !a.began && (w.Outputs+w.Others > 0 || w.Ended || a.failed()) {
		a.began = true
		a.stopTimeout()
		if a.streaming && a.call.Provider == nil {
			a.x.t.models.set(a.x.streamKind(), w.Model)
		}
	}
}

func (a *answer) failed() bool { return a.watcher.Fault != provider.NoFault && !a.watcher.Unsure }

func verdictOfEvent(fault provider.Fault, h hint.Hint) Verdict {
	switch {
	case fault == provider.Overload:
		return Failed
	case h.Kind == hint.RateLimited:
		return Throttled
	case h.Kind == hint.QuotaSpent:
		return Permanent
	default:
		return Declined
	}
}

// follow returns src such that what is read from it is followed.
func (a *answer) follow(src io.ReadCloser, header http.Header) io.ReadCloser {
	a.src, a.header = src, header
	if a.tell(nil, nil); a.timed && a.timing() {
		return readEagerly(a, maxHeld, a.timing)
	}
	return a
}

func (a *answer) Read(p []byte) (int, error) {
	n, err := a.src.Read(p)
	seen := min(n, a.seen)
	a.seen -= seen
	a.tell(p[seen:n], err)
	return n, err
}

var errInStream = errors.New("transport: the stream reported an error")

// tell follows what a read gave, and tells the stages what is new.
func (a *answer) tell(p []byte, err error) {
	x, n := a.x, a.advance(p, err)
	switch {
	case n.fault != provider.NoFault:
		// This is the stream's last event, and some SDKs neither read on nor close.
		switch h := hint.OfEvent(n.fault, n.wait, a.header, time.Now()); verdictOfEvent(n.fault, h) {
		case Failed:
			x.End(guard.MarkOverloaded(errInStream))
		case Throttled:
			x.End(guard.MarkThrottled(errInStream, h.Wait))
		default:
			x.Untimed()
			x.End(nil)
		}
	case x.cfg.TimeBody:
	case n.unexpected:
		x.Retime()
	case n.foreign:
		x.Untimed()
	case n.latency > 0:
		x.AnsweredIn(n.latency)
	case n.answered:
		x.Answered()
	}
}

// news is what the stages have to be told. They may run hooks, so that is done outside the lock.
type news struct {
	answered   bool          // the timed amount of output has come
	latency    time.Duration // to report for it, unless that is the plain time
	foreign    bool          // the stream is not a model's after all
	unexpected bool          // it is one, and was not timed as one
	fault      provider.Fault
	wait       time.Duration
}

func (a *answer) advance(p []byte, err error) (n news) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return n
	}
	w, began := &a.watcher, a.began
	if a.note(p); a.failed() || w.Unsure && err != nil {
		a.finish(false)
		return news{fault: w.Fault, wait: w.Wait}
	}
	n.unexpected = !began && a.began && a.streaming && w.Model && !a.timed
	whole := w.Ended || err == io.EOF //nolint:errorlint // as io.Reader has it
	if a.timed && !a.sampled {
		a.sample(&n, whole)
	}
	if err != nil {
		a.finish(whole)
	} else if whole {
		a.settle(true)
	}
	return n
}

// stopFollowing is for when nothing more will be read. It may come from any goroutine, and more than once.
func (x *exchange) stopFollowing() {
	a := x.following()
	if a == nil {
		return
	}
	a.mu.Lock()
	unsure, untimed := !a.closed && a.watcher.Unsure, !a.closed && a.timed && !a.sampled
	if !a.closed {
		a.finish(!a.streaming)
	}
	a.mu.Unlock()

	switch {
	case a.src == nil: // the caller never had it
	case unsure:
		x.End(guard.MarkOverloaded(errInStream))
	case untimed && !x.cfg.TimeBody && !x.GaveUp():
		x.Untimed()
	}
}

func (a *answer) finish(whole bool) {
	a.closed = true
	a.stopTimeout()
	a.watcher.Close()
	a.settle(whole)
}

func (a *answer) Close() error { return a.src.Close() }
