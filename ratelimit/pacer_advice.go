package ratelimit

import (
	"math"
	"time"
)

// overtaking is how much later a call may be sent than another and still reach the server first.
const overtaking = 100 * time.Millisecond

// quotaAdvice follows a server that says, with each answer, how many calls remain and when there
// will be more.
//
// What remains may be spent freely. After that, calls wait for the reset. How much it brings is not
// known until an answer says so, so calls then trickle out at the rate at which the quota has been
// growing. The trickle speeds up while no answer comes, in case the server has stopped saying.
type quotaAdvice struct {
	on      bool
	ceiling int64         // the number of the last turn that the quota has room for
	heard   int64         // the latest turn that has reported
	heardAt time.Duration // when
	reset   time.Duration // when there will be more room
	next    time.Duration // when the next turn above the ceiling is due, once that has passed

	growth      float64 // calls a second by which the ceiling rose from one reset to the next
	markCeiling int64   // the ceiling when the reset was last set
	markAt      time.Duration

	counted int64         // the latest turn that the server has counted by now, if it was sent
	batch   int64         // the turn given at batchAt
	batchAt time.Duration // moves on in steps of at least overtaking
	givenAt time.Duration // when the latest turn was given
}

// hear takes in the answer to a turn, which was given when the server had counted those up to
// counted. Turns up to given are out now.
func (a *quotaAdvice) hear(now time.Duration, turn, counted, given, remaining int64, reset time.Duration) {
	// Calls that were in flight together reach the server in any order, so an answer only brackets
	// the ceiling: the server had counted at least those earlier ones, and at most all.
	remaining = min(remaining, math.MaxInt64/2)
	least, most := counted+1+remaining, given+remaining
	if !a.on {
		*a = quotaAdvice{on: true, ceiling: least, markCeiling: least, markAt: now, givenAt: now, reset: now + reset}
		if given == turn {
			a.ceiling, a.markCeiling = most, most
		}
	}
	if a.ceiling = max(a.ceiling, least); turn <= a.heard {
		return
	}
	a.ceiling = min(a.ceiling, most)
	a.heard, a.heardAt, a.counted = turn, now, max(a.counted, turn)
	if now < a.reset {
		a.reset = min(a.reset, now+reset) // resets are rounded up, so the earliest is the truest
		return
	}
	if now > a.markAt {
		a.growth = float64(a.ceiling-a.markCeiling) / (now - a.markAt).Seconds()
	}
	a.reset, a.markCeiling, a.markAt = now+reset, a.ceiling, now
}

func (a *quotaAdvice) due(given int64, ahead int) time.Duration {
	if !a.on || given+int64(ahead) < a.ceiling {
		return 0
	}
	return max(a.reset, a.next)
}

func (a *quotaAdvice) blockedUntil(given int64) time.Duration {
	if !a.on || given < a.ceiling {
		return 0
	}
	return a.reset
}

func (a *quotaAdvice) take(now time.Duration, turn int64) {
	if !a.on {
		return
	}
	if now-a.batchAt >= overtaking {
		a.counted = max(a.counted, a.batch)
		a.batch, a.batchAt = turn, now
	}
	if now-a.givenAt >= overtaking {
		a.counted = turn - 1
	}
	a.givenAt = now
	if turn > a.ceiling {
		a.next = now + timeFor(1, max(a.growth, 1)*math.Exp2((now-a.reset).Seconds()))
	}
}

// refund makes room for one more turn, unless an answer has shown already that this one was not sent.
func (a *quotaAdvice) refund(turn int64) {
	if a.on && turn > a.heard {
		a.ceiling++
	}
}

func (a *quotaAdvice) obsolete(now time.Duration) bool {
	return now-max(a.heardAt, a.reset) > paceMemory
}
