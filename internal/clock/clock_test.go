package clock

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestNowFollowsTheFakeClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := Now()
		time.Sleep(time.Minute)
		if got := Now().Sub(start); got != time.Minute {
			t.Errorf("a minute's sleep measured %v", got)
		}
		if !Now().Equal(time.Now()) {
			t.Errorf("Now() = %v, time.Now() = %v", Now(), time.Now())
		}
	})
}
