package main

import (
	"context"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/weir/weir/transport"
)

// A demo plays one script to a plain client and to a weir client.
type demo struct {
	script      script
	start       time.Time
	plain, weir side
	seconds     []transport.Stats // weir's view of market data after each whole second, from 0
}

// newDemo starts the services, which stop when ctx ends. The script's clock starts now.
func newDemo(ctx context.Context, s script, connect network) (*demo, error) {
	d := &demo{script: s, start: time.Now(), seconds: []transport.Stats{{}}}
	setUp := func(side *side, name string) (http.RoundTripper, error) {
		services := newServices(func() condition { return s.at(time.Since(d.start)).condition })
		side.name, side.marketData = name, services[marketDataHost]
		return connect(ctx, services)
	}
	base, err := setUp(&d.plain, "plain")
	if err != nil {
		return nil, err
	}
	d.plain.client = &Client{http: &http.Client{Transport: base}}
	if base, err = setUp(&d.weir, "weir"); err != nil {
		return nil, err
	}
	d.weir.client, err = NewClient(base)
	return d, err
}

// play runs the script, with a line of progress each second and a table at the end.
func (d *demo) play(ctx context.Context, out io.Writer) error {
	length := d.script.length()
	var wg sync.WaitGroup
	wg.Go(func() { d.plain.drive(ctx, d.start, length) })
	wg.Go(func() { d.weir.drive(ctx, d.start, length) })

	printIntro(out, length)
	for t := time.Second; t <= length && sleepUntil(ctx, d.start.Add(t)); t += time.Second {
		d.seconds = append(d.seconds, d.marketDataStats())
		d.printProgress(out, t)
	}
	wg.Wait()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	d.printTable(out)
	return nil
}

func (d *demo) marketDataStats() transport.Stats {
	for _, s := range d.weir.client.weir.Stats() {
		if s.Dependency == marketDataHost+":80" {
			return s
		}
	}
	return transport.Stats{}
}
