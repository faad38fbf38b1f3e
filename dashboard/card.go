package dashboard

import (
	"time"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/breaker"
	"github.com/weir/weir/ingress"
	"github.com/weir/weir/transport"
)

// A status is the worst thing that is true of a card.
type status uint8

const (
	healthy status = iota
	paused
	overloaded
	down
)

func (s status) MarshalText() ([]byte, error) {
	return []byte([...]string{"healthy", "paused", "overloaded", "down"}[s]), nil
}

// A card is one dependency, or one server's door, in the same shape whatever part guards it.
// Counts are cumulative, and the page turns them into rates.
type card struct {
	ID      string `json:"id"` // tells apart keys that look alike once they are made readable
	Kind    string `json:"kind"`
	Name    string `json:"name"`
	Key     string `json:"key"`
	Status  status `json:"status"`
	Summary string `json:"summary"`

	Answered  uint64            `json:"answered"`
	Failed    uint64            `json:"failed"`
	Refused   uint64            `json:"refused"`
	RefusedBy map[string]uint64 `json:"refusedBy,omitempty"`

	Limiter   *limiterView   `json:"limiter,omitempty"`
	Breaker   *breakerView   `json:"breaker,omitempty"`
	Transport *transportView `json:"transport,omitempty"`
	Ingress   *ingressView   `json:"ingress,omitempty"`
	Decisions []decision     `json:"decisions"`
}

type limiterView struct {
	Limit        int     `json:"limit"`
	InFlight     int     `json:"inFlight"`
	Queued       int     `json:"queued"`
	Overloaded   bool    `json:"overloaded"`
	Latency      float64 `json:"latencySeconds"`
	Baseline     float64 `json:"baselineSeconds"`
	OldestPermit float64 `json:"oldestPermitSeconds"`
	Admitted     uint64  `json:"admitted"`
	Waited       float64 `json:"waitedSeconds"` // in the queue, by all the admitted together

	changes []adaptive.Change
}

type breakerView struct {
	State string `json:"state"`
	Trips uint64 `json:"trips"`

	stats breaker.Stats
}

type transportView struct {
	Mode         transport.Mode              `json:"mode"`
	Retries      uint64                      `json:"retries"`
	Withheld     map[transport.Reason]uint64 `json:"retriesWithheld"`
	Fallbacks    uint64                      `json:"fallbacks"`
	BrokenBodies uint64                      `json:"brokenBodies"`
	BulkheadFull bool                        `json:"bulkheadFull"`
	PacedRate    float64                     `json:"pacedRate"`

	pause time.Duration
}

type ingressView struct {
	RateLimited uint64 `json:"rateLimited"`
	SlowClients uint64 `json:"slowClients"`
}

func transportCard(name string, s transport.Stats, now time.Time) *card {
	c := &card{Kind: "transport", Name: name, Key: s.Dependency}
	c.Transport = &transportView{
		Mode:         s.Mode,
		Retries:      s.Retries,
		Withheld:     s.Withheld,
		Fallbacks:    s.Fallbacks,
		BrokenBodies: s.BrokenBodies,
		BulkheadFull: s.Bulkhead.Limit > 0 && s.Bulkhead.InFlight >= s.Bulkhead.Limit,
		PacedRate:    s.Pace.Rate,
		pause:        s.Pace.PausedUntil.Sub(now),
	}
	n := s.Attempts
	c.Answered = n[transport.Success] + n[transport.Declined] + n[transport.Permanent] + n[transport.Conflict]
	c.Failed = n[transport.Failed] + n[transport.Unreachable] + n[transport.Throttled] + n[transport.Invalid]
	for stage, n := range s.Refused {
		c.addRefused(stage.String(), n)
	}
	c.raise(paused, c.Transport.pause > 0)
	c.raise(overloaded, c.Transport.BulkheadFull)
	if s.Disabled&transport.StageLimiter == 0 {
		c.setLimiter(s.Limiter)
	}
	if s.Disabled&transport.StageBreaker == 0 {
		c.setBreaker(s.Breaker)
	}
	return c
}

func ingressCard(name string, s ingress.Stats) *card {
	c := &card{Kind: "ingress", Name: name, Key: name, Answered: s.Limiter.Latencies.Count, Failed: s.Limiter.Dropped}
	c.Ingress = &ingressView{RateLimited: s.RateLimited, SlowClients: s.SlowClients}
	for _, p := range []ingress.Priority{ingress.Low, ingress.Default, ingress.High} {
		c.addRefused(p.String(), s.Shed.Of(p))
	}
	c.setLimiter(s.Limiter)
	return c
}

func limiterCard(kind, name, key string, s adaptive.Stats) *card {
	c := &card{Kind: kind, Name: name, Key: key, Answered: s.Latencies.Count, Failed: s.Dropped}
	c.addRefused("limiter", s.Refused)
	c.setLimiter(s)
	return c
}

func breakerCard(name string, s breaker.Stats) *card {
	c := &card{Kind: "breaker", Name: name, Key: name, Answered: s.Counts.Successes, Failed: s.Counts.Failures()}
	c.joinBreaker(s)
	return c
}

// joinBreaker adds a breaker whose refusals no transport has counted.
func (c *card) joinBreaker(s breaker.Stats) {
	c.addRefused("breaker", s.Refused)
	c.setBreaker(s)
}

func (c *card) setLimiter(s adaptive.Stats) {
	c.Limiter = &limiterView{
		Limit:        s.Limit,
		InFlight:     s.InFlight,
		Queued:       s.Queued,
		Overloaded:   s.Overloaded,
		Latency:      s.Latency.Seconds(),
		Baseline:     s.Baseline.Seconds(),
		OldestPermit: s.OldestPermit.Seconds(),
		Admitted:     s.Waits.Count,
		Waited:       s.Waits.Seconds,
		changes:      s.Changes,
	}
	// A limiter stays ready to shed for a while after the trouble, which harms nobody while there is room.
	c.raise(overloaded, s.Overloaded && s.InFlight+s.Queued >= s.Limit)
}

func (c *card) setBreaker(s breaker.Stats) {
	c.Breaker = &breakerView{State: s.State.String(), Trips: s.Trips, stats: s}
	c.raise(down, s.State != breaker.Closed)
}

func (c *card) addRefused(by string, n uint64) {
	if n == 0 {
		return
	}
	if c.RefusedBy == nil {
		c.RefusedBy = make(map[string]uint64)
	}
	c.RefusedBy[by] = n
	c.Refused += n
}

func (c *card) raise(s status, applies bool) {
	if applies {
		c.Status = max(c.Status, s)
	}
}
