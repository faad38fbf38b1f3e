package retrybudget_test

import (
	"math"
	"testing"
	"time"

	"github.com/weir/weir/retrybudget"
)

// spread returns the least and the most of many draws.
func spread(draw func() time.Duration) (least, most time.Duration) {
	least = math.MaxInt64
	for range 500 {
		d := draw()
		least, most = min(least, d), max(most, d)
	}
	return least, most
}

func TestDelayDoublesToItsCapWithJitter(t *testing.T) {
	for _, tc := range []struct {
		backoff retrybudget.Backoff
		retry   int
		ceiling time.Duration
	}{
		{retry: math.MinInt, ceiling: 100 * time.Millisecond},
		{retry: 1, ceiling: 100 * time.Millisecond},
		{retry: 3, ceiling: 400 * time.Millisecond},
		{retry: 35, ceiling: 10 * time.Second},
		{retry: 64, ceiling: 10 * time.Second},
		{retry: math.MaxInt, ceiling: 10 * time.Second},
		{retrybudget.Backoff{Base: 1}, 1, 1},
		{retrybudget.Backoff{Base: 1}, 65, 10 * time.Second},
		{retrybudget.Backoff{Base: time.Minute}, 2, time.Minute},
		{retrybudget.Backoff{Max: time.Millisecond}, 1, time.Millisecond},
		{retrybudget.Backoff{Max: math.MaxInt64}, 64, math.MaxInt64},
		{retrybudget.Backoff{Base: -1, Max: -1}, 2, 0},
	} {
		least, most := spread(func() time.Duration { return tc.backoff.Delay(tc.retry) })
		if least < tc.ceiling/2 || most > tc.ceiling || most-least < tc.ceiling/4 {
			t.Errorf("%+v: delays from %v to %v", tc, least, most)
		}
	}
}

func TestServersWaitIsNeverShortened(t *testing.T) {
	for _, wait := range []time.Duration{time.Second, time.Hour, math.MaxInt64 - 1000} {
		least, most := spread(func() time.Duration { return retrybudget.Backoff{}.DelayAfter(1, wait) })
		if least < wait || most-wait > wait/10 || most == wait {
			t.Errorf("asked for %v: delays from %v to %v", wait, least, most)
		}
	}
	if d := (retrybudget.Backoff{}).DelayAfter(1, 0); d < 50*time.Millisecond {
		t.Errorf("a wait of 0 cut the backoff to %v", d)
	}
}

func TestParseRetryAfterReadsSecondsAndAllDateForms(t *testing.T) {
	now := time.Date(2026, 3, 5, 12, 0, 0, 0, time.UTC)
	for _, value := range []string{"30", " 30.0 ", "Thu, 05 Mar 2026 12:00:30 GMT", "Thursday, 05-Mar-26 12:00:30 GMT", "Thu Mar  5 12:00:30 2026"} {
		if got, ok := retrybudget.ParseRetryAfter(value, now); !ok || got != 30*time.Second {
			t.Errorf("%q: got %v, %v", value, got, ok)
		}
	}
	for _, value := range []string{"", "-1", "30s", "1.", ".5", "Thursday, 05-Mar-26 12:00:30 PST"} {
		if got, ok := retrybudget.ParseRetryAfter(value, now); ok {
			t.Errorf("%q: got %v, want no wait", value, got)
		}
	}
}
