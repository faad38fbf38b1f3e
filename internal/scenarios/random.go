package scenarios

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"
)

// maxCalls bounds the expected calls of a random case, and so the time it takes to play.
const maxCalls = 40_000

// Random returns the cases numbered from first on, n of them. The number alone fixes a case: even
// ones are healthy and odd ones overloaded.
//
// All times in a case are multiples of its mean latency, so that a client which is told the
// capacity meets the target at any scale.
func Random(first uint64, n int) []Case {
	cases := make([]Case, n)
	for i := range cases {
		number := first + uint64(i)
		d := dice{rand.New(rand.NewPCG(number, 3))}
		if number%2 == 0 {
			cases[i] = Case{fmt.Sprintf("random-healthy-%d", number), healthy, d.healthy()}
		} else {
			cases[i] = Case{fmt.Sprintf("random-overload-%d", number), overloaded, d.overloaded()}
		}
	}
	return cases
}

type dice struct{ *rand.Rand }

// between is uniform on a log scale, so that each order of magnitude is as likely as the next.
func (d dice) between(lo, hi float64) float64 { return lo * math.Pow(hi/lo, d.Float64()) }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

// base draws all but the phases and the replicas.
func (d dice) base() scenario {
	w := work{Median: times(ms, d.between(3, 60_000)), Sigma: 0.1 + 0.8*d.Float64()}
	if d.oneIn(3) {
		w.SlowShare, w.SlowMedian = d.between(0.03, 0.5), times(w.Median, d.between(3, 30))
	}
	slowest := times(max(w.Median, w.SlowMedian), math.Exp(3*w.Sigma))
	return scenario{
		Work: w, Slack: max(3*w.Mean(), w.SlowMedian), Deadline: max(40*w.Mean(), 2*slowest),
		Cancels: d.oneIn(2), Stream: w.Median > sec && d.oneIn(3),
	}
}

func (d dice) replicas(most int) int {
	if d.oneIn(3) {
		return int(d.between(2, float64(max(2, most))))
	}
	return 1
}

func (d dice) healthy() scenario {
	sc := d.base()
	mean := sc.Work.Mean()
	inFlight := min(d.between(0.1, 400), 5000*mean.Seconds())
	rate := inFlight / mean.Seconds()
	var s server
	if d.oneIn(2) {
		s.Slots = int(2*inFlight) + 8 // a limit that is there, but not reached
	}
	calls := min(max(3000, 400*inFlight), maxCalls)
	sc.Replicas = d.replicas(40)
	sc.Phases = []phase{{For: times(sec, calls/rate), Rate: rate, Server: s}}
	return sc
}

func (d dice) overloaded() scenario {
	sc := d.base()
	mean := sc.Work.Mean()
	slots, load := int(d.between(4, 64)), d.between(1.3, 3)
	capacity := float64(slots) / mean.Seconds()
	s := server{Slots: slots}
	if d.oneIn(4) {
		s = server{Knee: slots, Thrash: 1 + 0.4*d.Float64()}
	}
	sc.Replicas = d.replicas(slots / 2)
	const calm = 50 // mean latencies at half load, before the overload
	if !d.oneIn(4) {
		sc.Phases = []phase{{For: calm * mean, Rate: capacity / 2, Server: s}}
	}
	length := min(1000, (maxCalls/float64(slots)-calm/2)/load)
	sc.Phases = append(sc.Phases, phase{For: times(mean, length), Rate: load * capacity, Server: s})
	return sc
}

func times(d time.Duration, x float64) time.Duration { return time.Duration(float64(d) * x) }
