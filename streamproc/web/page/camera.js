// One camera's large video and its caption, which stay while the tabs beside it change.

import { $, setText } from "./dom.js";
import { play } from "./feeds.js";
import { url } from "./server.js";
import { Stage } from "./stage.js";

let shown = null; // { name, stage, stop }

// The element that the picture fills exactly, for drawing on.
export const videoFrame = () => shown.stage.frame;

// Show this stream, or none. It returns the picture's trouble, if it has any.
export function showCamera(stream, several) {
  if (stream?.name !== shown?.name) {
    shown?.stop.abort();
    shown = null;
    if (stream) {
      const stop = new AbortController();
      const stage = new Stage(stop.signal);
      $("stage").replaceChildren(stage.element);
      play(() => [stage], () => "video", 15, stop.signal);
      shown = { name: stream.name, stage, stop };
    }
  }
  if (!stream) return null;
  const trouble = shown.stage.show(stream);
  $("detail").classList.toggle("no-video", shown.stage.absent);
  $("name").hidden = !several && stream.name === "main";
  setText($("name"), stream.name);
  setText($("source"), stream.source + (stream.size ? ` · ${stream.size.join("×")}` : ""));
  $("snapshot").href = url("snapshot.jpg", { stream: stream.name });
  return trouble;
}
