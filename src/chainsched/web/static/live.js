// Keeps the page fresh.

const main = document.querySelector("main");
const live = document.getElementById("live");

const isLive = () => live.getAttribute("aria-pressed") === "true";
const isAtEnd = (log) => log.scrollHeight - log.scrollTop - log.clientHeight < 24;

// What a node stands for. A focused button must never come to act on something else.
function identity(node) {
  const { key, operation, arguments: args } = node.dataset ?? {};
  return JSON.stringify([node.nodeName, key, operation, args]);
}

// Changes only what differs, so that focus, scrolling and typed text survive.
function morph(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
    return;
  }
  if (node.hasAttribute("data-keep") && fresh.hasAttribute("data-keep")) return;
  if (node.nodeName === "DETAILS") fresh.open = node.open;
  const follows = node.hasAttribute("data-follow") && isAtEnd(node);
  for (const name of node.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  const unused = Map.groupBy(node.childNodes, identity);
  const pairs = [...fresh.childNodes].map((child) => [unused.get(identity(child))?.shift(), child]);
  for (const old of [...unused.values()].flat()) old.remove();
  pairs.forEach(([old, child], place) => {
    if (old) morph(old, child);
    if (node.childNodes[place] !== (old ?? child)) {
      node.insertBefore(old ?? child, node.childNodes[place] ?? null);
    }
  });
  if (follows) node.scrollTop = node.scrollHeight;
}

const shownLogs = new WeakSet();

function showEndsOfLogs() {
  for (const log of main.querySelectorAll("details[open] .log")) {
    if (!shownLogs.has(log)) log.scrollTop = log.scrollHeight;
    shownLogs.add(log);
  }
}

let latest = 0;
let holds = 0;

// No update of its own accord changes the page under `work`.
export async function holding(work) {
  holds++;
  latest++;
  try {
    return await work();
  } finally {
    holds--;
  }
}

export async function refresh() {
  const turn = ++latest;
  let trouble = "Offline";
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(15000) });
    if ([401, 403].includes(response.status)) return location.reload();
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (response.ok && turn === latest) morph(main, page.querySelector("main"));
    trouble = response.ok ? null : "Out of date";
  } catch {
    // The button says so, and the next turn tries again.
  }
  showEndsOfLogs();
  live.classList.toggle("failed", trouble !== null);
  live.textContent = trouble ?? (isLive() ? "Live" : "Frozen");
}

async function keepFresh() {
  for (;;) {
    const pause = main.querySelector("[data-live]") ? 1000 : 3000;
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (isLive() && !holds && !document.hidden && getSelection().isCollapsed) await refresh();
  }
}

if (live) {
  live.addEventListener("click", () => {
    live.setAttribute("aria-pressed", !isLive());
    refresh();
  });
  showEndsOfLogs();
  keepFresh();
}
