package brief

import (
	"runtime"
	"sync"
	"testing"
)

func TestMutexExcludesHoweverLongItIsHeld(t *testing.T) {
	var mu Mutex
	var wg sync.WaitGroup
	total := 0
	for range 4 {
		wg.Go(func() {
			for range 500 {
				mu.Lock()
				n := total
				runtime.Gosched()
				total = n + 1
				mu.Unlock()
			}
		})
	}
	if wg.Wait(); total != 2000 {
		t.Errorf("counted %d, want 2000", total)
	}
}
