package adaptive

import (
	"cmp"
	"fmt"
	"time"
)

const (
	defaultInitial  = 20
	defaultMax      = 10_000
	defaultMaxQueue = 10_000
)

// Config configures a [Limiter]. The zero value suits calls that take from a millisecond to minutes.
type Config struct {
	// Algorithm moves the limit. The default is [Auto].
	Algorithm Algorithm

	// Initial is the limit before anything is known. The default is 20, kept within Min and Max.
	Initial int

	// Min is the lowest limit. The default is 1.
	Min int

	// Max is the highest limit. The default is 10,000.
	Max int

	// MaxQueue is how many callers may wait in [Limiter.Acquire]. The default is 10,000.
	MaxQueue int

	// MaxWait is the longest wait in [Limiter.Acquire]. By default the context's deadline
	// bounds the wait, or one minute if there is none.
	MaxWait time.Duration

	// CoDel, if set, tells overload from the delay in the queue, as suits a server's own door.
	// By default the algorithm tells.
	CoDel *CoDel

	// OnChange hears of each move of the limit. It runs outside the limiter's lock, on a caller's
	// goroutine or a timer's, so it may be called concurrently and must not panic.
	OnChange func(Change)
}

// limits checks c and returns its range with the defaults filled in.
func (c Config) limits() (Limits, error) {
	if err := cmp.Or(
		notNegative("Config.Initial", c.Initial),
		notNegative("Config.Min", c.Min),
		notNegative("Config.Max", c.Max),
		notNegative("Config.MaxQueue", c.MaxQueue),
		notNegative("Config.MaxWait", c.MaxWait),
	); err != nil {
		return Limits{}, err
	}
	l := Limits{Min: cmp.Or(c.Min, 1), Max: cmp.Or(c.Max, defaultMax)}
	l.Initial = cmp.Or(c.Initial, min(max(defaultInitial, l.Min), l.Max))
	return l, l.check("Config")
}

func notNegative[T int | time.Duration](field string, v T) error {
	if v < 0 {
		return fmt.Errorf("adaptive: %s is %v, must not be negative", field, v)
	}
	return nil
}
