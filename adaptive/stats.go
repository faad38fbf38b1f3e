package adaptive

import (
	"iter"
	"slices"
	"time"
)

// Stats is a snapshot of a [Limiter]. Counts are since it was made.
type Stats struct {
	Limit, Min, Max int
	InFlight        int
	Queued          int

	// Excused is how many of the calls in flight do not count against Limit: polls, streams and
	// others that last far longer than the calls which came after them.
	Excused int

	// Baseline is the latency expected with no queueing, and Latency is the same measure of
	// recent calls. Each is 0 while unknown.
	Baseline, Latency time.Duration

	// Overloaded reports whether waiters are served newest first, and shed.
	Overloaded bool

	// OldestPermit is the age of the oldest permit that is out. One that only grows is a leak.
	OldestPermit time.Duration

	// Admitted and Refused count callers; Dropped counts the admitted whose outcome was Overloaded.
	Admitted, Refused, Dropped uint64

	// Increases and Decreases count the moves of the limit.
	Increases, Decreases uint64

	// Latencies holds every answered call, and Waits every admitted call's time in the queue.
	Latencies, Waits Histogram

	// Changes holds the latest moves of the limit, oldest first. A run of moves in one direction
	// for one reason is one entry.
	Changes []Change
}

// A Change is a move of the limit.
type Change struct {
	At       time.Time
	From, To int
	Reason   Reason

	// Baseline and Latency are as in the [Decision] that made the move.
	Baseline, Latency time.Duration
}

// Stats returns a snapshot of the limiter.
func (l *Limiter) Stats() Stats {
	now := l.lock()
	defer l.unlock(now, nil)
	l.dispatch(now)
	return Stats{
		Limit:        l.decision.Limit,
		Min:          l.limits.Min,
		Max:          l.limits.Max,
		InFlight:     l.permits.inFlight,
		Queued:       l.queue.Len(),
		Excused:      l.permits.held() - l.permits.used(),
		Baseline:     l.decision.Baseline,
		Latency:      l.decision.Latency,
		Overloaded:   l.shedder.overloaded(),
		OldestPermit: l.permits.oldest(now),
		Admitted:     l.permits.issued,
		Refused:      l.counts.refused,
		Dropped:      l.counts.dropped,
		Increases:    l.counts.increases,
		Decreases:    l.counts.decreases,
		Latencies:    l.counts.latency,
		Waits:        l.counts.wait.padded(l.permits.issued),
		Changes:      slices.Clone(l.counts.changes),
	}
}

// Load is the part of [Stats] that a caller needs to choose between limiters.
type Load struct {
	Limit, InFlight, Queued int

	// Free is how many more calls fit under the limit now.
	Free int

	// Baseline and Latency are as in [Stats].
	Baseline, Latency time.Duration

	// MeanLatency is that of all answers, which is known sooner. It is 0 before the first.
	MeanLatency time.Duration
}

// Load returns the limiter's present load. It allocates nothing, and is cheap enough for every call.
func (l *Limiter) Load() Load {
	now := l.lock()
	defer l.unlock(now, nil)
	return Load{
		Limit:    l.decision.Limit,
		InFlight: l.permits.inFlight,
		Queued:   l.queue.Len(),
		Free:     max(0, min(l.decision.Limit-l.permits.used(), l.limits.Max-l.permits.held())),
		Baseline: l.decision.Baseline,
		Latency:  l.decision.Latency,

		MeanLatency: seconds(l.counts.latency.Seconds / float64(max(1, l.counts.latency.Count))),
	}
}

const keptChanges = 8

type counts struct {
	refused, dropped     uint64
	increases, decreases uint64
	latency              Histogram
	wait                 Histogram // of the calls that queued
	changes              []Change
}

func (c *counts) note(change Change) {
	up := change.To > change.From
	if up {
		c.increases++
	} else {
		c.decreases++
	}
	if n := len(c.changes); n > 0 {
		if last := &c.changes[n-1]; last.Reason == change.Reason && up == (last.To > last.From) {
			change.From = last.From
			*last = change
			return
		}
	}
	if len(c.changes) == keptChanges {
		c.changes = slices.Delete(c.changes, 0, 1)
	}
	c.changes = append(c.changes, change)
}

const ms = time.Millisecond

var bounds = [...]time.Duration{
	ms, 2 * ms, 5 * ms, 10 * ms, 25 * ms, 50 * ms, 100 * ms, 250 * ms, 500 * ms,
	time.Second, 2500 * ms, 5 * time.Second, 10 * time.Second, 30 * time.Second,
	time.Minute, 2 * time.Minute, 5 * time.Minute, 10 * time.Minute,
}

// A Histogram counts durations in fixed buckets from 1 ms to 10 min.
type Histogram struct {
	Count uint64

	// Seconds is the sum of the durations, which would outgrow a time.Duration.
	Seconds float64

	buckets [len(bounds)]uint64
}

// Buckets yields each upper bound in rising order, with the count of durations up to it.
func (h Histogram) Buckets() iter.Seq2[time.Duration, uint64] {
	return func(yield func(time.Duration, uint64) bool) {
		var total uint64
		for i, bound := range bounds {
			if total += h.buckets[i]; !yield(bound, total) {
				return
			}
		}
	}
}

// Plus returns a histogram of the durations in both h and other.
func (h Histogram) Plus(other Histogram) Histogram {
	h.Count += other.Count
	h.Seconds += other.Seconds
	for i, n := range other.buckets {
		h.buckets[i] += n
	}
	return h
}

func (h *Histogram) add(d time.Duration) {
	h.Count++
	h.Seconds += float64(d) * 1e-9
	for i := range bounds {
		if d <= bounds[i] {
			h.buckets[i]++
			return
		}
	}
}

// padded returns h with as many zero durations added as bring it to count.
func (h Histogram) padded(count uint64) Histogram {
	h.buckets[0] += count - h.Count
	h.Count = count
	return h
}
