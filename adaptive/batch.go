package adaptive

import "time"

// batchSize is the number of outcomes on which Vegas and Gradient2 decide.
const batchSize = 20

// batch gathers outcomes in the order they finish, as the textbook algorithms do.
type batch struct {
	answers, drops int
	total          time.Duration
	peak           int
}

// add takes e, and returns the batch and starts a new one if e completed it.
func (b *batch) add(e Event) (full batch, ok bool) {
	if e.Kind != Finished || e.Outcome == Ignored {
		return batch{}, false
	}
	b.peak = max(b.peak, e.InFlight)
	if e.Outcome == Answered {
		b.answers++
		b.total += e.Latency
	} else {
		b.drops++
	}
	if b.answers+b.drops < batchSize {
		return batch{}, false
	}
	full, *b = *b, batch{}
	return full, true
}

// mean is the mean latency of the answers, of which there must be some. It is never 0.
func (b batch) mean() time.Duration { return max(1, b.total/time.Duration(b.answers)) }
