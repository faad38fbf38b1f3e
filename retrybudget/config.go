package retrybudget

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/weir/weir/internal/defaults"
)

// NoReserve is the Config.Reserve that allows only the retries that calls have earned.
const NoReserve = -1

// Config sets up a Budget. The zero value allows one retry for every ten calls of the last ten
// seconds, and ten more.
type Config struct {
	// Ratio is how many retries each call earns. The default is 0.1.
	Ratio float64

	// Reserve is how many retries a Window allows beyond those earned, so that a quiet client can
	// retry at all. The default is 10. See also [NoReserve].
	Reserve int

	// Window is how long calls and retries are remembered. The default is 10 s.
	Window time.Duration

	// The remaining fields concern a retry loop: that of Do, or of a transport.

	// MaxAttempts is the most times that a function runs, the first included. The default is 3.
	MaxAttempts int

	// Backoff spaces the attempts.
	Backoff Backoff

	// MaxWait is the longest wait asked for with [After] that is slept through. A longer one ends
	// the call at once. The default is 60 s.
	MaxWait time.Duration

	// Retryable reports whether an error is worth another attempt. By default every error is,
	// unless it was marked with [Permanent].
	Retryable func(error) bool
}

func (c Config) validate() error {
	switch {
	case c.Ratio < 0 || math.IsNaN(c.Ratio) || math.IsInf(c.Ratio, 0):
		return fmt.Errorf("retrybudget: Config.Ratio is %v, must be a finite number, 0 or more", c.Ratio)
	case c.Reserve < NoReserve:
		return fmt.Errorf("retrybudget: Config.Reserve is %d, must be NoReserve, 0 or more", c.Reserve)
	case c.Window != 0 && c.Window < time.Millisecond:
		return fmt.Errorf("retrybudget: Config.Window is %v, must be 0 or at least 1ms", c.Window)
	case c.MaxAttempts < 0:
		return fmt.Errorf("retrybudget: Config.MaxAttempts is %d, must be 0 or more", c.MaxAttempts)
	case c.MaxWait < 0:
		return fmt.Errorf("retrybudget: Config.MaxWait is %v, must be 0 or more", c.MaxWait)
	}
	return c.Backoff.validate()
}

func (c Config) withDefaults() Config {
	c.Ratio = cmp.Or(c.Ratio, 0.1)
	c.Reserve = max(0, cmp.Or(c.Reserve, 10))
	c.Window = cmp.Or(c.Window, 10*time.Second)
	c.MaxAttempts = cmp.Or(c.MaxAttempts, defaults.MaxAttempts)
	c.MaxWait = cmp.Or(c.MaxWait, defaults.ServerWait)
	return c
}
