// Package invalid makes collectors that no registry accepts, which is how Prometheus reports a bad
// setup.
package invalid

import (
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
)

// Collector fails to register, with Err as the cause.
type Collector struct{ Err error }

// Nil is the result of a function in package pkg that was given nothing to collect.
func Nil(pkg, function, name string) Collector {
	return Collector{fmt.Errorf("%s: %s(%q) was given nil", pkg, function, name)}
}

// Describe implements [prometheus.Collector].
func (c Collector) Describe(to chan<- *prometheus.Desc) { to <- prometheus.NewInvalidDesc(c.Err) }

// Collect implements [prometheus.Collector].
func (c Collector) Collect(to chan<- prometheus.Metric) {
	to <- prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(c.Err), c.Err)
}
