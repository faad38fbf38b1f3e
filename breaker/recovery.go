package breaker

import (
	"errors"
	"math"
	"math/rand/v2"
	"time"

	"github.com/sony/gobreaker/v2"
)

// forever is over 18 years, and leaves room to double and add without overflow.
const forever = time.Duration(math.MaxInt64 / 16)

var (
	errFailed    = errors.New("probe failed")
	errWithdrawn = errors.New("probe withdrawn")
)

// recovery is the life of a breaker from when it opens until it closes.
//
// gobreaker holds the open and half-open states and the probe slots. Its open time is fixed and it
// cannot be forced open, so each open period gets an instance of its own. A closed breaker has
// none, because gobreaker allocates for every call that it admits.
type recovery struct {
	cfg  *Config
	gate *gobreaker.TwoStepCircuitBreaker[struct{}]
	held bool // by Trip

	pause time.Duration // between probes, before jitter
	next  time.Duration // when the open period ends, or the probes that are out lose their slots

	out    map[uint64]func(error) // by call number, the probes that hold a slot
	passed int                    // successes since the last failure
	probes Counts
}

func newRecovery(cfg *Config) *recovery {
	return &recovery{cfg: cfg, pause: min(cfg.MinOpen, forever), out: map[uint64]func(error){}}
}

// open starts an open period of length d.
func (r *recovery) open(d time.Duration, w stopwatch) {
	r.gate = gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
		MaxRequests: uint32(r.cfg.Probes),
		Timeout:     max(d-1, 1), // gobreaker stays open through the last instant
		ReadyToTrip: func(gobreaker.Counts) bool { return true },
		IsExcluded:  func(err error) bool { return errors.Is(err, errWithdrawn) },
	})
	done, _ := r.gate.Allow() // a new instance is closed, so it cannot refuse
	done(errFailed)
	clear(r.out)
	r.passed = 0
	r.next = w.now() + max(d, 2) // read last, so that the gate is sure to be half-open by then
}

func (r *recovery) isOpen() bool { return r.held || r.gate.State() == gobreaker.StateOpen }

func (r *recovery) hasSlot() bool { return len(r.out)+r.passed < r.cfg.Probes }

// admit gives a call a probe slot, if there is one.
func (r *recovery) admit(c call) bool {
	done, err := r.gate.Allow()
	if err != nil {
		return false
	}
	r.out[c.seq] = done
	// Timing the next probe from this one's start keeps the pace the same whether a failure takes
	// a millisecond or a minute.
	r.next = c.start + jitter(r.longerPause())
	return true
}

// expire takes back the slots of overdue probes. gobreaker would wait for them for ever.
func (r *recovery) expire(now time.Duration) {
	if len(r.out) == 0 || now < r.next {
		return
	}
	for _, done := range r.out {
		done(errWithdrawn)
	}
	clear(r.out)
	r.pause = r.longerPause()
}

// settle records a probe's outcome. One that lost its slot counts all the same: it may be no more
// than a long answer from a healthy dependency.
func (r *recovery) settle(seq uint64, o Outcome) {
	r.probes.add(o, 1)
	result := errWithdrawn
	switch {
	case o == Success:
		result = nil
		r.passed++
	case o.failed():
		result = errFailed
		if len(r.out) > 0 { // or else this round of probes has been paid for already
			r.pause = r.longerPause()
		}
	}
	if done, ok := r.out[seq]; ok {
		delete(r.out, seq)
		done(result)
	}
}

// longerPause takes the last doubling in small steps: most outages are short, and every moment
// that the breaker stays open after one is more outage.
func (r *recovery) longerPause() time.Duration {
	return min(max(min(2*r.pause, r.cfg.MaxOpen/2), r.pause+r.pause/20), r.cfg.MaxOpen, forever)
}

func jitter(d time.Duration) time.Duration { return d - d/4 + rand.N(d/2+1) }
