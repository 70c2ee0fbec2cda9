// Sends the forms of the macro `form` to the JSON API, and shows what the server says.
import { holding, refresh } from "./live.js";

const DOUBLE_CLICK = 400;
const ENDED = "Your session has ended, so nothing was done. Reload the page to sign in again.";
const LOST = "The server did not answer, so this may or may not have been done. Look before you try again.";

const toast = document.getElementById("toast");
const dialog = document.getElementById("question");
const why = document.getElementById("why");

// Returns the answer to a JSON text, or throws an error whose message is for the user.
export async function call(operation, body) {
  const headers = { "Content-Type": "application/json" };
  // A redirect is a host application's way to its own sign-in.
  const options = { method: "POST", headers, body, redirect: "manual" };
  const response = await fetch(document.body.dataset.api + operation, options).catch(() => null);
  const answer = await response?.json().catch(() => null);
  if (response?.ok && answer) return answer;
  const isTurnedAway = response?.type === "opaqueredirect" || [401, 403].includes(response?.status);
  throw new Error(answer?.error?.message ?? (isTurnedAway ? ENDED : LOST));
}

const labelOf = (field) => `"${field.labels?.[0]?.firstChild.textContent.trim() || field.name}"`;

function reveal(field) {
  for (let at = field; at; at = at.parentElement) if (at.nodeName === "DETAILS") at.open = true;
  field.focus();
}

// The form's arguments and fields, and `extra`, as a JSON text.
// It is joined as text, since parsing would round a payload's numbers.
export function bodyOf(form, extra = {}) {
  const parts = new Map();
  const lists = {};
  for (const field of form.elements) {
    const { name, value, dataset } = field;
    if (!name || field.disabled || field.type === "submit") continue;
    if ("list" in dataset) (lists[name] ??= []).push(...(field.checked ? [value] : []));
    else if (field.type === "checkbox") parts.set(name, field.checked);
    else if (!value.trim() || (field.type === "radio" && !field.checked)) continue;
    else parts.set(name, "json" in dataset ? checkedJson(field) : JSON.stringify(value));
  }
  for (const [name, value] of Object.entries({ ...lists, ...extra })) parts.set(name, JSON.stringify(value));
  const texts = [...parts].map(([name, text]) => `${JSON.stringify(name)}: ${text}`);
  return `{${[form.dataset.arguments.slice(1, -1), ...texts].filter(Boolean)}}`;
}

function checkedJson(field) {
  try {
    JSON.parse(field.value);
    return field.value;
  } catch (error) {
    reveal(field);
    throw new Error(`${labelOf(field)} is not valid JSON: ${error.message}`);
  }
}

let toastTimer;

// The tone is "changed", "unchanged" or "failed".
export function say(text, tone = "changed", href = null) {
  toast.textContent = text;
  toast.className = tone;
  if (href) toast.append(Object.assign(document.createElement("a"), { href, textContent: "Open" }));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => toast.replaceChildren(), tone === "changed" ? 8000 : 20000);
}

// Resolves to the reason that was given, which may be "", or to null if the user goes back.
export function ask(question, reason = why?.value ?? "") {
  const field = dialog.querySelector("input");
  document.getElementById("asked").textContent = question;
  field.value = reason;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "yes" ? field.value : null);
  });
}

const busy = new WeakSet();

// Does `work` unless the form is at work already, and shows an error that it throws.
export async function once(form, work) {
  if (busy.has(form)) return;
  const buttons = form.querySelectorAll("button");
  busy.add(form);
  for (const button of buttons) button.ariaDisabled = "true";
  await holding(work).catch((error) => say(error.message, "failed"));
  for (const button of buttons) button.ariaDisabled = null;
  busy.delete(form);
}

const filled = (address, answer) => address?.replace(/{(\w+)}/g, (_, name) => encodeURIComponent(answer[name]));

async function submit(form, button) {
  const { operation, confirm, ask: part, link, then } = form.dataset;
  const settled = new Promise((resolve) => setTimeout(resolve, DOUBLE_CLICK));
  const extra = button?.name ? { [button.name]: button.value } : {};
  let reason = form.elements.reason?.value || why?.value || "";
  let question = confirm;
  if (part) {
    const trial = await call(operation, bodyOf(form, { ...extra, dry_run: true }));
    if (trial[part]?.length ?? trial[part]) question = trial.message;
  }
  if (question && (reason = await ask(question, reason)) === null) return;
  const answer = await call(operation, bodyOf(form, reason.trim() ? { ...extra, reason } : extra));
  if (answer.changed && then) {
    sessionStorage.setItem("message", answer.message);
    location.assign(filled(then, answer));
    return new Promise(() => {}); // busy until the next page has come
  }
  say(answer.message, answer.changed ? "changed" : "unchanged", filled(link, answer));
  if (answer.changed && why) {
    why.value = "";
    why.closest("details").open = false;
  }
  // A second press must still find this button, and not its opposite.
  await settled;
  await update(form);
  if (!answer.changed) return;
  form.reset();
  form.querySelector("output")?.replaceChildren();
}

async function update(form) {
  const { parentElement: group } = form;
  const place = [...(group?.children ?? [])].indexOf(form);
  await refresh();
  // "Pause" has given way to "Resume", and the keyboard should not lose its place.
  if (!form.isConnected && document.activeElement === document.body) {
    group?.children[place]?.querySelector("button")?.focus({ preventScroll: true });
  }
}

document.addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (!form.dataset.operation || event.defaultPrevented) return;
  event.preventDefault();
  once(form, () => submit(form, submitter));
});

// The second click of a slow double click, and a key that is held down, press nothing.
for (const type of ["click", "keydown"]) {
  document.addEventListener(type, (event) => {
    const isAgain = event.detail > 1 || (event.repeat && event.key === "Enter");
    if (isAgain && event.target.closest?.("form button, form input:not([type=checkbox])")) event.preventDefault();
  }, true);
}

function problemOf({ validity, type, validationMessage }) {
  if (!validity.badInput) return validity.valueMissing ? "needs a value." : `is not right: ${validationMessage}`;
  return { "datetime-local": "needs both a date and a time.", date: "needs a whole date." }[type] ?? "needs a number.";
}

// The browser says nothing at all of a field that is hidden in a closed part.
document.addEventListener("invalid", (event) => {
  const { target: field } = event;
  event.preventDefault();
  if (field !== field.form.querySelector(":invalid:not(fieldset)")) return;
  reveal(field);
  say(`${labelOf(field)} ${problemOf(field)}`, "failed");
}, true);

if (sessionStorage.getItem("message")) say(sessionStorage.getItem("message"));
sessionStorage.removeItem("message");
