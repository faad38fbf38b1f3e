package ratelimit

import (
	"context"
	"math"
	"testing"
	"time"
)

func freeTurns(p *Pacer, most int) (turns []Turn) {
	for range most {
		turn, err := p.TryAcquire(context.Background(), 0)
		if err != nil {
			break
		}
		turns = append(turns, turn)
	}
	return turns
}

func TestWhatRemainsIsSpentFreelyAndThenCallsWaitForTheReset(t *testing.T) {
	withPacer(t, PacerConfig{}, func(t *testing.T, p *Pacer) {
		nextTurn(t, p, 0, 0).Remaining(5, 30*time.Second, Policy{})
		nextTurn(t, p, 0, 0).Refund()
		if n := len(freeTurns(p, 100)); n != 5 || time.Until(p.Stats().PausedUntil) != 30*time.Second {
			t.Errorf("%d turns, want 5; %+v", n, p.Stats())
		}
		nextTurn(t, p, 0, 30*time.Second).Remaining(9, time.Minute, Policy{})
		if n := len(freeTurns(p, 100)); n != 9 {
			t.Errorf("%d turns after the reset, want 9", n)
		}
	})
}

func TestAnswersOutOfOrderDoNotInflateWhatRemains(t *testing.T) {
	withPacer(t, PacerConfig{}, func(t *testing.T, p *Pacer) {
		nextTurn(t, p, 0, 0).Remaining(10, time.Minute, Policy{})
		turns := freeTurns(p, 4)
		for i := range turns {
			turns[i].Remaining(6+i, time.Minute, Policy{}) // the server saw the last one first
		}
		if n := len(freeTurns(p, 100)); n != 6 {
			t.Errorf("%d turns, want 6", n)
		}
	})
}

func TestQuotaSpentByOthersLowersWhatRemains(t *testing.T) {
	withPacer(t, PacerConfig{}, func(t *testing.T, p *Pacer) {
		nextTurn(t, p, 0, 0).Remaining(50, time.Minute, Policy{})
		nextTurn(t, p, 0, 0).Remaining(2, time.Minute, Policy{})
		if n := len(freeTurns(p, 100)); n != 2 {
			t.Errorf("%d turns, want 2", n)
		}
	})
}

func TestWildAdviceDoesNoLastingHarm(t *testing.T) {
	withPacer(t, PacerConfig{}, func(t *testing.T, p *Pacer) {
		if nextTurn(t, p, 0, 0).Remaining(-1, 0, Policy{}); !p.Idle() {
			t.Error("a placeholder woke the Pacer")
		}
		nextTurn(t, p, 0, 0).Remaining(0, math.MaxInt64, Policy{})
		nextTurn(t, p, 0, time.Minute).Remaining(math.MaxInt, 0, Policy{})
		if n := len(freeTurns(p, 100)); n != 100 {
			t.Errorf("%d turns, want 100", n)
		}
	})
}

func TestPacerLetsGoWhenTheServerStopsAdvising(t *testing.T) {
	withPacer(t, PacerConfig{}, func(t *testing.T, p *Pacer) {
		nextTurn(t, p, 0, 0).Remaining(0, time.Second, Policy{})
		start := time.Now()
		for range 1000 {
			if _, err := p.Wait(t.Context(), 0); err != nil {
				t.Fatal(err)
			}
		}
		took := time.Since(start)
		if time.Sleep(paceMemory); took > 15*time.Second || !p.Idle() {
			t.Errorf("1,000 turns took %v; Idle %v", took, p.Idle())
		}
	})
}

func TestAStatedRateOutranksOnlyAResetThatMayBeRounding(t *testing.T) {
	policy := Policy{Quota: 10, Window: time.Second}
	withPacer(t, PacerConfig{}, func(t *testing.T, p *Pacer) {
		nextTurn(t, p, 0, 0).Remaining(0, time.Second, policy)
		nextTurn(t, p, 0, 100*time.Millisecond).Remaining(0, time.Second, policy)
		nextTurn(t, p, 0, 100*time.Millisecond)
	})
	withPacer(t, PacerConfig{}, func(t *testing.T, p *Pacer) {
		nextTurn(t, p, 0, 0).Remaining(0, 2*time.Second, policy)
		nextTurn(t, p, 0, 2*time.Second)
	})
}
