package main

import (
	"bytes"
	"fmt"
	"html"
	"math"
	"slices"
	"strings"
	"time"
)

// The chart is a grid of panels, one for each policy and all to the same scale.
const (
	columns                 = 2
	plotWidth, plotHeight   = 420, 160
	panelWidth, panelHeight = plotWidth + 80, plotHeight + 80
	marginLeft, marginTop   = 64, 124
)

const chartStyle = `<style>
text{font:12px system-ui,sans-serif;fill:#555}
.title{font-size:18px;font-weight:600;fill:#111}
.name{font-size:14px;font-weight:600;fill:#111}
.end{text-anchor:end}
.middle{text-anchor:middle}
.grid{stroke:#ddd}
.slow{fill:#f4efe4}
.flight{fill:#0072b2;fill-opacity:.25;stroke:#0072b2}
.limit{fill:none;stroke:#d98200;stroke-width:1.75}
.heap{stroke:#b3261e;stroke-dasharray:5 4}
.crash{fill:#b3261e}
</style>`

const chartLegend = `<g transform="translate(%d 62)">
<rect class="flight" y="-10" width="22" height="11"/><text x="28">calls in flight</text>
<path class="limit" d="M130 -4h22"/><text x="158">limit</text>
<path class="heap" d="M210 -4h23"/><text x="238">heap is full</text>
<circle class="crash" cx="335" cy="-4" r="4"/><text x="345">crash</text>
<rect class="slow" x="400" y="-10" width="22" height="11"/><text x="428">slow period</text>
</g>
`

// canvas draws panels whose axes run to duration and to top calls.
type canvas struct {
	bytes.Buffer
	model
	top float64
}

func chart(m model, results []result) []byte {
	c := canvas{model: m, top: 1}
	for _, r := range results {
		c.top = max(c.top, float64(r.peak))
	}
	// A heap far above every curve would flatten them all, so it is then left off the top.
	c.top = 1.1 * max(c.top, min(m.capacity(), 10*c.top))

	width, height := columns*panelWidth+20, marginTop+(len(results)+columns-1)/columns*panelHeight-40
	c.printf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img">`, width, height)
	title := fmt.Sprintf("Calls in flight at %g requests a second, when latency goes from %v to %v", m.rps, m.fast, m.slow)
	c.printf(`<title>%s</title>%s<rect width="100%%" height="100%%" fill="#fff"/>`, title, chartStyle)
	c.printf(`<text class="title" x="%d" y="34">%s</text>`, marginLeft, title)
	c.printf(chartLegend, marginLeft)
	for i, r := range results {
		c.printf(`<g transform="translate(%d %d)">`, marginLeft+i%columns*panelWidth, marginTop+i/columns*panelHeight)
		c.axes()
		c.panel(r)
		c.printf(`</g>`)
	}
	c.printf(`</svg>`)
	return c.Bytes()
}

func (c *canvas) printf(format string, args ...any) { fmt.Fprintf(c, format+"\n", args...) }

func (c *canvas) x(t time.Duration) float64 {
	return plotWidth * min(1, t.Seconds()/c.duration.Seconds())
}

func (c *canvas) y(calls float64) float64 { return plotHeight * (1 - min(1, calls/c.top)) }

func (c *canvas) axes() {
	c.printf(`<rect class="slow" x="%.1f" width="%.1f" height="%d"/>`, c.x(c.slowFrom), c.x(c.slowUntil)-c.x(c.slowFrom), plotHeight)
	for calls, step := 0.0, max(1, roundStep(c.top/5)); calls <= c.top; calls += step {
		c.printf(`<path class="grid" d="M0 %.1fh%d"/><text class="end" x="-8" y="%.1f">%.0f</text>`, c.y(calls), plotWidth, c.y(calls)+4, calls)
	}
	step := time.Duration(roundStep(float64(c.duration) / 6))
	for t := time.Duration(0); t <= c.duration; t += step {
		c.printf(`<text class="middle" x="%.1f" y="%d">%g s</text>`, c.x(t), plotHeight+18, t.Seconds())
	}
}

// roundStep returns the first round number that is at least x.
func roundStep(x float64) float64 {
	unit := math.Pow10(int(math.Floor(math.Log10(x))))
	for _, n := range []float64{1, 2, 3, 5} {
		if n*unit >= x {
			return n * unit
		}
	}
	return 10 * unit
}

func (c *canvas) panel(r result) {
	c.printf(`<text class="name" y="-12">%s</text>`, html.EscapeString(r.policy.name))
	c.printf(`<text class="end" x="%d" y="-12">ok %d, shed %d, peak %d</text>`, plotWidth, r.ok, r.shed, r.peak)
	c.printf(`<polygon class="flight" points="0,%d %s%d,%[1]d"/>`, plotHeight, c.points(r.ticks, func(s sample) int { return s.inFlight }), plotWidth)
	if r.policy.limits.Initial != noLimit {
		c.printf(`<polyline class="limit" points="%s"/>`, c.points(r.ticks, func(s sample) int { return s.limit }))
	}
	if c.capacity() <= c.top {
		c.printf(`<path class="heap" d="M0 %.1fh%d"/>`, c.y(c.capacity()), plotWidth)
	} else {
		c.printf(`<text class="end crash" x="%d" y="12">↑ heap is full at %.6g</text>`, plotWidth, c.capacity())
	}
	for _, t := range r.crashes {
		c.printf(`<circle class="crash" cx="%.1f" cy="%.1f" r="4"/>`, c.x(t), c.y(c.capacity()))
	}
}

// points gives about one point to a pixel, and keeps the highest value so that no peak is lost.
func (c *canvas) points(ticks []sample, value func(sample) int) string {
	var b strings.Builder
	var t time.Duration
	for chunk := range slices.Chunk(ticks, max(1, len(ticks)/plotWidth)) {
		highest := 0
		for _, s := range chunk {
			highest = max(highest, value(s))
		}
		fmt.Fprintf(&b, "%.1f,%.1f ", c.x(t), c.y(float64(highest)))
		t += time.Duration(len(chunk)) * c.tick
	}
	return b.String()
}
