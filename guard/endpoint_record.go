package guard

import (
	"errors"
	"math"
	"net"
	"time"

	"github.com/weir/weir/breaker"
	"github.com/weir/weir/internal/clock"
)

// news is what an attempt says about its endpoint.
type news uint8

const (
	newsNone     news = iota // it was given up, so its latency is only a lower bound
	newsAnswered             // with work done: the only latency that counts
	newsUntimed              // an answer whose latency says nothing
	newsRefused              // a prompt no, which must not look like a quick answer
	newsFailed
	newsUnreached // it failed at no cost to its call, which can go elsewhere
	newsTimedOut
)

func newsOf(r *Result) news {
	switch {
	case r.Verdict == Success:
		return newsAnswered
	case r.unreached():
		return newsUnreached
	case r.Unfit:
		return newsFailed
	case r.Verdict == Canceled, r.Verdict == Invalid:
		return newsNone
	case r.Verdict != Failed, r.Busy:
		return newsRefused
	case r.Err != nil && failureKind(r.Err) == breaker.Timeout:
		return newsTimedOut
	default:
		return newsFailed
	}
}

// unreached reports whether the attempt found nobody there. Unlike NotSent, that is no proof: an
// adapter seeks none for a call that is safe to repeat anyway.
func (r *Result) unreached() bool {
	op, _ := errors.AsType[*net.OpError](r.Err)
	return r.Verdict == Unreachable || r.Verdict == Failed && op != nil && op.Op == "dial"
}

// Standing is what a pool makes of an endpoint.
type Standing uint8

const (
	// StandingSound is an endpoint that answers.
	StandingSound Standing = iota
	// StandingFailing is one whose recent attempts often failed. It is used when no sound one has room.
	StandingFailing
	// StandingSilent is one that has stopped answering. It is used when all are silent or down.
	StandingSilent

	numStandings = iota
)

// String returns "sound", "failing" or "silent".
func (s Standing) String() string {
	return [...]string{"sound", "failing", "silent", "?"}[min(s, numStandings)]
}

// MarshalText returns the same as String, so that [Stats] reads well as JSON.
func (s Standing) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// A record is what recent attempts say about one endpoint, and so how soon it would answer another.
//
// An endpoint that loses on its record gets no calls to mend it with, so now and then it is given
// one as a trial. Trials are spaced by calls more than by time, which bounds their cost at any traffic.
type record struct {
	inFlight int
	latency  gauge
	length   gauge   // of its streams, from start to end
	failures float64 // the share of attempts that failed
	wasted   float64 // the share that gave no answer, for whatever reason

	// Since it was last heard from.
	unanswered int
	silence    time.Duration // with attempts in flight, up to silentAt
	silentAt   clock.Instant // zero while there are none

	chosen    uint64 // the pool's count of choices when it was last chosen
	chosenAt  clock.Instant
	trials    int  // since it was last chosen on its record
	mending   bool // its latest trial went clearly better than its record
	unreached bool // its latest failure cost nothing
}

const (
	outcomeMemory = 10  // attempts
	trialWeight   = 0.5 // of an attempt that follows a rest

	// latencyPower is how much more latency counts than the calls in flight. With 1, as other
	// balancers have it, an idle endpoint is chosen over one that is ten times as fast and has ten
	// calls, though a server with room is no slower for them.
	latencyPower = 3

	failingAbove = 0.25 // three failures in a row, or nearly
	soundBelow   = 0.1

	// An endpoint is silent once this many attempts have gone unanswered, for well beyond the usual.
	silentAttempts   = 3
	silentDeviations = 4
	silentFloor      = 250 * time.Millisecond

	maxTrialGap           = 256 // choices, which bounds the share of calls that a bad endpoint costs
	minRest, maxShortRest = 250 * time.Millisecond, 4 * time.Second
	restLatencies         = 4
	// However few the calls, a trial comes after a long rest: sooner, if it is likely to cost nothing.
	longRest, restUnreached = 2 * time.Minute, 2 * time.Second
)

// choose notes that it has been given an attempt.
func (r *record) choose(now clock.Instant, choices uint64, trial bool) {
	if r.trials++; !trial {
		r.trials = 0
	}
	r.inFlight++
	r.chosen, r.chosenAt, r.mending = choices, now, false
	if r.unanswered++; r.silentAt.IsZero() {
		r.silentAt = now
	}
}

func (r *record) vacate(now clock.Instant) {
	if r.inFlight--; r.inFlight == 0 {
		r.silence, r.silentAt = r.silent(now), 0
	}
}

// silent is for how long it has had attempts in flight since it was last heard from.
func (r *record) silent(now clock.Instant) time.Duration {
	if r.silentAt.IsZero() {
		return r.silence
	}
	return r.silence + now.Sub(r.silentAt)
}

// hear takes in how an attempt went.
func (r *record) hear(n news, latency time.Duration, u *usual) {
	v := toLog(latency)
	r.mending = r.trials > 0 && n == newsAnswered && (r.wasted > soundBelow || v < r.latency.mean-math.Ln2)
	switch {
	case n == newsAnswered:
		u.add(v, r.latency.or(v))
		r.latency.add(v, r.weight())
	case n == newsNone && v > r.latency.or(v):
		r.latency.add(v, r.weight())
	}
	if n == newsNone {
		return
	}
	weight := max(r.weight(), 1.0/outcomeMemory)
	r.failures += (share(n >= newsFailed) - r.failures) * weight
	r.wasted += (share(n >= newsRefused) - r.wasted) * weight
	if r.unreached = n == newsUnreached && latency < minRest; n != newsTimedOut {
		r.unanswered, r.silence, r.silentAt = 0, 0, 0
	}
}

// hearLength takes in how long a stream took to its end.
func (r *record) hearLength(length time.Duration, u *usual) {
	v := toLog(length)
	u.add(v, r.length.or(v))
	r.length.add(v, r.weight())
}

// weight is the least that its latest attempt counts for.
func (r *record) weight() float64 { return trialWeight * share(r.trials > 0) }

func share(all bool) float64 {
	if all {
		return 1
	}
	return 0
}

// standingAt returns what to make of it now, given what was made of it before.
func (r *record) standingAt(was Standing, now clock.Instant, u *usual) Standing {
	switch {
	case r.isSilent(was, now, u):
		return StandingSilent
	case r.failures > failingAbove, was != StandingSound && r.failures > soundBelow:
		return StandingFailing
	default:
		return StandingSound
	}
}

func (r *record) isSilent(was Standing, now clock.Instant, u *usual) bool {
	if r.unanswered < silentAttempts {
		return false
	}
	silence := r.silent(now)
	if was == StandingSilent || silence < silentFloor {
		return was == StandingSilent
	}
	if u.samples < gaugeMemory {
		return r.failures > soundBelow // only timeouts can tell
	}
	return silence > 2*fromLog(r.latency.or(u.mean)+silentDeviations*u.deviation)
}

// expected is the logarithm of the latency to expect. An endpoint with no answer yet is taken to
// be like the rest, and any is at least as slow as it has been silent.
func (r *record) expected(now clock.Instant, u *usual) float64 {
	if u.samples == 0 {
		return 0
	}
	latency := r.latency.or(u.mean)
	if silence := r.silent(now); silence > 0 {
		return max(latency, toLog(silence)-u.deviation)
	}
	return latency
}

// cost ranks endpoints, given the logarithm of how much slower than the quickest this one is.
func (r *record) cost(slower float64) float64 {
	if slower == 0 && r.wasted < 1e-3 {
		return float64(r.inFlight + 1)
	}
	return float64(r.inFlight+1) * math.Exp(latencyPower*slower) / math.Pow(1.001-r.wasted, latencyPower)
}

// dueTrial reports whether it has been passed over for long enough, in a pool of the given size.
// The gap doubles with each trial, unless that went well.
func (r *record) dueTrial(now clock.Instant, choices uint64, size int) bool {
	rest, passed, doublings := now.Sub(r.chosenAt), choices-r.chosen, min(r.trials, 8)
	if rest < minRest || r.mending {
		return rest >= minRest
	}
	atLatest := longRest
	if r.unreached {
		atLatest = min(restUnreached<<doublings, longRest)
	}
	gap := min(4*size<<doublings, max(maxTrialGap, 4*size))
	if passed < uint64(gap) && (rest < atLatest || passed < uint64(size)) {
		return false
	}
	return rest >= min(restLatencies*max(r.latency.duration(), r.silent(now)), maxShortRest)
}
