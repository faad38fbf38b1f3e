package clock

import "time"

// An Instant is a time in one word. It is a speed trick for the path of every call, where the
// arithmetic of time.Time took a tenth of BenchmarkCall. The zero Instant is long ago.
//
// It counts nanoseconds from a multiple of 2⁶⁰ on the Unix clock, so that processes agree on the
// multiples of any smaller power of two.
type Instant int64

const (
	first   = 1 << 60 // the earliest Instant of any date
	era     = 1 << 62 // dates repeat after this, which is 146 years
	longest = 1 << 61 // that can be added without overflow
)

var start = ofDate(epoch)

func ofDate(t time.Time) Instant { return first + Instant(t.UnixNano()&(era-1)) }

// Read is [Now] as an Instant.
func Read() Instant { return start + Instant(time.Since(epoch)) }

// At returns the Instant of t, by the monotonic clock if t has a reading of it.
func At(t time.Time) Instant {
	if d := t.Sub(epoch); d.Abs() < first {
		return start + Instant(d)
	}
	return ofDate(t)
}

// Time returns i as [Now] would have.
func (i Instant) Time() time.Time { return epoch.Add(i.Sub(start)) }

// Add returns the Instant d later, but at most 73 years.
func (i Instant) Add(d time.Duration) Instant { return i + Instant(min(d, longest)) }

// Sub returns the time from j to i.
func (i Instant) Sub(j Instant) time.Duration { return time.Duration(i - j) }

// Before reports whether i is earlier than j.
func (i Instant) Before(j Instant) bool { return i < j }

// After reports whether i is later than j.
func (i Instant) After(j Instant) bool { return i > j }

// IsZero reports whether i is unset.
func (i Instant) IsZero() bool { return i == 0 }
