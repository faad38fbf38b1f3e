package weirtest

import (
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
)

// Middleware returns a Client that scores a server's own admission control. It calls wrap once for
// each replica, with a handler whose work is the modelled dependency's. All requests come from one
// address, and a response reaches its caller whole, once the handler has returned.
func Middleware(wrap func(next http.Handler) http.Handler) Client {
	return func(base http.RoundTripper) http.RoundTripper {
		return handlerTransport{wrap(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			resp, err := base.RoundTrip(req)
			if err != nil {
				w.WriteHeader(http.StatusGatewayTimeout)
				return
			}
			defer resp.Body.Close()
			maps.Copy(w.Header(), resp.Header)
			w.WriteHeader(resp.StatusCode)
			_, _ = io.Copy(w, resp.Body) // it fails only if the caller has left
		}))}
	}
}

type handlerTransport struct{ handler http.Handler }

func (h handlerTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	req = req.Clone(req.Context())
	req.RemoteAddr, req.RequestURI = "192.0.2.1:1234", req.URL.RequestURI()
	if req.Body == nil {
		req.Body = http.NoBody
	}
	h.handler.ServeHTTP(w, req)
	if err := req.Context().Err(); err != nil {
		return nil, err
	}
	return w.Result(), nil
}
