package adaptive

import (
	"time"

	"github.com/weir/weir/internal/clock"
)

// This file keeps long calls from holding the limit against the rest. A queue at the dependency
// delays every call, so a call that is still out long after later ones were answered as usual is
// long by nature: a poll, a stream, a report, a body that nobody reads. It is excused, which means
// that it keeps its permit and counts against Config.Max, but no longer against the limit.
//
// That evidence needs later calls. So when the limit has admitted nobody for too long, one more caller
// is let in beyond the limit, as a scout.

// excuse excuses the calls that the decision allows. It looks a few times in each ExcuseAfter.
func (l *Limiter) excuse(now clock.Instant) {
	s, d := &l.permits, &l.decision
	if s.overtaken == 0 || now.Before(s.nextExcuse) {
		return
	}
	s.nextExcuse = now.Add(d.ExcuseAfter / excuseLooks)
	for s.unanswered != nil && (s.unanswered.overtaken(now, s.overtaken, d.ExcuseAfter) || s.unanswered.overtaken(now, s.passing.call, s.passing.after)) {
		p := s.unanswered
		s.unanswered = p.node.Next()
		if p.stage < reported && p.latency(now) > d.ExcuseAfter {
			if s.move(p, slow); s.work <= 0 {
				l.queue.settle(now, p)
			}
			l.dismiss(now, p)
		}
	}
	for p := s.out[slow].First(); p != nil && now.Sub(p.start) > workHorizons*d.ExcuseAfter; p = s.out[slow].First() {
		s.vote(false)
		s.move(p, excused)
	}
	long := max(d.ExcuseAfter, longLives*s.life.mean)
	for p := s.out[counted].First(); p != nil && p.overtaken(now, s.overtaken, long); p = s.out[counted].First() {
		if p.usual {
			s.life.add(long)
		}
		s.hold.add(min(p.latency(now), long))
		s.move(p, excused)
		l.queue.settle(now, p)
	}
}

// Excuse says at once what the limiter would need later calls to find out: that this one is long by
// nature. It still counts against [Config.Max], but not against the limit, and is no sample.
func (p *Permit) Excuse() {
	l := p.limiter
	now := l.lock()
	if p.out {
		l.dismiss(now, p)
		l.permits.move(p, excused)
		l.queue.settle(now, p)
	}
	l.unlock(now, nil)
}

// A passing is the latest answer that was slower than usual. Any queue delayed it too, so calls from
// before it are still long by nature if they are many times as old as it took.
type passing struct {
	call  uint64
	after time.Duration
}

func (l *Limiter) passed(p *Permit, latency time.Duration) {
	if d := &l.decision; !p.usual && latency > d.Baseline && p.call > l.permits.passing.call {
		l.permits.passing = passing{p.call, max(d.ExcuseAfter, maxKindRatio*latency)}
	}
}

func (p *Permit) overtaken(now clock.Instant, by uint64, age time.Duration) bool {
	return p.call < by && now.Sub(p.start) > age
}

// dismiss makes the controller forget a call whose outcome it has yet to hear.
func (l *Limiter) dismiss(now clock.Instant, p *Permit) {
	if p.stage < reported && l.permits.known(p) {
		latency := p.latency(now)
		l.observe(now, &Event{Kind: Excused, Call: p.call, Latency: latency})
		l.observe(now, &Event{Kind: Finished, Call: p.call, Outcome: Ignored, Latency: latency})
		p.dismissed = true
	}
}

// scouting decides when a caller goes beyond the limit. It is kept up only while the limit is full.
type scouting struct {
	issued    uint64        // how many permits had been given at the last look
	since     clock.Instant // when that last changed
	returned  uint64        // how many had stopped counting
	backoff   time.Duration // the least wait, which grows with each scout until that changes
	call      uint64        // the last scout
	stalled   clock.Instant // when the last Stalled event was sent
	cleared   bool          // it was answered in good time, so the next need not wait
	completed int           // scouts that have ended with an answer since the limit last admitted a call by itself
}

// scoutDue returns when the next scout may go, or zero if none may. The limit must be full.
func (l *Limiter) scoutDue(now clock.Instant) clock.Instant {
	s := &l.scouting
	if l.decision.ScoutAfter == 0 || l.permits.held() >= l.limits.Max {
		return 0
	}
	if issued := l.permits.issued; issued != s.issued || s.since.IsZero() {
		s.issued, s.since = issued, now
	}
	if returned := l.permits.returned(); returned != s.returned {
		s.returned, s.backoff = returned, 0
	}
	if s.cleared {
		return now
	}
	wait := l.decision.ScoutAfter
	if life := l.permits.shortest; life > 0 { // calls may have become far shorter than the decision knows
		wait = min(wait, max(maxScoutWait, longLives*life))
	}
	return s.since.Add(max(wait, s.backoff))
}

// stallDue returns when the next [Stalled] event is due, or zero if none is.
func (l *Limiter) stallDue(now clock.Instant) clock.Instant {
	if !l.codel.AtMax || l.queue.Refusable() == 0 {
		return 0
	}
	since := now.Add(-l.queue.delay(now))
	if l.lastEnded.After(since) {
		return 0
	}
	if l.scouting.stalled.After(since) {
		since = l.scouting.stalled
	}
	return since.Add(l.codel.Interval)
}

// takeScout reports whether the next call to be admitted may go as a scout, and counts it as one.
func (l *Limiter) takeScout(now clock.Instant) bool {
	if due := l.scoutDue(now); due.IsZero() || now.Before(due) {
		return false
	}
	s := &l.scouting
	s.backoff = min(max(l.decision.ScoutAfter, time.Duration(scoutBackoff*float64(s.backoff))), maxScoutWait)
	s.call, s.cleared = l.permits.issued+1, false
	s.issued, s.since = s.call, now
	l.permits.shortest = 0
	return true
}

// scoutEnded lets the next scout follow one that has come and gone. Once several have while the
// limit admitted nobody, the calls that hold it are not the load, whatever was usual before them.
func (l *Limiter) scoutEnded(now clock.Instant, scout *Permit) {
	s := &l.permits
	if l.scouting.completed++; l.scouting.completed < minAnswers {
		l.scouting.cleared = true
		return
	}
	for _, of := range [...]standing{counted, slow} {
		for p := s.out[of].First(); p != nil && p.call < scout.call; p = s.out[of].First() {
			s.move(p, excused)
			l.queue.settle(now, p)
		}
	}
	s.hold, s.life, l.scouting = average{}, average{}, scouting{}
	s.forget()
	l.observe(now, &Event{Kind: Pardoned, Latency: scout.latency(now)})
}

// scoutAnswered lets another scout follow one that found the dependency well, while callers still
// wait. Under overload that ends as soon as a permit comes back or the limit admits somebody by
// itself, or else streams would follow each other past any limit.
func (l *Limiter) scoutAnswered(p *Permit, latency time.Duration) {
	stuck := p.call == l.permits.issued && l.scouting.backoff > 0
	l.scouting.cleared = l.queue.Len() > 0 && latency <= l.decision.ExcuseAfter && (l.decision.Patience == 0 || stuck)
}
