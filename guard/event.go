package guard

import (
	"context"
	"time"

	"github.com/weir/weir/internal/clock"
)

// An Event is something that delayed a call or changed its course.
type Event struct {
	Kind       EventKind
	Dependency string
	// Attempts is how many the call has sent so far.
	Attempts int

	Stage   Stage         // that made the call wait, or refused it
	Verdict Verdict       // of the attempt that called for a retry or a failover
	Reason  Reason        // for which the retry was withheld
	Wait    time.Duration // that has just ended, for a wait or a hedge; to come, for a retry or a refusal

	// Endpoint is the name of the one that a failover or a hedge goes to, in a pool.
	Endpoint string
}

// EventKind is what happened. More may be added.
type EventKind string

// The kinds of event.
const (
	EventWait     EventKind = "wait"      // the call waited a millisecond or more at a stage
	EventRefusal  EventKind = "refusal"   // a stage turned an attempt away
	EventRetry    EventKind = "retry"     // another attempt is planned
	EventWithheld EventKind = "withheld"  // a verdict called for a retry, and none is made
	EventFailover EventKind = "failover"  // a retry goes to another endpoint
	EventHedge    EventKind = "hedge"     // a second attempt is sent beside a slow one
	EventHedgeWon EventKind = "hedge_won" // and its success came first
)

func (c *Call) emit(e Event) {
	if hook := c.cfg.OnEvent; hook != nil {
		e.Dependency, e.Attempts = c.dep.key, int(c.retries.attempts)
		hook(c.ctx, e)
	}
}

// A stopwatch times a call's stay at one stage after another, for Config.OnEvent.
type stopwatch struct {
	stage Stage // 0 while it is stopped
	since clock.Instant
}

// lap ends the time of the stage before, and starts that of the one that the call has reached.
func (c *Call) lap() {
	if w := c.stopwatch; w.stage != 0 {
		c.noteWait(w.stage, w.since)
	}
	c.stopwatch = stopwatch{c.stage, clock.Read()}
}

func (c *Call) stopTiming() {
	if c.stopwatch.stage != 0 {
		c.lap()
		c.stopwatch.stage = 0
	}
}

func (c *Call) noteWait(stage Stage, since clock.Instant) {
	if wait := clock.Read().Sub(since); wait >= time.Millisecond {
		c.emit(Event{Kind: EventWait, Stage: stage, Wait: wait})
	}
}

// AttemptNumber says which attempt of its call a context belongs to, counting from 1. It is for
// code below the guard: a base transport, or the function given to [Do].
func AttemptNumber(ctx context.Context) int { return max(optionsFrom(ctx).attempt, 1) }
