package keymap

import (
	"maps"
	"strconv"
	"sync"
	"testing"
)

func echo(key string) string { return key }

func TestSizeStaysBoundedAndPinnedValuesStay(t *testing.T) {
	m := New[string](10, nil)
	held := m.PinOrCreate("held", echo)
	for i := range 10_000 {
		m.PinOrCreate(strconv.Itoa(i), echo).Unpin()
	}
	if n := len(maps.Collect(m.All())); n != 10 {
		t.Errorf("map holds %d values, want 10", n)
	}
	if m.Pin("held") != held {
		t.Error("a pinned value was evicted")
	}
}

func TestFullMapOfBusyValuesRefuses(t *testing.T) {
	m := New(2, func(v string) bool { return v != "busy" })
	m.PinOrCreate("busy", echo).Unpin()
	pinned := m.PinOrCreate("pinned", echo)
	if m.PinOrCreate("new", echo) != nil {
		t.Fatal("a busy or pinned value was evicted")
	}
	pinned.Unpin()
	if m.PinOrCreate("new", echo) == nil || m.Pin("pinned") != nil {
		t.Error("the idle value was not replaced")
	}
}

func TestValuesInRegularUseSurviveAScan(t *testing.T) {
	m := New[string](100, nil)
	hot := m.PinOrCreate("hot", echo)
	hot.Unpin()
	for i := range 10_000 {
		m.PinOrCreate(strconv.Itoa(i), echo).Unpin()
		if m.Pin("hot") != hot {
			t.Fatalf("evicted after %d other keys", i)
		}
		hot.Unpin()
	}
}

func TestPinnedEntryIsTheOnlyOneForItsKey(t *testing.T) {
	m := New[string](4, nil)
	var wg sync.WaitGroup
	for g := range 4 {
		wg.Go(func() {
			for i := range 5000 {
				key := strconv.Itoa((i + g) % 9)
				e := m.PinOrCreate(key, echo)
				if e == nil {
					continue
				}
				if again := m.Pin(key); again != e {
					t.Errorf("key %s has a second entry", key)
					return
				}
				e.Unpin()
				e.Unpin()
			}
		})
	}
	wg.Wait()
}
