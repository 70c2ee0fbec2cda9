// Does one thing to many orders: to those that are selected, or else to all that match.
import { ask, bodyOf, call, once, say } from "./actions.js";
import { refresh } from "./live.js";

const SLICE = 1000;

const main = document.querySelector("main");
const panel = document.getElementById("batch");
const { stop, proceed } = panel.elements;
const bar = panel.querySelector("progress");

const figure = (number) => number.toLocaleString("en");
const boxes = () => [...main.querySelectorAll(".pick")];

// Numbers, since an update of the page may take a row away and bring it back.
const selected = new Set();

function showSelection() {
  const all = document.getElementById("pick-page");
  if (!all) return;
  for (const box of boxes()) box.checked = selected.has(box.value);
  const shown = boxes().filter((box) => box.checked).length;
  all.checked = shown === boxes().length;
  all.indeterminate = shown > 0 && !all.checked;
  const away = selected.size > shown ? `, ${selected.size - shown} not on this page now` : "";
  const text = selected.size ? `${figure(selected.size)} selected${away}` : "";
  const output = main.querySelector("#scope output");
  if (output.value !== text) output.value = text;
}

new MutationObserver(showSelection).observe(main, { childList: true, subtree: true });

main.addEventListener("click", ({ target }) => {
  const changed = target.id === "pick-page" ? boxes() : target.matches(".pick") ? [target] : [];
  for (const { value } of changed) selected[target.checked ? "add" : "delete"](value);
  if (target.id === "pick-none") selected.clear();
  showSelection();
});

let batch;

function summary() {
  const { did, count, changed, pending, unsure, cursor } = batch;
  const rest = count - changed;
  const lines = [`${did} ${figure(changed)}${rest > 0 ? ` of ${figure(count)}` : ""} order${Math.max(count, changed) === 1 ? "" : "s"}.`];
  if (pending) lines.push(`For ${figure(pending)} of them, that follows once their step has ended.`);
  if (unsure && rest > 0) {
    lines.push(`Up to ${figure(Math.min(unsure, rest))} more may have been, by a call that gave no count; each order's audit trail tells.`);
  } else if (!cursor && rest > 0) lines.push("The rest were left as they were.");
  return lines.join(" ");
}

function show(tone, lead = "") {
  panel.hidden = false;
  panel.className = `notice ${tone}`;
  panel.querySelector("p").textContent = lead + summary();
  Object.assign(bar, { max: batch.count, value: batch.seen, hidden: !batch.cursor });
  stop.hidden = tone !== "running";
  proceed.hidden = tone === "running" || !batch.cursor;
}

// The cursor moves on only with an answer, and the server takes no order twice for one cursor.
async function run() {
  batch.isStopped = false;
  try {
    while (batch.cursor && !batch.isStopped) {
      show("running");
      const answer = await call("steer_orders", bodyOf(batch.form, { ...batch.extra, cursor: batch.cursor }));
      batch.cursor = answer.cursor;
      batch.seen += answer.seen;
      batch.changed += answer.count;
      batch.pending += answer.pending;
    }
    batch.cursor ? show("stopped", "Stopped. ") : show(batch.unsure ? "unknown" : "succeeded");
  } catch (error) {
    batch.unsure += SLICE;
    show("failed", `${error.message}\nIt is safe to go on, as no order is taken twice. `);
  }
  if (!batch.cursor) for (const number of batch.extra.numbers ?? []) selected.delete(number);
  showSelection();
  await refresh();
}

async function begin(form, button) {
  const extra = { action: button.value, ...(selected.size && { numbers: [...selected] }) };
  const scope = document.getElementById("scope").innerText;
  const { count, cursor, message } = await call("steer_orders", bodyOf(form, { ...extra, dry_run: true }));
  if (!count) return say(message, "unchanged");
  const reason = await ask(`${scope}:\n${message}`);
  if (reason === null) return;
  if (reason.trim()) extra.reason = reason;
  batch = { form, extra, count, cursor, did: button.dataset.did, seen: 0, changed: 0, pending: 0, unsure: 0 };
  await run();
}

// Both forms take turns at the bar, so there is one batch at a time and Stop stays in reach.
main.addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (form !== panel && !form.matches(".bulk")) return;
  event.preventDefault();
  once(bar, form === panel ? run : () => begin(form, submitter));
});

stop.addEventListener("click", () => (batch.isStopped = true));

// It is this page that asks for each slice.
addEventListener("beforeunload", (event) => panel.matches(".running") && event.preventDefault());
