package main

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weir/weir/dashboard"
	"github.com/weir/weir/metrics"
	"github.com/weir/weir/transport"
)

// debugHandler shows an operator what rt is doing.
func debugHandler(rt *transport.Transport) (http.Handler, error) {
	registry := prometheus.NewRegistry()
	if err := registry.Register(metrics.Transport("trading", rt)); err != nil {
		return nil, err
	}
	page, err := dashboard.New(dashboard.Config{Transports: map[string]*transport.Transport{"trading": rt}})
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.Handle("/debug/weir/", page)
	mux.Handle("/{$}", http.RedirectHandler("/debug/weir/", http.StatusFound))
	return mux, nil
}
