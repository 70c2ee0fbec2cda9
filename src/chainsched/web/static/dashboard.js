// What every page loads. A page's own script may import from actions.js and live.js.
import "./actions.js";

// Back may bring a page as it was left, with the filters that led away from it.
addEventListener("pageshow", ({ persisted }) => {
  if (persisted) location.reload();
});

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
