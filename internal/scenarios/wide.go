package scenarios

import (
	"slices"
	"time"
)

var (
	healthy    = Want{Score: 99}
	overloaded = Want{Score: 90}

	cache   = work{Median: 3 * ms, Sigma: 0.3}
	halves  = work{Median: 20 * ms, Sigma: 0.3, SlowShare: 0.5, SlowMedian: 600 * ms}
	minutes = work{Median: 90 * sec, Sigma: 0.5}
)

// Wide stretches the kinds in Core to other latencies, rates, mixes, fleets and faults.
var Wide = []Case{
	{Name: "healthy-3ms", Want: healthy, Scenario: scenario{Work: cache, Deadline: 500 * ms, Slack: 10 * ms,
		Phases: []phase{{For: 8 * sec, Rate: 5000}}}},
	{Name: "healthy-1000-at-500ms", Want: healthy, Scenario: scenario{Work: work{Median: 500 * ms, Sigma: 0.3}, Deadline: 10 * sec, Slack: 1250 * ms,
		Phases: []phase{{For: 40 * sec, Rate: 1000}}}},
	{Name: "healthy-sparse", Want: healthy, Scenario: scenario{Work: work{Median: 300 * ms, Sigma: 0.6}, Deadline: 10 * sec, Slack: 300 * ms,
		Phases: []phase{{For: 3600 * sec, Rate: 0.3}}}},
	{Name: "healthy-minutes", Want: healthy, Scenario: scenario{Work: minutes, Deadline: 1200 * sec, Slack: 200 * sec, Cancels: true,
		Phases: []phase{{For: 10000 * sec, Rate: 1}}}},
	{Name: "healthy-long-streams", Want: healthy, Scenario: scenario{Work: minutes, Deadline: 1200 * sec, Slack: 30 * sec, Cancels: true, Stream: true,
		Phases: []phase{{For: 5000 * sec, Rate: 2}}}},
	{Name: "healthy-halves", Want: healthy, Scenario: scenario{Work: halves, Deadline: 10 * sec, Slack: 600 * ms,
		Phases: []phase{{For: 100 * sec, Rate: 200}}}},
	{Name: "healthy-rare-slow", Want: healthy, Scenario: scenario{Work: work{Median: 5 * ms, Sigma: 0.3, SlowShare: 0.02, SlowMedian: 5 * sec}, Deadline: 30 * sec, Slack: 300 * ms,
		Phases: []phase{{For: 60 * sec, Rate: 400}}}},
	{Name: "healthy-fleet-100", Want: healthy, Scenario: scenario{Work: api, Deadline: 2 * sec, Slack: 100 * ms, Replicas: 100,
		Phases: []phase{{For: 20 * sec, Rate: 1500}}}},
	{Name: "healthy-rising-load", Want: healthy, Scenario: scenario{Work: work{Median: 200 * ms, Sigma: 0.4}, Deadline: 5 * sec, Slack: 500 * ms,
		Phases: ramp(2*sec, func(x float64) phase { return phase{Rate: 10 + 800*x} })}},
	{Name: "healthy-slowing", Want: healthy, Scenario: scenario{Work: api, Deadline: 2 * sec, Slack: 400 * ms,
		Phases: ramp(3*sec, func(x float64) phase { return phase{Rate: 250, Server: server{Slower: 1 + 3*x}} })}},
	{Name: "healthy-step-up", Want: healthy, Scenario: scenario{Work: api, Deadline: 2 * sec, Slack: 200 * ms,
		Phases: []phase{{For: 120 * sec, Rate: 10}, {For: 20 * sec, Rate: 1500}}}},

	// Three attempts lose share^3 of the calls, and a retry budget more; each failure is a wasted attempt.
	{Name: "flaky-10", Want: Want{Score: 97, Waste: 12}, Scenario: scenario{Work: api, Deadline: 2 * sec, Slack: 2 * sec,
		Phases: []phase{{For: 60 * sec, Rate: 300, Server: server{Flaky: 0.1}}}}},
	// Here the target is to do no worse than a client with no protection and no retries.
	{Name: "flaky-30", Want: Want{Score: 70, Waste: 43}, Scenario: scenario{Work: api, Deadline: 2 * sec, Slack: 2 * sec,
		Phases: []phase{{For: 60 * sec, Rate: 300, Server: server{Flaky: 0.3}}}}},
	{Name: "flaky-sparse", Want: Want{Score: 99, Waste: 14}, Scenario: scenario{Work: llm, Deadline: 120 * sec, Slack: 30 * sec,
		Phases: []phase{{For: 4000 * sec, Rate: 0.5, Server: server{Flaky: 0.1}}}}},

	{Name: "overload-3ms", Want: overloaded, Scenario: scenario{Work: cache, Deadline: 500 * ms, Slack: 10 * ms,
		Phases: []phase{{For: 2 * sec, Rate: 1200, Server: server{Slots: 8}}, {For: 7 * sec, Rate: 5000, Server: server{Slots: 8}}}}},
	{Name: "overload-minutes", Want: overloaded, Scenario: scenario{Work: minutes, Deadline: 1800 * sec, Slack: 300 * sec, Cancels: true,
		Phases: []phase{{For: 3000 * sec, Rate: 0.1, Server: server{Slots: 20}}, {For: 30000 * sec, Rate: 0.4, Server: server{Slots: 20}}}}},
	{Name: "overload-one-slot", Want: overloaded, Scenario: scenario{Work: work{Median: 2 * sec, Sigma: 0.3}, Deadline: 60 * sec, Slack: 8 * sec,
		Phases: []phase{{For: 6000 * sec, Rate: 1, Server: server{Slots: 1}}}}},
	{Name: "overload-200-slots", Want: overloaded, Scenario: scenario{Work: work{Median: 500 * ms, Sigma: 0.3}, Deadline: 10 * sec, Slack: 1250 * ms,
		Phases: []phase{{For: 10 * sec, Rate: 200, Server: server{Slots: 200}}, {For: 55 * sec, Rate: 700, Server: server{Slots: 200}}}}},
	{Name: "overload-halves", Want: overloaded, Scenario: scenario{Work: halves, Deadline: 10 * sec, Slack: sec,
		Phases: []phase{{For: 30 * sec, Rate: 40, Server: server{Slots: 24}}, {For: 180 * sec, Rate: 150, Server: server{Slots: 24}}}}},
	{Name: "overload-mixed", Want: overloaded, Scenario: scenario{Work: mixed, Deadline: 5 * sec, Slack: 400 * ms,
		Phases: []phase{{For: 20 * sec, Rate: 120, Server: server{Slots: 24}}, {For: 70 * sec, Rate: 500, Server: server{Slots: 24}}}}},
	{Name: "overload-fleet-50", Want: overloaded, Scenario: scenario{Work: work{Median: 200 * ms, Sigma: 0.25}, Deadline: 10 * sec, Slack: 600 * ms, Replicas: 50,
		Phases: []phase{{For: 15 * sec, Rate: 250, Server: server{Slots: 80}}, {For: 50 * sec, Rate: 700, Server: server{Slots: 80}}}}},
	{Name: "overload-rising-load", Want: overloaded, Scenario: scenario{Work: api, Deadline: 2 * sec, Slack: 100 * ms,
		Phases: ramp(3*sec, func(x float64) phase { return phase{Rate: 50 + 500*x, Server: server{Slots: 8}} })}},
	{Name: "overload-shrinking", Want: overloaded, Scenario: scenario{Work: api, Deadline: 2 * sec, Slack: 100 * ms,
		Phases: ramp(2*sec, func(x float64) phase { return phase{Rate: 450, Server: server{Slots: 28 - int(24*x)}} })}},
	{Name: "overload-pulses", Want: overloaded, Scenario: scenario{Work: api, Deadline: 2 * sec, Slack: 100 * ms,
		Phases: slices.Repeat([]phase{{For: 10 * sec, Rate: 100, Server: server{Slots: 12}}, {For: 5 * sec, Rate: 900, Server: server{Slots: 12}}}, 6)}},
	{Name: "cap-fleet", Want: overloaded, Scenario: scenario{Work: api, Deadline: 2 * sec, Slack: 2 * sec, Replicas: 6,
		Phases: []phase{{For: 30 * sec, Rate: 1200, Server: server{Cap: 30}}}}},
	{Name: "cap-503", Want: overloaded, Scenario: scenario{Work: work{Median: 300 * ms, Sigma: 0.5}, Deadline: 10 * sec, Slack: 10 * sec,
		Phases: []phase{{For: 400 * sec, Rate: 40, Server: server{Cap: 5, Busy: 503}}}}},

	{Name: "outages-refused", Want: overloaded, Scenario: scenario{Work: api, Deadline: 2 * sec, Slack: 2 * sec,
		Phases: slices.Repeat([]phase{{For: 20 * sec, Rate: 200}, {For: 8 * sec, Rate: 200, Server: server{Refuse: true}}}, 5)}},
	{Name: "outages-hang", Want: overloaded, Scenario: scenario{Work: api, Deadline: 2 * sec, Slack: 2 * sec,
		Phases: slices.Repeat([]phase{{For: 25 * sec, Rate: 200}, {For: 10 * sec, Rate: 200, Server: server{Hang: true}}}, 5)}},
	{Name: "outage-long", Want: overloaded, Scenario: scenario{Work: api, Deadline: 2 * sec, Slack: 2 * sec,
		Phases: []phase{{For: 30 * sec, Rate: 20}, {For: 900 * sec, Rate: 20, Server: server{Refuse: true}}, {For: 60 * sec, Rate: 20}}}},
	{Name: "outage-from-start", Want: overloaded, Scenario: scenario{Work: api, Deadline: 2 * sec, Slack: 2 * sec,
		Phases: []phase{{For: 20 * sec, Rate: 200, Server: server{Hang: true}}, {For: 60 * sec, Rate: 200}}}},
}

// ramp returns 40 phases of the given length, made from x going from 0 to 1.
func ramp(each time.Duration, at func(x float64) phase) []phase {
	phases := make([]phase, 40)
	for i := range phases {
		phases[i] = at(float64(i) / float64(len(phases)-1))
		phases[i].For = each
	}
	return phases
}
