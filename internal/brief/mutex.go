// Package brief is a mutex for critical sections of a few tens of nanoseconds.
package brief

import "sync"

const (
	tries = 8
	pause = 250 // turns of an idle loop, which take about as long as such a section
)

// A Mutex is a sync.Mutex that tries again soon when it finds the lock taken. A sync.Mutex's
// first wait alone lasts several times as long as the holder needs.
type Mutex struct{ sync.Mutex }

// Lock locks m.
func (m *Mutex) Lock() {
	if !m.TryLock() {
		m.contend()
	}
}

func (m *Mutex) contend() {
	for range tries {
		for range pause { // each look at the lock would take its cache line from the holder
		}
		if m.TryLock() {
			return
		}
	}
	m.Mutex.Lock()
}
