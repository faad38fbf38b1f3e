package ratelimit

import (
	"math"
	"testing"
	"time"
)

// secretQuota is a server's token bucket of one second, which refuses with a wait of one second.
type secretQuota struct {
	rate, left float64
	at         time.Time
}

// saturate calls as fast as p allows for a time, and counts the outcomes.
func (q *secretQuota) saturate(t *testing.T, p *Pacer, length time.Duration) (accepted, refused float64) {
	for end := time.Now().Add(length); time.Now().Before(end); time.Sleep(10 * time.Microsecond) {
		turn, err := p.Wait(t.Context(), 0)
		if err != nil {
			t.Fatal(err)
		}
		q.left, q.at = min(q.rate, q.left+q.rate*time.Since(q.at).Seconds()), time.Now()
		if q.left < 1 {
			refused++
			turn.Refused(time.Second)
			continue
		}
		q.left--
		accepted++
	}
	return accepted, refused
}

func TestPacerLearnsAQuotaFromRefusals(t *testing.T) {
	for _, rate := range []float64{3, 20, 150} {
		withPacer(t, PacerConfig{}, func(t *testing.T, p *Pacer) {
			accepted, refused := (&secretQuota{rate: rate}).saturate(t, p, 100*time.Second)
			if got := p.Stats().Rate; accepted < 95*rate || refused > accepted/20 || math.Abs(got/rate-1) > 0.3 {
				t.Errorf("quota %v: %v accepted, %v refused, pace %v", rate, accepted, refused, got)
			}
		})
	}
}

func TestPacerRecoversFromABadFirstEstimate(t *testing.T) {
	withPacer(t, PacerConfig{}, func(t *testing.T, p *Pacer) {
		nextTurn(t, p, 0, 0).Refused(time.Second)
		nextTurn(t, p, 0, time.Second)
		nextTurn(t, p, 0, 69*time.Millisecond).Refused(time.Second)
		if got := p.Stats().Rate; got > 1 {
			t.Fatalf("the first estimate is %v, and should be a bad one", got)
		}
		q := &secretQuota{rate: 200}
		q.saturate(t, p, 30*time.Second)
		if accepted, _ := q.saturate(t, p, 20*time.Second); accepted < 0.9*20*q.rate {
			t.Errorf("%v calls a second, of %v", accepted/20, q.rate)
		}
	})
}

func TestIdleTimeDoesNotLowerThePace(t *testing.T) {
	withPacer(t, PacerConfig{}, func(t *testing.T, p *Pacer) {
		q := &secretQuota{rate: 50}
		q.saturate(t, p, 10*time.Second)
		time.Sleep(50 * time.Second)
		nextTurn(t, p, 0, 0).Refused(time.Second)
		if got := p.Stats().Rate; got < q.rate/2 {
			t.Errorf("the pace is %v, for a quota of %v", got, q.rate)
		}
	})
}

func TestPaceIsDroppedOnceItStopsMattering(t *testing.T) {
	withPacer(t, PacerConfig{}, func(t *testing.T, p *Pacer) {
		(&secretQuota{rate: 50}).saturate(t, p, 10*time.Second)
		for range 62 {
			time.Sleep(time.Second)
			nextTurn(t, p, 0, 0)
		}
		if s := p.Stats(); s.Rate != 0 || p.active.Load() {
			t.Errorf("still active: %+v", s)
		}
	})
}
