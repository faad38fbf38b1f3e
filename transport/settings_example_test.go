package transport_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"strings"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/transport"
)

// fetch makes one GET to a server that answers its first calls with 503.
func fetch(ctx context.Context, client *http.Client, failures int32, path string) string {
	server := flakyServer(failures)
	defer server.Close()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, server.URL+path, nil)
	if err != nil {
		return err.Error()
	}
	resp, err := client.Do(req)
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	return resp.Status
}

func ExampleNew() {
	rt, err := transport.New(nil, transport.Config{})
	if err != nil {
		log.Fatal(err)
	}
	client := &http.Client{Transport: rt}

	fmt.Println(fetch(context.Background(), client, 1, "/"))
	// Output: 200 OK
}

// Observe changes no call, and counts what weir would have done.
func ExampleConfig_observe() {
	rt, err := transport.New(nil, transport.Config{Mode: transport.Observe, Logger: slog.Default()})
	if err != nil {
		log.Fatal(err)
	}

	fmt.Println(fetch(context.Background(), &http.Client{Transport: rt}, 1, "/"))
	fmt.Println("would have retried:", rt.Stats()[0].Retries)
	// Output:
	// 503 Service Unavailable
	// would have retried: 1
}

// Slow reports get stages of their own, and an override that the host's other calls do not.
func ExampleConfig_key() {
	cfg := transport.Config{
		Key: func(req *http.Request) string {
			if strings.HasPrefix(req.URL.Path, "/reports/") {
				return "reports"
			}
			return transport.HostKey(req)
		},
		Overrides: map[string]func(*transport.Config){
			"reports": func(c *transport.Config) { c.Limiter.Max = 4 },
		},
	}
	rt, err := transport.New(nil, cfg)
	if err != nil {
		log.Fatal(err)
	}

	fetch(context.Background(), &http.Client{Transport: rt}, 0, "/reports/annual")
	fmt.Println(rt.Stats()[0].Dependency, rt.Stats()[0].Limiter.Limit)
	// Output: reports 4
}

// A limit that never moves still has a queue with priorities.
func ExampleConfig_fixedLimit() {
	rt, err := transport.New(nil, transport.Config{
		Limiter: adaptive.Config{Min: 8, Max: 8},
	})
	if err != nil {
		log.Fatal(err)
	}

	fetch(context.Background(), &http.Client{Transport: rt}, 2, "/")
	fmt.Println(rt.Stats()[0].Limiter.Limit)
	// Output: 8
}

// With a permit for each connection, calls wait in weir's queue and not unseen in net/http's.
func ExampleNew_connections() {
	const connections = 64
	base := http.DefaultTransport.(*http.Transport).Clone()
	base.MaxConnsPerHost, base.MaxIdleConnsPerHost = connections, connections
	rt, err := transport.New(base, transport.Config{
		Limiter: adaptive.Config{Max: connections},
	})
	if err != nil {
		log.Fatal(err)
	}

	fmt.Println(fetch(context.Background(), &http.Client{Transport: rt}, 0, "/"))
	// Output: 200 OK
}
