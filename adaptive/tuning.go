package adaptive

import "time"

// This file holds the numbers of [Auto] and of the permits it steers. Latencies are compared by
// their logs, so a change of 0.1 is about 10%. A hold is the time for which a call keeps its permit.

// Evidence: when a difference is more than chance.
const (
	// Standard errors.
	leaning        = 0.5
	toleratedNoise = 1.25
	sure           = 2
	tellingNoise   = 2.5
	certain        = 3
	beyondDoubt    = 4 // for a test that every calm window takes

	// Changes in latency or load that matter, however sure they are.
	minChange     = 0.05
	clearChange   = 0.1
	ownChange     = 0.2 // a probe that gained this much has found our own queue
	tellingChange = 0.3 // a load this much lighter would have shortened a queue of ours

	// Multiples of the baseline.
	slowRatio    = 1.15
	doubledRatio = 2.2

	resolution   = 100e-6 // seconds; latencies below it are all alike
	minTolerated = 500e-6 // seconds; a shorter delay is as likely to be our own scheduler's

	minAnswers   = 6  // fewer say nothing about latency
	fewAnswers   = 3  // so many can be missing by chance
	spreadCalls  = 96 // fewer say little about its spread
	tailQuantile = 0.875

	// Drops below these are not worth holding anybody back for.
	minDrops     = 6
	minDropShare = 0.02
	minDropLoad  = 4

	fewerDropsRatio = 3 // by which a cure lowers the share of drops

	// So many drops above the usual, in number and in share, need no window to show them.
	swampDrops = 2
	swampShare = 0.25
)

// Memory: how much an average remembers.
const (
	longMemory   = 1000 // calls, in the baseline
	steadyCalls  = 500  // at a higher latency with nobody waiting, which is then the baseline
	recentMemory = 200  // calls, in the recent drops; also what proves a baseline
	holdMemory   = 64   // calls, in the mean hold
	pulseMemory  = 64   // answers, in the usual rate
	mixMemory    = 16   // calls, in the share that is excused

	// Windows' worth of the old baseline that are kept beside a new window.
	quickWindows   = 2 // which is faster
	renewWindows   = 3 // which ends a probe and may differ by chance
	confirmWindows = 4 // which confirms it

	// What is left after each window.
	peakDecay   = 0.99
	wanderDecay = 0.995
	summitDecay = 0.998

	holdGrowth = 1.1 // the most that the normal hold grows in a window

	// A capacity is forgotten when no caller has met it for this long.
	staleHolds = 100
	minStale   = 15 * time.Second
)

// Windows.
const (
	smallCohort    = 12
	minCohort      = 24
	maxCohort      = 256
	cohortRounds   = 4                // of a small limit, that a window may take
	precision      = 0.1              // the relative error of a window that steers the limit
	minAnswerShare = 0.1              // of calls, that is assumed however many are dropped
	minWindow      = time.Millisecond // bounds the time spent on statistics, whatever the call rate
	closeLooks     = 8                // in each median latency, to see whether a window can close
	laterCohorts   = 8                // answered, after which the stragglers count at their age
	slowFailure    = time.Second      // a drop that took this long is taken for a timeout
	minTimeouts    = 3                // that close a window early, if it has nothing else
)

// Following demand.
const (
	headroom   = 2 // the limit, over the recent peak
	rampGrowth = 2 // the most that it grows in a step
	rampStep   = 50 * time.Millisecond
	blindLimit = 1000 // as far as it goes before there are answers

	lateRatio     = 2 // a call is late at this many medians
	minLate       = 10 * time.Millisecond
	timelyCredit  = 2 // late calls that one timely answer makes up for
	latenessAlarm = 8
	maxLateness   = 2 * latenessAlarm

	queueRises   = 2   // windows in a row that were each slower, which show a queue
	leftOverLoad = 1.5 // of the calm load, below which slow calls are only those left over

	// Shares of a slow window's load.
	maskedShare    = 0.25    // that was excused in the calm, and may now count
	leftOverGrowth = 1.0 / 3 // by which all the calls that are out must grow for a queue to be possible
	pileGrowth     = 0.75    // and for one to be acted on before anybody waits
)

// Cutting and probing.
const (
	// Shares of the load before.
	failedCut     = 0.5  // after a window of failures
	deepestCut    = 0.25 // as a probe begins
	probeLoad     = 0.6  // to look for a change in latency
	slowProbeLoad = 0.5  // the same, while it is still slow
	dropProbeLoad = 0.95 // of what was accepted, to look for a change in drops

	expectedDrops = 8   // in a probe's window, so that seeing none is not luck
	calmRounds    = 8   // of steady latency, after which an outage is not taken for the end of our own queue
	loneLoad      = 1.5 // calls, below which a baseline needs no probe
	flatWindows   = 2   // that were no better, after which the trouble is normal
	floorWindows  = 8   // at the lowest limit, which leave other replicas time to cut theirs

	probeWindows   = 8 // between routine probes, at least; doubled for each calm one
	maxCalm        = 3
	soonestDivisor = 4 // of that period, before which the next is not due

	outageHolds = 2 // of unbroken refusals, which no cap explains
	maxCooldown = 5 * time.Second
)

// Steering.
const (
	// The queue to keep at the dependency, so that it never idles: a share of the limit, and a
	// part of a call, which also evens out the shares of replicas.
	queueShare = 0.08
	queueFloor = 0.25

	// The same for the step over a cap.
	capShare = 0.04
	capFloor = 0.5

	gain       = 1.0 / 3 // the share of a small error that is corrected at once, as most of it is noise
	maxError   = 1.5     // times the wanted queue, that is corrected so
	nearShare  = 0.5     // of the wanted queue, within which the queue is about right
	latencyCut = 0.5     // the least that is left of the limit after a slow window
	dropCut    = 0.5     // of the share of calls that were refused, by which it is cut

	testedShare = 0.8 // of its peak, that a window's load must reach to test the limit
	boldWindows = 2   // roomy ones, after which each step doubles
	freeWindows = 5   // roomy ones, after which the overload is over

	heavyWindows = 6 // after which it is doubtful that cuts help
	slowWeight   = 2 // of those, that a slow one counts for

	// A limit that is below its summit by both of these has sunk.
	sunkShare = 0.8
	sunkCalls = 2

	ownElasticity = 1.5 // the most that our own load can move latency, in proportion
	maxWander     = 0.35
	wanderStep    = maxWander / 3
)

// Climbing, on a dependency with no knee.
const (
	minHintGain   = 0.1  // in throughput, that is worth a climb
	aloneWander   = 0.15 // above which other clients move latency too much for one
	longFall      = 4    // by which a probe has divided load and latency, if it is to end in a climb
	climbStep     = 2
	minClimbStep  = 1.15
	minStepFilled = 0.25 // of a step, that demand must fill for it to count
	minElasticity = 0.12 // a step pays if throughput grows by this share of the load's growth
	ownSlope      = 0.6  // of the hint's rise in latency for each call, that shows the load to be ours
	climbWindows  = 4    // in which a step must show that it pays
	climbTries    = 3    // towards one hint
	retryWindows  = 8    // between those, times the tries so far
)

// Calls that report their output.
const (
	yieldNoise     = 0.03 // the standard error of a change in its rate
	drainedDivisor = 4    // of a hold, below which a latency holds no queue that matters

	// Crossing level output.
	levelShare   = 0.6 // of the anchor's, above which it is level: real servers vary that much
	minCrossStep = 1.5
	crossUpTo    = 64 // calls, and one step more: a load that only matches the slots leaves some of them idle

	// Shares of a hold that is spent in a queue, which end a climb.
	shortQueue  = 0.125
	longQueue   = 0.4 // already in the first window of a step
	queueMargin = 2   // of that share, for the calls that queued: latency is that of the faster half
)

// Kinds of call.
const (
	// A usual answer takes from the baseline over fasterRatio to the median times usualRatio.
	fasterRatio = 2
	usualRatio  = 1.25

	// A call is of another kind at this multiple of the median, which grows with the spread.
	kindSpreads      = 3.75
	minKindRatio     = 3
	maxKindRatio     = 16
	guessedKindRatio = 4 // of the slowest answer, before there is a baseline
	minExcuseAfter   = 2 * minLate

	mixedShare = 0.25           // of calls excused, at which traffic is mixed
	mixedFloor = mixedShare / 2 // below which that share is not worth keeping up

	// Usual answers that have failed to come.
	missedCredit  = 1.85 // that each answer makes up for
	overdueMissed = 4.5  // at which they are overdue
	thinnedMissed = 10   // and have clearly thinned out
	maxMissed     = 16

	passedShare  = 0.75 // of the calls in flight, that a usual answer must have overtaken to show that they are no queue
	usualShare   = 0.5  // of a window's answers, above which usual ones cannot be called thin
	quickerRatio = 2    // by which their rate must rise to be a surge
	busierRatio  = 1.5  // by which calls must exceed those of other kinds
	streamRatio  = 2    // of a usual answer's time, for which a stream keeps its permit

	excuseLooks  = 8  // for calls to excuse, in each Decision.ExcuseAfter
	workHorizons = 64 // of ExcuseAfter, after which a slow call is no longer taken for work
	longLives    = 16 // of the usual hold, after which an answered call is excused
)

// Waiting.
const (
	probeWaits         = 10 // holds, for a caller whom a probe of ours holds back
	alarmedWaitDivisor = 2  // of a hold, while most calls are late
	pinnedHolds        = 8  // with every one of Config.Max permits out, which is an overload

	scoutHolds     = 8 // with no permit back, before a scout goes beyond a known capacity
	scoutBackoff   = 1.5
	blindScoutWait = time.Second // before the first answer
	maxScoutWait   = 4 * time.Second
)
