package adaptive

import (
	"math/bits"
	"time"

	"github.com/weir/weir/internal/clock"
)

// schedule times the routine probes. They start on multiples of a power of two on the wall clock,
// so that replicas probe together: alone, one replica's lighter load would change nothing.
type schedule struct {
	at   clock.Instant // zero if none is planned
	cost time.Duration // how long the last one took
	calm uint8         // probes in a row that confirmed what is normal, up to maxCalm
}

func (s *schedule) plan(now clock.Instant, window time.Duration, wanted bool) {
	if !wanted {
		s.at = 0
	} else if s.at.IsZero() {
		window = min(max(window, s.cost, time.Millisecond), time.Hour)
		period := time.Duration(1) << bits.Len64(uint64(window*probeWindows)<<s.calm)
		soonest := now.Add(period / soonestDivisor)
		s.at = soonest.Add(period - time.Duration(uint64(soonest)%uint64(period)))
	}
}

func (s *schedule) due(now clock.Instant) bool { return !s.at.IsZero() && !now.Before(s.at) }

func (s *schedule) relax() { s.calm = min(s.calm+1, maxCalm) }
