package clock

import (
	"math"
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

func TestInstantsAgreeWithTimes(t *testing.T) {
	for _, date := range []time.Time{time.Now(), {}, time.Unix(0, 0), time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)} {
		i := At(date)
		if got := At(date.Add(time.Hour)).Sub(i); got != time.Hour || !i.After(0) {
			t.Errorf("from %v, which is %d, an hour measured %v", date, i, got)
		}
		if !i.Add(math.MaxInt64).After(i) {
			t.Errorf("the longest duration overflows from %v", date)
		}
	}
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Minute)
		i, now := Read(), time.Now()
		if !i.Time().Equal(now) || At(now) != i {
			t.Errorf("Read() is %v, and time.Now() is %v", i.Time(), now)
		}
		if period := int64(1 << 40); int64(i)%period != now.UnixNano()%period {
			t.Error("an Instant is out of step with the Unix clock")
		}
	})
}
