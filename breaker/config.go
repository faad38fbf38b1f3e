package breaker

import (
	"cmp"
	"math"
	"time"

	"github.com/weir/weir/internal/check"
)

// Config sets up a Breaker. The zero value opens on a total outage, as the package comment
// describes, and on nothing less.
//
// ConsecutiveFailures, FailureRate and Thresholds are fixed rules. Setting any of them replaces the
// default rule, and the breaker opens when any that is set is met.
type Config struct {
	// ConsecutiveFailures opens the breaker after this many failures with no success between them.
	ConsecutiveFailures int

	// FailureRate opens the breaker when this share of the calls in Window failed; 0.5 is half.
	FailureRate float64

	// MinCalls is how many calls Window must hold for FailureRate to apply. The default is 20.
	MinCalls int

	// Thresholds opens the breaker on a number of failures in Window.
	Thresholds Thresholds

	// Window is how long FailureRate and Thresholds remember a call, from when it ends. The window
	// stands still while it waits for a failure slower than itself, so that 60 s timeouts add up
	// even when they come one at a time. The default is 10 s.
	Window time.Duration

	// MinOpen is the time from opening to the first probe. It doubles with each probe that fails
	// or goes unanswered for as long, and varies by up to a quarter either way so that replicas do
	// not probe together. The default is 250 ms, or MaxOpen if less.
	MinOpen time.Duration

	// MaxOpen is the longest time between probes. From half of it, the time grows by 5% a probe
	// and no longer doubles. The default is 8 × MinOpen, which is 2 s.
	MaxOpen time.Duration

	// Eager spends more probes to notice sooner that an outage is over. The time between them is at
	// most about a 25th of the outage so far, or MinOpen if that is more. And a probe makes way for the next
	// once it has run twice as long as others took to fail.
	Eager bool

	// Probes is how many calls a half-open breaker lets through, and how many must succeed to close
	// it. The default is 1.
	Probes int

	// Classify turns an error from Do's function into an outcome. It is not asked about nil, or
	// once the caller has cancelled. The default is [Classify].
	Classify func(error) Outcome

	// OnChange hears of each change of state, one at a time and in order. It runs on a caller's
	// goroutine with no lock held, so it may use the breaker.
	OnChange func(Change)
}

// Thresholds are numbers of failures that open a Breaker. A field left at 0 never does.
type Thresholds struct {
	Failures           int // of all kinds together
	Timeouts           int
	ConnectionFailures int
	ServerErrors       int
}

func (c Config) validate() error {
	return check.First("breaker: Config.",
		check.NotNegative("ConsecutiveFailures", c.ConsecutiveFailures),
		check.Between("FailureRate", c.FailureRate, 0, 1),
		check.NotNegative("MinCalls", c.MinCalls),
		check.That(c.MinCalls == 0 || c.FailureRate > 0, "MinCalls", c.MinCalls, "0 unless FailureRate is set"),
		check.NotNegative("Thresholds.Failures", c.Thresholds.Failures),
		check.NotNegative("Thresholds.Timeouts", c.Thresholds.Timeouts),
		check.NotNegative("Thresholds.ConnectionFailures", c.Thresholds.ConnectionFailures),
		check.NotNegative("Thresholds.ServerErrors", c.Thresholds.ServerErrors),
		check.ZeroOrAtLeast("Window", c.Window, time.Millisecond),
		check.That(c.Window == 0 || c.needsWindow(), "Window", c.Window, "0 unless FailureRate or Thresholds is set"),
		check.NotNegative("MinOpen", c.MinOpen),
		check.That(c.MaxOpen == 0 || c.MaxOpen >= c.MinOpen, "MaxOpen", c.MaxOpen, "0 or at least MinOpen"),
		check.Between("Probes", c.Probes, 0, math.MaxInt32),
	)
}

func (c Config) hasFixedRules() bool { return c.ConsecutiveFailures > 0 || c.needsWindow() }

func (c Config) needsWindow() bool { return c.FailureRate > 0 || c.Thresholds != Thresholds{} }

func (c Config) withDefaults() Config {
	const firstProbe = 250 * time.Millisecond
	c.MinCalls = cmp.Or(c.MinCalls, 20)
	c.Window = cmp.Or(c.Window, 10*time.Second)
	c.MinOpen = cmp.Or(c.MinOpen, min(firstProbe, cmp.Or(c.MaxOpen, firstProbe)))
	c.MaxOpen = cmp.Or(c.MaxOpen, 8*min(c.MinOpen, forever))
	c.Probes = cmp.Or(c.Probes, 1)
	if c.Classify == nil {
		c.Classify = Classify
	}
	return c
}
