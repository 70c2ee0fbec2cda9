// Previews a new schedule while it is typed.
import { call } from "./actions.js";

// As the entry's zone has it, which the browser's may not be. The offset tells a repeated hour apart.
function wallClock(iso) {
  const day = { weekday: "short", day: "numeric", month: "short", year: "numeric", timeZone: "UTC" };
  return `${new Date(iso.slice(0, 10)).toLocaleDateString("en-GB", day)}, ${iso.slice(11, 19)} ${iso.slice(-6)}`;
}

const words = ({ description, timezone, times, warning }) =>
  [`${description} (${timezone})`, ...times.map(wallClock), warning ?? ""].join("\n").trim();

document.addEventListener("input", async ({ target: field }) => {
  if (!field.matches("[data-preview]")) return;
  const { value: trigger, form } = field;
  const body = JSON.stringify({ id: field.dataset.preview, trigger });
  const [text, tone] = !trigger.trim() ? ["", ""] : await call("preview", body).then(
    (preview) => [words(preview), preview.warning ? "unchanged" : ""],
    (error) => [error.message, "failed"],
  );
  if (field.value === trigger) Object.assign(form.querySelector("output"), { textContent: text, className: tone });
});
