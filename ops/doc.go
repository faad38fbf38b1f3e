// Package ops holds a Grafana dashboard and Prometheus alert rules for the metrics of package
// metrics, and the tests that keep the three in step. It has no Go API.
package ops
