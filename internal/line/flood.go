package line

import (
	"time"

	"github.com/weir/weir/internal/clock"
)

// A Flood tells whether those in a line should be refused. They should if the callers, admitted or
// waiting, keep growing in number under overload, or would if the line did not keep spilling. A
// burst or a fixed pool of workers only has to wait.
//
// It counts the callers in looks, several to a wait limit. The first two set a mark, and a later
// one that is well above the mark finds a flood. Unless there was one lately, that must happen twice,
// since the first may be the rest of a burst that is slow to arrive.
type Flood struct {
	next    clock.Instant // of the next look; zero while the line is not being watched
	high    int           // the most callers since the last look
	mark    int           // 0 until it is set
	room    int           // the most admitted since then
	spills  int           // rises with each look that finds a spill, and falls with the others
	shedAt  clock.Instant // when it last found a flood
	calmAt  clock.Instant // when one is no longer suspected
	grown   bool          // the mark has been passed once
	spilled bool
	flooded bool
}

// A Load is how things stand in a line.
type Load struct {
	Admitted, Refusable int
	Crowd               int           // see [Crowd]
	Delay               time.Duration // the longest present wait among the refusable
	WaitLimit           time.Duration // under overload; 0 if there is none
	Spilled             bool          // a caller has just been lost to the wait, or found no room
}

// MinWait keeps a garbage collection or a busy scheduler from passing for overload.
const MinWait = 10 * time.Millisecond

const (
	looksPerWait = 4

	// Until a flood is found, looks are at least this far apart, as a pool's workers take a while to arrive.
	firstLook = 40 * time.Millisecond

	// For how many wait limits a flood is suspected, after a line forms and after one is found.
	// Serving the newest first for good would starve the same few workers of a pool.
	lineMemory = 8
	shedMemory = 64

	// A spill weighs as much as this many looks without one. Callers who give up all at once, or
	// one now and then, never reach the alarm.
	spillWeight = 8
	spillAlarm  = 4 * spillWeight
)

// Review runs after each change to the line, and at [Flood.Due]. It returns the age from which
// waiters are to be refused now, or 0 if none is.
func (f *Flood) Review(now clock.Instant, l Load) time.Duration {
	f.flooded, f.spilled = l.WaitLimit > 0 && now.Before(f.calmAt), f.spilled || l.Spilled
	if l.WaitLimit == 0 || l.Refusable == 0 {
		f.next, f.high, f.mark, f.spills, f.grown = 0, 0, 0, 0, false
		return 0
	}
	wait, callers := max(l.WaitLimit, MinWait), l.Admitted+l.Refusable
	if f.high = max(f.high, callers); now.Before(f.next) {
		return 0
	}
	first, high := f.next.IsZero(), f.high
	usual, look := l.Crowd, max(wait/looksPerWait, firstLook)
	if now.Sub(f.shedAt) < shedMemory*wait { // the crowd is the flood itself
		usual, look, f.grown = 0, wait/looksPerWait, true
	}
	f.next, f.high = now.Add(look), 0
	if f.spills = max(0, f.spills-1); f.spilled {
		f.spills, f.spilled = min(f.spills+1+spillWeight, spillAlarm), false
	}
	switch {
	case first:
		f.high = high
		f.suspect(now.Add(lineMemory * wait))
	case f.mark == 0:
		f.mark, f.room = max(high, usual), l.Admitted
	case l.Admitted > f.room && f.spills < spillAlarm && callers <= f.ceiling()+l.Admitted-f.room:
		f.mark, f.room = f.mark+l.Admitted-f.room, l.Admitted // it is the answers that pile up, as streams do
	case callers > f.ceiling() && !f.grown && f.spills < spillAlarm:
		f.mark, f.room, f.grown = high, l.Admitted, true
	case (callers > f.ceiling() || f.spills == spillAlarm) && l.Delay >= wait:
		f.mark, f.spills, f.shedAt, f.next = 0, 0, now, now.Add(wait/looksPerWait)
		f.suspect(now.Add(shedMemory * wait))
		return wait
	default:
		f.mark = min(f.mark, max(2*high, usual)) // a burst that has drained must not excuse a later flood
	}
	return 0
}

// ceiling is the most callers that are not well above the mark.
func (f *Flood) ceiling() int { return f.mark + f.mark/8 + 1 }

func (f *Flood) suspect(until clock.Instant) {
	if f.flooded = true; until.After(f.calmAt) {
		f.calmAt = until
	}
}

// Due is when the next review is needed if nothing else happens, or zero for never.
func (f *Flood) Due() clock.Instant { return f.next }

// Suspected reports whether the newest waiter should be served first.
func (f *Flood) Suspected() bool { return f.flooded }

// A Crowd is the most callers that were inside at once, admitted or waiting, in the last one or two
// periods of crowdMemory. A scheduler that is short of CPU holds a pool's workers back and then lets
// them all come at once, which is no growth.
type Crowd struct {
	most, before int
	until        clock.Instant
}

const crowdMemory = 500 * time.Millisecond

// See notes how many callers there are, as one is admitted.
func (c *Crowd) See(now clock.Instant, callers int) {
	if now.After(c.until) {
		*c = Crowd{before: c.most, until: now.Add(crowdMemory)}
	}
	if callers > c.most {
		c.most = callers
	}
}

// Size returns the number.
func (c *Crowd) Size() int { return max(c.most, c.before) }
