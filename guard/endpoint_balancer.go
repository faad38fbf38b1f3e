package guard

import (
	"cmp"
	"container/heap"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/clock"
)

// A balancer chooses among the endpoints of one dependency.
//
// Those that may have room are in groups, by tier and standing. A choice compares a few of the
// first group that has any, so it costs the same however many there are. One that turns out to be
// full or down is benched until it has room again, and is not asked meanwhile.
//
// It only suggests. The stages decide, and are asked without its lock, since they run hooks.
type balancer struct {
	guard *Guard
	dep   *dependency

	mu      sync.Mutex
	now     clock.Instant // as the lock was taken
	from    *[]Endpoint
	members []*member
	byGuard map[*Guard]*member
	tiers   [][numStandings]group
	bench   bench
	up      [numStandings]int // members that are not benched as down
	full    [numStandings]int // of those, the ones that are benched
	changes []change          // to be logged once the lock is released

	random   *rand.Rand
	usual    usual // latency
	length   usual // of streams
	choices  uint64
	returns  uint64 // of members to a group
	inFlight int
	waiting  waitingLine
	departed *Stats // the totals of the members that have been removed
}

// A member is an endpoint as one dependency knows it.
type member struct {
	balancer *balancer
	endpoint *Endpoint // nil once it is removed
	key      string    // of the dependency, in the endpoint's guard
	index    int       // in members
	tier     int       // in tiers

	record
	standing Standing
	benched  Stage // that refused it, or 0 while it is in a group
	until    clock.Instant
	at       int    // in its group, or on the bench
	vacated  uint64 // attempts that have left

	share      recentShare
	passedOver [len(passReasons)]uint64
	reported   *Stats     // by its stages, when they were last asked
	why        PassReason // the latest, unless it has won since
}

// A change is an endpoint's new standing.
type change struct {
	name     string
	standing Standing
}

// A group is members of one tier and standing.
type group struct {
	members []*member
	best    *member // the latest winner, which is compared again
}

func (c *Call) balancer() *balancer {
	g, d := c.guard, c.dep
	return d.balancer.get(func() *balancer {
		// The time differs between processes, and yet lets a test in virtual time repeat itself.
		return &balancer{guard: g, dep: d, random: rand.New(rand.NewPCG(uint64(time.Now().UnixNano()), 0))}
	})
}

// lock also brings b up to date with the time and with the guard's endpoints.
func (b *balancer) lock() {
	now := clock.Read()
	b.mu.Lock()
	if now.After(b.now) {
		b.now = now
	}
	if from := b.guard.endpoints.Load(); from != b.from {
		b.adopt(from)
	}
	for len(b.bench) > 0 && !b.now.Before(b.bench[0].until) {
		b.move(b.bench[0], b.bench[0].standing, 0)
	}
}

// unlock also serves the line, and logs what has changed.
func (b *balancer) unlock() {
	b.dispatch()
	changes := b.changes
	b.changes = nil
	b.mu.Unlock()
	for _, c := range changes {
		b.dep.eventLog().stood(c.name, c.standing)
	}
}

// adopt takes on a new list of endpoints, and keeps the records of those that stay.
func (b *balancer) adopt(from *[]Endpoint) {
	var tiers []int
	for _, e := range *from {
		tiers = append(tiers, e.Tier)
	}
	slices.Sort(tiers)
	tiers = slices.Compact(tiers)
	for _, m := range b.members {
		m.endpoint = nil
	}
	old := b.byGuard
	b.from, b.members, b.byGuard = from, nil, make(map[*Guard]*member, len(*from))
	b.tiers, b.bench = make([][numStandings]group, len(tiers)), nil
	clear(b.up[:])
	clear(b.full[:])
	for i := range *from {
		e := &(*from)[i]
		m := old[e.Guard]
		if m == nil {
			m = &member{balancer: b, key: endpointKey(b.dep.key, e.Name), record: record{chosen: b.choices, chosenAt: b.now}}
		}
		m.endpoint, m.index = e, i
		m.tier, _ = slices.BinarySearch(tiers, e.Tier)
		b.members, b.byGuard[e.Guard] = append(b.members, m), m
		b.insert(m)
	}
	for _, m := range old {
		if m.endpoint == nil && m.reported != nil {
			b.departed = cmp.Or(b.departed, new(Stats))
			addTotals(b.departed, m.reported)
		}
	}
}

// move gives m a new standing, and benches it for a stage or puts it back.
func (b *balancer) move(m *member, standing Standing, benched Stage) {
	if m.endpoint == nil || m.standing == standing && m.benched|benched == 0 {
		return
	}
	b.count(m, -1)
	if m.benched != 0 {
		heap.Remove(&b.bench, m.at)
	} else {
		g := &b.tiers[m.tier][m.standing]
		last := len(g.members) - 1
		g.members[m.at], g.members[last].at = g.members[last], m.at
		if g.members = g.members[:last]; g.best == m {
			g.best = nil
		}
	}
	if standing != m.standing {
		b.changes = append(b.changes, change{m.endpoint.Name, standing})
	}
	m.standing, m.benched = standing, benched
	b.insert(m)
}

func (b *balancer) insert(m *member) {
	if b.count(m, 1); m.benched != 0 {
		heap.Push(&b.bench, m)
		return
	}
	g := &b.tiers[m.tier][m.standing]
	m.at, g.members = len(g.members), append(g.members, m)
	b.returns++
}

func (b *balancer) count(m *member, n int) {
	if m.benched != StageBreaker {
		b.up[m.standing] += n
	}
	if m.benched == StageLimiter {
		b.full[m.standing] += n
	}
}

// review brings m's standing up to date, and reports whether it has changed.
func (b *balancer) review(m *member) bool {
	was := m.standing
	b.move(m, m.standingAt(was, b.now, &b.usual), m.benched)
	return m.standing != was
}

// answering is the number of members that are neither silent nor down. A failing one still answers
// some calls. A silent one would only swallow them, so it is used only while this is 0.
func (b *balancer) answering() int { return b.up[StandingSound] + b.up[StandingFailing] }

// usable reports whether m may be given a call, if it has room.
func (b *balancer) usable(m *member) bool {
	return m.endpoint != nil && m.benched != StageBreaker && (m.standing != StandingSilent || b.answering() == 0)
}

// anyFull reports whether a usable member is waiting for room in its limiter.
func (b *balancer) anyFull() bool {
	return b.full[StandingSound]+b.full[StandingFailing] > 0 || b.answering() == 0 && b.full[StandingSilent] > 0
}

// occupy notes that m has admitted an attempt. It reports false if m has been removed.
func (b *balancer) occupy(m *member, trial bool) bool {
	b.lock()
	defer b.unlock()
	if m.endpoint == nil {
		return false
	}
	b.choices++
	b.inFlight++
	b.waiting.crowd.See(b.now, b.inFlight+b.waiting.Refusable())
	if m.choose(b.now, b.choices, trial); !trial {
		m.why = ""
	}
	m.share.add(b.choices, len(b.members))
	return true
}

// Nothing says when a full limiter has room by other means than a permit's return, as when its
// limit rises. So it is asked again several times in the course of a call.
const (
	looksPerCall     = 4
	minLook, maxLook = 2 * time.Millisecond, 250 * time.Millisecond
)

// refused benches m, whose limiter or breaker has no room for any call.
func (b *balancer) refused(m *member, r *RefusedError) {
	wait := r.RetryAfter
	if r.Stage == StageLimiter {
		wait = min(cmp.Or(b.usual.duration(), maxLook)/looksPerCall, maxLook)
	}
	// A breaker may be reset, or its probe succeed, before its time.
	m.until = b.now.Add(min(max(wait, minLook), maxLook))
	b.move(m, m.standing, r.Stage)
}

// heard notes how an attempt at m went.
func (b *balancer) heard(m *member, n news, latency time.Duration) {
	b.lock()
	defer b.unlock()
	m.hear(n, latency, &b.usual)
	b.review(m)
}

// vacate notes that an attempt at m has given back its permits. If it was a stream that did not break
// off, began is when it was sent.
func (b *balancer) vacate(m *member, began clock.Instant) {
	b.lock()
	defer b.unlock()
	if !began.IsZero() {
		m.hearLength(b.now.Sub(began), &b.length)
	}
	b.inFlight--
	m.vacate(b.now)
	m.vacated++
	b.move(m, m.standing, 0)
}

// A bench is a heap of members, by when they are to be asked again.
type bench []*member

func (h *bench) Len() int           { return len(*h) }
func (h *bench) Less(i, j int) bool { return (*h)[i].until.Before((*h)[j].until) }
func (h *bench) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].at, s[j].at = i, j
}

func (h *bench) Push(v any) {
	m := v.(*member)
	m.at, *h = len(*h), append(*h, m)
}

func (h *bench) Pop() any {
	last := len(*h) - 1
	m := (*h)[last]
	*h = (*h)[:last]
	return m
}
