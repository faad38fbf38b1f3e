// A chart is lanes on one time axis. A sample stands for the time from its `since` to its `at`.

const GUTTER = 48;

const LANES = [
  {
    title: "Concurrency", format: compact, needsLimiter: true,
    series: [{ key: "inFlight", label: "in flight", shape: "area" }, { key: "limit", label: "limit", shape: "line" }],
  },
  {
    title: "Latency", format: duration, needsLimiter: true,
    series: [
      { key: "wait", label: "queue wait", shape: "line" },
      { key: "baseline", label: "baseline", shape: "line" },
      { key: "latency", label: "recent", shape: "line" },
    ],
  },
  {
    title: "Calls a second", format: rate,
    series: ["answered", "failed", "refused"].map((key) => ({ key, label: key, shape: "area" })),
  },
];

// roundUp returns the least round number that is at least n.
function roundUp(n) {
  const unit = 10 ** Math.floor(Math.log10(n));
  return unit * ([1, 2, 3, 4, 5, 6, 8].find((m) => m * unit >= n) ?? 10);
}

// runs splits samples wherever one does not qualify or some are missing.
function runs(samples, qualifies) {
  const all = [];
  let last;
  for (const s of samples.filter(qualifies)) {
    if (last?.at !== s.since) all.push([]);
    all.at(-1).push(s);
    last = s;
  }
  return all;
}

class Chart {
  constructor(node, hasLimiter) {
    this.lanes = LANES.filter((lane) => hasLimiter || !lane.needsLimiter).map((lane) => {
      const values = lane.series.map(() => el("b"));
      const entries = lane.series.map((s, i) => el("span", `${s.key} ${s.shape}`, `${s.label} `, values[i]));
      const plot = svg("svg", { role: "img", "aria-label": `${lane.title} over time` });
      node.append(el("div", "legend", el("h3", "", lane.title), ...entries), plot);
      return { ...lane, values, plot };
    });
    this.axis = node.appendChild(svg("svg", { class: "axis", "aria-hidden": true }));
    const point = (pointerX) => {
      this.pointerX = pointerX;
      if (this.view) this.draw(this.view);
    };
    node.onpointermove = (e) => point(e.clientX - node.getBoundingClientRect().left);
    node.onpointerleave = () => point(undefined);
  }

  draw(view) {
    const { samples, from, to } = (this.view = view);
    const width = this.axis.clientWidth;
    const heights = this.lanes.map((lane) => lane.plot.clientHeight);
    const x = (t) => +(GUTTER + (Math.max(0, t - from) / (to - from)) * (width - GUTTER)).toFixed(1);
    const pointed = samples.find((s) => x(s.since) <= this.pointerX && this.pointerX <= x(s.at));

    const step = [5e3, 1e4, 15e3, 3e4, 6e4, 12e4].find((ms) => x(from + ms) - GUTTER >= 90) ?? 3e5;
    const ticks = [];
    for (let t = Math.ceil(from / step) * step; t <= to; t += step) ticks.push(t);
    const labels = (pointed ? [pointed.at] : ticks).map((t) =>
      svg("text", { x: x(t), y: 14, "text-anchor": x(t) > width - 24 ? "end" : "middle" }, clock(t)));
    this.axis.replaceChildren(...labels);

    const outages = runs(samples, (s) => s.open).map((run) => [x(run[0].since), x(run.at(-1).at)]);
    this.lanes.forEach((lane, i) => {
      const height = heights[i];
      lane.plot.replaceChildren(
        svg("path", { class: "grid", d: `M${GUTTER} 4.5H${width}M${GUTTER} ${height - 0.5}H${width}` }),
        svg("path", { class: "grid", d: ticks.map((t) => `M${Math.round(x(t)) + 0.5} 4V${height}`).join("") }),
        svg("path", { class: "open", d: outages.map(([a, b]) => `M${a} 4H${b}V${height}H${a}Z`).join("") }),
        ...plotSeries(lane, samples, x, height),
      );
      // The label goes in the middle lane, where an open breaker leaves no latency to draw.
      for (const [a, b] of i === this.lanes.length >> 1 ? outages : []) {
        const place = { class: "open", x: (a + b) / 2, y: height / 2 + 6, "text-anchor": "middle" };
        if (b - a >= 72) lane.plot.append(svg("text", place, "breaker open"));
      }
      if (pointed) lane.plot.append(svg("path", { class: "cursor", d: `M${x(pointed.at)} 0V${height}` }));
      lane.series.forEach(({ key }, j) => {
        const value = (pointed ?? samples.at(-1))?.[key];
        setText(lane.values[j], value === undefined ? "n/a" : lane.format(value));
      });
    });
  }
}

// plotSeries returns a lane's scale and paths. Areas are stacked; lines are not.
function plotSeries(lane, samples, x, height) {
  const areas = lane.series.filter((s) => s.shape === "area");
  const stacked = (sample, n) => areas.slice(0, n).reduce((sum, { key }) => sum + sample[key], 0);
  const peaks = samples.map((s) => Math.max(stacked(s, areas.length), ...lane.series.map(({ key }) => s[key] ?? 0)));
  const peak = Math.max(0, ...peaks);
  if (peak === 0) return [];
  const top = roundUp(peak * 1.05);
  const y = (value) => (height - (value / top) * (height - 4)).toFixed(1);
  const points = (run, value) =>
    [`${x(run[0].since)} ${y(value(run[0]))}`, ...run.map((s) => `${x(s.at)} ${y(value(s))}`)];

  const paths = lane.series.map((series) => {
    const level = areas.indexOf(series);
    const outline = (run) => {
      if (level < 0) return `M${points(run, (s) => s[series.key])}`;
      return `M${points(run, (s) => stacked(s, level + 1))},${points(run, (s) => stacked(s, level)).reverse()}Z`;
    };
    const d = runs(samples, (s) => s[series.key] !== undefined).map(outline).join("");
    return svg("path", { class: `${series.key} ${series.shape}`, d });
  });
  const label = (text, y) => svg("text", { x: GUTTER - 7, y, "text-anchor": "end" }, text);
  return [label(lane.format(top), 10), label("0", height), ...paths];
}
