// Keeps the page current, and adds keyboard shortcuts. Every page works without this script.

const body = document.body;
let fetchedAt = Date.now();

// Updates the shown node to match the fresh one. Only what differs is changed, so that focus, scrolling and
// half-typed text stay.
function merge(shown, fresh) {
  if (shown.dataset?.seen) {
    // A review that a person is deciding on is marked stale, never replaced. The server refuses a decision
    // that is out of date.
    shown.classList.toggle("stale", shown.dataset.seen !== fresh.dataset.seen);
    if (shown.dataset.seen !== fresh.dataset.seen) return;
  }
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
    return;
  }
  for (const { name } of [...shown.attributes]) if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);

  const key = (node) => `${node.nodeName} ${node.getAttribute?.("id") ?? ""}`;
  const spare = Map.groupBy(shown.childNodes, key);
  const pairs = [...fresh.childNodes].map((node) => [spare.get(key(node))?.shift(), node]);
  for (const nodes of spare.values()) for (const node of nodes) node.remove();
  // Take out the whitespace between elements and insert it again, so that no element has to move and lose its
  // focus.
  for (const [old] of pairs) if (old?.nodeType === Node.TEXT_NODE && pairs.length > 1 && !old.nodeValue.trim()) old.remove();
  let place = shown.firstChild;
  for (const [old, node] of pairs) {
    if (old && old === place) place = place.nextSibling;
    else shown.insertBefore(old ?? node, place);
    if (old) merge(old, node);
  }
}

function follow(change) {
  const logs = [...document.querySelectorAll("[data-follow]")];
  const atEnd = logs.filter((log) => !change || log.scrollHeight - log.scrollTop - log.clientHeight < 40);
  change?.();
  for (const log of atEnd) log.scrollTop = log.scrollHeight;
}

async function text(address) {
  const response = await fetch(address);
  if (!response.ok) throw new Error(response.statusText);
  return response.text();
}

async function refresh() {
  // Leases and logs change with no write to the store, so the page also refreshes at an interval.
  const due = Date.now() - fetchedAt >= body.dataset.every * 1000;
  if (!due && (await text("/pulse")) === body.dataset.pulse) return;
  const fresh = new DOMParser().parseFromString(await text(body.dataset.source || location.href), "text/html");
  follow(() => merge(body, fresh.body));
  fetchedAt = Date.now();
}

async function keepCurrent() {
  try {
    if (!document.hidden) await refresh();
    document.documentElement.classList.remove("cut-off");
  } catch {
    document.documentElement.classList.add("cut-off");
  }
  setTimeout(keepCurrent, 500);
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, textarea")) return;
  const target = [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === event.key);
  const step = { j: 1, k: -1 }[event.key];
  if (step) {
    const stops = [...document.querySelectorAll(".card, .row, .items > a, .items a.title")];
    stops[Math.max(0, stops.indexOf(document.activeElement) + step)]?.focus();
  } else if (target) {
    event.preventDefault();
    target.matches("a") ? target.click() : target.focus();
  }
});

follow();
setTimeout(keepCurrent, 500);
