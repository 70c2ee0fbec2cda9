// Keeps the page fresh, and sends its forms to the JSON API.
"use strict";

const main = document.querySelector("main");
const live = document.getElementById("live");
const toast = document.getElementById("toast");

// Freshness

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

async function refresh() {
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
    if (isLive() && !document.hidden && getSelection().isCollapsed) await refresh();
  }
}

// Actions

async function call(operation, body) {
  const headers = { "Content-Type": "application/json" };
  const url = document.body.dataset.api + operation;
  const response = await fetch(url, { method: "POST", headers, body }).catch(() => {
    throw new Error("The server did not answer.");
  });
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(answer.error?.message ?? response.statusText);
  return answer;
}

// Joined as text, since parsing would round a payload's large numbers.
function bodyOf(form) {
  const parts = [form.dataset.arguments.slice(1, -1)];
  for (const field of form.querySelectorAll("[name]")) {
    if (!field.value.trim()) continue;
    const isJson = "json" in field.dataset;
    try {
      if (isJson) JSON.parse(field.value);
    } catch (error) {
      field.focus();
      throw new Error(`The ${field.name} field is not valid JSON: ${error.message}`);
    }
    parts.push(`"${field.name}": ${isJson ? field.value : JSON.stringify(field.value)}`);
  }
  return `{${parts.filter(Boolean)}}`;
}

function show(element, text, isError = false) {
  element.textContent = text;
  element.className = isError ? "failed" : "";
}

let toastTimer;

function say(text, isError = false) {
  show(toast, text, isError);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => show(toast, ""), isError ? 15000 : 4000);
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  const { operation, done, confirm: question } = form.dataset;
  if (!operation) return;
  event.preventDefault();
  if (form.ariaBusy || (question && !confirm(question))) return;
  form.ariaBusy = "true";
  try {
    const answer = await call(operation, bodyOf(form));
    const wasSkipped = operation === "run_now" && answer.status === "skipped";
    say(wasSkipped ? "The run was skipped; the entry's page says why." : done, wasSkipped);
    if (operation === "add_order") {
      location.assign(`order?${new URLSearchParams({ chain: answer.chain, id: answer.id })}`);
    } else {
      const { parentElement: group } = form;
      const place = [...group.children].indexOf(form);
      await refresh();
      // "Pause" has given way to "Resume", and the keyboard should not lose its place.
      if (!form.isConnected && document.activeElement === document.body) {
        group.children[place]?.querySelector("button")?.focus({ preventScroll: true });
      }
    }
  } catch (error) {
    say(error.message, true);
  }
  form.ariaBusy = null;
});

// The time as the entry's zone has it, which the browser's may not be.
function wallClock(iso) {
  const day = { weekday: "short", day: "numeric", month: "short", year: "numeric", timeZone: "UTC" };
  return `${new Date(iso.slice(0, 10)).toLocaleDateString("en-GB", day)}, ${iso.slice(11, 19)}`;
}

main.querySelector("[data-preview]")?.addEventListener("input", async ({ target: field }) => {
  const typed = field.value;
  const result = !typed.trim() ? [""] : await call("preview", bodyOf(field.form)).then(
    ({ description, times }) => [[description, ...times.map(wallClock)].join("\n")],
    (error) => [error.message, true],
  );
  if (field.value === typed) show(field.form.querySelector("output"), ...result);
});

// Start

// A link that is pasted over the same page changes only the fragment, and loads nothing.
function signInByLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  history.replaceState(null, "", location.pathname + location.search);
  const root = new URL("..", new URL(document.body.dataset.api, location)).pathname;
  const target = location.pathname.slice(root.length - 1) + location.search;
  const add = (parent, tag, values) => parent.appendChild(Object.assign(document.createElement(tag), values));
  const form = add(document.body, "form", { method: "post", action: `${root}sign-in` });
  for (const [name, value] of Object.entries({ token, target })) add(form, "input", { type: "hidden", name, value });
  form.submit();
}

addEventListener("hashchange", signInByLink);
signInByLink();

if (live) {
  live.addEventListener("click", () => {
    live.setAttribute("aria-pressed", !isLive());
    refresh();
  });
  showEndsOfLogs();
  keepFresh();
}
