package soak

import (
	"math/rand/v2"
	"time"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/transport"
)

// A fault is how the server treats a call.
type fault string

const (
	answers       fault = "answer"
	streams       fault = "stream"
	dawdles       fault = "slow answer"
	declines      fault = "404"
	fails         fault = "503"
	failsEarly    fault = "503 before the upload"
	throttles     fault = "429"
	pauses        fault = "429 with a wait"
	aborts        fault = "abort"
	resets        fault = "TCP reset"
	breaksBody    fault = "half a body"
	breaksStream  fault = "half a stream"
	overloadEvent fault = "overload event"
	stalls        fault = "stall before headers"
	stallsBody    fault = "stall in the body"
	goesAway      fault = "GOAWAY or close"
)

// A habit is how the caller treats a call.
type habit string

const (
	reads            habit = "reads"
	closesTwice      habit = "closes twice"
	closesUnread     habit = "closes unread"
	closesMidRead    habit = "closes during a read"
	neverCloses      habit = "reads, never closes"
	abandons         habit = "never reads, cancels"
	drops            habit = "never reads, drops"
	cancelsFirst     habit = "cancels first"
	cancelsSoon      habit = "cancels on a timer"
	cancelsDial      habit = "cancels at GetConn"
	cancelsConnected habit = "cancels at GotConn"
	cancelsWritten   habit = "cancels once written"
	cancelsAnswered  habit = "cancels at first byte"
	cancelsBackoff   habit = "cancels in backoff"
	cancelsBody      habit = "cancels in the body"
	hurries          habit = "short deadline"
	timesOut         habit = "Client.Timeout"
)

// A shape is the kind of request.
type shape string

const (
	get         shape = "GET"
	unsafePost  shape = "POST"
	keyedPost   shape = "POST with a key"
	largePost   shape = "large POST with a key"
	streamedPut shape = "PUT, not replayable"
)

// A tier picks the dependency's settings.
type tier string

const (
	roomy   tier = "roomy"   // the default limits
	strict  tier = "strict"  // the Payments preset's rule, and timeouts
	cramped tier = "cramped" // so small that every stage queues and refuses
	brittle tier = "brittle" // its breaker opens on any two failures
	metered tier = "metered" // the only one told to pause, which slows all of a dependency's calls
	passing tier = "passing" // one of many keys that evict each other
)

type weighted[T any] []struct {
	value  T
	weight int
}

func (w weighted[T]) draw(rng *rand.Rand) T {
	total := 0
	for _, choice := range w {
		total += choice.weight
	}
	i := 0
	for n := rng.IntN(total); n >= w[i].weight; i++ {
		n -= w[i].weight
	}
	return w[i].value
}

var (
	faults = weighted[fault]{
		{answers, 720}, {streams, 120}, {dawdles, 30}, {declines, 20}, {fails, 25}, {failsEarly, 10},
		{throttles, 10}, {pauses, 10}, {aborts, 10}, {resets, 4}, {breaksBody, 10}, {breaksStream, 8},
		{overloadEvent, 8}, {stalls, 5}, {stallsBody, 5}, {goesAway, 5},
	}
	habits = weighted[habit]{
		{reads, 73}, {closesTwice, 5}, {closesUnread, 2}, {closesMidRead, 1}, {neverCloses, 2}, {abandons, 1},
		{drops, 1}, {cancelsFirst, 1}, {cancelsSoon, 2}, {cancelsDial, 1}, {cancelsConnected, 1},
		{cancelsWritten, 1}, {cancelsAnswered, 1}, {cancelsBackoff, 3}, {cancelsBody, 1}, {hurries, 2}, {timesOut, 2},
	}
	shapes     = weighted[shape]{{get, 45}, {unsafePost, 28}, {keyedPost, 20}, {largePost, 2}, {streamedPut, 5}}
	tiers      = weighted[tier]{{roomy, 58}, {strict, 20}, {cramped, 10}, {brittle, 7}, {passing, 5}}
	protocols  = weighted[protocol]{{http1, 50}, {http2Plain, 40}, {http2TLS, 10}}
	modes      = weighted[transport.Mode]{{transport.Protect, 55}, {transport.FailFast, 15}, {transport.Batch, 15}, {transport.Observe, 15}}
	priorities = weighted[adaptive.Priority]{{adaptive.Default, 8}, {adaptive.High, 1}, {adaptive.Low, 1}}
)

// A plan is all that is decided about one call. The caller and the server each work it out from
// the seed and the call's number.
type plan struct {
	id       int
	protocol protocol
	tier     tier
	mode     transport.Mode
	priority adaptive.Priority
	shape    shape
	habit    habit
	fault    fault
	faulty   int           // how many of its arrivals meet the fault; later ones are answered
	moment   time.Duration // when a caller with a timer acts
	blames   bool          // it cancels with another call's refusal as the cause, as errgroup does
}

func planFor(id int) plan {
	rng := rand.New(rand.NewPCG(*seed, uint64(id)))
	p := plan{
		id:       id,
		protocol: protocols.draw(rng),
		tier:     tiers.draw(rng),
		mode:     modes.draw(rng),
		priority: priorities.draw(rng),
		shape:    shapes.draw(rng),
		habit:    habits.draw(rng),
		fault:    faults.draw(rng),
		faulty:   1 + rng.IntN(3),
		moment:   time.Microsecond << rng.IntN(15),
		blames:   rng.IntN(2) == 0,
	}
	if p.fault == pauses {
		p.tier = metered
	}
	return p
}

// largeUpload is more than an HTTP/2 server takes in one frame, or an HTTP/1 server in one read.
const largeUpload = 100 << 10

// filler has a period of 251, so that a piece that is lost, repeated or another call's shows.
var filler = func() []byte {
	b := make([]byte, 128<<10)
	for i := range b {
		b[i] = byte(i % 251)
	}
	return b
}()

func (p plan) upload() []byte {
	switch from := filler[p.id%251:]; p.shape {
	case get:
		return nil
	case largePost:
		return from[:largeUpload]
	default:
		return from[:1+p.id%500]
	}
}

func (p plan) download() []byte { return filler[p.id%241:][:2+p.id%6000] }
