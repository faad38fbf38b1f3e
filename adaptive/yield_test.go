package adaptive

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

// metered is a full window of streams that last a second and yield the given units in each.
func metered(load float64, latency time.Duration, rate float64) sample {
	s := full(load, latency)
	s.yield, s.hold, s.streams = yield{rate, 1}, time.Second, true
	return s
}

func TestAProbeOfStreamsEndsWhenNoQueueIsLeft(t *testing.T) {
	young := calm()
	young.normal.proven = false
	from := func(origin sample) change {
		return func(m *model, _ *sample) { *m = probeFrom(young, origin, ReasonLatency) }
	}
	checkRules(t, probeFrom(young, metered(40, 600*milli, 1000), ReasonLatency), metered(20, 100*milli, 1000), []rule{
		{"a queue has drained", nil, func(m model) bool {
			return limitIn(climbing, 40, 40)(m) && baselineIn(100*milli, 100*milli)(m) && m.normal.stretched && m.normal.proven
		}},
		{"but not if latency only fell with the load", meets(metered(20, 200*milli, 1000)), in(probing)},
		{"or was never much of the calls' time", func(_ *model, s *sample) { s.hold = 10 * time.Second }, in(probing)},
		{"or still is", func(_ *model, s *sample) { s.hold = 300 * milli }, in(probing)},
		{"or calls from before the cut are still out", func(_ *model, s *sample) { s.load, s.latency = 24, levelOf(50*milli, 100) }, in(probing)},
		{"a proven baseline is kept", func(m *model, _ *sample) { m.normal.proven = true }, in(probing)},
		{"and so is a stated latency", func(m *model, _ *sample) { m.normal.ceiling = 0.08 }, in(probing)},
		{"calls that report no output are probed further", func(_ *model, s *sample) { s.yield = yield{} }, in(probing)},
		{"output that falls starts a climb that is still in doubt", both(from(metered(40, 150*milli, 1300)), func(m *model, _ *sample) {
			m.normal.proven, m.normal.latency = true, levelOf(150*milli, 1000)
		}), func(m model) bool { return limitIn(climbing, 40, 40)(m) && !m.normal.stretched && !m.normal.proven }},
		{"but not at the baseline", both(from(metered(40, 60*milli, 1300)), meets(metered(20, 40*milli, 1000))), in(probing)},
	})
}

func TestAClimbOfStreamsGoesByTheirOutput(t *testing.T) {
	m := steeringAt(40)
	m.normal.stretched = true
	m.stepFrom(metered(40, 40*milli, 1000).point(), climbStep)
	m.climb.windows = 1
	first := func(m *model, _ *sample) { m.climb.windows = 0 }
	back := limitIn(steering, 40, 40)
	checkRules(t, m, metered(80, 100*milli, 1300), []rule{
		{"more output pays, though latency says otherwise", nil, limitIn(climbing, 160, 160)},
		{"the same output does not, whatever latency says", meets(metered(80, 45*milli, 1000)), back},
		{"and the last step that paid is proven", both(meets(metered(80, 45*milli, 1000)), func(m *model, _ *sample) { m.normal.proven = false }), func(m model) bool {
			return m.normal.proven
		}},
		{"a little less is no hard limit", meets(metered(80, 80*milli, 990)), back},
		{"the first window is not judged by it", both(first, meets(metered(80, 300*milli, 500))), limitIn(climbing, 80, 80)},
		{"but a long queue in it ends the climb", both(first, meets(metered(80, 600*milli, 1300))), func(m model) bool {
			return back(m) && !m.normal.stretched
		}},
		{"a short queue ends it at the calls that did not queue", meets(metered(80, 210*milli, 1300)), limitIn(steering, 56, 58)},
		{"or where it began, if nothing was gained", meets(metered(80, 210*milli, 1050)), back},
	})
	if m.last = metered(40, 40*milli, 1000); m.cohort() != 80 {
		t.Errorf("a step to 80 is metered over %d calls", m.cohort())
	}
	m.hint = hint{point: metered(100, 200*milli, 1200).point()}
	if !m.hint.beats(m.last.point()) {
		t.Error("a fifth more output is taken for chance")
	}
	if m.stepToHint(m.last.point()); m.limit != 100 {
		t.Errorf("the first step from 40 towards 100 is to %v", m.limit)
	}
}

func TestOutputIsMeteredFromTheFirstAdmissionAfterACut(t *testing.T) {
	b := benchOf(steeringAt(40))
	b.meter.read(b.now, 0)
	b.adopt(steeringAt(20))
	b.after(time.Second).see(1, Event{Kind: Started, Call: 1, output: 500})
	b.after(time.Second).see(1, Event{Kind: Started, Call: 2, output: 600})
	if got, want := b.meter.read(b.now, 600), (yield{100, 1}); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestTheFirstWindowOfStreamsIsSmall(t *testing.T) {
	for output, want := range []bool{false, true} {
		b, answer := fresh(), Event{Outcome: Answered, Latency: milli, output: uint64(output)}
		if got := b.play(1, answer).after(time.Second).play(smallCohort-1, answer).model.normal.latency.known(); got != want {
			t.Errorf("with an output of %d, a baseline after %d answers: %v", output, smallCohort, got)
		}
	}
}

func TestAHintTakesTheOutputOfCallsFromBeforeACut(t *testing.T) {
	m := probeFrom(calm(), metered(40, 600*milli, 500), ReasonLatency)
	m.remember(metered(m.limit+10, 100*milli, 1000))
	if h := m.hint; h.latency.duration() != 600*milli || h.yield.units != 1000 || h.load != 40 {
		t.Errorf("got %v, %v units and a load of %v", h.latency.duration(), h.yield.units, h.load)
	}
}

func TestAClimbOfStreamsIsBorneOutByTheirPace(t *testing.T) {
	h, from := hint{point: metered(160, 100*milli, 1600).point()}, metered(40, 40*milli, 1000).point()
	checkAll(t, map[string]bool{
		"each slows as it did towards the hint":   h.borneOut(from, metered(80, 40*milli, 1300).point()),
		"none slows, so the gain was others'":     !h.borneOut(from, metered(80, 80*milli, 2000).point()),
		"or each slows far less than it did then": !h.borneOut(from, metered(80, 80*milli, 1700).point()),
	})
}

func TestAClimbCrossesLevelOutputOnce(t *testing.T) {
	m := steeringAt(8)
	m.stepFrom(metered(8, 10*milli, 1000).point(), climbStep)
	m.climb.windows = 1
	level := metered(16, 20*milli, 950)
	level.answers, level.took = 16, time.Second // so a call takes a second
	allowed := func(d time.Duration) change { return func(_ *model, s *sample) { s.allowed = d } }
	back := limitIn(steering, 8, 8)
	checkRules(t, m, level, []rule{
		{"it goes on from the same anchor", nil, func(m model) bool { return limitIn(climbing, 32, 32)(m) && m.climb.anchor.load == 8 }},
		{"by a step that deadlines allow", allowed(1750 * milli), limitIn(climbing, 28, 28)},
		{"but not by a short one", allowed(1250 * milli), back},
		{"nor if output has fallen", func(_ *model, s *sample) { s.yield.units = 500 }, back},
		{"or nobody waits", func(_ *model, s *sample) { s.blocked = false }, back},
		{"or a latency is stated", func(m *model, _ *sample) { m.normal.ceiling = 1 }, back},
		{"or an earlier climb has looked", func(m *model, _ *sample) { m.normal.level = true }, back},
		{"or the load is high already", func(m *model, _ *sample) { m.limit = crossUpTo + 1 }, back},
		{"it passes a limit that may only match the slots", func(m *model, _ *sample) { m.limit = crossUpTo }, limitIn(climbing, 128, 128)},
	})

	m = m.next(epoch, level)
	m.climb.windows = 1
	checkRules(t, m, metered(32, 30*milli, 2000), []rule{
		{"a leap beyond it is the new anchor", nil, func(m model) bool {
			return limitIn(climbing, 64, 64)(m) && m.normal.stretched && m.normal.batched && !m.normal.level
		}},
		{"and level output is crossed again", meets(metered(32, 40*milli, 1000)), limitIn(climbing, 64, 64)},
	})
}

func TestAClimbCountsTheSlots(t *testing.T) {
	flowing := func(n int, s sample) sample { s.flowing = n; return s }
	m := steeringAt(40)
	m.normal.stretched, m.normal.batched, m.normal.level = true, true, true
	m.stepFrom(flowing(40, metered(40, 40*milli, 1000)).point(), climbStep)
	m.climb.windows = 1
	checkRules(t, m, flowing(64, metered(80, 100*milli, 1000)), []rule{
		{"they are the streams that yield at once", nil, func(m model) bool { return limitIn(steering, 70, 70)(m) && m.hint == hint{} }},
		{"the first window counts only a long queue", func(m *model, _ *sample) { m.climb.windows = 0 }, limitIn(climbing, 80, 80)},
		{"such as this", func(m *model, s *sample) { m.climb.windows, s.flowing = 0, 44 }, limitIn(steering, 48, 48)},
		{"unless output has fallen", func(_ *model, s *sample) { s.yield.units = 500 }, limitIn(steering, 40, 40)},
		{"or those are too few to count by", func(m *model, s *sample) { m.climb.anchor.flowing, s.flowing = 10, 16 }, limitIn(steering, 40, 40)},
		{"a step short of them is kept as a hint", func(_ *model, s *sample) { s.flowing = 78 }, func(m model) bool {
			return limitIn(steering, 40, 40)(m) && m.hint.load == 80
		}},
	})
}

func TestStreamsAreCountedFromTheirAnswersToTheirEnds(t *testing.T) {
	l, _ := New(Config{})
	var permits [4]*Permit
	for i := range permits {
		permits[i], _ = l.TryAcquire()
	}
	permits[0].Report(Answered)
	permits[1].ReportLatency(milli)
	permits[2].Report(Overloaded)
	if got := l.controller.(*auto).window.flowing; got != 2 {
		t.Errorf("the window has seen %d", got)
	}
	for _, p := range permits {
		p.Release(Answered)
	}
	if l.permits.flowing != 0 {
		t.Errorf("%d are left", l.permits.flowing)
	}
}

func TestAWindowKnowsTheTimeThatItsWaitersAllow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _ := New(Config{Initial: 1, Max: 1})
		_, _ = l.TryAcquire()
		ctx, cancel := context.WithTimeout(t.Context(), 300*milli)
		defer cancel()
		_, _ = l.Acquire(ctx)
		_, _ = l.TryAcquire()
		if got := l.controller.(*auto).window.allowed; got != 300*milli {
			t.Errorf("got %v", got)
		}
	})
}

func TestAServerThatBatchesIsCutOnlyForAQueue(t *testing.T) {
	m := steeringAt(40)
	m.normal.batched = true
	cut := func(m model) bool { return m.limit < 40 }
	checkRules(t, m, metered(40, 70*milli, 1000), []rule{
		{"a delay that is little of a stream's time moves nothing", nil, func(m model) bool {
			return limitIn(steering, 40, 40)(m) && m.schedule.at.IsZero()
		}},
		{"a larger part of it does", func(_ *model, s *sample) { s.hold = 100 * milli }, cut},
		{"and so does a doubling", meets(metered(40, 120*milli, 1000)), cut},
		{"and that delay on any other server", func(m *model, _ *sample) { m.normal.batched = false }, cut},
		{"a climb that found no slots is still checked", func(m *model, _ *sample) { m.normal.stretched = true }, func(m model) bool {
			return !m.schedule.at.IsZero()
		}},
	})
}
