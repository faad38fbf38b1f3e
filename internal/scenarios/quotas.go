package scenarios

import (
	"slices"
	"time"
)

var (
	chat = work{Median: 300 * ms, Sigma: 0.4}

	// advised is the target where the server says what is left of the quota.
	advised = Want{Score: 95, Refused: 1}
)

// Quotas holds rates, windows and fleets beyond those in Core, and quotas that change.
var Quotas = []Case{
	quota("quota-1000", overloaded, api, 1, thrice(13*sec, server{Quota: 1000})),
	quota("quota-20-a-minute", Want{Score: 90, Waste: 5}, llm, 1, thrice(3600*sec, server{Quota: 1.0 / 3, Burst: 60 * sec})),
	quota("quota-deep-bucket", overloaded, chat, 1, thrice(400*sec, server{Quota: 15, Burst: 60 * sec})),
	quota("quota-shallow-bucket", overloaded, api, 1, thrice(200*sec, server{Quota: 50, Burst: 200 * ms})),
	quota("quota-window-1s", overloaded, api, 1, thrice(200*sec, server{Quota: 25, Window: sec})),
	quota("quota-window-10s", overloaded, chat, 1, thrice(200*sec, server{Quota: 30, Window: 10 * sec})),
	quota("quota-window-5m", overloaded, chat, 1, thrice(3000*sec, server{Quota: 2, Window: 300 * sec})),
	quota("quota-llm", overloaded, llm, 1, thrice(600*sec, server{Quota: 8})),
	quota("quota-just-over", overloaded, chat, 1, phase{For: 300 * sec, Rate: 55, Server: server{Quota: 50}}),
	quota("quota-just-under", healthy, chat, 1, phase{For: 300 * sec, Rate: 45, Server: server{Quota: 50}}),
	quota("quota-tenfold", overloaded, chat, 1, phase{For: 200 * sec, Rate: 100, Server: server{Quota: 10}}),
	quota("quota-fleet-4", overloaded, chat, 4, thrice(150*sec, server{Quota: 50})),
	quota("quota-fleet-20", overloaded, chat, 20, thrice(120*sec, server{Quota: 100})),
	quota("quota-fleet-window", overloaded, chat, 8, thrice(480*sec, server{Quota: 15, Window: 60 * sec})),
	quota("quota-rises", overloaded, chat, 1,
		phase{For: 100 * sec, Rate: 60, Server: server{Quota: 10}}, phase{For: 400 * sec, Rate: 60, Server: server{Quota: 40}}),
	quota("quota-falls", overloaded, chat, 1,
		phase{For: 100 * sec, Rate: 80, Server: server{Quota: 60}}, phase{For: 200 * sec, Rate: 80, Server: server{Quota: 6}}),
	quota("quota-lifted", overloaded, chat, 1,
		phase{For: 60 * sec, Rate: 60, Server: server{Quota: 10}}, phase{For: 400 * sec, Rate: 60}),
	quota("quota-pulses", overloaded, chat, 1, slices.Repeat([]phase{
		{For: 40 * sec, Rate: 3, Server: server{Quota: 50}}, thrice(10*sec, server{Quota: 50})}, 8)...),
	quota("quota-one-bad-second", healthy, api, 1,
		phase{For: 10 * sec, Rate: 200}, phase{For: sec, Rate: 200, Server: server{Quota: 1}}, phase{For: 100 * sec, Rate: 200}),

	quota("advised-bucket", advised, api, 1, thrice(100*sec, server{Quota: 50, Advertise: true})),
	quota("advised-slow-calls", advised, llm, 1, thrice(400*sec, server{Quota: 10, Burst: 10 * sec, Advertise: true})),
	quota("advised-deep-bucket", advised, chat, 1, thrice(600*sec, server{Quota: 2, Burst: 60 * sec, Advertise: true})),
	quota("advised-window-1s", advised, api, 1, thrice(100*sec, server{Quota: 50, Window: sec, Advertise: true})),
	quota("advised-window-1m", advised, chat, 1, thrice(360*sec, server{Quota: 15, Window: 60 * sec, Advertise: true})),
	quota("advised-fleet", Want{Score: 95}, chat, 4, thrice(150*sec, server{Quota: 50, Burst: 10 * sec, Advertise: true})),
	{Name: "advised-with-room", Want: healthy, Scenario: scenario{Work: chat, Deadline: 10 * sec, Slack: 750 * ms,
		Phases: []phase{{For: 120 * sec, Rate: 100, Server: server{Quota: 200, Advertise: true}}}}},
}

// quota returns a case in which any answer before the deadline is on time.
func quota(name string, want Want, w work, replicas int, phases ...phase) Case {
	deadline := max(10*sec, 30*w.Median)
	return Case{name, want, scenario{Work: w, Deadline: deadline, Slack: deadline, Replicas: replicas, Phases: phases}}
}

// thrice returns a phase whose demand is three times the quota.
func thrice(length time.Duration, s server) phase {
	return phase{For: length, Rate: 3 * s.Quota, Server: s}
}
