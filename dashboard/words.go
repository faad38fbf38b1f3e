package dashboard

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/breaker"
	"github.com/weir/weir/transport"
)

// summary says in a sentence what happens to a call now.
func (c *card) summary() string {
	text := c.situation()
	if c.Transport != nil && c.Transport.Mode == transport.Observe {
		return "Observing only, so every call is sent. If enforced: " + text
	}
	return text
}

func (c *card) situation() string {
	switch {
	case c.Status == down && c.Breaker.stats.Held:
		return "The breaker was opened by hand, and refuses every call until it is reset."
	case c.Status == down:
		return "The breaker refuses every call but its probes, until one of them succeeds."
	case c.Transport != nil && c.Transport.BulkheadFull:
		return "The bulkhead is full, so there is no room for another caller."
	case c.Status == overloaded:
		return fmt.Sprintf("At most %d at a time. The newest waiter goes first, and long waits may be refused.", c.Limiter.Limit)
	case c.Status == paused:
		return "The server asked for a pause, which ends in " + brief(c.Transport.pause) + "."
	case c.Transport != nil && c.Transport.PacedRate > 0:
		return fmt.Sprintf("Calls are paced at %.4g a second to stay within a quota.", c.Transport.PacedRate)
	case c.Limiter != nil && c.Limiter.Queued > 0:
		return fmt.Sprintf("The limit is full, with %d waiting.", c.Limiter.Queued)
	default:
		return "Calls pass without waiting."
	}
}

// A decision is a move of the limit or of the breaker.
type decision struct {
	At      time.Time `json:"at"`
	Stage   string    `json:"stage"`
	Cause   string    `json:"cause"`
	What    string    `json:"what"`
	Why     string    `json:"why"`
	Routine bool      `json:"routine"` // the limit only followed demand
}

// decisions returns the latest ones, newest first.
func (c *card) decisions() []decision {
	all := []decision{}
	if c.Breaker != nil {
		for _, change := range c.Breaker.stats.Changes {
			if change.To == breaker.HalfOpen {
				continue // the probe's result follows, and says more
			}
			if n := len(all); n > 0 && change.Reason == breaker.ReasonProbeFailed && all[n-1].Cause == string(change.Reason) {
				all = all[:n-1]
			}
			all = append(all, breakerDecision(change))
		}
	}
	if c.Limiter != nil {
		for _, change := range c.Limiter.changes {
			all = append(all, limitDecision(change))
		}
	}
	slices.SortStableFunc(all, func(a, b decision) int { return a.At.Compare(b.At) })
	slices.Reverse(all)
	return all
}

func limitDecision(c adaptive.Change) decision {
	verb, cause := "raised", readable(string(c.Reason))
	if c.To < c.From {
		verb = "lowered"
	}
	d := decision{At: c.At, Stage: "limiter", Cause: cause, Why: cause, Routine: c.Reason == adaptive.ReasonDemand}
	d.What = fmt.Sprintf("Limit %s from %d to %d", verb, c.From, c.To)
	if (c.Reason == adaptive.ReasonLatency || c.Reason == adaptive.ReasonHeadroom) && c.Latency > 0 && c.Baseline > 0 {
		d.Why += fmt.Sprintf(": %s, baseline %s", brief(c.Latency), brief(c.Baseline))
	}
	return d
}

func breakerDecision(c breaker.Change) decision {
	d := decision{At: c.At, Stage: "breaker", Cause: string(c.Reason), What: "Breaker opened", Why: string(c.Reason)}
	if c.To == breaker.Closed {
		d.What = "Breaker closed"
	}
	switch {
	case c.Reason == breaker.ReasonManual:
		d.Why = "by hand"
	case c.Reason == breaker.ReasonProbeFailed:
		d.What, d.Why = "Breaker stayed open", "probe failed, next in "+brief(c.OpenFor)
	case c.To == breaker.Open:
		d.Why += ": " + evidence(c.Counts)
	}
	return d
}

// evidence reads like "3 timeouts, 1 server error, no success".
func evidence(n breaker.Counts) string {
	var parts []string
	add := func(n uint64, one, many string) {
		if n == 1 {
			parts = append(parts, "1 "+one)
		} else if n > 1 {
			parts = append(parts, fmt.Sprintf("%d %s", n, many))
		}
	}
	add(n.Timeouts, "timeout", "timeouts")
	add(n.ConnectionFailures, "connection failure", "connection failures")
	add(n.ServerErrors, "server error", "server errors")
	add(n.Successes, "success", "successes")
	if n.Successes == 0 {
		parts = append(parts, "no success")
	}
	return strings.Join(parts, ", ")
}

// brief gives d to about the precision that a reader wants.
func brief(d time.Duration) string {
	switch ms := d.Seconds() * 1000; {
	case ms < 10:
		return fmt.Sprintf("%.2g ms", ms)
	case ms < 999.5:
		return fmt.Sprintf("%.0f ms", ms)
	default:
		return fmt.Sprintf("%.1f s", d.Seconds())
	}
}
