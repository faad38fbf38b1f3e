package adaptive

import (
	"math"
	"testing"
	"time"

	"github.com/weir/weir/internal/clock"
)

// These tests hold each rule of the model to its purpose. A row changes one thing about a model or
// the window that it meets, and says what must follow.

const milli = time.Millisecond

var epoch = clock.At(time.Unix(1_800_000_000, 0))

func levelOf(latency time.Duration, calls float64) level {
	log := math.Log(latency.Seconds())
	return level{log: log, median: log, tail: log, variance: 0.01, calls: calls}
}

// full is a window of 100 answers at the given load, in which callers waited.
func full(load float64, latency time.Duration) sample {
	return sample{
		latency: levelOf(latency, 100), drops: tally{calls: 100}, load: load, out: load, peak: int(load), blocked: true,
		answers: 100, took: seconds(100 * latency.Seconds() / load), hold: latency,
	}
}

// calm is a model that has long seen 10 calls in flight, answered in 40 ms.
func calm() model {
	return model{
		limits: Limits{Initial: 20, Min: 1, Max: 10_000}, limit: 40, follower: follower{peak: 20, load: 10, out: 10},
		normal: normal{latency: levelOf(40*milli, 1000), drops: tally{calls: 1000}, proven: true, hold: 0.04, pulse: pulse{64, 80, 1}},
	}
}

func steeringAt(limit float64) model {
	m := calm()
	m.steer(limit, ReasonHeadroom)
	m.last, m.fallback = full(limit, 43*milli), limit
	return m
}

func dropping(share, load float64) tally { return tally{100 * share, 100, 100 * share * load} }

type (
	change      func(*model, *sample)
	expectation func(model) bool
	rule        struct {
		name   string
		change change
		want   expectation
	}
)

func checkRules(t *testing.T, m model, s sample, rules []rule) {
	t.Helper()
	for _, r := range rules {
		m, s := m, s
		if r.change != nil {
			r.change(&m, &s)
		}
		if m = m.next(epoch, s); !r.want(m) {
			t.Errorf("%s: phase %d, limit %.2f (%s), baseline %v", r.name, m.phase, m.limit, m.reason, m.normal.latency.duration())
		}
	}
}

func both(a, b change) change { return func(m *model, s *sample) { a(m, s); b(m, s) } }

func meets(s sample) change { return func(_ *model, to *sample) { *to = s } }

func in(p phase) expectation { return func(m model) bool { return m.phase == p } }

func limitIn(p phase, lo, hi float64) expectation {
	return func(m model) bool { return m.phase == p && m.limit >= lo && m.limit <= hi }
}

func baselineIn(lo, hi time.Duration) expectation {
	return func(m model) bool { return m.normal.latency.duration() >= lo && m.normal.latency.duration() <= hi }
}

func TestRulesOfFollowing(t *testing.T) {
	queue := full(20, 120*milli)
	queue.pulse, queue.thinned = pulse{0, 100, 1}, true
	rare := func(m *model, s *sample) { m.normal.pulse, s.thinned = pulse{6, 6, 60}, false }
	rose := func(from time.Duration) change {
		return both(rare, func(m *model, _ *sample) { m.follower.rises, m.follower.steady = 1, levelOf(from, 100) })
	}
	nobodyWaits := func(_ *model, s *sample) { s.blocked = false }
	excused := func(out float64) change {
		return func(m *model, s *sample) { m.follower.out, m.follower.excused, s.out = 20, 10, out }
	}
	drops := func(d tally) change { return func(_ *model, s *sample) { *s = full(20, 40*milli); s.drops = d } }
	checkRules(t, calm(), queue, []rule{
		{"a queue starts a probe", nil, in(probing)},
		{"slow calls beside the usual ones do not", func(_ *model, s *sample) { s.pulse.answers = 64 }, func(m model) bool {
			return m.phase == following && !m.follower.wary && m.follower.load == 20 && m.normal.latency.tail > math.Log(0.1)
		}},
		{"a surge of usual calls does", func(_ *model, s *sample) { s.pulse = pulse{300, 400, 1} }, in(probing)},
		{"so does a slow window with no usual rate to go by", func(m *model, s *sample) { m.normal.pulse, s.thinned = pulse{5, 5, 60}, false }, in(probing)},
		{"usual calls too rare to be missed are given time", rare, in(following)},
		{"unless latency keeps rising", rose(80 * milli), in(probing)},
		{"which a level window ends", rose(119 * milli), in(following)},
		{"and a faster one", rose(200 * milli), in(following)},
		{"and a usual answer", both(rose(80*milli), func(_ *model, s *sample) { s.pulse.answers = 1 }), in(following)},
		{"calls that waited in our own line are not missed", func(_ *model, s *sample) { s.thinned, s.lag = false, time.Second }, in(following)},
		{"but not if none did", func(_ *model, s *sample) { s.thinned = false }, in(probing)},
		{"twice the load at the same latency is no queue", func(m *model, _ *sample) { m.follower.last = full(10, 120*milli).point() }, in(following)},
		{"at twice the latency it is", func(m *model, _ *sample) { m.follower.last = full(10, 60*milli).point() }, in(probing)},

		{"the other kind is normal once the usual calls stop", func(_ *model, s *sample) { s.foreign, s.pulse.calls = true, 16 }, baselineIn(120*milli, 120*milli)},
		{"but not while they are still made", func(_ *model, s *sample) { s.foreign = true }, in(probing)},
		{"the old tail is normal once it is all that is left", func(m *model, s *sample) {
			m.normal.latency.tail, s.blocked, s.load = s.latency.log, false, 12
		}, baselineIn(120*milli, 120*milli)},
		{"so are calls that were out all along", excused(20), baselineIn(120*milli, 120*milli)},
		{"but not if more are out", excused(40), in(probing)},
		{"a few more are watched", both(excused(30), nobodyWaits), limitIn(following, 40, 40)},
		{"a small pile is not cut", both(nobodyWaits, func(m *model, s *sample) { m.follower.load, s.load = 2, 8 }), in(following)},
		{"slowness must be steady to become normal", func(m *model, s *sample) {
			m.follower.steady, s.latency, s.blocked = levelOf(80*milli, 450), levelOf(60*milli, 100), false
		}, baselineIn(40*milli, 40*milli)},

		{"drops start a probe", drops(dropping(0.2, 20)), in(probing)},
		{"a handful do not", drops(dropping(0.05, 20)), in(following)},
		{"nor does a small share", drops(tally{10, 1000, 200}), in(following)},
		{"drops that have stopped are no longer normal", both(drops(tally{calls: 100}), func(m *model, _ *sample) {
			m.normal.drops, m.recent = tally{100, 1000, 2000}, tally{calls: 300}
		}), func(m model) bool { return m.normal.drops.drops == 0 }},
		{"a proven baseline stays so", both(drops(tally{calls: 100}), func(m *model, _ *sample) { m.normal.latency.calls = 24 }), func(m model) bool { return m.normal.proven }},
		{"a limit that is little used does not rise", func(m *model, s *sample) {
			*s = full(5, 40*milli)
			m.follower.peak, s.blocked = 100, false
		}, limitIn(following, 40, 40)},
		{"the limit is kept for after an outage", nil, func(m model) bool { return m.calmLimit == 40 && m.relieved().limit == 40 }},
		{"the first window is the baseline", func(m *model, _ *sample) { m.normal = normal{} }, func(m model) bool { return m.phase == following && m.normal.hold > 0.1 }},
		{"a window that shows nothing moves nothing", func(_ *model, s *sample) { *s = sample{load: 1, peak: 1} }, func(m model) bool { return m.follower.load == 10 }},
		{"an outage lasts while there are no answers", func(m *model, s *sample) {
			m.down, s.latency, s.drops = true, level{}, dropping(0.5, 20)
		}, func(m model) bool { return m.down }},
		{"and ends with them", func(m *model, _ *sample) { m.down = true }, func(m model) bool { return !m.down }},
		{"drops alone are no outage", func(_ *model, s *sample) { s.latency, s.drops = level{}, dropping(0.5, 20) }, func(m model) bool { return !m.down }},
	})
}

// probeFrom is m in a probe that began with origin, at half of its load.
func probeFrom(m model, origin sample, why Reason) model {
	m.investigate(origin, origin.load/2, why)
	return m
}

func TestRulesOfProbingLatency(t *testing.T) {
	flat := func(m *model, _ *sample) { m.probe.begun, m.probe.flat = true, 1 }
	routine := func(m *model, _ *sample) { *m = steeringAt(40); m.steerer.summit = 40; *m = m.recheck() }
	young := func(load float64) change {
		return func(m *model, _ *sample) { m.normal.proven, m.normal.load = false, load }
	}
	checkRules(t, probeFrom(calm(), full(40, 120*milli), ReasonLatency), full(20, 40*milli), []rule{
		{"a normal window finds the capacity", nil, limitIn(steering, 21, 21)},
		{"refusals are not normal", func(_ *model, s *sample) { s.drops = dropping(0.2, 20) }, in(probing)},
		{"a slow window halves the load", meets(full(20, 80*milli)), limitIn(probing, 10, 10)},
		{"and is a capacity to resume at after an outage", meets(full(20, 80*milli)), func(m model) bool { return m.fallback == 10 }},
		{"a young baseline is not taken on trust", young(0), in(probing)},
		{"unless it came from a far heavier load", young(40), in(steering)},
		{"or from calls that came one at a time", young(1), in(steering)},
		{"a window that is no better is not enough", meets(full(20, 120*milli)), limitIn(probing, 20, 20)},
		{"two are, and demand is followed again", both(meets(full(20, 120*milli)), flat), func(m model) bool {
			return m.phase == following && m.limit == 40 && m.follower.wary && m.normal.latency.calls == 200
		}},
		{"unless the load was hardly lighter", both(meets(full(35, 120*milli)), flat), limitIn(probing, 12, 12)},
		{"which also holds for a young baseline", func(m *model, _ *sample) {
			m.normal.proven, m.probe.heavier, m.probe.flat = false, full(22, 40*milli), 1
		}, limitIn(probing, 12, 12)},
		{"the worst window shows that the queue was ours", func(_ *model, s *sample) {
			*s = full(20, 200*milli)
		}, func(m model) bool { return m.probe.worst.duration() == 200*milli }},
		{"a floor is pooled with the window before it", func(m *model, s *sample) {
			m.probe.heavier, m.probe.flat, *s = full(20, 62*milli), 1, full(5, 60*milli)
		}, func(m model) bool { return m.normal.latency.calls == 200 && m.phase == steering }},
		{"a floor that chance explains only moves the baseline", func(m *model, s *sample) {
			m.normal.latency.variance, m.probe.heavier, m.probe.flat, *s = 0.6, full(20, 33*milli), 1, full(5, 33*milli)
			m.probe.begun = true
		}, baselineIn(37*milli, 39*milli)},
		{"no deeper once throughput has fallen far", func(m *model, s *sample) {
			m.hint, *s = hint{point: full(400, 200*milli).point()}, full(20, 60*milli)
		}, in(steering)},
		{"but deeper while latency has not", func(m *model, s *sample) {
			m.hint, *s = hint{point: full(400, 100*milli).point()}, full(20, 60*milli)
		}, in(probing)},
		{"or throughput is much the same", func(m *model, s *sample) {
			m.hint, *s = hint{point: full(100, 200*milli).point()}, full(20, 60*milli)
		}, in(probing)},
		{"a routine probe that confirms goes back", routine, func(m model) bool {
			return m.phase == steering && m.limit == 40 && m.steerer.summit == 40 && m.schedule.cost > 0
		}},
		{"even if it began from a little above the baseline", both(routine, meets(full(24, 43*milli))), limitIn(steering, 40, 40)},
		{"and it adds to the baseline", both(routine, meets(full(24, 43*milli))), baselineIn(40100*time.Microsecond, 41*milli)},
		{"unless a heavier step was slow", both(routine, func(m *model, _ *sample) {
			m.probe.begun, m.probe.heavier = true, full(24, 80*milli)
		}), func(m model) bool { return m.reason == ReasonHeadroom && m.limit > 35 }},
		{"or refused", both(routine, func(m *model, _ *sample) {
			m.probe.begun, m.probe.heavier.drops = true, dropping(0.3, 24)
		}), func(m model) bool { return m.reason == ReasonHeadroom }},
		{"a probe that beats the baseline at once goes deeper", both(routine, func(m *model, s *sample) {
			m.probe.heavier, *s = full(40, 30*milli), full(20, 30*milli)
		}), in(probing)},
		{"a young baseline that is borne out is proven, from wherever the probe began", func(m *model, _ *sample) {
			m.normal.proven, m.normal.load, m.probe.origin = false, 40, full(40, 39*milli)
		}, func(m model) bool { return m.phase == steering && m.normal.proven }},
		{"latency that no load changed is pooled from the start", func(m *model, s *sample) {
			m.probe.heavier, m.probe.flat, *s = full(20, 120*milli), 1, full(5, 120*milli)
			m.probe.origin.latency.calls = 500
		}, func(m model) bool { return m.normal.latency.calls == 600 }},
		{"a limit that was innocent has not sunk", func(m *model, s *sample) {
			*m, *s = steeringAt(40), full(20, 120*milli)
			m.steerer.summit = 60
			m.investigate(full(40, 120*milli), 20, ReasonProbe)
			flat(m, s)
		}, func(m model) bool { return m.phase == steering && m.steerer.summit == 0 }},
	})
}

func TestRulesOfProbingDrops(t *testing.T) {
	origin := full(40, 40*milli)
	origin.drops = dropping(0.3, 30)
	m := probeFrom(calm(), origin, ReasonOverload)
	checkRules(t, m, full(20, 40*milli), []rule{
		{"no drops find the cap", nil, func(m model) bool { return limitIn(steering, 21, 21)(m) && m.steerer.capped }},
		{"whatever the latency", meets(full(20, 80*milli)), func(m model) bool { return m.phase == steering && baselineIn(40*milli, 40*milli)(m) }},
		{"and whatever it was thought to be", meets(full(20, 10*milli)), in(steering)},
		{"which leaves the baseline proven", nil, func(m model) bool { return m.normal.proven }},
		{"those that are left are normal", func(m *model, s *sample) {
			m.normal.drops, s.drops = tally{20, 1000, 400}, dropping(0.03, 20)
		}, func(m model) bool { return m.normal.drops == dropping(0.03, 20) }},
		{"as many as at the start prove nothing", func(m *model, s *sample) {
			m.normal.drops, s.drops = tally{200, 1000, 4000}, dropping(0.25, 20)
		}, in(probing)},
		{"far fewer go a step below what was accepted", func(_ *model, s *sample) { s.drops = dropping(0.05, 20) }, limitIn(probing, 18, 18.1)},
		{"a floor far below the start is a cap too", func(m *model, s *sample) {
			s.drops = dropping(0.05, 20)
			m.probe.heavier, m.probe.flat = *s, 1
		}, in(steering)},
	})
	if m.cohort() < expectedDrops*3 || probeFrom(calm(), full(40, 120*milli), ReasonLatency).probe.size != smallCohort {
		t.Error("a probe's window does not fit what it looks for")
	}
	origin.drops = dropping(0.04, 30)
	if m := probeFrom(calm(), origin, ReasonOverload); m.cohort() != 200 {
		t.Errorf("%d calls to expect 8 drops at 4%%", m.cohort())
	}
}

func TestRulesOfSteering(t *testing.T) {
	latency := func(d time.Duration) change { return meets(full(40, d)) }
	roomy := func(n int) change { return func(m *model, _ *sample) { m.steerer.roomy = n } }
	heavy := func(n int) change { return func(m *model, _ *sample) { m.steerer.heavy = n } }
	capped := func(m *model, _ *sample) { m.steerer.capped = true }
	refused := func(_ *model, s *sample) { s.drops = dropping(0.1, 40) }
	hinted := func(m *model, s *sample) {
		m.hint, m.steerer.windows, *s = hint{point: full(160, 80*milli).point()}, 2, full(40, 44*milli)
	}
	checkRules(t, steeringAt(40), full(40, 40*milli), []rule{
		{"room adds a small step", nil, limitIn(steering, 41, 41.5)},
		{"then larger ones", roomy(boldWindows + 1), limitIn(steering, 44, 46)},
		{"which no routine probe interrupts", roomy(boldWindows + 1), func(m model) bool { return m.schedule.at.IsZero() }},
		{"room that nobody uses ends it", both(roomy(freeWindows), func(_ *model, s *sample) { s.blocked, s.peak = false, 10 }), in(following)},
		{"a small queue takes a small step off", both(roomy(4), latency(45*milli)), func(m model) bool { return limitIn(steering, 39, 39.9)(m) && m.steerer.roomy == 0 }},
		{"a long one goes at once", latency(60 * milli), limitIn(steering, 28, 33)},
		{"slow windows soon start a probe", both(heavy(heavyWindows-slowWeight), latency(60*milli)), in(probing)},
		{"small queues do in the end", both(heavy(heavyWindows-1), latency(45900*time.Microsecond)), in(probing)},
		{"and refusals", both(heavy(heavyWindows-1), refused), in(probing)},
		{"as do refusals far below the summit", both(refused, func(m *model, _ *sample) { m.steerer.summit = 80 }), in(probing)},
		{"behind a cap, latency has no say", both(capped, latency(60*milli)), limitIn(steering, 40.1, 42)},
		{"until it doubles", both(capped, latency(120*milli)), limitIn(steering, 20, 25)},
		{"recent windows are pooled only while alike", both(latency(60*milli), func(m *model, _ *sample) { m.steerer.recent = full(40, 40*milli).point() }),
			func(m model) bool { return m.steerer.recent.latency.duration() == 60*milli }},
		{"latency that wanders by itself is tolerated", both(latency(50*milli), func(m *model, _ *sample) { m.normal.wander = 0.3 }), limitIn(steering, 40, 42)},
		{"drops alone teach no latency", func(_ *model, s *sample) { s.latency, s.drops, s.hold = level{}, dropping(0.1, 40), time.Second },
			func(m model) bool { return m.normal.wander == 0 && m.normal.hold < 0.041 && m.limit > 35 }},
		{"a first answer after an outage is the baseline", func(m *model, _ *sample) { m.normal = normal{proven: true} }, baselineIn(40*milli, 40*milli)},
		{"a first window teaches no wander", func(m *model, _ *sample) { m.last = sample{load: 40} }, func(m model) bool { return m.normal.wander == 0 }},

		{"the stated latency cuts a load that has no queue", func(m *model, _ *sample) { m.normal.ceiling = 0.03 }, limitIn(steering, 28, 32)},
		{"unless it is met", func(m *model, _ *sample) { m.normal.ceiling = 0.05 }, limitIn(steering, 41, 42)},
		{"or no load meets it", func(m *model, _ *sample) { m.normal.ceiling, m.normal.floored = 0.03, true }, limitIn(steering, 41, 42)},

		{"throughput that was given up starts a climb", hinted, limitIn(climbing, 160, 160)},
		{"not if it was no greater", both(hinted, func(m *model, _ *sample) { m.hint.point = full(75, 80*milli).point() }), in(steering)},
		{"or cost no latency", both(hinted, func(m *model, _ *sample) { m.hint.point = full(160, 45*milli).point() }), in(steering)},
		{"after a climb, doubt tries one step down", both(both(heavy(heavyWindows), latency(60*milli)), func(m *model, _ *sample) { m.normal.stretched = true }), limitIn(climbing, 20, 20)},
	})
	m := steeringAt(40)
	m.normal.stretched, m.steerer.recent = true, full(40, 40*milli).point()
	if !limitIn(climbing, 20, 20)(m.recheck()) {
		t.Error("a routine probe undoes a climb")
	}
}

func TestRulesOfClimbing(t *testing.T) {
	m := steeringAt(40)
	m.hint = hint{point: full(160, 100*milli).point()}
	m.stepFrom(full(40, 40*milli).point(), climbStep)
	m.climb.windows = 1
	first := func(m *model, _ *sample) { m.climb.windows = 0 }
	stretched := func(m *model, _ *sample) { m.normal.stretched = true }
	down := func(latency time.Duration) change {
		return func(m *model, s *sample) {
			m.normal.stretched, m.climb.step, m.limit, *s = true, 1.0/climbStep, 20, full(20, latency)
		}
	}
	back := limitIn(steering, 40, 40)
	checkRules(t, m, full(80, 60*milli), []rule{
		{"a step that pays is followed by another", nil, func(m model) bool { return limitIn(climbing, 160, 160)(m) && m.normal.stretched }},
		{"but not on its first window", first, limitIn(climbing, 80, 80)},
		{"which is judged at the load that it reached", both(first, func(_ *model, s *sample) { s.load = 45 }), limitIn(climbing, 80, 80)},
		{"and the later ones together", func(m *model, _ *sample) { m.climb.trial = full(80, 110*milli).point() }, back},
		{"a step that does not pay ends it", meets(full(80, 80*milli)), func(m model) bool { return back(m) && m.hint.tries == 1 }},
		{"and the third forgets the hint", both(meets(full(80, 80*milli)), func(m *model, _ *sample) { m.hint.tries = climbTries - 1 }), func(m model) bool { return m.hint == hint{} }},
		{"so do refusals", func(_ *model, s *sample) { s.drops = dropping(0.1, 80) }, back},
		{"and silence", func(m *model, s *sample) {
			m.normal.drops, s.latency, s.drops = dropping(0.5, 80), level{}, dropping(0.1, 80)
		}, back},
		{"a gain that cost no latency came from other clients", both(meets(full(80, 44*milli)), func(m *model, _ *sample) { m.hint.point = full(160, 50*milli).point() }), back},
		{"as did one that cost far less than at the hint", func(m *model, _ *sample) { m.hint.point = full(160, 300*milli).point() }, back},
		{"which no longer matters once a step has paid", both(meets(full(80, 44*milli)), stretched), limitIn(climbing, 160, 160)},
		{"the last step that paid is the baseline", both(stretched, func(m *model, s *sample) {
			m.climb.anchor, *s = full(40, 60*milli).point(), full(80, 118*milli)
		}), func(m model) bool { return baselineIn(60*milli, 60*milli)(m) && m.hint == hint{} }},
		{"a hard limit gets a shorter step", both(meets(full(80, 100*milli)), stretched), limitIn(climbing, 57, 57)},
		{"so does the stated latency", func(m *model, _ *sample) { m.normal.ceiling = 0.065 }, limitIn(climbing, 57, 57)},
		{"down to a least step", func(m *model, _ *sample) { m.normal.ceiling, m.climb.step = 0.065, 1.2 }, back},
		{"a step down that loses nothing is kept", down(20 * milli), limitIn(steering, 20, 20)},
		{"but not on its first window", both(down(20*milli), first), limitIn(climbing, 20, 20)},
		{"one that loses throughput turns to climb again", down(30 * milli), limitIn(climbing, 80, 80)},
	})
	if m.limit, m.last = 2, full(2, 40*milli); m.cohort() < minCohort {
		t.Errorf("a step is judged on %d calls", m.cohort())
	}
}

func TestOnlyStreamsOrAStatedLatencyLeaveAHint(t *testing.T) {
	for _, c := range []struct {
		streams bool
		ceiling float64
		want    bool
	}{{false, 0, false}, {true, 0, true}, {false, 1, true}} {
		m, s := calm(), full(40, 120*milli)
		m.normal.ceiling, s.streams = c.ceiling, c.streams
		if got := probeFrom(m, s, ReasonLatency).hint.latency.known(); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestTheWaitLimitAndTheCapacityFlagFollowThePhase(t *testing.T) {
	quiet, down, free := full(40, 120*milli), steeringAt(40), steeringAt(40)
	quiet.blocked, down.down, free.steerer.roomy = false, true, freeWindows
	for name, c := range map[string]struct {
		m          model
		wait       time.Duration
		atCapacity bool
	}{
		"following":                   {calm(), 0, false},
		"a probe that callers forced": {probeFrom(calm(), full(40, 120*milli), ReasonLatency), 40 * milli, false},
		"a probe of our own":          {probeFrom(calm(), quiet, ReasonLatency), probeWaits * 40 * milli, false},
		"a routine probe":             {steeringAt(40).recheck(), 40 * milli, true},
		"a probe after room":          {free.recheck(), 40 * milli, true},
		"steering":                    {steeringAt(40), 40 * milli, true},
		"an outage":                   {down, 40 * milli, false},
	} {
		if d := c.m.view(); d.Patience != c.wait || d.AtCapacity != c.atCapacity || (d.AgeAfter > 0) != (c.m.phase == following) {
			t.Errorf("%s: %+v", name, d)
		}
	}
}

func TestRulesOfEvidence(t *testing.T) {
	noisy, few := steeringAt(40), levelOf(40*milli, 12)
	noisy.normal.latency.variance, few.variance = 1, 0
	rebased, wandering := calm().normal, calm().normal
	wandering.wander = maxWander
	rebased.hold = 1
	rebased.rebase(levelOf(140*milli, 100))
	for rule, holds := range map[string]bool{
		"a few calls borrow the other level's spread": few.noise(levelOf(40*milli, 100)) > 0,
		"no drops among a few calls may be luck":      !tally{calls: 10}.farBelow(dropping(0.1, 20)),
		"noisy latency needs larger windows":          noisy.cohort() == 100,
		"a new baseline moves the hold with it":       math.Abs(rebased.hold-1.1) < 1e-9,
		"an unknown level is apart from none":         !rebased.apart(level{}, few) && !rebased.apart(few, level{}),
		"a rise within the wander is not one":         !wandering.read(full(40, 50*milli)).raised,
		"a window with no latency shows no queue":     calm().normal.read(sample{load: 40}).queued == 0 && normal{}.read(full(40, milli)).queued == 0,
		"one call cannot queue behind itself":         !calm().normal.read(full(0.3, 120*milli)).doubled,
		"a window with no drops accepted its load":    full(40, milli).accepted() == 40,
	} {
		if !holds {
			t.Error(rule)
		}
	}
}
