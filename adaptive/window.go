package adaptive

import (
	"math"
	"slices"
	"time"

	"github.com/weir/weir/internal/clock"
)

// A window follows a cohort: the first calls admitted under one limit. A window of completed calls
// would see the fast ones first, and blame them on the wrong limit.
type window struct {
	// Of any calls, while it was open.
	drops          tally
	clean          float64 // calls admitted since the last drop
	out            int     // sum of the calls counted, excused or waiting, at each admission
	uncounted      int     // the excused calls in out
	answers, usual int
	flowing        int
	later          int // answers to calls admitted after the cohort, while some of it was running
	peak           int
	allowed        time.Duration

	opened   clock.Instant
	loads    int           // sum of the in-flight counts at the cohort's admissions
	wanted   int           // samples; fewer than size if some calls are likely to be ignored
	size     int           // of the cohort
	first    uint64        // the first call of the cohort
	due      clock.Instant // when it is next worth trying to close
	calls    []member
	excluded float32 // the most seconds that a call has run without their counting as latency
	blocked  bool

	// Counts of the cohort's calls.
	running, ignored, failed int
	timeouts                 int // the failures that were slow
}

// member is a call of a cohort, in 8 bytes so that an idle dependency stays small.
type member struct {
	start   float32 // seconds since the window opened
	latency float32 // seconds, or one of the states below
}

const (
	running  = -1
	unusable = -2
)

// A sample is what a closed window showed.
type sample struct {
	latency  level
	drops    tally
	load     float64 // mean in-flight count at admission
	out      float64 // mean number of calls that were out or waiting while it was open
	excused  float64 // of those
	peak     int
	flowing  int     // the most streams that were yielding output at once
	blocked  bool    // someone had to wait
	failed   bool    // hardly any call was answered: most were dropped, or as many timed out
	passed   bool    // its drops had stopped well before it closed
	answers  float64 // to any calls, while it was open
	pulse    pulse
	yield    yield         // since the window before closed
	streams  bool          // most of a call comes after its answer
	thinned  bool          // usual answers have lately become far fewer
	passable bool          // a usual answer has just overtaken most of the calls in flight
	foreign  bool          // its calls are of another kind than the usual
	lag      time.Duration // the longest wait in our own line, for which no usual answer is missed
	allowed  time.Duration // for a call, by the deadlines of those who waited; or 0
	took     time.Duration // from the first admission
	hold     time.Duration // mean time for which a call keeps its permit
}

// accepted is the load that the dependency took while it refused the rest.
func (s sample) accepted() float64 {
	if s.drops.drops == 0 {
		return s.load
	}
	return s.drops.load() * (1 - s.drops.share())
}

// reset starts a new window for the given number of samples. It follows more calls than that if
// the last one had calls that were ignored, but only until it has those samples.
func (w *window) reset(wanted int) {
	size := wanted
	if w.ignored > 0 {
		size = size * len(w.calls) / max(1, len(w.calls)-w.ignored)
	}
	*w = window{size: min(max(size, 1), maxCohort), wanted: wanted, calls: w.calls[:0]}
}

// shorten takes no more calls into a cohort that has n.
func (w *window) shorten(n int) { w.size = min(w.size, max(n, len(w.calls))) }

func (w *window) observe(now clock.Instant, e *Event, s sign) {
	switch e.Kind {
	case Blocked:
		w.blocked, w.allowed = true, e.allowed
	case Finished, Excused:
		w.finish(now, e, s)
	}
}

func (w *window) start(now clock.Instant, e *Event) {
	if len(w.calls) == 0 {
		w.first, w.opened, w.due = e.Call, now, now.Add(minWindow)
		w.answers, w.usual = 0, 0
	}
	w.drops.calls++
	w.clean++
	w.out += e.InFlight + e.uncounted + e.Queued
	w.uncounted += e.uncounted
	if e.InFlight > w.peak {
		w.peak = e.InFlight
	}
	if len(w.calls) < w.size {
		w.calls = append(w.calls, member{w.age(now), running})
		w.running++
		w.loads += e.InFlight
	}
}

func (w *window) finish(now clock.Instant, e *Event, s sign) {
	if s == usualAnswer {
		w.usual++
	}
	if e.Outcome == Answered {
		w.answers, w.flowing = w.answers+1, max(w.flowing, e.flowing)
	}
	if len(w.calls) == 0 || e.Call < w.first {
		return
	}
	if e.Outcome == Overloaded && s != lateFailure {
		w.drops.drops, w.clean = w.drops.drops+1, 0
		w.drops.loads += float64(e.InFlight)
	}
	i := e.Call - w.first
	if i >= uint64(len(w.calls)) {
		if e.Outcome == Answered && w.running > 0 {
			if w.later++; w.later == laterCohorts*w.size {
				w.due = w.opened.Add(minWindow)
			}
		}
		return
	}
	if m := &w.calls[i]; m.latency == running {
		if w.running--; w.running == 0 {
			w.due = w.opened.Add(minWindow)
		}
		m.latency = unusable
		switch e.Outcome {
		case Answered:
			m.latency = float32(e.Latency) * 1e-9
			w.excluded = max(w.excluded, w.age(now)-m.start-m.latency)
		case Ignored:
			w.ignored++
			if e.Kind != Excused {
				w.excluded = max(w.excluded, w.age(now)-m.start)
			}
		case Overloaded:
			w.failed++
			if e.Latency >= slowFailure {
				w.timeouts++
			}
		}
		if len(w.calls)-w.running-w.ignored >= w.wanted {
			w.size = len(w.calls)
		}
	}
}

func (w *window) pulse(now clock.Instant) pulse {
	return pulse{float64(w.usual), w.drops.calls, now.Sub(w.opened).Seconds()}
}

func (w *window) age(now clock.Instant) float32 { return float32(now.Sub(w.opened)) * 1e-9 }

// over reports whether there is no call left that is worth waiting for.
func (w *window) over() bool { return w.running == 0 || w.later >= laterCohorts*w.size }

// ripe is a cheap test of whether close might succeed.
func (w *window) ripe(now clock.Instant) bool {
	if len(w.calls) < w.size {
		// Timeouts are too slow in coming to wait for a whole cohort of them.
		return w.timeouts >= minTimeouts && w.failed == len(w.calls)
	}
	return (w.over() || 2*w.running <= w.size) && !now.Before(w.due)
}

// close returns the window's sample if no call still running could join the faster half.
// Stragglers count at their age, but not if the sample is to be the first baseline: they may be polls.
func (w *window) close(now clock.Instant, e *Event, minAge time.Duration, first bool) (sample, bool) {
	var buffer [maxCohort]float32
	latencies, youngest := buffer[:0], float32(math.Inf(1))
	age := w.age(now)
	for _, m := range w.calls {
		switch {
		case m.latency == unusable:
		case m.latency == running && first && w.over():
			w.ignored++
		case m.latency == running:
			youngest = age - m.start - w.excluded // its latency will be at least this
			latencies = append(latencies, age-m.start)
		default:
			latencies = append(latencies, m.latency)
		}
	}
	slices.Sort(latencies)
	if median := len(latencies) / 2; !w.over() && youngest <= max(latencies[median], float32(minAge.Seconds())) {
		w.due = now.Add(max(time.Duration(latencies[median]*1e9), minAge) / closeLooks)
		return sample{}, false
	}
	load := float64(w.loads) / float64(len(w.calls))
	return sample{
		latency: measure(latencies),
		drops:   w.drops,
		answers: float64(w.answers),
		pulse:   w.pulse(now),
		load:    load,
		out:     float64(w.out) / w.drops.calls,
		excused: float64(w.uncounted) / w.drops.calls,
		peak:    w.peak,
		blocked: w.blocked || e.Queued > 0,
		failed:  len(latencies) == 0 && w.failed >= min(minAnswers, len(w.calls)/2+1) || len(latencies) < minAnswers && w.timeouts >= max(minTimeouts, len(latencies)),
		passed:  w.drops.drops*w.clean > minDrops*(w.drops.calls-w.clean),
		took:    now.Sub(w.opened),
		hold:    e.MeanHold,
		lag:     e.lag,
	}, true
}
