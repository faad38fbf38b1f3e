package weirtest

import (
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// A Client puts the policy under test in front of base, which is the modelled dependency. It is
// called once for each replica, in virtual time.
//
// The RoundTripper it returns gets GET requests, and may change them, but must pass on a context
// derived from theirs. It must leave no goroutine running for ever; if it is an io.Closer, it is
// closed at the end. The hooks of net/http/httptrace never fire.
type Client func(base http.RoundTripper) http.RoundTripper

// Result is what a client achieved in a scenario.
type Result struct {
	Score    float64 // answers on time, as a percentage of what demand and capacity allow
	Waste    float64 // attempts that reached the dependency and gave no caller an answer, per 100 calls
	TimedOut float64 // callers who failed after nine tenths of their deadline, per 100 calls

	Peak    int           // the most callers inside the client at once: in flight, queued or backing off
	P99     time.Duration // of the calls that were answered
	Elapsed time.Duration // from the start until the last caller returned

	Calls    int // calls made
	Answered int // of those, the ones that got their answer in full before the deadline
	Attempts int // requests that reached the dependency
	Refused  int // of those, the ones that its Cap or Quota turned away
}

// Run plays sc against client, and fails the test if sc is not valid. The seed fixes the arrivals
// and their work. Goroutines that wake at the same instant may still run in any order, so leave a
// margin in assertions. Run starts its own testing/synctest bubble and cannot be called inside one.
func Run(t *testing.T, sc Scenario, client Client, seed uint64) Result {
	t.Helper()
	if err := sc.validate(); err != nil {
		t.Fatal(err)
	}
	// Two collections empty every sync.Pool, whose channels and timers belong to an earlier bubble.
	runtime.GC()
	runtime.GC()
	var result Result
	synctest.Test(t, func(*testing.T) { result = play(sc, client, seed) })
	return result
}

// traffic is one playing of a scenario.
type traffic struct {
	Scenario
	rng      *rand.Rand
	replicas []http.RoundTripper
	callers  sync.WaitGroup
	calls    int
	feasible int // calls in this phase that an idle dependency could answer before their deadline

	mu                            sync.Mutex
	inside, peak, onTime, expired int
	latencies                     []time.Duration // of the calls answered
	last                          time.Time       // when a caller last returned
}

func play(sc Scenario, client Client, seed uint64) Result {
	tr := &traffic{Scenario: sc, rng: rand.New(rand.NewPCG(seed, 1))}
	// Start later than any real time that a package read at start-up, and not on a round time.
	time.Sleep(50*365*24*time.Hour + time.Duration(tr.rng.Int64N(int64(time.Hour))))
	start, dep := time.Now(), newDependency(sc, seed)
	tr.last = start
	for range max(1, sc.Replicas) {
		tr.replicas = append(tr.replicas, client(dep))
	}

	var retired []http.RoundTripper
	var possible float64
	for _, p := range sc.Phases {
		if i := len(retired) % len(tr.replicas); p.Deploy {
			retired, tr.replicas[i] = append(retired, tr.replicas[i]), client(dep)
		}
		dep.change(func() { dep.server = p.Server })
		possible += tr.playPhase(p)
	}
	tr.callers.Wait()
	for _, rt := range slices.Concat(tr.replicas, retired) {
		if c, ok := rt.(io.Closer); ok {
			_ = c.Close() // it has no bearing on the result
		}
	}
	dep.change(func() { dep.serving, dep.waiting = nil, nil })
	time.Sleep(max(sc.Deadline, time.Hour)) // lets the client's own timers run out

	r := Result{
		Score: 100, Peak: tr.peak, Elapsed: tr.last.Sub(start),
		Calls: tr.calls, Answered: len(tr.latencies), Attempts: dep.attempts, Refused: dep.refused,
	}
	if possible > 0 {
		r.Score = min(100, 100*float64(tr.onTime)/possible)
	}
	if r.Calls > 0 {
		r.Waste = 100 * float64(r.Attempts-r.Answered) / float64(r.Calls)
		r.TimedOut = 100 * float64(tr.expired) / float64(r.Calls)
	}
	if r.Answered > 0 {
		slices.Sort(tr.latencies)
		r.P99 = tr.latencies[r.Answered*99/100]
	}
	return r
}

// playPhase makes the calls of p, and returns how many of them could be answered at best.
func (tr *traffic) playPhase(p Phase) float64 {
	end := time.Now().Add(p.For)
	tr.feasible = 0
	tr.arrive(p.Backlog, p.Server)
	for {
		gap := tr.rng.ExpFloat64() / p.Rate * float64(time.Second) // infinite at a rate of 0
		if gap >= float64(time.Until(end)) {
			break
		}
		time.Sleep(time.Duration(gap))
		tr.arrive(max(1, p.Batch), p.Server)
	}
	time.Sleep(time.Until(end))
	served := p.Server.capacity(tr.Work.Mean()) * p.For.Seconds()
	if served == 0 {
		return 0
	}
	// A 404 takes no capacity.
	return min(float64(tr.feasible), served/(1-p.Server.Invalid))
}

func (tr *traffic) arrive(n int, s Server) {
	for range n {
		c := &call{work: tr.Work.draw(tr.rng), invalid: tr.rng.Float64() < s.Invalid}
		rt, unloaded := tr.replicas[tr.rng.IntN(len(tr.replicas))], s.stretch(c.work)
		tr.calls++
		if unloaded < tr.Deadline {
			tr.feasible++
		}
		tr.callers.Go(func() { tr.send(rt, c, unloaded+tr.Slack) })
	}
}

func (tr *traffic) send(rt http.RoundTripper, c *call, due time.Duration) {
	tr.mu.Lock()
	tr.inside++
	tr.peak = max(tr.peak, tr.inside)
	tr.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.WithValue(context.Background(), callKey{}, c), tr.Deadline)
	defer cancel()
	start := time.Now()
	// A client gets no credit for an answer that it made up.
	answered := fetch(ctx, rt) && c.served.Load()
	took := time.Since(start)

	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.inside--
	tr.last = time.Now()
	switch {
	case answered && took < tr.Deadline:
		tr.latencies = append(tr.latencies, took)
		if took <= due {
			tr.onTime++
		}
	case took >= tr.Deadline/10*9:
		tr.expired++
	}
}

// fetch makes one call, and reports whether it read a normal answer to the end.
func fetch(ctx context.Context, rt http.RoundTripper) bool {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://dependency.test/v1/call", nil)
	if err != nil {
		return false
	}
	resp, err := rt.RoundTrip(req)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return err == nil && (resp.StatusCode == http.StatusOK || resp.StatusCode == http.StatusNotFound)
}
