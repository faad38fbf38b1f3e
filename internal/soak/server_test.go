package soak

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"time"
)

// A protocol is also the host name of the server that speaks it.
type protocol string

const (
	http1      protocol = "http1"
	http2Plain protocol = "h2c"
	http2TLS   protocol = "h2"
)

// A server is one dependency across its restarts, and the base transport that reaches it.
type server struct {
	protocol protocol
	handler  http.Handler
	base     *http.Transport

	restarting sync.Mutex
	mu         sync.RWMutex
	live       *httptest.Server // nil while it is down

	dialed, accepted atomic.Int64 // connections open now, as each end sees them
}

type connKey struct{}

func newServer(p protocol, handler http.Handler) *server {
	s := &server{protocol: p, handler: handler}
	s.start()
	s.base = &http.Transport{DialContext: s.dial, MaxIdleConnsPerHost: 2 * callers, Protocols: s.protocols()}
	if p == http2TLS {
		roots := x509.NewCertPool()
		roots.AddCert(s.live.Certificate())
		s.base.TLSClientConfig = &tls.Config{RootCAs: roots, ServerName: s.live.Certificate().DNSNames[0]}
	}
	return s
}

func (s *server) protocols() *http.Protocols {
	var p http.Protocols
	p.SetHTTP1(s.protocol == http1)
	p.SetUnencryptedHTTP2(s.protocol == http2Plain)
	p.SetHTTP2(s.protocol == http2TLS)
	return &p
}

func (s *server) start() {
	live := httptest.NewUnstartedServer(s.handler)
	live.Config.Protocols = s.protocols()
	live.Config.ErrorLog = log.New(io.Discard, "", 0)
	live.Config.ConnContext = func(ctx context.Context, c net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, c)
	}
	live.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			s.accepted.Add(1)
		case http.StateClosed:
			s.accepted.Add(-1)
		}
	}
	if live.EnableHTTP2 = s.protocol == http2TLS; live.EnableHTTP2 {
		live.StartTLS()
	} else {
		live.Start()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.live = live
}

// stop gives the calls in flight the grace period to finish, and then cuts their connections.
func (s *server) stop(grace time.Duration) {
	s.mu.Lock()
	live := s.live
	s.live = nil
	s.mu.Unlock()
	if grace > 0 {
		ctx, cancel := context.WithTimeout(context.Background(), grace)
		defer cancel()
		_ = live.Config.Shutdown(ctx) // running out of time is part of the test
	}
	_ = live.Config.Close()
}

func (s *server) restart(grace time.Duration) {
	s.restarting.Lock()
	defer s.restarting.Unlock()
	s.stop(grace)
	time.Sleep(10 * time.Millisecond)
	s.start()
}

var errDown = &net.OpError{Op: "dial", Net: "tcp", Err: errors.New("connection refused")}

// dial fails by itself while the server is down, since the old port may be another program's by then.
func (s *server) dial(ctx context.Context, network, _ string) (net.Conn, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.live == nil {
		return nil, errDown
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, s.live.Listener.Addr().String())
	if err != nil {
		return nil, err
	}
	s.dialed.Add(1)
	return countedConn{conn, sync.OnceFunc(func() { s.dialed.Add(-1) })}, nil
}

type countedConn struct {
	net.Conn
	closed func()
}

func (c countedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}

// fleet is the base transport: it passes each request to the server that its host names.
type fleet map[protocol]*server

func (f fleet) RoundTrip(req *http.Request) (*http.Response, error) {
	if getBody := req.GetBody; getBody != nil && req.ContentLength >= largeUpload {
		// net/http's HTTP/2 client drops a copy unclosed if it then finds no connection to resend on.
		// Closing only counts, so this takes its copies off the books.
		req = req.WithContext(req.Context())
		req.GetBody = func() (io.ReadCloser, error) {
			body, err := getBody()
			return body, errors.Join(err, body.Close())
		}
	}
	return f[protocol(req.URL.Host)].base.RoundTrip(req)
}

func (f fleet) CloseIdleConnections() {
	for _, s := range f {
		s.base.CloseIdleConnections()
	}
}

// ServeHTTP records a call's arrival, and then treats it as its plan says.
func (r *run) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	p, fault := r.arrive(req)
	w.Header().Set(callHeader, req.Header.Get(callHeader))
	if fault != failsEarly {
		got, err := io.ReadAll(req.Body)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		if !bytes.Equal(got, p.upload()) {
			r.violated(p, "the server read %d bytes that are not the %d sent", len(got), len(p.upload()))
		}
	}

	switch fault {
	case dawdles:
		time.Sleep(2 * time.Millisecond)
	case declines:
		w.WriteHeader(http.StatusNotFound)
	case fails, failsEarly:
		w.WriteHeader(http.StatusServiceUnavailable)
	case pauses:
		w.Header().Set("Retry-After-Ms", "2")
		w.WriteHeader(http.StatusTooManyRequests)
	case throttles:
		w.WriteHeader(http.StatusTooManyRequests)
	case goesAway:
		w.Header().Set("Connection", "close") // which HTTP/2 turns into GOAWAY
	case resets:
		reset(req.Context().Value(connKey{}).(net.Conn))
		return
	case aborts:
		panic(http.ErrAbortHandler)
	case stalls:
		stall(req)
	case breaksBody:
		w.Header().Set("Content-Length", fmt.Sprint(len(p.download())))
		flush(w, p.download()[:len(p.download())/2])
		panic(http.ErrAbortHandler)
	case streams, breaksStream, stallsBody, overloadEvent:
		stream(w, req, p, fault)
		return
	}
	_, _ = w.Write(p.download())
}

const (
	eventStream = "text/event-stream"
	overloaded  = "event: error\ndata: {\"type\":\"error\",\"error\":{\"type\":\"overloaded_error\"}}\n\n"
)

func (p plan) event() []byte { return fmt.Appendf(nil, "data: %d\n\n", p.id) }

// stream sends the call's event twice, or once and then the fault.
func stream(w http.ResponseWriter, req *http.Request, p plan, fault fault) {
	w.Header().Set("Content-Type", eventStream)
	flush(w, p.event())
	switch fault {
	case breaksStream:
		panic(http.ErrAbortHandler)
	case stallsBody:
		stall(req)
	case overloadEvent:
		flush(w, []byte(overloaded))
	default:
		flush(w, p.event())
	}
}

func flush(w http.ResponseWriter, data []byte) {
	_, _ = w.Write(data)
	_ = http.NewResponseController(w).Flush()
}

// stall outlasts the transport's timeouts, and then hangs up on a caller who has none.
func stall(req *http.Request) {
	select {
	case <-req.Context().Done():
	case <-time.After(2 * patience):
	}
	panic(http.ErrAbortHandler)
}

// reset takes the whole connection, and on HTTP/2 every other call on it.
func reset(conn net.Conn) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	_ = conn.(*net.TCPConn).SetLinger(0)
	_ = conn.Close()
}
