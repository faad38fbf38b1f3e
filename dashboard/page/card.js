// A Card keeps the history of one dependency, which the server does not, and shows it.

const HISTORY_MS = 5 * 60e3;
const KEPT_DECISIONS = 50;
const RATE_POLLS = 2; // a rate is taken over this many, or light traffic would be all spikes
const COUNTERS = ["answered", "failed", "refused"];

class Card {
  samples = [];
  decisions = [];
  polls = [];

  constructor(data) {
    this.node = document.getElementById("card").content.firstElementChild.cloneNode(true);
    this.chart = new Chart(this.part(".chart"), Boolean(data.limiter));
  }

  part(selector) {
    return this.node.querySelector(selector);
  }

  // update takes the answer of time `at`. The previous one was at `since`, unless it failed.
  update(data, at, since) {
    // After a gap, an eviction or a restart, there is nothing to take a rate from.
    const last = this.polls.at(-1);
    if (!last || last.at !== since || at <= since || COUNTERS.some((key) => data[key] < last.data[key])) this.polls = [];
    if (this.polls.length) this.samples.push(sample(data, at, since, this.polls[0]));
    this.polls = [...this.polls, { at, data }].slice(-RATE_POLLS);
    this.samples = this.samples.filter((s) => s.at > at - HISTORY_MS && s.at <= at);
    this.decisions = mergeDecisions(this.decisions, data.decisions.map((d) => ({ ...d, at: Date.parse(d.at) })));
    this.data = data;
    this.seenAt = at;
    if (this.status !== "healthy") this.troubledAt = at;
  }

  // status adds to the server's view what only a rate can show.
  get status() {
    const { refused, failed, answered } = this.samples.at(-1) ?? {};
    if (this.data.status !== "healthy") return this.data.status;
    if (failed > answered) return "failing";
    if (refused > 0) return this.data.limiter?.overloaded ? "overloaded" : "refusing";
    return "healthy";
  }

  // A card stays prominent for as long as its trouble is on the chart.
  get prominent() {
    return this.troubledAt > this.seenAt - HISTORY_MS;
  }

  draw(from, to) {
    const { data, status } = this;
    setText(this.part(".key"), data.key || "(empty key)");
    setText(this.part(".source"), data.name === data.key ? data.kind : `${data.name} ${data.kind}`);
    setText(this.part(".status"), status);
    this.part(".status").dataset.status = status;
    const observing = data.transport?.mode === "observe";
    const refusals = `Calls ${observing ? "would have been" : "were"} refused just now.`;
    const lately = status === "failing" ? "Most calls failed just now." : refusals;
    setText(this.part(".summary"), status === data.status ? data.summary : lately);
    const rows = this.decisions.map(decisionRow);
    setChildren(this.part("ol"), rows.length ? rows : [el("li", "none", "None yet.")]);
    setChildren(this.part(".totals"), totals(data));
    this.chart.draw({ samples: this.samples, from, to });
  }
}

function sample(data, at, since, earlier) {
  const { limiter, breaker } = data;
  const s = { at, since, open: Boolean(breaker) && breaker.state !== "closed" };
  for (const key of COUNTERS) s[key] = ((data[key] - earlier.data[key]) * 1000) / (at - earlier.at);
  if (limiter) Object.assign(s, { limit: limiter.limit, inFlight: limiter.inFlight });
  // A latency of 0 is unknown, and behind an open breaker it is out of date.
  if (limiter && !s.open) {
    s.latency = limiter.latencySeconds || undefined;
    s.baseline = limiter.baselineSeconds || undefined;
    const admitted = limiter.admitted - earlier.data.limiter.admitted;
    if (admitted > 0) s.wait = (limiter.waitedSeconds - earlier.data.limiter.waitedSeconds) / admitted;
  }
  return s;
}

// mergeDecisions keeps what the server has since forgotten, and of routine moves only the latest.
function mergeDecisions(known, fresh) {
  const forgotten = known.filter((d) => {
    const oldest = fresh.findLast((f) => f.stage === d.stage);
    if (!oldest) return true;
    // The server extends its newest entry while the cause stays the same.
    const extended = d === known.find((k) => k.stage === d.stage) && d.cause === oldest.cause;
    return d.at < oldest.at && !extended;
  });
  const all = [...fresh, ...forgotten].sort((a, b) => b.at - a.at);
  const routine = all.find((d) => d.routine);
  return all.filter((d) => !d.routine || d === routine).slice(0, KEPT_DECISIONS);
}

function decisionRow(d) {
  const time = el("time", "", clock(d.at));
  time.title = new Date(d.at).toString();
  const text = el("p", "", el("span", "what", d.what), " ", el("span", "why", d.why));
  return el("li", d.what.endsWith("closed") ? `${d.stage} closed` : d.stage, time, text);
}

function totals({ answered, failed, refused, refusedBy, limiter, breaker, transport, ingress }) {
  const total = (n, label) => el("span", "", el("b", "", count(n)), ` ${label}`);
  const ifAny = (n, label) => n > 0 && total(n, label);
  const fact = (label, value) => el("span", "", `${label} `, el("b", "", value));
  const refusal = ingress ? "shed" : transport?.mode === "observe" ? "would be refused" : "refused";
  const withheld = Object.values(transport?.retriesWithheld ?? {}).reduce((a, b) => a + b, 0);
  return [
    breaker && fact("breaker", breaker.state),
    total(answered, "answered"),
    total(failed, "failed"),
    total(refused, refusal + breakdown(refusedBy)),
    ifAny(transport?.retries, "retried"),
    ifAny(withheld, "not retried" + breakdown(transport?.retriesWithheld)),
    ifAny(transport?.fallbacks, "fell back"),
    ifAny(transport?.brokenBodies, "broke off"),
    ifAny(ingress?.rateLimited, "over their sender's rate"),
    ifAny(ingress?.slowClients, "slow to send or read"),
    ifAny(limiter?.queued, "waiting"),
    limiter?.oldestPermitSeconds >= 10 && fact("oldest call", duration(limiter.oldestPermitSeconds)),
  ].filter(Boolean);
}
