package compare

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/weirtest"
)

// workHeader tells the server how long a call takes, so that every copy does the same work.
const workHeader = "Work"

// server is the model's Slots and Cap as a real handler. Its work is a sleep, and like the model it
// finishes the work of a caller who has left.
type server struct {
	attempts atomic.Int64

	mu      sync.Mutex
	limits  weirtest.Server
	serving int
	waiting []chan struct{}
}

// change applies f, and then starts the waiting calls that have a slot.
func (s *server) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
	for len(s.waiting) > 0 && (s.limits.Slots == 0 || s.serving < s.limits.Slots) {
		close(s.waiting[0])
		s.waiting = s.waiting[1:]
		s.serving++
	}
}

func (s *server) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	work, err := time.ParseDuration(req.Header.Get(workHeader))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	s.attempts.Add(1)
	started, full := make(chan struct{}), false
	s.change(func() {
		if full = s.limits.Cap > 0 && s.serving+len(s.waiting) >= s.limits.Cap; !full {
			s.waiting = append(s.waiting, started)
		}
	})
	if full {
		http.Error(w, "busy", http.StatusTooManyRequests)
		return
	}
	<-started
	time.Sleep(work)
	s.change(func() { s.serving-- })
	_, _ = io.WriteString(w, "x") // it fails only if the caller has left
}

// listen serves h on loopback until the test ends, in HTTP/1.1 or HTTP/2. It uses no TLS: on a small
// machine a burst of handshakes delays the calls, which then dial again, until nothing gets through.
func listen(t *testing.T, h http.Handler, major int) (url string, base http.RoundTripper) {
	s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.ProtoMajor != major {
			t.Errorf("a request came in %s, want HTTP/%d", req.Proto, major)
		}
		h.ServeHTTP(w, req)
	}))
	var protocols http.Protocols
	protocols.SetHTTP1(major == 1)
	protocols.SetUnencryptedHTTP2(major == 2)
	s.Config.Protocols = &protocols
	s.Start()
	t.Cleanup(s.Close)
	tr := &http.Transport{Protocols: &protocols, MaxIdleConnsPerHost: 1000}
	t.Cleanup(tr.CloseIdleConnections)
	return s.URL, tr
}
