// Package hint reads what a server says about trying again: whether to, when, and how much quota
// is left. Every function is pure, and expects header keys in canonical form, as net/http has them.
//
// A now argument is compared with the server's dates when the response has no Date field, so it
// must come from time.Now and not from internal/clock.
package hint

import (
	"net/http"
	"strings"
	"time"

	"github.com/weir/weir/internal/hint/delay"
)

// Retry is the server's advice on another attempt.
type Retry uint8

// The advice a server can give.
const (
	RetryDefault Retry = iota // none: the status and method decide
	RetryYes                  // invited; the budget, deadline and safety of the request still apply
	RetryNo                   // pointless or unwelcome
)

// Kind tells apart errors that share a status but call for different handling.
type Kind uint8

// The kinds of error response.
const (
	Ordinary     Kind = iota // the status says it all
	RateLimited              // a 429 that will pass, or a 403 that is really one
	QuotaSpent               // a 429 that lasts until someone pays or the day ends
	LockConflict             // a 429 for contention on one object, which is no sign of overload
	Replayed                 // an error stored under an idempotency key, which would only come again
)

// A Hint is what one response says about trying again.
type Hint struct {
	Kind    Kind
	Retry   Retry
	Wait    time.Duration // uncapped, and reported even with RetryNo
	HasWait bool          // a wait of 0 differs from none
}

// NeedsBody reports whether the body could change what [Parse] returns.
func NeedsBody(status int, h http.Header) bool {
	if status == http.StatusForbidden {
		// Whether there is a wait does not depend on the time.
		return !headerWait(status, h, time.Time{}).found
	}
	return status == http.StatusTooManyRequests
}

// Parse reads a response. The body may be nil, or its first [MaxBody] bytes.
// A status below 400 gives the zero Hint: there, Retry-After is about polling.
func Parse(status int, h http.Header, body []byte, now time.Time) Hint {
	if status < http.StatusBadRequest {
		return Hint{}
	}
	var (
		kind Kind
		wait = headerWait(status, h, now)
	)
	if mayBeRateLimit(status) {
		said := parseBody(body)
		if !wait.found {
			wait = said.wait
		}
		if status == http.StatusTooManyRequests {
			kind = said.kind
		} else if wait.found {
			kind = RateLimited
		}
	}

	retry := advice(h)
	if retry == RetryDefault {
		retry = impliedAdvice(status, kind)
	}
	if hasValue(h["Idempotent-Replayed"], "true") {
		kind = Replayed
	}
	return Hint{Kind: kind, Retry: retry, Wait: wait.d, HasWait: wait.found}
}

func mayBeRateLimit(status int) bool {
	return status == http.StatusTooManyRequests || status == http.StatusForbidden
}

// advice reads the fields that speak of retrying outright. Any "false" wins.
func advice(h http.Header) Retry {
	retry := RetryDefault
	for _, key := range [...]string{"X-Should-Retry", "Stripe-Should-Retry", "Transient-Error"} {
		if hasValue(h[key], "false") {
			return RetryNo
		}
		if hasValue(h[key], "true") {
			retry = RetryYes
		}
	}
	return retry
}

func impliedAdvice(status int, kind Kind) Retry {
	switch {
	case kind == QuotaSpent:
		return RetryNo
	case kind == LockConflict, kind == RateLimited && status == http.StatusForbidden:
		return RetryYes
	default:
		return RetryDefault
	}
}

func hasValue(lines []string, want string) bool {
	for _, line := range lines {
		for part := range strings.SplitSeq(line, ",") {
			if strings.EqualFold(delay.Trim(part), want) {
				return true
			}
		}
	}
	return false
}

// headerWait takes the most explicit source that has a valid value.
func headerWait(status int, h http.Header, now time.Time) longest {
	var wait longest
	wait.addLines(h["Retry-After-Ms"], delay.Millis)
	wait.addLines(h["X-Ms-Retry-After-Ms"], delay.Millis)
	if wait.found {
		return wait
	}
	for _, line := range h["Retry-After"] {
		wait.add(delay.RetryAfter(line, serverTime(h, now)))
	}
	if wait.found || !mayBeRateLimit(status) {
		return wait
	}
	return exhaustedWait(h, now, status == http.StatusTooManyRequests)
}

// serverTime is the time to measure the server's dates from. Its own clock cancels any skew.
func serverTime(h http.Header, now time.Time) time.Time {
	if t, ok := delay.Date(first(h["Date"])); ok {
		return t
	}
	return now
}

func first(lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	return lines[0]
}

// longest keeps the longest of the valid waits that it is shown.
type longest struct {
	d     time.Duration
	found bool
}

func (l *longest) add(d time.Duration, ok bool) {
	if ok {
		l.d, l.found = max(l.d, d), true
	}
}

func (l *longest) addLines(lines []string, parse func(string) (time.Duration, bool)) {
	for _, line := range lines {
		l.add(delay.Longest(line, parse))
	}
}
