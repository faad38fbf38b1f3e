// Package boltmetrics exports the embedded webhook store to Prometheus. It stands apart from package
// metrics so that only programs that use the store link bbolt.
package boltmetrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir/metrics/internal/invalid"
	"github.com/weir/weir/webhook/boltstore"
)

// Store collects a store's backlog and what its workers have done. A scrape does not read the file.
func Store(name string, s *boltstore.Store) prometheus.Collector {
	if s == nil {
		return invalid.Nil("boltmetrics", "Store", name)
	}
	labels := prometheus.Labels{"name": name}
	return &collector{
		store:    s,
		pending:  prometheus.NewDesc("webhook_store_pending_events", "Events that wait or are being handled.", nil, labels),
		setAside: prometheus.NewDesc("webhook_store_set_aside_events", "Events that are not tried again until they are requeued.", nil, labels),
		attempts: prometheus.NewDesc("webhook_store_attempts_total", "Times that an event was handed to a worker, by outcome.", []string{"outcome"}, labels),
	}
}

type collector struct {
	store                       *boltstore.Store
	pending, setAside, attempts *prometheus.Desc
}

func (c *collector) Describe(to chan<- *prometheus.Desc) {
	to <- c.pending
	to <- c.setAside
	to <- c.attempts
}

func (c *collector) Collect(to chan<- prometheus.Metric) {
	s := c.store.Stats()
	to <- prometheus.MustNewConstMetric(c.pending, prometheus.GaugeValue, float64(s.Pending))
	to <- prometheus.MustNewConstMetric(c.setAside, prometheus.GaugeValue, float64(s.SetAside))
	to <- prometheus.MustNewConstMetric(c.attempts, prometheus.CounterValue, float64(s.Handled), "handled")
	to <- prometheus.MustNewConstMetric(c.attempts, prometheus.CounterValue, float64(s.Failures), "failed")
}
