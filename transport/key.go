package transport

import (
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/weir/weir/internal/provider"
)

// HostKey is the default [Config.Key]: the request's host in lower case, with its port, as in
// "api.example.com:443".
func HostKey(req *http.Request) string {
	host, port := splitHost(req.URL)
	return host + port
}

// CredentialKey is a [Config.Key] that makes each credential a dependency of its own. It is
// [HostKey], a space, and a short hash of the default [Config.Credential], so the credential
// itself reaches no error, log or label.
func CredentialKey(req *http.Request) string {
	credential := provider.Credential(req)
	if credential == "" {
		return HostKey(req)
	}
	hash := sha256.Sum256([]byte(credential))
	return HostKey(req) + " " + hex.EncodeToString(hash[:8])
}

// hostKeys is [HostKey] without its allocation for the first host, which for most transports is
// the only one.
type hostKeys struct{ first atomic.Pointer[hostKey] }

type hostKey struct {
	host, key string
	secure    bool
}

func (k *hostKeys) of(req *http.Request) string {
	first, u := k.first.Load(), req.URL
	if first != nil && first.host == u.Host && first.secure == (u.Scheme == "https") {
		return first.key
	}
	key := HostKey(req)
	if first == nil {
		k.first.CompareAndSwap(nil, &hostKey{strings.Clone(u.Host), key, u.Scheme == "https"})
	}
	return key
}

// splitHost returns the two halves of a host key.
func splitHost(u *url.URL) (host, port string) {
	host = strings.ToLower(u.Host)
	if i := strings.LastIndexByte(host, ':'); i >= 0 && !strings.HasSuffix(host, "]") {
		host, port = host[:i], host[i:]
	}
	host = strings.TrimSuffix(host, ".")
	switch {
	case len(port) > 1:
		return host, port
	case u.Scheme == "https":
		return host, ":443"
	default:
		return host, ":80"
	}
}
