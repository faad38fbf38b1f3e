// Demo puts every part of weir under strain and serves their metrics, so that each panel of the
// Grafana dashboard has something to show. Its dependencies are simulated in the process.
package main

import (
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "`address` to serve /metrics on")
	flag.Parse()
	listener := must(net.Listen("tcp", *listen))

	registry := prometheus.NewRegistry()
	registry.MustRegister(slices.Concat(outbound(), database(), door(), webhooks(), rateLimits())...)
	http.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))

	fmt.Printf("http://%s/metrics\n", listener.Addr())
	log.Fatal(http.Serve(listener, nil))
}

// every starts f at a steady rate, whether or not earlier runs have ended. The callers here ignore
// what they get, because the metrics are the output.
func every(period time.Duration, f func()) {
	go func() {
		// Unlike a ticker, this makes up for the beats that a busy machine misses.
		for next := time.Now(); ; next = next.Add(period) {
			time.Sleep(time.Until(next))
			go f()
		}
	}()
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
