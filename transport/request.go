package transport

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// isSafeMethod reports whether the method only reads [RFC 9110 §9.2.1].
func isSafeMethod(method string) bool {
	switch method {
	case http.MethodGet, "", http.MethodHead, http.MethodOptions, http.MethodTrace:
		return true
	}
	return false
}

func isIdempotentMethod(method string) bool {
	return isSafeMethod(method) || method == http.MethodPut || method == http.MethodDelete
}

// idempotencyHeaders are in canonical form.
var idempotencyHeaders = []string{"Idempotency-Key", "X-Idempotency-Key", "Paypal-Request-Id"}

// hasIdempotencyKey follows net/http in taking a header with no values as the caller's word that
// the request can be repeated. A blank value is more likely a mistake, and protects nothing.
func hasIdempotencyKey(req *http.Request) bool {
	return slices.ContainsFunc(idempotencyHeaders, func(name string) bool {
		values, ok := req.Header[name]
		return ok && (len(values) == 0 || strings.TrimSpace(values[0]) != "")
	})
}

func hasBody(req *http.Request) bool { return req.Body != nil && req.Body != http.NoBody }

func isReplayable(req *http.Request) bool { return !hasBody(req) || req.GetBody != nil }

// origin says whether a request comes from an SDK with a retry loop of its own.
type origin uint8

const (
	direct   origin = iota
	sdkFirst        // the SDK's first attempt
	sdkRetry        // one of its retries
)

// originOf reads the attempt counter that the OpenAI and Anthropic SDKs send.
func originOf(req *http.Request) origin {
	values := req.Header["X-Stainless-Retry-Count"]
	if len(values) == 0 {
		return direct
	}
	if n, err := strconv.Atoi(values[0]); err == nil && n > 0 {
		return sdkRetry
	}
	return sdkFirst
}

// isMalformed reports whether net/http turns req down without dialling. Its errors for that have
// no type, so the request is checked instead.
func isMalformed(req *http.Request) bool {
	if req.URL.Scheme != "http" && req.URL.Scheme != "https" || req.URL.Host == "" || req.Header == nil {
		return true
	}
	if strings.ContainsFunc(req.Method, isNotToken) {
		return true
	}
	for name, values := range req.Header {
		if name == "" || strings.ContainsFunc(name, isNotToken) || slices.ContainsFunc(values, hasControl) {
			return true
		}
	}
	return false
}

func isNotToken(r rune) bool {
	return r <= ' ' || r >= 0x7f || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r)
}

func hasControl(value string) bool {
	return strings.ContainsFunc(value, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f })
}
