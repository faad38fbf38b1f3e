package hint

import (
	"net/http"
	"strings"
	"time"

	"github.com/weir/weir/internal/hint/delay"
)

// Unit is what a quota counts.
type Unit uint8

// The units of a quota.
const (
	Requests  Unit = iota
	Tokens         // an LLM's, whether input, output or both
	OtherUnit      // bytes, concurrent requests, or something unknown
)

// A Quota is the state of one limit, as a response reports it.
type Quota struct {
	Unit      Unit
	Remaining int64
	Reset     time.Duration // until there is more; from a provider, often until it is all back
	Limit     int64         // 0 if not stated
	Window    time.Duration // 0 if not stated
}

// AppendProviderQuotas appends the limits reported in providers' own fields, such as
// X-RateLimit-Remaining, for which both the remainder and the reset are valid. It allocates only to
// grow dst.
func AppendProviderQuotas(dst []Quota, h http.Header, now func() time.Time) []Quota {
	for i := range providerFields {
		dst = providerFields[i].appendQuota(dst, h, now)
	}
	return dst
}

// fields names the headers that describe one limit.
type fields struct {
	limit, remaining, reset string
	resetAfter              string // replaces reset when valid, being immune to clock skew
	format                  resetFormat
	unit                    Unit
}

const anthropicPrefix = "Anthropic-Ratelimit-"

var providerFields = [...]fields{
	{limit: "X-Ratelimit-Limit", remaining: "X-Ratelimit-Remaining", reset: "X-Ratelimit-Reset", resetAfter: "X-Ratelimit-Reset-After", format: secondsOrEpoch},
	{limit: "X-Rate-Limit-Limit", remaining: "X-Rate-Limit-Remaining", reset: "X-Rate-Limit-Reset", format: secondsOrEpoch},
	openAIFields("Requests", Requests),
	openAIFields("Tokens", Tokens),
	anthropicFields("Requests", Requests),
	anthropicFields("Tokens", Tokens),
	anthropicFields("Input-Tokens", Tokens),
	anthropicFields("Output-Tokens", Tokens),
}

func openAIFields(name string, unit Unit) fields {
	return fields{
		limit: "X-Ratelimit-Limit-" + name, remaining: "X-Ratelimit-Remaining-" + name, reset: "X-Ratelimit-Reset-" + name,
		format: secondsOrDuration, unit: unit,
	}
}

func anthropicFields(name string, unit Unit) fields {
	name = anthropicPrefix + name
	return fields{limit: name + "-Limit", remaining: name + "-Remaining", reset: name + "-Reset", format: rfc3339, unit: unit}
}

func (f *fields) appendQuota(dst []Quota, h http.Header, now func() time.Time) []Quota {
	lines := h[f.remaining]
	if len(lines) == 0 || cached(h) {
		return dst
	}
	remaining, ok := smallestCount(lines)
	reset := f.untilReset(h, now())
	if !ok || !reset.found {
		return dst
	}
	limit, _ := smallestCount(h[f.limit])
	return append(dst, Quota{Unit: f.unit, Remaining: remaining, Reset: reset.d, Limit: limit})
}

// untilExhaustionEnds returns the reset if nothing remains. On a 429, refused, a reset that comes
// with no remainder at all counts too.
func (f *fields) untilExhaustionEnds(h http.Header, now time.Time, refused bool) (time.Duration, bool) {
	lines := h[f.remaining]
	remaining, ok := smallestCount(lines)
	if ok && remaining == 0 || refused && len(lines) == 0 {
		reset := f.untilReset(h, now)
		return reset.d, reset.found
	}
	return 0, false
}

func (f *fields) untilReset(h http.Header, now time.Time) longest {
	var reset longest
	if f.resetAfter != "" {
		reset.addLines(h[f.resetAfter], delay.Seconds)
	}
	if !reset.found {
		reset.addLines(h[f.reset], func(s string) (time.Duration, bool) { return f.format.parse(s, h, now) })
	}
	return reset
}

// exhaustedWait returns the longest reset among the limits that have run out.
func exhaustedWait(h http.Header, now time.Time, refused bool) longest {
	var wait longest
	for _, item := range rateLimitItems(h["Ratelimit"]) {
		wait.add(item.reset, item.remaining == 0 || refused && item.remaining == absent)
	}
	wait.add(draft6Fields.untilExhaustionEnds(h, now, refused))
	for i := range providerFields {
		wait.add(providerFields[i].untilExhaustionEnds(h, now, refused))
	}
	// Anthropic names further limits after the same pattern.
	for key := range h {
		if rest, ok := strings.CutPrefix(key, anthropicPrefix); ok && strings.HasSuffix(rest, "-Reset") {
			f := anthropicFields(strings.TrimSuffix(rest, "-Reset"), OtherUnit)
			wait.add(f.untilExhaustionEnds(h, now, refused))
		}
	}
	return wait
}

// smallestCount skips placeholders such as Azure's -1.
func smallestCount(lines []string) (smallest int64, found bool) {
	for _, line := range lines {
		for part := range strings.SplitSeq(line, ",") {
			if n, ok := delay.Decimal(part, 0); ok && (!found || n < smallest) {
				smallest, found = n, true
			}
		}
	}
	return smallest, found
}

// cached reports whether a response spent time in a cache, which makes its counts stale.
func cached(h http.Header) bool {
	age, _ := delay.Decimal(first(h["Age"]), 0)
	return age > 0
}

type resetFormat uint8

const (
	secondsOrEpoch    resetFormat = iota // told apart by size
	secondsOrDuration                    // "55" at Azure, "6m0s" at OpenAI
	rfc3339
)

func (f resetFormat) parse(s string, h http.Header, now time.Time) (time.Duration, bool) {
	s = delay.Trim(s)
	if f == rfc3339 {
		t, err := time.Parse(time.RFC3339, s)
		return delay.Round(t.Sub(serverTime(h, now))), err == nil
	}
	ms, ok := delay.Decimal(s, 3)
	switch {
	case !ok && f == secondsOrDuration && s != "" && s[0] >= '0': // a sign sorts below the digits
		d, err := time.ParseDuration(s)
		return delay.Round(d), err == nil
	case ok && f == secondsOrEpoch && ms >= 1e9*1000:
		if ms >= 1e12*1000 { // the number was milliseconds already
			ms, _ = delay.Decimal(s, 0)
		}
		return delay.Round(time.UnixMilli(ms).Sub(serverTime(h, now))), true
	default:
		return delay.FromMillis(ms), ok
	}
}
