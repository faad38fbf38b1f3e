package ratelimit_test

import (
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/ratelimit"
)

func TestRotatingKeysResetNobody(t *testing.T) {
	eachAlgorithm(t, 5, time.Minute, func(t *testing.T, a ratelimit.Algorithm) {
		l := newLocal(t, ratelimit.Config{Algorithm: a, MaxKeys: 100})
		offer(l, "throttled", 5)
		offer(l, "modest", 1)
		admitted := 0
		for i := range 3000 {
			admitted += offer(l, strconv.Itoa(i), 1)
		}
		if want := 98 + 5; admitted != want {
			t.Errorf("the flood got %d, want %d: the free places and one shared allowance", admitted, want)
		}
		if throttled, modest := offer(l, "throttled", 5), offer(l, "modest", 5); throttled != 0 || modest != 4 {
			t.Errorf("after the flood the known keys got %d and %d, want 0 and 4", throttled, modest)
		}
		if s := l.Stats(); s.Keys != 100 || s.Overflow != 3000-98 {
			t.Errorf("stats: %+v", s)
		}
	})
}

func TestRestedKeysMakeRoom(t *testing.T) {
	eachAlgorithm(t, 5, time.Minute, func(t *testing.T, a ratelimit.Algorithm) {
		l := newLocal(t, ratelimit.Config{Algorithm: a, MaxKeys: 4096})
		for i := range 4096 {
			try(l, "old"+strconv.Itoa(i), 5)
		}
		time.Sleep(2 * time.Minute)
		for i := range 500 {
			try(l, "new"+strconv.Itoa(i), 5)
		}
		if s := l.Stats(); s != (ratelimit.Stats{Admitted: 4596, Keys: 4096, MaxKeys: 4096}) {
			t.Errorf("stats: %+v", s)
		}
	})
}

func TestMemoryIsBoundedWhateverTheKeys(t *testing.T) {
	heap := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	// At this rate every key is rested by the next call, so each call replaces one.
	l := newLocal(t, ratelimit.Config{Algorithm: ratelimit.TokenBucket{Rate: 1e9, Per: time.Second}, MaxKeys: 1000})
	before, long := heap(), strings.Repeat("k", 1000)
	for i := range 100_000 {
		try(l, long+strconv.Itoa(i), 1)
	}
	if grown := heap() - before; grown > 500_000 || l.Stats().Keys != 1000 {
		t.Errorf("the heap grew by %d bytes for %d keys", grown, l.Stats().Keys)
	}
}

func TestADecisionAllocatesNothing(t *testing.T) {
	eachAlgorithm(t, 50, time.Second, func(t *testing.T, a ratelimit.Algorithm) {
		l := newLocal(t, ratelimit.Config{Algorithm: a})
		if n := testing.AllocsPerRun(200, func() { try(l, "", 1); try(l, "k", 1) }); n != 0 {
			t.Errorf("%v allocations", n)
		}
	})
}

func TestAllowlistedKeysAreNeverLimited(t *testing.T) {
	l := newLocal(t, ratelimit.Config{Algorithm: ratelimit.GCRA{Rate: 1, Per: time.Hour}, Allowlist: []string{"monitor"}})
	if monitor, other := offer(l, "monitor", 10), offer(l, "other", 10); monitor != 10 || other != 1 {
		t.Errorf("admitted %d and %d, want 10 and 1", monitor, other)
	}
	waited, _ := l.Wait(t.Context(), "monitor", 1)
	if peeked, _ := l.Peek(t.Context(), "monitor"); !waited.Allowed || !peeked.Allowed {
		t.Errorf("Wait gave %+v and Peek %+v", waited, peeked)
	}
	if s := l.Stats(); s != (ratelimit.Stats{Admitted: 1, Refused: 9, Exempt: 11, Keys: 1, MaxKeys: 100_000}) {
		t.Errorf("stats: %+v", s)
	}
}

func TestConcurrentCallersGetExactlyTheLimit(t *testing.T) {
	eachAlgorithm(t, 100, time.Minute, func(t *testing.T, a ratelimit.Algorithm) {
		l := newLocal(t, ratelimit.Config{Algorithm: a})
		var admitted atomic.Int64
		var wg sync.WaitGroup
		for i := range 30 {
			wg.Go(func() { admitted.Add(int64(offer(l, []string{"", "a", "b"}[i%3], 50))) })
		}
		wg.Wait()
		if s := l.Stats(); admitted.Load() != 300 || s.Admitted != 300 || s.Refused != 1200 {
			t.Errorf("admitted %d, want 300; stats %+v", admitted.Load(), s)
		}
	})
}
