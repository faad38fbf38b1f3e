// Package delay reads the numbers and dates in which servers state a wait. It is apart from
// package hint so that retrybudget can share it without linking net/http.
//
// Every result is rounded up to a whole millisecond and lies between 0 and [Max].
package delay

import (
	"math"
	"strings"
	"time"
)

// Max is the longest wait that a time.Duration holds. Longer ones saturate to it.
const Max = math.MaxInt64 - math.MaxInt64%time.Millisecond

// Trim removes the blanks that HTTP allows around a value.
func Trim(s string) string { return strings.Trim(s, " \t") }

// Decimal reads digits[.digits] times 10^shift, rounded up and saturating far beyond any wait or
// date. Unlike strconv.ParseFloat it is exact, and takes no sign, exponent, NaN or Inf.
func Decimal(s string, shift int) (int64, bool) {
	const ceiling = 1e17
	whole, frac, dotted := strings.Cut(Trim(s), ".")
	if !isDigits(whole) || dotted && !isDigits(frac) {
		return 0, false
	}
	var n int64
	for i := range len(whole) {
		n = min(n*10+int64(whole[i]-'0'), ceiling)
	}
	for range shift {
		n = min(n*10, ceiling)
		if frac != "" {
			n, frac = n+int64(frac[0]-'0'), frac[1:]
		}
	}
	if strings.Trim(frac, "0") != "" {
		n++
	}
	return n, true
}

func isDigits(s string) bool {
	for i := range len(s) {
		if s[i] < '0' || s[i] > '9' {
			return false
		}
	}
	return s != ""
}

// Seconds reads a decimal number of seconds.
func Seconds(s string) (time.Duration, bool) {
	ms, ok := Decimal(s, 3)
	return FromMillis(ms), ok
}

// Millis reads a decimal number of milliseconds.
func Millis(s string) (time.Duration, bool) {
	ms, ok := Decimal(s, 0)
	return FromMillis(ms), ok
}

// FromMillis converts a count of milliseconds that is not negative.
func FromMillis(ms int64) time.Duration {
	return time.Duration(min(ms, Max.Milliseconds())) * time.Millisecond
}

// Round brings d to the package's range and precision.
func Round(d time.Duration) time.Duration {
	return (min(max(d, 0), Max) + time.Millisecond/2 - 1).Round(time.Millisecond)
}

// The zones are spelled out because time.Parse reads any unknown abbreviation as UTC.
var dateLayouts = [...]string{
	"Mon, 02 Jan 2006 15:04:05 GMT",
	"Monday, 02-Jan-06 15:04:05 GMT",
	time.ANSIC,
	"Mon, 02 Jan 2006 15:04:05 UTC", // not HTTP, but what time.RFC1123 prints
}

// Date reads an HTTP date in any of its three forms.
func Date(s string) (time.Time, bool) {
	s = Trim(s)
	if s == "" || s[0] <= '9' { // spares a number four failed parses
		return time.Time{}, false
	}
	for _, layout := range dateLayouts {
		if t, err := time.Parse(layout, s); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

// RetryAfter reads one line of a Retry-After field: a date, which is measured from now, or seconds.
func RetryAfter(line string, now time.Time) (time.Duration, bool) {
	if t, ok := Date(line); ok {
		return Round(t.Sub(now)), true
	}
	return Longest(line, Seconds)
}

// Longest returns the longest valid value in a line that a proxy may have joined with commas.
func Longest(line string, parse func(string) (time.Duration, bool)) (longest time.Duration, found bool) {
	for part := range strings.SplitSeq(line, ",") {
		if d, ok := parse(part); ok {
			longest, found = max(longest, d), true
		}
	}
	return longest, found
}
