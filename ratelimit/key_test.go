package ratelimit_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/weir/weir/ratelimit"
)

func TestAddressKeys(t *testing.T) {
	proxies := []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}
	var (
		direct    = ratelimit.AddressConfig{}
		proxied   = ratelimit.AddressConfig{TrustedProxies: proxies}
		forwarded = ratelimit.AddressConfig{TrustedProxies: proxies, Header: "forwarded"}
	)
	xff := func(lines ...string) http.Header { return http.Header{"X-Forwarded-For": lines} }
	for _, c := range []struct {
		name   string
		cfg    ratelimit.AddressConfig
		peer   string
		header http.Header
		want   string
	}{
		{"IPv4", direct, "192.0.2.7:1234", nil, "192.0.2.7"},
		{"no port", direct, "192.0.2.7", nil, "192.0.2.7"},
		{"IPv4-mapped", direct, "[::ffff:192.0.2.7]:1234", nil, "192.0.2.7"},
		{"IPv6", direct, "[2001:db8:0:1:a:b:c:d]:1234", nil, "2001:db8:0:1::/64"},
		{"zone", direct, "[fe80::1%eth0]:1234", nil, "fe80::/64"},
		{"shorter prefix", ratelimit.AddressConfig{IPv6Prefix: 48}, "[2001:db8:0:1::1]:1", nil, "2001:db8::/48"},
		{"Unix socket", direct, "@", nil, ""},
		{"nobody is trusted by default", direct, "10.0.0.1:1", xff("192.0.2.7"), "10.0.0.1"},
		{"untrusted peer", proxied, "198.51.100.1:1", xff("192.0.2.7"), "198.51.100.1"},
		{"trusted peer", proxied, "10.0.0.1:1", xff("192.0.2.7"), "192.0.2.7"},
		{"trusted peer, mapped", proxied, "[::ffff:10.0.0.1]:1", xff("::ffff:192.0.2.7"), "192.0.2.7"},
		{"no header", proxied, "10.0.0.1:1", nil, "10.0.0.1"},
		{"the client's own claim", proxied, "10.0.0.1:1", xff("203.0.113.9, 10.0.0.3, 192.0.2.7, 10.0.0.2"), "192.0.2.7"},
		{"several lines", proxied, "10.0.0.1:1", xff("203.0.113.9", "192.0.2.7:555", "10.0.0.2"), "192.0.2.7"},
		{"only proxies", proxied, "10.0.0.1:1", xff("10.0.0.3,10.0.0.2"), "10.0.0.3"},
		{"unreadable hop", proxied, "10.0.0.1:1", xff("203.0.113.9, unknown"), "10.0.0.1"},
		{"blank hop", proxied, "10.0.0.1:1", xff("203.0.113.9", ""), "10.0.0.1"},
		{"Forwarded", forwarded, "10.0.0.1:1", http.Header{"Forwarded": {`for="x, proto=https;For="[2001:db8::1]:4711", for=10.0.0.2`}}, "2001:db8::/64"},
		{"only the named header", forwarded, "10.0.0.1:1", xff("192.0.2.7"), "10.0.0.1"},
	} {
		key, err := ratelimit.ByAddress(c.cfg)
		if err != nil {
			t.Fatal(err)
		}
		if got := key(&http.Request{RemoteAddr: c.peer, Header: c.header}); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestAWholeIPv6NetworkIsOneKey(t *testing.T) {
	key, _ := ratelimit.ByAddress(ratelimit.AddressConfig{})
	for i := range 100_000 {
		r := http.Request{RemoteAddr: fmt.Sprintf("[2001:db8:0:1:%x::%x]:80", i&0xffff, i>>16)}
		if got := key(&r); got != "2001:db8:0:1::/64" {
			t.Fatalf("%s has the key %s", r.RemoteAddr, got)
		}
	}
}

func TestABadAddressSettingIsAnErrorThatNamesIt(t *testing.T) {
	for field, cfg := range map[string]ratelimit.AddressConfig{
		"IPv6Prefix":        {IPv6Prefix: 129},
		"Header":            {Header: "X-Real-IP"},
		"TrustedProxies[0]": {TrustedProxies: []netip.Prefix{{}}},
	} {
		if _, err := ratelimit.ByAddress(cfg); err == nil || !strings.Contains(err.Error(), field+" is") {
			t.Errorf("%s: got %v", field, err)
		}
	}
}
