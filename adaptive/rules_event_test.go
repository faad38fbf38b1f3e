package adaptive

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/internal/clock"
)

// These tests hold to their purpose the rules that act on single events.

// A bench is an auto at a known time.
type bench struct {
	*auto
	now   clock.Instant
	calls uint64
}

// benchOf starts from m, just after a usual answer.
func benchOf(m model) *bench {
	b := &bench{auto: &auto{needed: epoch}, now: epoch}
	b.adopt(m)
	b.mix.lastUsual = epoch
	return b
}

func fresh() *bench { return benchOf(model{limits: calm().limits, limit: 20}) }

func (b *bench) after(d time.Duration) *bench {
	b.now = b.now.Add(d)
	return b
}

func (b *bench) see(n int, e Event) *bench {
	for range n {
		b.Observe(b.now.Time(), e)
	}
	return b
}

// start admits n calls.
func (b *bench) start(n int) *bench {
	for range n {
		b.calls++
		b.see(1, Event{Kind: Started, Call: b.calls, InFlight: 20})
	}
	return b
}

// play makes n calls that end at once, as e says.
func (b *bench) play(n int, e Event) *bench {
	for range n {
		e.Kind, e.Call, e.InFlight = Finished, b.start(1).calls, 20
		b.see(1, e)
	}
	return b
}

func (b *bench) answer(n int, latency time.Duration) *bench {
	return b.play(n, Event{Outcome: Answered, Latency: latency})
}

func (b *bench) late() *bench { return b.see(maxLateness, Event{Kind: Aged}) }

func (b *bench) crowded() *bench { return b.see(mixMemory, Event{Kind: Excused}) }

func (b *bench) raises(e Event) bool {
	before := b.view.Limit
	return b.see(1, e).view.Limit > before
}

func (b *bench) lets() bool { return b.raises(Event{Kind: Blocked}) }

func checkAll(t *testing.T, rules map[string]bool) {
	t.Helper()
	for rule, holds := range rules {
		if !holds {
			t.Error(rule)
		}
	}
}

func TestRulesOfRaising(t *testing.T) {
	warm := func() *bench { return benchOf(calm()) }
	overdue := func() *bench { return warm().after(time.Second) }
	quick, young := calm(), calm()
	quick.normal.latency, young.normal.proven = levelOf(5*milli, 1000), false
	burst := func(b *bench, gap time.Duration) int {
		return b.start(1).after(time.Second).see(100, Event{Kind: Blocked}).after(gap).see(100, Event{Kind: Blocked}).view.Limit
	}
	checkAll(t, map[string]bool{
		"late calls stop the limit":                        !overdue().late().lets(),
		"not while usual answers come":                     warm().late().lets(),
		"nor if they are of another kind":                  overdue().crowded().late().lets(),
		"unless usual calls are made and go unanswered":    !warm().crowded().start(100).after(time.Second).late().lets(),
		"timely answers make up for late calls":            overdue().late().answer(5, 70*milli).lets(),
		"and so does excusing them":                        overdue().late().see(9, Event{Kind: Excused, Latency: time.Second}).lateness < latenessAlarm,
		"a new phase forgets them":                         func() bool { b := overdue().late(); b.adopt(steeringAt(40)); return b.lateness == 0 }(),
		"an excused call makes room for a waiter":          warm().raises(Event{Kind: Excused, Queued: 1}),
		"a stall at a server's door lets the waiters in":   overdue().late().raises(Event{Kind: Stalled, Queued: 10}),
		"a proven baseline doubles in each step":           burst(warm(), rampStep) == 160,
		"a young one in each window":                       burst(benchOf(young), rampStep) == 80,
		"unless many calls are being overtaken":            burst(benchOf(young).crowded(), rampStep) == 160,
		"a step is no longer than a call":                  burst(benchOf(quick), 5*milli) == 160,
		"the first answer says what is late":               fresh().answer(1, 40*milli).view.AgeAfter == 80*milli,
		"which can stop the limit":                         !fresh().answer(1, 40*milli).late().lets(),
		"with no baseline, one timely answer clears it":    fresh().answer(minAnswers, 40*milli).late().answer(1, 40*milli).lets(),
		"calls that an outage left hanging get room":       warm().see(1, Event{Kind: Reset, InFlight: 50}).view.Limit == 100,
		"new limits that the limit fits keep the window":   func() bool { b := warm().start(3); b.setLimits(Limits{20, 1, 50}); return len(b.window.calls) == 3 }(),
		"a pardon forgets a capacity":                      benchOf(steeringAt(4)).see(1, Event{Kind: Pardoned}).view.Limit == 20,
		"a caller who is turned away keeps one remembered": benchOf(steeringAt(4)).after(minStale).see(1, Event{Kind: Blocked}).after(minStale).start(1).view.Limit == 4,
	})
}

func TestRulesOfKinds(t *testing.T) {
	warm := func() *bench { return benchOf(calm()) }
	drop := func(latency time.Duration) Event { return Event{Outcome: Overloaded, Latency: latency} }
	// ofSlowCalls plays a window of them while callers wait, and returns the baseline.
	ofSlowCalls := func(b *bench, latency time.Duration) time.Duration {
		b.after(time.Second).start(minCohort).after(2 * time.Second)
		for call := range b.calls {
			b.see(1, Event{Kind: Finished, Call: call + 1, Outcome: Answered, Latency: latency, Queued: 1})
		}
		return b.view.Baseline
	}
	slow, young, lasting := calm(), calm(), calm()
	slow.normal.latency, young.normal.proven, young.normal.pulse.seconds, lasting.normal.proven = levelOf(time.Minute, 1000), false, 0.2, false
	spread := calm()
	spread.normal.latency.median = math.Log(0.2)
	pardoned := func(scout time.Duration) time.Duration {
		return warm().see(1, Event{Kind: Pardoned, Latency: scout}).view.Baseline
	}
	slowWork := benchOf(probeFrom(calm(), full(40, 120*milli), ReasonLatency))
	slowWork.after(milli).play(19, Event{Outcome: Answered, Latency: 40 * milli}).after(time.Second).play(1, Event{Outcome: Answered, Latency: 40 * milli, slowWork: 7})
	checkAll(t, map[string]bool{
		"a usual answer overtakes, and is counted":       warm().answer(3, 40*milli).decision().Overtaken == 3 && warm().answer(3, 40*milli).window.usual == 3,
		"a far faster one is left out":                   warm().answer(3, milli).window.ignored == 3,
		"a slow failure beside usual answers is too":     warm().play(3, drop(time.Second)).window.ignored == 3,
		"without them it is a failure, but no drop":      warm().after(time.Second).play(2, drop(time.Second)).window.drops.drops == 0,
		"answers of the usual kind end a crowd":          !warm().crowded().answer(mixMemory, 40*milli).mix.crowded(),
		"an excused call's age delays no window":         warm().start(1).after(time.Second).see(1, Event{Kind: Excused, Call: 1}).window.excluded == 0,
		"a window waits to sort a crowd":                 warm().crowded().mix.sorting() == 120*milli && warm().mix.sorting() == 0,
		"a crowd that is left alone is normal":           ofSlowCalls(warm().crowded(), time.Second) == time.Second,
		"slow calls that were no crowd are not":          ofSlowCalls(warm(), time.Second) == 40*milli,
		"nor are calls of the usual kind":                ofSlowCalls(warm().crowded().crowded(), 110*milli) == 40*milli,
		"slow work gets room as it starts to count":      slowWork.view.Limit == 21+7,
		"the first answers stand in for a baseline":      fresh().answer(minAnswers, 40*milli).view.ExcuseAfter == guessedKindRatio*40*milli,
		"a scout goes once calls are late":               warm().view.ScoutAfter == 80*milli,
		"within seconds, however slow they are":          benchOf(slow).view.ScoutAfter == maxScoutWait,
		"and after several calls' times at capacity":     benchOf(steeringAt(40)).view.ScoutAfter == scoutHolds*40*milli,
		"refusals clear a young baseline of an outage":   benchOf(young).play(1, drop(milli)).see(1, Event{Kind: Reset}).model.phase == following,
		"slow failures do not":                           benchOf(young).after(time.Second).play(1, drop(100*milli)).see(1, Event{Kind: Reset}).model.phase == steering,
		"but a long calm before them does":               benchOf(lasting).after(time.Second).play(1, drop(100*milli)).see(1, Event{Kind: Reset}).model.phase == following,
		"a short deadline among slow calls is no drop":   benchOf(spread).after(time.Second).play(2, drop(80*milli+milli/10)).window.drops.drops == 0,
		"a scout that was slow too ends the baseline":    pardoned(time.Second) == 0 && pardoned(40*milli) == 40*milli,
		"none is missed before their rate is known":      fresh().answer(2*minAnswers, 40*milli).mix.owed == 0,
		"nor do timeouts before any answer":              !fresh().play(1, drop(slowFailure)).model.refusing,
		"a few usual answers give no rate to be held to": pulse{5, 5, 1}.gap() == 0 && !fresh().mix.beating(epoch),
	})
}

func TestRefusalsThatNoCapExplainsAreAnOutage(t *testing.T) {
	// undone plays refusals, and reports whether the next answer undoes the cut.
	undone := func(refusals int, hold, latency time.Duration, completedEach uint64, acceptedEach int) bool {
		b := benchOf(probeFrom(calm(), full(20, 120*milli), ReasonOverload)).after(time.Second)
		b.window.reset(maxCohort)
		for i := range uint64(refusals) {
			b.after(100*milli).start(acceptedEach).play(1, Event{Outcome: Overloaded, Latency: latency, completed: i * completedEach})
		}
		return b.play(1, Event{Outcome: Answered, Latency: 40 * milli, usualHold: hold}).model.phase == following
	}
	checkAll(t, map[string]bool{
		"they outlast the calls":           undone(10, 40*milli, milli, 0, 0),
		"they do not":                      !undone(10, time.Minute, milli, 0, 0),
		"they go on while calls end":       undone(10, time.Minute, milli, 1, 0),
		"each call that ends lets one in":  !undone(10, time.Minute, milli, 1, 1),
		"they are too few":                 !undone(minAnswers-1, 40*milli, milli, 0, 0),
		"they are slow, as behind a queue": !undone(10, 40*milli, 500*milli, 0, 0),
	})
}

func TestRefusalsOfACapAreNoOutageInAnyOrder(t *testing.T) {
	// Calls 1 to 20 meet a full cap. Each of the next ten takes the place of one that ended, and 31 is refused.
	ascending := make([]uint64, 20)
	for i := range ascending {
		ascending[i] = uint64(i + 1)
	}
	descending := slices.Clone(ascending)
	slices.Reverse(descending)
	for name, order := range map[string]struct{ early, late []uint64 }{
		"as they were sent":       {ascending, []uint64{31}},
		"the newest first":        {descending, []uint64{31}},
		"an old one last of them": {ascending[:19], []uint64{31, 20}},
	} {
		var o outage
		for _, call := range order.early {
			o.ended(epoch, &Event{Outcome: Overloaded, Call: call}, noSign)
		}
		for _, call := range order.late {
			o.ended(epoch, &Event{Outcome: Overloaded, Call: call, completed: 10}, noSign)
		}
		if o.ended(epoch, &Event{Outcome: Answered, Call: 21, usualHold: time.Minute}, noSign) {
			t.Errorf("%s: the refusals were taken for an outage", name)
		}
	}
}

func TestRulesOfAnOutageThatIsUnderWay(t *testing.T) {
	refusal := Event{Outcome: Overloaded, Latency: milli, usualHold: 40 * milli}
	// refused plays refusals for the given time, in a probe and beside three calls from before them.
	refused := func(d time.Duration, fallback float64) *bench {
		m := probeFrom(calm(), full(20, 120*milli), ReasonOverload)
		m.fallback = fallback
		b := benchOf(m).start(3)
		b.window.reset(maxCohort)
		b.play(minAnswers, refusal).after(d).play(1, refusal).publishMix()
		return b
	}
	// closed plays refusals and then other calls, and returns the sample of a window of 20.
	closed := func(refusals, others int, e Event) sample {
		b := benchOf(calm())
		b.window.reset(20)
		b.play(refusals, refusal).play(others, e)
		s, _ := b.window.close(b.now, &Event{}, 0, false)
		return s
	}
	answer, ignored := Event{Outcome: Answered, Latency: 40 * milli}, Event{Outcome: Ignored}
	checkAll(t, map[string]bool{
		"older calls are overtaken once it is certain": refused(time.Second, 0).decision().Overtaken >= 3,
		"and not before":                                refused(milli, 0).decision().Overtaken == 0,
		"scouts go early":                               refused(milli, 0).view.ScoutAfter == 80*milli,
		"unless a capacity is known":                    refused(milli, 20).view.ScoutAfter == scoutHolds*40*milli,
		"a window fails though most calls were ignored": closed(minAnswers, 14, ignored).failed && !closed(minAnswers-1, 15, ignored).failed,
		"drops that stopped long ago have passed":       closed(8, 12, answer).passed && !closed(16, 4, answer).passed,
	})

	refusals := full(20, 40*milli)
	refusals.drops = dropping(0.5, 20)
	checkRules(t, calm(), refusals, []rule{
		{"refusals start a probe", nil, in(probing)},
		{"unless they have passed", func(_ *model, s *sample) { s.passed = true }, in(following)},
		{"it finds no capacity to go back to, even if they came with a delay", func(_ *model, s *sample) {
			s.latency, s.thinned = levelOf(120*milli, 50), true
		}, func(m model) bool { return m.phase == probing && m.probe.timing && m.fallback == 0 }},
	})
	m := calm()
	if m.normal.drops = dropping(0.2, 20); m.tolerating() {
		t.Error("drops that have stopped are checked again")
	}
}
