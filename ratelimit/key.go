package ratelimit

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// A KeyFunc names the allowance that a request spends.
type KeyFunc func(*http.Request) string

// ByHeader keys requests by the value of a header. Requests without it share the empty key.
//
// A client can make up a new value for each request, so check the value first, or limit by address too.
func ByHeader(name string) KeyFunc {
	name = http.CanonicalHeaderKey(name)
	return func(r *http.Request) string { return r.Header.Get(name) }
}

// AddressConfig configures [ByAddress]. The zero value suits a server that faces its clients directly.
type AddressConfig struct {
	// TrustedProxies are the peers whose word on a client's address counts. Default none.
	TrustedProxies []netip.Prefix

	// Header is the one in which those proxies report the address: a comma-separated list that
	// each appends to, a single address, or "Forwarded" of RFC 7239. No other is read, because a
	// proxy passes on unchecked the headers that it does not write. Default "X-Forwarded-For".
	Header string

	// IPv6Prefix is the number of leading bits that identify an IPv6 client, who usually owns a
	// whole network. Default 64.
	IPv6Prefix int
}

// ByAddress keys requests by the client's address, as in "192.0.2.7" or "2001:db8:0:1::/64". An
// IPv4-mapped address gets the IPv4 key. Peers with no IP address, as on a Unix socket, share the
// empty key.
func ByAddress(cfg AddressConfig) (KeyFunc, error) {
	if cfg.IPv6Prefix < 0 || cfg.IPv6Prefix > 128 {
		return nil, fmt.Errorf("ratelimit: AddressConfig.IPv6Prefix is %d, must be from 1 to 128", cfg.IPv6Prefix)
	}
	if cfg.Header != "" && len(cfg.TrustedProxies) == 0 {
		return nil, fmt.Errorf("ratelimit: AddressConfig.Header is %q, which needs TrustedProxies", cfg.Header)
	}
	for i, p := range cfg.TrustedProxies {
		if !p.IsValid() || p.Addr().Is4In6() {
			return nil, fmt.Errorf("ratelimit: AddressConfig.TrustedProxies[%d] is %v, must be a plain IPv4 or IPv6 prefix", i, p)
		}
	}
	a := addressKey{
		proxies: slices.Clone(cfg.TrustedProxies),
		header:  http.CanonicalHeaderKey(cmp.Or(cfg.Header, "X-Forwarded-For")),
		bits:    cmp.Or(cfg.IPv6Prefix, 64),
	}
	return a.key, nil
}

type addressKey struct {
	proxies []netip.Prefix
	header  string
	bits    int
}

func (a addressKey) key(r *http.Request) string {
	switch addr := a.client(r); {
	case addr.Is4():
		return addr.String()
	case addr.Is6():
		return netip.PrefixFrom(addr, a.bits).Masked().String()
	}
	return ""
}

// client walks back from the peer for as long as each hop is a trusted proxy. Whatever stands
// further left was written by the client, so it is not even parsed.
func (a addressKey) client(r *http.Request) netip.Addr {
	addr := parseAddr(r.RemoteAddr)
	for _, hops := range slices.Backward(r.Header[a.header]) {
		for comma := 0; comma >= 0; {
			if !slices.ContainsFunc(a.proxies, func(p netip.Prefix) bool { return p.Contains(addr) }) {
				return addr
			}
			comma = strings.LastIndexByte(hops, ',')
			hop := hops[comma+1:]
			hops = hops[:max(comma, 0)]
			if a.header == "Forwarded" {
				hop = forwardedFor(hop)
			}
			next := parseAddr(hop)
			if !next.IsValid() {
				return addr // the proxy does not say who called it
			}
			addr = next
		}
	}
	return addr
}

// forwardedFor returns the "for" parameter of one element of a Forwarded header.
func forwardedFor(element string) string {
	for pair := range strings.SplitSeq(element, ";") {
		if name, value, _ := strings.Cut(strings.TrimSpace(pair), "="); strings.EqualFold(name, "for") {
			return strings.Trim(value, `"`)
		}
	}
	return ""
}

// parseAddr reads an address with or without brackets and a port, or returns the zero Addr.
func parseAddr(s string) netip.Addr {
	s = strings.TrimSpace(s)
	if inner, ok := strings.CutPrefix(s, "["); ok {
		s, _, _ = strings.Cut(inner, "]")
	} else if strings.Count(s, ":") == 1 {
		s, _, _ = strings.Cut(s, ":")
	}
	addr, _ := netip.ParseAddr(s)
	return addr.Unmap().WithZone("")
}
