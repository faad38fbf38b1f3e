package scenarios

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"github.com/weir/weir/transport"
	"github.com/weir/weir/weirtest"
)

var hosts = flag.Int("hosts", 12, "how many drawn hosts to play, from -seed on")

// TestNeverWorseThanNoProtection allows one host in a hundred, rounded up, to fall short.
func TestNeverWorseThanNoProtection(t *testing.T) {
	if racing {
		*hosts = min(*hosts, 2)
	}
	short := 0
	for i := range uint64(*hosts) {
		h := DrawHost(*seed + i)
		guarded := weirtest.Run(t, h.Scenario, outbound(transport.Config{}), 1).Score
		if guarded >= 100-h.Margin() {
			continue // a bare client cannot score above 100
		}
		if bare := weirtest.Run(t, h.Scenario, unprotected, 1).Score; guarded < bare-h.Margin() {
			short++
			fmt.Printf("%s scores %.1f, and %.1f with no protection\n", h.Name, guarded, bare)
		}
	}
	if t.Logf("%d of %d hosts hold", *hosts-short, *hosts); short > (*hosts+99)/100 {
		t.Fail()
	}
}

// The usual calls are few and wait behind the batch, so their answers stop for no fault of the host's.
func TestABatchOfSlowCallsOnAQuietHostIsNoOverload(t *testing.T) {
	c := Mixed[slices.IndexFunc(Mixed, func(c Case) bool { return c.Name == "burst-of-slow-calls" })]
	for _, seed := range []uint64{4, 6, 30} {
		if score := weirtest.Run(t, c.Scenario, outbound(transport.Config{}), seed).Score; score < 90 {
			t.Errorf("seed %d scores %.1f", seed, score)
		}
	}
}

// Each of these hosts loses calls without the rule that it is named for.
func TestRulesThatKeepAHealthyHostWhole(t *testing.T) {
	for rule, number := range map[string]uint64{
		"a slower answer overtakes far older calls":          793,
		"calls that have been overtaken do not stop a rise":  1888,
		"nor is a slow window of them a queue":               2532,
		"slower streams that are no more in number can wait": 1529,
		"stragglers are left out of the first baseline":      1416,
		"throttled calls are weighed by themselves":          3971,
		"a hanging route starts with room":                   432,
		"early answers say what deadline is fair":            1681,
	} {
		t.Run(rule, func(t *testing.T) {
			h := DrawHost(number)
			if score := weirtest.Run(t, h.Scenario, outbound(transport.Config{}), 1).Score; score < 100-h.Margin() {
				t.Errorf("%s scores %.1f", h.Name, score)
			}
		})
	}
}
