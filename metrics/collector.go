package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir/metrics/internal/invalid"
)

// A table is some families, described for one named part.
type table[S any] struct {
	families []family[S]
	descs    []*prometheus.Desc
}

func newTable[S any](name string, families []family[S], labels ...string) table[S] {
	t := table[S]{families: families}
	for _, f := range families {
		constant, variable := prometheus.Labels{"name": name}, labels
		if f.stage != "" {
			constant["stage"] = f.stage
		}
		if f.label != "" {
			variable = append([]string{f.label}, labels...)
		}
		t.descs = append(t.descs, prometheus.NewDesc(f.name, f.help, variable, constant))
	}
	return t
}

func (t table[S]) Describe(to chan<- *prometheus.Desc) {
	for _, desc := range t.descs {
		to <- desc
	}
}

func (t table[S]) write(to chan<- prometheus.Metric, s S, labels ...string) {
	for i, f := range t.families {
		f.read(s, output{to, t.descs[i], labels})
	}
}

// single collects a part that has one snapshot.
type single[S any] struct {
	table[S]
	stats  func() S
	labels []string
}

func (c *single[S]) Collect(to chan<- prometheus.Metric) { c.write(to, c.stats(), c.labels...) }

// inbound collects a part that has no dependency.
func inbound[S any](name string, stats func() S, families []family[S]) prometheus.Collector {
	return &single[S]{table: newTable(name, families), stats: stats}
}

// alone collects a part that guards one dependency, which takes its name.
func alone[S any](name string, stats func() S, families []family[S]) prometheus.Collector {
	return &single[S]{newTable(name, families, "dependency"), stats, []string{name}}
}

func nilPart(function, name string) prometheus.Collector {
	return invalid.Nil("metrics", function, name)
}
