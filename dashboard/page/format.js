// Elements and numbers. Text reaches the document only as text nodes, never as markup.

function el(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// setText and setChildren leave alone what has not changed, so that a reader can select and copy it.
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

function setChildren(node, children) {
  if (node.textContent !== children.map((c) => c.textContent).join("")) node.replaceChildren(...children);
}

const count = new Intl.NumberFormat("en").format;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const clock = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" }).format;
const rate = (n) => compact(n < 10 ? Math.round(n * 10) / 10 : Math.round(n));
const duration = (seconds) => (seconds < 1 ? `${+(seconds * 1000).toPrecision(2)} ms` : `${+seconds.toPrecision(3)} s`);

// breakdown reads like " (limiter 12, breaker 3)", largest first and without the zeros.
function breakdown(counts = {}) {
  const parts = Object.entries(counts).filter(([, n]) => n > 0).sort((a, b) => b[1] - a[1]);
  return parts.length ? ` (${parts.map(([name, n]) => `${name} ${count(n)}`).join(", ")})` : "";
}
