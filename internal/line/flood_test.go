package line

import (
	"testing"
	"time"

	"github.com/weir/weir/internal/clock"
)

func TestABurstThatIsSlowToArriveIsNoFlood(t *testing.T) {
	// floodAt has a look at each count of waiters, and returns the first that finds a flood, or 0.
	floodAt := func(f *Flood, now clock.Instant, waiters ...int) int {
		for _, n := range waiters {
			if now = now.Add(firstLook); f.Review(now, Load{Admitted: 8, Refusable: n, Delay: time.Second, WaitLimit: MinWait}) > 0 {
				return n
			}
		}
		return 0
	}
	now, f := clock.At(time.Unix(1_800_000_000, 0)), new(Flood)
	if n := floodAt(new(Flood), now, 1, 90, 192, 192, 192); n != 0 {
		t.Errorf("a burst is a flood at %d", n)
	}
	if n := floodAt(f, now, 1, 90, 192, 300, 400); n != 300 {
		t.Errorf("steady growth is a flood at %d, want 300", n)
	}
	if n := floodAt(f, now.Add(4*firstLook), 0, 1, 90, 192, 300); n != 192 {
		t.Errorf("just after a flood, growth is one at %d, want 192", n)
	}
}
