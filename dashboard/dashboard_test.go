package dashboard

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/breaker"
	"github.com/weir/weir/ingress"
	"github.com/weir/weir/transport"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func ask(h http.Handler, method, target, accept string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(method, target, nil)
	r.Header.Set("Accept", accept)
	h.ServeHTTP(w, r)
	return w
}

func TestNewNamesTheWrongField(t *testing.T) {
	for want, cfg := range map[string]Config{
		`Config.MaxKeys is -1`:          {MaxKeys: -1},
		`Config.Transports["a"] is nil`: {Transports: map[string]*transport.Transport{"a": nil}},
		`Config.Ingress["a"] is nil`:    {Ingress: map[string]*ingress.Limiter{"a": nil}},
		`Config.Limiters["a"] is nil`:   {Limiters: map[string]*adaptive.Limiter{"a": nil}},
		`Config.Breakers["a"] is nil`:   {Breakers: map[string]*breaker.Breaker{"a": nil}},
		`Config.Keyed["a"] is nil`:      {Keyed: map[string]*adaptive.Keyed{"a": nil}},
	} {
		if _, err := New(cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestLaterChangesToTheConfigHaveNoEffect(t *testing.T) {
	limiters := map[string]*adaptive.Limiter{"a": must(adaptive.New(adaptive.Config{}))}
	h := must(New(Config{Limiters: limiters}))
	limiters["b"] = nil
	if n := h.snapshot("").Total; n != 1 {
		t.Errorf("%d cards, want 1", n)
	}
}

func TestOnlyMethodAndFormatDecideTheAnswer(t *testing.T) {
	h := must(New(Config{}))
	for _, tc := range []struct{ method, target, accept, want string }{
		{"GET", "/", "text/html,*/*", "200 text/html"},
		{"GET", "/any/prefix", "", "200 text/html"},
		{"HEAD", "/any/prefix/", "", "200 text/html"},
		{"GET", "/x?format=json", "", "200 application/json"},
		{"GET", "/x/", "application/json", "200 application/json"},
		{"GET", "/x/?format=html", "application/json", "200 text/html"},
		{"GET", "/?format=xml", "", "400 text/plain"},
		{"POST", "/", "", "405 text/plain"},
		{"DELETE", "/?format=json", "", "405 text/plain"},
	} {
		w := ask(h, tc.method, tc.target, tc.accept)
		if got := fmt.Sprint(w.Code, " ", w.Header().Get("Content-Type")); !strings.HasPrefix(got, tc.want) {
			t.Errorf("%s %s: got %s, want %s", tc.method, tc.target, got, tc.want)
		}
	}
}

func TestPolicyAllowsOnlyThePagesOwnCode(t *testing.T) {
	w := ask(must(New(Config{})), "GET", "/", "")
	policy := w.Header().Get("Content-Security-Policy")
	if !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the policy is not strict: %s", policy)
	}
	for tag, start := range map[string]string{"style": "<style>", "script": `<script type="module">`} {
		_, rest, _ := strings.Cut(w.Body.String(), start)
		code, _, _ := strings.Cut(rest, "</"+tag+">")
		if len(code) < 1000 || !strings.Contains(policy, tag+"-src "+hashSource(code)+";") {
			t.Errorf("the policy does not name the page's %s of %d bytes", tag, len(code))
		}
	}
}
