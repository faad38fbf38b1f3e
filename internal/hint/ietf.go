package hint

import (
	"net/http"
	"time"

	"github.com/dunglas/httpsfv"

	"github.com/weir/weir/internal/hint/delay"
)

// Up to draft 06, each number had a field of its own. GitLab uses the names, with a Unix time for the reset.
var draft6Fields = fields{limit: "Ratelimit-Limit", remaining: "Ratelimit-Remaining", reset: "Ratelimit-Reset", format: secondsOrEpoch}

// AppendQuotas appends the limits reported in the IETF RateLimit and RateLimit-Policy fields, in
// the form of any draft. It leaves out those that lack a remainder or a reset, and all of a cached
// response's. Without the fields it costs two map lookups, and does not read the clock.
func AppendQuotas(dst []Quota, h http.Header, now func() time.Time) []Quota {
	start := len(dst)
	dst = draft6Fields.appendQuota(dst, h, now)
	lines := h["Ratelimit"]
	if len(lines) == 0 && len(dst) == start || cached(h) {
		return dst
	}
	policies := listItems(h["Ratelimit-Policy"])
	if len(dst) > start {
		dst[start].applyPolicy("", policies)
	}
	for _, item := range rateLimitItems(lines) {
		if item.remaining >= 0 {
			q := Quota{Remaining: item.remaining, Reset: item.reset, Limit: max(item.limit, 0)}
			q.applyPolicy(item.name, policies)
			dst = append(dst, q)
		}
	}
	return dst
}

// applyPolicy fills q in from its policy, which older drafts identify by its quota and not by name.
func (q *Quota) applyPolicy(name string, policies []httpsfv.Item) {
	for _, p := range policies {
		quota, numbered := p.Value.(int64)
		if numbered && (name != "" || quota != q.Limit) || !numbered && itemName(p) != name {
			continue
		}
		q.Limit = max(q.Limit, count(p.Params.Get("q")))
		q.Window = wholeSeconds(max(0, count(p.Params.Get("w"))))
		if unit, ok := p.Params.Get("qu"); ok && unit != "requests" {
			q.Unit = OtherUnit
		}
		return
	}
}

// A count that is not there differs from one that is wrong.
const (
	absent    = -1
	malformed = -2
)

// rateLimitItem is one limit of a RateLimit field. Its reset is always valid.
type rateLimitItem struct {
	name             string
	limit, remaining int64
	reset            time.Duration
}

func rateLimitItems(lines []string) []rateLimitItem {
	var items []rateLimitItem
	add := func(name string, limit, remaining, reset int64) {
		if reset >= 0 && remaining != malformed {
			items = append(items, rateLimitItem{name, limit, remaining, wholeSeconds(reset)})
		}
	}
	for _, item := range listItems(lines) {
		add(itemName(item), absent, count(item.Params.Get("r")), count(item.Params.Get("t")))
	}
	if len(items) > 0 || len(lines) == 0 {
		return items
	}
	// Draft 07 has one limit, as a dictionary.
	if dict, err := httpsfv.UnmarshalDictionary(lines); err == nil {
		get := func(key string) int64 {
			member, ok := dict.Get(key)
			item, _ := member.(httpsfv.Item)
			return count(item.Value, ok)
		}
		add("", get("limit"), get("remaining"), get("reset"))
	}
	return items
}

// listItems parses each line alone, so that a malformed one does not hide the others.
func listItems(lines []string) []httpsfv.Item {
	var items []httpsfv.Item
	for _, line := range lines {
		list, err := httpsfv.UnmarshalList([]string{delay.Trim(line)})
		if err != nil {
			continue
		}
		for _, member := range list {
			if item, ok := member.(httpsfv.Item); ok {
				items = append(items, item)
			}
		}
	}
	return items
}

func itemName(item httpsfv.Item) string {
	if token, ok := item.Value.(httpsfv.Token); ok {
		return string(token)
	}
	name, _ := item.Value.(string)
	return name
}

func count(value any, present bool) int64 {
	if !present {
		return absent
	}
	if n, ok := value.(int64); ok && n >= 0 {
		return n
	}
	return malformed
}

// wholeSeconds cannot overflow: a structured field's integer has at most 15 digits.
func wholeSeconds(n int64) time.Duration { return delay.FromMillis(n * 1000) }
