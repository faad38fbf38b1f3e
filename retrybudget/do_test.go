package retrybudget_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/retrybudget"
)

var errBusy = errors.New("busy")

func TestDoStopsForTheRightReasonWithTheLastError(t *testing.T) {
	const ms = time.Millisecond
	for name, tc := range map[string]struct {
		cfg         retrybudget.Config
		err         error
		timeout     time.Duration
		attempts    int
		least, most time.Duration
		also        error
	}{
		"out of attempts":    {err: errBusy, attempts: 3, least: 150 * ms, most: 300 * ms},
		"out of budget":      {cfg: retrybudget.Config{Reserve: 1}, err: errBusy, attempts: 2, most: 100 * ms, also: retrybudget.ErrExhausted},
		"permanent":          {err: fmt.Errorf("query: %w", retrybudget.Permanent(errBusy)), attempts: 1},
		"not retryable":      {cfg: retrybudget.Config{Retryable: func(error) bool { return false }}, err: errBusy, attempts: 1},
		"server's wait":      {err: retrybudget.After(errBusy, 20*time.Second), attempts: 3, least: 40 * time.Second, most: 44 * time.Second},
		"wait past MaxWait":  {err: retrybudget.After(errBusy, math.MaxInt64), attempts: 1},
		"wait past deadline": {err: retrybudget.After(errBusy, 2*time.Second), timeout: time.Second, attempts: 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx := t.Context()
			if tc.timeout > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, tc.timeout)
				defer cancel()
			}
			b, attempts, start := newBudget(t, tc.cfg), 0, time.Now()
			err := b.Do(ctx, func(context.Context) error { attempts++; return tc.err })
			if !errors.Is(err, errBusy) || tc.also != nil && !errors.Is(err, tc.also) {
				t.Errorf("%s: got %v", name, err)
			}
			if took := time.Since(start); attempts != tc.attempts || took < tc.least || took > tc.most {
				t.Errorf("%s: %d attempts in %v", name, attempts, took)
			}
			if s := b.Stats(); s.Calls != 1 || s.Retries != uint64(attempts-1) {
				t.Errorf("%s: got %+v", name, s)
			}
		})
	}
}

func TestCancellingDuringADelayReturnsAtOnceAndCostsNoRetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Millisecond, cancel)
		b, start := newBudget(t, retrybudget.Config{}), time.Now()
		err := b.Do(ctx, func(context.Context) error { return errBusy })
		if !errors.Is(err, errBusy) || !errors.Is(err, context.Canceled) || time.Since(start) != time.Millisecond || b.Stats().Available != 10 {
			t.Errorf("got %v after %v with %+v", err, time.Since(start), b.Stats())
		}
		if err := b.Do(ctx, func(context.Context) error { return nil }); !errors.Is(err, context.Canceled) {
			t.Errorf("with the context already ended: got %v", err)
		}
	})
}

func TestMarksLeaveNilAlone(t *testing.T) {
	if err := errors.Join(retrybudget.Permanent(nil), retrybudget.After(nil, time.Second)); err != nil {
		t.Errorf("got %#v", err)
	}
}
