package metrics

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir/metrics/internal/invalid"
)

const (
	defaultMaxKeys = 100

	// minCalls is what a key needs to get series while there are too many keys. Without it, a flood
	// of keys that are used once would put new series in Prometheus at every scrape.
	minCalls = 10
)

// An Option changes a collector that has a set of series for each key.
type Option func(*options)

type options struct{ maxKeys int }

// MaxKeys sets how many dependencies have series. The default is 100. If there are more, those
// with the most calls are exported, and adaptive_omitted_dependencies counts the rest.
func MaxKeys(n int) Option { return func(o *options) { o.maxKeys = n } }

// keyed collects a part that has a snapshot for each dependency.
type keyed[S any] struct {
	table[S]
	omitted table[int]
	stats   func() map[string]S
	calls   func(S) uint64
	maxKeys int

	mu       sync.Mutex
	exported []string // the keys of the last scrape, sorted
}

func newKeyed[S any](name string, stats func() map[string]S, calls func(S) uint64, families []family[S], opts []Option) prometheus.Collector {
	o := options{maxKeys: defaultMaxKeys}
	for _, apply := range opts {
		apply(&o)
	}
	if o.maxKeys < 1 {
		return invalid.Collector{Err: fmt.Errorf("metrics: MaxKeys of %q is %d, must be 1 or more", name, o.maxKeys)}
	}
	omitted := gauge("adaptive_omitted_dependencies", "Dependencies that have no series because there are more than MaxKeys.",
		func(n int) int { return n })
	return &keyed[S]{
		table:   newTable(name, families, "dependency"),
		omitted: newTable(name, []family[int]{omitted}),
		stats:   stats,
		calls:   calls,
		maxKeys: o.maxKeys,
	}
}

func (c *keyed[S]) Describe(to chan<- *prometheus.Desc) {
	c.table.Describe(to)
	c.omitted.Describe(to)
}

func (c *keyed[S]) Collect(to chan<- prometheus.Metric) {
	all := c.stats()
	keys := c.choose(all)
	for _, key := range keys {
		c.write(to, all[key], labelOf(key))
	}
	c.omitted.write(to, len(all)-len(keys))
}

// choose returns the keys to export. A key keeps its place until another has twice its calls, so
// that keys with like traffic do not take turns.
func (c *keyed[S]) choose(all map[string]S) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	weights := map[string]uint64{}
	for key, s := range all {
		if _, held := slices.BinarySearch(c.exported, key); held {
			weights[key] = 2 * c.calls(s)
		} else if n := c.calls(s); n >= minCalls || len(all) <= c.maxKeys {
			weights[key] = n
		}
	}
	keys := slices.SortedFunc(maps.Keys(weights), func(a, b string) int {
		return cmp.Or(cmp.Compare(weights[b], weights[a]), strings.Compare(a, b))
	})
	c.exported = slices.Sorted(slices.Values(keys[:min(len(keys), c.maxKeys)]))
	return c.exported
}

const (
	maxLabel = 128 // bytes
	hashSize = 12  // bytes, too many to find two keys that agree
	hashMark = "…"
)

// labelOf returns a short, printable label value that no other key has, since one pair of equal
// series fails a whole scrape. A key that is unfit ends in a mark and a hash. So does one that
// holds the mark, or it could pass for the label of another.
func labelOf(key string) string {
	printable := strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return unicode.ReplacementChar
		}
		return r
	}, key[:min(len(key), maxLabel)])
	if printable == key && key != "" && !strings.Contains(key, hashMark) {
		return key
	}
	const room = maxLabel - len(hashMark) - 2*hashSize
	start := strings.ToValidUTF8(printable[:min(len(printable), room)], "")
	hash := sha256.Sum256([]byte(key))
	return fmt.Sprintf("%s%s%x", start, hashMark, hash[:hashSize])
}
