package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir/adaptive"
)

// A family is one metric name, and the way to read its series from a snapshot of type S.
type family[S any] struct {
	name, help string

	// stage, if set, is a constant label. That lets the parts of one name, each with a collector of
	// its own, share a family.
	stage string
	// label, if set, names the label that tells one snapshot's series apart.
	label string

	read func(S, output)
}

// An output sends a family's series to the registry.
type output struct {
	to     chan<- prometheus.Metric
	desc   *prometheus.Desc
	labels []string
}

func (o output) send(kind prometheus.ValueType, v float64, label ...string) {
	o.to <- prometheus.MustNewConstMetric(o.desc, kind, v, append(label, o.labels...)...)
}

func gauge[S any, N int | float64](name, help string, get func(S) N) family[S] {
	return family[S]{name: name, help: help, read: func(s S, o output) {
		o.send(prometheus.GaugeValue, float64(get(s)))
	}}
}

func seconds[S any](name, help string, get func(S) time.Duration) family[S] {
	return gauge(name, help, func(s S) float64 { return get(s).Seconds() })
}

func flag[S any](name, help string, get func(S) bool) family[S] {
	return gauge(name, help, func(s S) int {
		if get(s) {
			return 1
		}
		return 0
	})
}

func counter[S any](name, help string, get func(S) uint64) family[S] {
	return family[S]{name: name, help: help, read: func(s S, o output) {
		o.send(prometheus.CounterValue, float64(get(s)))
	}}
}

// counts holds a counter for each value of a label.
type counts = map[string]uint64

func counters[S any](name, label, help string, get func(S) counts) family[S] {
	return family[S]{name: name, help: help, label: label, read: func(s S, o output) {
		for value, n := range get(s) {
			o.send(prometheus.CounterValue, float64(n), value)
		}
	}}
}

func histogram[S any](name, help string, get func(S) adaptive.Histogram) family[S] {
	return family[S]{name: name, help: help, read: func(s S, o output) {
		h := get(s)
		buckets := map[float64]uint64{}
		for bound, n := range h.Buckets() {
			buckets[bound.Seconds()] = n
		}
		o.to <- prometheus.MustNewConstHistogram(o.desc, h.Count, h.Seconds, buckets, o.labels...)
	}}
}

// within makes families that read a part of a snapshot read the whole. They have no series where
// get reports that the part is absent.
func within[S, P any](families []family[P], get func(S) (P, bool)) []family[S] {
	whole := make([]family[S], len(families))
	for i, f := range families {
		whole[i] = family[S]{f.name, f.help, f.stage, f.label, func(s S, o output) {
			if part, ok := get(s); ok {
				f.read(part, o)
			}
		}}
	}
	return whole
}
