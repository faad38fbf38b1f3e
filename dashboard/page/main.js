// Polls the address that the page came from, and lays out the cards.

const POLL_MS = 500;
const TIMEOUT_MS = 10e3;
const SHORTEST_AXIS_MS = 30e3;
const SPARE_CARDS = 100; // out of view, kept so that a filter loses no history

const byID = (id) => document.getElementById(id);
const cards = new Map(); // by id, least recently seen first
let latest; // the last answer
let firstAt, previousAt;
let frozen = false;

function dataURL() {
  // The origin leaves out any password, which fetch refuses. The query may hold a proxy's token.
  const url = new URL(location.origin + location.pathname + location.search);
  url.searchParams.set("format", "json");
  url.searchParams.delete("q");
  if (byID("filter").value) url.searchParams.set("q", byID("filter").value);
  return url;
}

function record(answer) {
  const at = Date.parse(answer.now);
  for (const data of answer.cards) {
    const card = cards.get(data.id) ?? new Card(data);
    card.update(data, at, previousAt);
    cards.delete(data.id);
    cards.set(data.id, card);
  }
  for (const id of cards.keys()) {
    if (cards.size > answer.cards.length + SPARE_CARDS) cards.delete(id);
  }
  latest = answer;
  firstAt ??= at;
  previousAt = at;
}

function draw() {
  if (!latest || frozen) return;
  // The server's order follows the traffic. This one holds still.
  const shown = latest.cards.map(({ id }) => cards.get(id)).sort((a, b) =>
    b.prominent - a.prominent || a.data.name.localeCompare(b.data.name) ||
    a.data.key.localeCompare(b.data.key, "en", { numeric: true }) || a.data.id.localeCompare(b.data.id));
  const main = byID("cards");
  if (shown.length !== main.children.length || shown.some((card, i) => card.node !== main.children[i])) {
    main.replaceChildren(...shown.map((card) => card.node));
  }
  for (const card of shown) card.node.classList.toggle("wide", card.prominent || shown.length === 1);
  const to = Date.parse(latest.now);
  const from = to - Math.min(Math.max(to - firstAt, SHORTEST_AXIS_MS), HISTORY_MS);
  for (const card of shown) card.draw(from, to);

  const troubled = latest.troubled + shown.filter((card) => card.status !== card.data.status).length;
  const health = troubled ? `${count(troubled)} in trouble` : "none in trouble now";
  setText(byID("overview"), latest.total ? `${count(latest.total)} watched, ${health}` : "");
  document.title = troubled ? `weir: ${health}` : "weir";
  setText(byID("note"), note(latest));
}

function note({ total, matched, cards }) {
  if (total === 0) return "Nothing to show yet. A dependency appears with its first call.";
  if (matched === 0) return "Nothing matches the filter.";
  if (matched === cards.length) return "";
  return `Showing ${cards.length} of ${count(matched)}: those in trouble, then the busiest. The filter finds the rest.`;
}

async function poll() {
  const began = performance.now();
  const url = (byID("json").href = dataURL());
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (!response.ok) throw new Error(`status ${response.status}`);
    record(await response.json());
    byID("problem").hidden = true;
  } catch (error) {
    previousAt = undefined;
    const since = latest ? ` since ${clock(Date.parse(latest.now))}` : "";
    setText(byID("problem"), `No data from the server${since} (${error.message}). Trying again.`);
    byID("problem").hidden = false;
  }
  // A server that is slow to answer is asked less often.
  setTimeout(poll, Math.min(Math.max(POLL_MS, 10 * (performance.now() - began)), TIMEOUT_MS));
  draw();
}

byID("filter").value = new URLSearchParams(location.search).get("q") ?? "";
byID("freeze").onclick = () => {
  frozen = !frozen;
  byID("freeze").setAttribute("aria-pressed", frozen);
  draw();
};
addEventListener("resize", draw);
poll();
