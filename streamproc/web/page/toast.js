// A short message at the foot of the page. Each replaces the one before.

import { $, make } from "./dom.js";

const SHOWN_MS = 5000;
const LONGER_MS = 15000; // for a failure, or with something to undo

let timer = null;

const dismiss = () => $("toast").replaceChildren();

// With `undo`, it has an Undo button, which Ctrl-Z also presses. One that `stays` waits to be dismissed.
export function toast(text, { undo = null, tone = "good", stays = false } = {}) {
  const undoing = () => (dismiss(), attempt(undo));
  $("toast").replaceChildren(
    make(
      "div.toast",
      { "data-tone": tone },
      make("span.dot"),
      make("span.message", { dir: "auto" }, text),
      undo && make("button.link.undo", { onclick: undoing }, "Undo"),
      make("button.link.close", { onclick: dismiss, "aria-label": "Dismiss" }, "×"),
    ),
  );
  clearTimeout(timer);
  if (!stays) timer = setTimeout(dismiss, undo || tone === "bad" ? LONGER_MS : SHOWN_MS);
}

// Run an action, and show its failure. It returns the action's result, or undefined if it failed.
export async function attempt(action) {
  try {
    return await action();
  } catch (error) {
    toast(error.message, { tone: "bad" });
  }
}

addEventListener("keydown", (event) => {
  if (event.key === "z" && (event.ctrlKey || event.metaKey) && !event.target.matches("input, textarea")) {
    $("toast").querySelector(".undo")?.click();
  }
});
