// A bar of states for each camera and region.

import { list, make, setText } from "./dom.js";
import { lengthOf, ticks, timeOfDay } from "./history-time.js";
import { count } from "./words.js";

const COLOURS = ["#3987e5", "#e8912d", "#2aa876", "#a974e0", "#d8c030", "#e070ae", "#35b9cc", "#9b7653"];
const MOST_NAMED = 12; // states under one bar
const MOST_UNSCROLLED = 6; // bars

// A state keeps its colour while the page is open. The first eight all differ.
const colours = new Map();
export function colourOf(state) {
  if (!colours.has(state)) colours.set(state, COLOURS[colours.size] ?? `hsl(${(colours.size * 137) % 360} 45% 55%)`);
  return colours.get(state);
}

// A state of null means offline.
function painted(kind, state) {
  const element = make(state === null ? `${kind}.history-offline` : kind);
  if (state !== null) element.style.background = state === "unknown" ? "var(--muted)" : colourOf(state);
  return element;
}

export const swatch = (state) => painted("span.history-swatch", state);
export const placeName = (stream, region, several) => [several || region === null ? stream : null, region].filter((name) => name !== null).join(" · ");

function placed(element, share, width = null) {
  element.style.left = `${share * 100}%`;
  if (width !== null) element.style.width = `${width * 100}%`;
  return element;
}

function lane({ stream, region }, several, zoomTo) {
  const [track, key, axis] = [make("div.history-track", { role: "img" }), make("ul.history-key"), make("div.history-axis", { "aria-hidden": true })];
  let drawn = null;
  const update = ({ states, runs, cells, range }) => {
    const [length, now] = [range.until - range.since, Date.now() / 1000];
    const share = (time) => (time - range.since) / length;
    track.onclick = (event) => zoomTo(range.since + (length * (event.clientX - track.getBoundingClientRect().left)) / track.offsetWidth);
    const totals = states.map(({ state, display_name, seconds, visits }) => [state, display_name ?? "offline", visits ? count(visits, "visit") : lengthOf(seconds)]);
    const picture = JSON.stringify([totals, runs, range, Math.round(Math.min(1, share(now)) * cells)]);
    if (picture === drawn) return;
    drawn = picture;
    const pieces = runs.map(([first, width, at]) => {
      const piece = placed(painted("span", states[at].state), first / cells, width / cells);
      piece.title = `${totals[at][1]}, ${[first, first + width].map((cell) => timeOfDay(range.since + (length * cell) / cells)).join(" to ")}`;
      piece.style.zIndex = width < 8 ? 1 : 0; // it is widened so that it can be seen
      return piece;
    });
    const future = Math.max(0, share(now));
    track.replaceChildren(...pieces, ...(future < 1 ? [placed(make("span.history-future"), future, 1 - future)] : []));
    track.setAttribute("aria-label", totals.map(([, name, total]) => `${name} ${total}`).join(", ") || "No known state");
    axis.replaceChildren(...ticks(range).map((time) => placed(make("span", timeOfDay(time)), share(time))));
    key.replaceChildren(
      ...totals.slice(0, MOST_NAMED).map(([state, name, total]) => make("li", swatch(state), make("bdi", name), " ", make("span.muted", total))),
      ...(totals.length > MOST_NAMED ? [make("li.muted", `and ${totals.length - MOST_NAMED} more`)] : []),
    );
  };
  return [make("div.history-lane", make("div.history-lane-head", make("h3", { dir: "auto" }, placeName(stream, region, several)), key), track, axis), update];
}

// `zoomTo` is called with the time that was clicked.
export function barsCard(several, zoomTo) {
  const [lanes, hint] = [make("div.history-lanes"), make("p.muted.history-hint")];
  const show = list(lanes, ({ stream, region }) => JSON.stringify([stream, region]), (bar) => lane(bar, several, zoomTo));
  return {
    card: make("section.card.stack", lanes, hint),
    show({ bars, cells }, range) {
      const many = lanes.classList.toggle("history-many", bars.length > MOST_UNSCROLLED);
      setText(hint, `${many ? `Scroll for all ${bars.length} bars. ` : ""}Where a bar is empty, no state was known. Press a bar to see that hour.`);
      show(bars.map((bar) => ({ ...bar, cells, range })));
    },
  };
}
