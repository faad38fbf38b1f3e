package breaker_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/breaker"
)

// Each letter of a script is a call: s succeeds, i is ignored, and t, c and e are the failures.
// T is a timeout that takes 60 s, and a dot is 6 s of quiet.
func TestFixedRulesOpenOnTheLastCallAndNoSooner(t *testing.T) {
	outcomes := map[rune]breaker.Outcome{
		's': breaker.Success, 'i': breaker.Ignored,
		't': breaker.Timeout, 'T': breaker.Timeout, 'c': breaker.ConnectionFailure, 'e': breaker.ServerError,
	}
	byKind := breaker.Config{Thresholds: breaker.Thresholds{Timeouts: 10, ConnectionFailures: 3, ServerErrors: 4}}
	threeInWindow := breaker.Config{Thresholds: breaker.Thresholds{Failures: 3}}
	half := breaker.Config{FailureRate: 0.5, MinCalls: 4}

	for name, tc := range map[string]struct {
		cfg      breaker.Config
		script   string
		reason   breaker.Reason
		failures uint64
	}{
		"a success ends a run":        {breaker.Config{ConsecutiveFailures: 3}, "ttsci..te", breaker.ReasonConsecutiveFailures, 3},
		"the default rule is off":     {breaker.Config{ConsecutiveFailures: 50}, strings.Repeat("c", 50), breaker.ReasonConsecutiveFailures, 50},
		"timeouts":                    {byKind, "ccstttttttttt", breaker.ReasonTimeouts, 12},
		"refused connections":         {byKind, "tttcscsc", breaker.ReasonConnectionFailures, 6},
		"server errors":               {byKind, "eesee", breaker.ReasonServerErrors, 4},
		"old failures are forgotten":  {threeInWindow, "tc..e.tsc", breaker.ReasonFailures, 3},
		"rate needs its volume":       {half, "eeiiiee", breaker.ReasonFailureRate, 4},
		"rate is reached":             {half, "ssseee", breaker.ReasonFailureRate, 3},
		"old successes are forgotten": {half, "ssssssss..ssee", breaker.ReasonFailureRate, 2},
		"slow failures add up":        {half, "TTTT", breaker.ReasonFailureRate, 4},
		"slow failures age too":       {threeInWindow, "TT..TTT", breaker.ReasonFailures, 3},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := newBreaker(t, tc.cfg)
				for _, step := range tc.script {
					if step == '.' {
						time.Sleep(6 * time.Second)
						continue
					}
					wantState(t, b, breaker.Closed)
					p := acquire(t, b)
					if step == 'T' {
						time.Sleep(time.Minute)
					}
					p.Release(outcomes[step])
				}
				wantState(t, b, breaker.Open)
				if c := b.Stats().Changes[0]; c.Reason != tc.reason || c.Counts.Failures() != tc.failures {
					t.Errorf("got %+v", c)
				}
			})
		})
	}
}
