package scenarios

import "slices"

// Core is the main suite: a sample of each kind of trouble, and of healthy traffic that looks like it.
var Core = []Case{
	// The dependency has room: protection must cost nothing.
	{Name: "healthy", Want: Want{Score: 99.9}, Scenario: scenario{Work: api, Deadline: 2 * sec, Slack: 100 * ms,
		Phases: []phase{{For: 60 * sec, Rate: 500}}}},
	{Name: "healthy-llm", Want: Want{Score: 99.5}, Scenario: scenario{Work: llm, Deadline: 120 * sec, Slack: 5 * sec, Cancels: true,
		Phases: []phase{{For: 600 * sec, Rate: 20}}}},
	{Name: "healthy-mixed", Want: Want{Score: 99.5}, Scenario: scenario{Work: mixed, Deadline: 5 * sec, Slack: 200 * ms,
		Phases: []phase{{For: 60 * sec, Rate: 400}}}},
	{Name: "healthy-fanout", Want: Want{Score: 99.5}, Scenario: scenario{Work: api, Deadline: 2 * sec, Slack: 500 * ms,
		Phases: []phase{{For: 200 * sec, Rate: 0.2, Batch: 200}}}},
	{Name: "healthy-llm-batch", Want: Want{Score: 99.5}, Scenario: scenario{Work: llm, Deadline: 180 * sec, Slack: 60 * sec, Cancels: true,
		Phases: []phase{{For: 1800 * sec, Rate: 0.005, Batch: 500}}}},
	{Name: "healthy-404s", Want: Want{Score: 99.5}, Scenario: scenario{Work: api, Deadline: 2 * sec, Slack: 100 * ms,
		Phases: []phase{{For: 20 * sec, Rate: 400}, {For: 10 * sec, Rate: 400, Server: server{Invalid: 0.95}}, {For: 30 * sec, Rate: 400}}}},
	{Name: "healthy-wobble", Want: Want{Score: 99.5}, Scenario: scenario{Work: api, Deadline: 2 * sec, Slack: 200 * ms,
		Phases: slices.Repeat([]phase{{For: 6 * sec, Rate: 300}, {For: 6 * sec, Rate: 300, Server: server{Slower: 1.8}}, {For: 6 * sec, Rate: 300, Server: server{Slower: 1.3}}}, 5)}},
	{Name: "slower-route", Want: Want{Score: 97}, Scenario: scenario{Work: api, Deadline: 2 * sec, Slack: 400 * ms,
		Phases: []phase{{For: 20 * sec, Rate: 300}, {For: 80 * sec, Rate: 300, Server: server{Slower: 5}}}}},
	{Name: "flaky", Want: Want{Score: 99.5, Waste: 6}, Scenario: scenario{Work: api, Deadline: 2 * sec, Slack: 2 * sec,
		Phases: []phase{{For: 60 * sec, Rate: 400, Server: server{Flaky: 0.05}}}}},

	// Demand is above capacity: keep the dependency full and its queue short.
	{Name: "surge", Want: Want{Score: 97, Peak: 150}, Scenario: scenario{Work: api, Deadline: 2 * sec, Slack: 100 * ms,
		Phases: []phase{{For: 20 * sec, Rate: 200, Server: server{Slots: 16}}, {For: 60 * sec, Rate: 800, Server: server{Slots: 16}}, {For: 20 * sec, Rate: 200, Server: server{Slots: 16}}}}},
	{Name: "cold-overload", Want: Want{Score: 95}, Scenario: scenario{Work: api, Deadline: 2 * sec, Slack: 100 * ms,
		Phases: []phase{{For: 120 * sec, Rate: 300, Server: server{Slots: 4}}}}},
	{Name: "long-overload", Want: Want{Score: 95}, Scenario: scenario{Work: work{Median: 200 * ms, Sigma: 0.5}, Deadline: 10 * sec, Slack: 500 * ms,
		Phases: []phase{{For: 30 * sec, Rate: 20, Server: server{Slots: 10}}, {For: 900 * sec, Rate: 70, Server: server{Slots: 10}}}}},
	{Name: "capacity-drop", Want: Want{Score: 97}, Scenario: scenario{Work: api, Deadline: 2 * sec, Slack: 100 * ms,
		Phases: []phase{{For: 20 * sec, Rate: 600, Server: server{Slots: 48}}, {For: 40 * sec, Rate: 600, Server: server{Slots: 8}}, {For: 20 * sec, Rate: 600, Server: server{Slots: 48}}}}},
	{Name: "thrash", Want: Want{Score: 95}, Scenario: scenario{Work: api, Deadline: 2 * sec, Slack: 100 * ms,
		Phases: []phase{{For: 20 * sec, Rate: 200, Server: server{Knee: 16, Thrash: 1.4}}, {For: 60 * sec, Rate: 700, Server: server{Knee: 16, Thrash: 1.4}}}}},
	{Name: "fleet", Want: Want{Score: 95}, Scenario: scenario{Work: api, Deadline: 2 * sec, Slack: 100 * ms, Replicas: 12,
		Phases: []phase{{For: 20 * sec, Rate: 500, Server: server{Slots: 32}}, {For: 60 * sec, Rate: 1400, Server: server{Slots: 32}}}}},
	{Name: "rolling-deploy", Want: Want{Score: 95}, Scenario: scenario{Work: api, Deadline: 2 * sec, Slack: 100 * ms, Replicas: 6,
		Phases: append([]phase{{For: 10 * sec, Rate: 300, Server: server{Slots: 24}}},
			slices.Repeat([]phase{{For: 6 * sec, Rate: 900, Server: server{Slots: 24}, Deploy: true}}, 12)...)}},
	{Name: "five-phases", Want: Want{Score: 95}, Scenario: scenario{Work: api, Deadline: 2 * sec, Slack: 150 * ms,
		Phases: []phase{
			{For: 20 * sec, Rate: 400, Server: server{Slots: 24}},
			{For: 5 * sec, Rate: 400, Server: server{Slots: 24, Slower: 1.2}},
			{For: 5 * sec, Rate: 400, Server: server{Slots: 24, Slower: 1.4}},
			{For: 5 * sec, Rate: 400, Server: server{Slots: 24, Slower: 1.7}},
			{For: 5 * sec, Rate: 400, Server: server{Slots: 24, Slower: 2}},
			{For: 20 * sec, Rate: 900, Server: server{Slots: 8, Slower: 2}},
			{For: 20 * sec, Rate: 400, Server: server{Slots: 14}},
			{For: 10 * sec, Rate: 400, Server: server{Hang: true}},
			{For: 20 * sec, Rate: 400, Server: server{Slots: 24}},
		}}},
	{Name: "llm-overload", Want: Want{Score: 95}, Scenario: scenario{Work: llm, Deadline: 120 * sec, Slack: 6 * sec, Cancels: true,
		Phases: []phase{{For: 120 * sec, Rate: 6, Server: server{Slots: 40}}, {For: 900 * sec, Rate: 26, Server: server{Slots: 40}}}}},
	{Name: "llm-stream", Want: Want{Score: 95}, Scenario: scenario{Work: llm, Deadline: 120 * sec, Slack: 6 * sec, Cancels: true, Stream: true,
		Phases: []phase{{For: 120 * sec, Rate: 6, Server: server{Slots: 40}}, {For: 900 * sec, Rate: 26, Server: server{Slots: 40}}}}},

	// The dependency says no: use all that it allows, and ask for little more.
	{Name: "cap-429", Want: Want{Score: 97, Waste: 3}, Scenario: scenario{Work: api, Deadline: 2 * sec, Slack: 2 * sec,
		Phases: []phase{{For: 60 * sec, Rate: 600, Server: server{Cap: 12}}}}},
	{Name: "llm-cap-529", Want: Want{Score: 95, Waste: 3}, Scenario: scenario{Work: llm, Deadline: 120 * sec, Slack: 30 * sec, Cancels: true, Stream: true,
		Phases: []phase{{For: 900 * sec, Rate: 20, Server: server{Cap: 30, Busy: 529}}}}},
	{Name: "quota-per-minute", Want: Want{Score: 95, Waste: 3}, Scenario: scenario{Work: work{Median: 300 * ms, Sigma: 0.4}, Deadline: 10 * sec, Slack: 10 * sec,
		Phases: []phase{{For: 600 * sec, Rate: 40, Server: server{Quota: 15, Window: 60 * sec}}}}},
	{Name: "quota-tiny", Want: Want{Score: 90, Waste: 5}, Scenario: scenario{Work: api, Deadline: 30 * sec, Slack: 30 * sec,
		Phases: []phase{{For: 600 * sec, Rate: 10, Server: server{Quota: 3}}}}},
	{Name: "quota-429", Want: Want{Score: 95, Waste: 3}, Scenario: scenario{Work: work{Median: 300 * ms, Sigma: 0.4}, Deadline: 10 * sec, Slack: 10 * sec,
		Phases: []phase{{For: 180 * sec, Rate: 150, Server: server{Quota: 50}}}}},

	// The dependency is down: fail fast, spare it, and come back soon.
	{Name: "outage-refused", Want: Want{Score: 97, Waste: 1}, Scenario: scenario{Work: api, Deadline: 2 * sec, Slack: 2 * sec,
		Phases: []phase{{For: 20 * sec, Rate: 300}, {For: 30 * sec, Rate: 300, Server: server{Refuse: true}}, {For: 40 * sec, Rate: 300}}}},
	{Name: "outage-hang", Want: Want{Score: 97, Waste: 1, TimedOut: 1}, Scenario: scenario{Work: api, Deadline: 2 * sec, Slack: 2 * sec,
		Phases: []phase{{For: 20 * sec, Rate: 300}, {For: 30 * sec, Rate: 300, Server: server{Hang: true}}, {For: 40 * sec, Rate: 300}}}},
	{Name: "llm-slows-to-30s", Want: Want{Score: 95, Waste: 3, TimedOut: 3, Peak: 100}, Scenario: scenario{Work: work{Median: sec}, Deadline: 15 * sec, Slack: 15 * sec, Cancels: true,
		Phases: []phase{{For: 30 * sec, Rate: 20}, {For: 60 * sec, Rate: 20, Server: server{Slower: 30}}, {For: 90 * sec, Rate: 20}}}},
}

// Inbound returns the part of Core that applies to a server guarding itself, with its own targets.
func Inbound() (suite []Case) {
	scores := map[string]float64{
		"healthy": 99.5, "healthy-mixed": 99, "healthy-404s": 99, "healthy-wobble": 99, "slower-route": 95,
		"surge": 95, "cold-overload": 93, "long-overload": 93, "capacity-drop": 93, "thrash": 93,
	}
	for _, c := range Core {
		if score, ok := scores[c.Name]; ok {
			c.Want = Want{Score: score}
			suite = append(suite, c)
		}
	}
	return suite
}
