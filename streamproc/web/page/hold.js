// A button that acts once when pressed, and again and again while it is held by mouse, finger or key.

import { sleep } from "./server.js";

const FIRST_PAUSE_MS = 500;
const PAUSE_MS = 250;
const MOST_STEPS = 120; // in case the release is never seen

// `step` is awaited each time, and stops the run by failing. `done(results, error)` follows the last.
export function onHold(button, step, done) {
  let running = false;
  let held = false;
  let released = () => {};

  async function press() {
    held = true;
    if (running) return;
    running = true;
    button.classList.add("held");
    const results = [];
    let failure = null;
    try {
      do {
        const release = new Promise((resolve) => (released = resolve));
        const pause = Promise.race([sleep(results.length ? PAUSE_MS : FIRST_PAUSE_MS), release]);
        results.push(await step());
        await pause;
      } while (held && button.isConnected && results.length < MOST_STEPS);
    } catch (error) {
      failure = error;
    }
    running = false;
    button.classList.remove("held");
    done(results, failure);
  }

  function release() {
    held = false;
    released();
  }

  const isTrigger = (event) => event.key === " " || event.key === "Enter";
  button.addEventListener("pointerdown", (event) => event.button === 0 && press());
  button.addEventListener("keydown", (event) => isTrigger(event) && (event.preventDefault(), event.repeat || press()));
  button.addEventListener("keyup", (event) => isTrigger(event) && (event.preventDefault(), release()));
  for (const name of ["pointerup", "pointercancel", "pointerleave", "blur"]) button.addEventListener(name, release);
  button.addEventListener("contextmenu", (event) => event.preventDefault()); // a long touch would open it
  button.addEventListener("click", (event) => event.detail === 0 && (press(), release())); // from a screen reader
}
