package breaker

import (
	"math"
	"math/rand/v2"
	"time"
)

// forever is over 18 years, and leaves room to double and add without overflow.
const forever = time.Duration(math.MaxInt64 / 16)

// The numbers of Config.Eager.
const (
	pausesPerOutage = 25                    // the outage so far is at least this many pauses long
	overdueRatio    = 2                     // of the time that probes take to fail
	leastOverdue    = 20 * time.Millisecond // as any failure may take this long
	overdueGrowth   = 1.25                  // with each probe in a row that is overdue
)

// recovery times the probes, from when a breaker opens until it closes. Each round of probes that
// fails or goes unanswered makes the pause before the next one longer.
type recovery struct {
	cfg  *Config
	held bool // by Trip

	pause time.Duration // between probes, before jitter
	next  time.Duration // when the open period ends, or the probes that are out make way for others

	began   time.Duration // the outage
	latest  time.Duration // when the last probe left
	overdue time.Duration // the age at which a probe is unlike those that failed; 0 until one has

	out    map[uint64]func(error) // by call number, the probes that the machine is waiting for
	probes Counts
}

func newRecovery(cfg *Config, began time.Duration) *recovery {
	r := &recovery{cfg: cfg, began: began, latest: began, out: map[uint64]func(error){}}
	r.pause = r.shortest()
	return r
}

func (r *recovery) shortest() time.Duration { return min(r.cfg.MinOpen, forever) }

// open starts an open period of length d, and returns d.
func (r *recovery) open(d, now time.Duration) time.Duration {
	clear(r.out)
	r.next = now + max(d, 2) // the machine stays open through its one nanosecond
	return d
}

// due is when the next probe may go.
func (r *recovery) due() time.Duration {
	if r.cfg.Eager && r.overdue > 0 && len(r.out) > 0 {
		return min(r.next, r.latest+r.overdue)
	}
	return r.next
}

// add notes a probe that the machine has let through.
func (r *recovery) add(c call, done func(error)) {
	r.out[c.seq], r.latest = done, c.start
	// Timing the next probe from this one's start keeps the pace the same whether a failure takes
	// a millisecond or a minute.
	r.next = c.start + jitter(r.longerPause())
}

// expire ends a round of probes that is overdue, if there is one.
func (r *recovery) expire() {
	if len(r.out) > 0 {
		r.withdraw()
		r.pause = r.longerPause()
		r.overdue = min(time.Duration(overdueGrowth*float64(r.overdue)), forever)
	}
}

// withdraw tells the machine to wait no longer for the probes that are out.
func (r *recovery) withdraw() {
	for _, done := range r.out {
		done(errWithdrawn)
	}
	clear(r.out)
}

// settle counts a probe's outcome. It returns how to tell the machine, if that is still waiting.
func (r *recovery) settle(c call, o Outcome, now time.Duration) (done func(error)) {
	if r.probes.add(o, 1); o.failed() {
		r.overdue = max(overdueRatio*min(now-c.start, forever), r.overdue/2, leastOverdue)
	}
	if o.failed() && len(r.out) > 0 { // or else this round has made the pause longer already
		r.pause = r.longerPause()
	}
	done = r.out[c.seq]
	delete(r.out, c.seq)
	return done
}

// retime brings the pause, and the wait that is running, within settings that have changed.
func (r *recovery) retime(now time.Duration) {
	longest := min(r.cfg.MaxOpen, forever)
	r.pause = min(max(r.pause, r.shortest()), longest)
	r.next = min(r.next, now+longest+longest/4+2)
}

// longerPause takes the last doubling in small steps: most outages are short, and every moment
// that the breaker stays open after one is more outage.
func (r *recovery) longerPause() time.Duration {
	pause := min(max(min(2*r.pause, r.cfg.MaxOpen/2), r.pause+r.pause/20), r.cfg.MaxOpen, forever)
	if r.cfg.Eager { // a probe that is slow to fail costs more, so its time counts too
		return min(pause, max(r.shortest(), (r.latest-r.began+r.overdue)/pausesPerOutage))
	}
	return pause
}

func jitter(d time.Duration) time.Duration { return d - d/4 + rand.N(d/2+1) }
