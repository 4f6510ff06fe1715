// Events, the newest first, with their pictures and clips.

import { askForClass, openDialog } from "./dialog.js";
import { list, make, setText } from "./dom.js";
import { placeName, swatch } from "./history-bars.js";
import { lengthOf, timeOfDay } from "./history-time.js";
import { getJson, url } from "./server.js";
import { Folder, quoted } from "./teach-folder.js";
import { attempt } from "./toast.js";
import { percent } from "./words.js";

const isOutage = ({ kind }) => kind === "offline" || kind === "online";
const titleOf = (event) => (isOutage(event) ? event.kind : event.display_name || event.state || event.detected || "unknown");

function detailOf({ kind, score, previous, previous_name, duration, lasted, reason, news, camera, other_camera }) {
  const parts = {
    change: [lasted && `for ${lengthOf(lasted)}`, news ? previous && `after ${quoted(previous_name ?? previous)}` : "as before"],
    enter: ["arrived"],
    leave: [`left after ${lengthOf(duration ?? 0)}`],
    online: [`back after ${lengthOf(duration ?? 0)}`],
  };
  return [score != null && percent(score), ...(parts[kind] ?? []), reason, other_camera && `from ${camera}`].filter(Boolean).join(" · ");
}

async function correct(event) {
  const folder = new Folder(event.stream, event.region);
  await folder.refresh();
  if (folder.problem) throw new Error(folder.problem);
  const add = (label) => folder.change("correct", { event: event.id, label }, `Added this picture to ${quoted(label)}.`);
  const labels = folder.labels.filter((label) => label !== event.state);
  askForClass("Which class is right?", { picture: url("history/thumbnail", { id: event.id }), labels }, add);
}

function enlarge(event) {
  const [picture, clip] = ["picture", "clip"].map((kind) => event[kind] && url(`history/${kind}`, { id: event.id }));
  const problem = make("p.problem", { hidden: true }, clip ? "This browser cannot play the clip. Download it to watch it." : "The picture has been deleted.");
  const onerror = () => (problem.hidden = false);
  const link = (href, text) => href && make("a.button.quiet", { href, download: "" }, text);
  openDialog(
    `${titleOf(event)} · ${new Date(event.timestamp * 1000).toLocaleString()}`,
    clip ? make("video", { src: clip, controls: true, autoplay: true, muted: true, playsInline: true, onerror, ...(picture && { poster: picture }) }) : make("img", { src: picture, alt: "", onerror }),
    problem,
    make("div.row", link(picture, "Download the picture"), link(clip, "Download the clip")),
  ).classList.add("history-large");
}

function eventRow(event, several, canTeach) {
  const [detail, badge] = [make("p.muted", { dir: "ltr" }), make("span.history-play", "▶")];
  const picture = event.picture && make("img", { loading: "lazy", src: url("history/thumbnail", { id: event.id }), alt: "", onerror: () => picture.remove() });
  const open = make("button.history-thumbnail", { onclick: () => enlarge(event) }, picture, badge);
  const wrong = make("button.link", { onclick: () => attempt(() => correct(event)) }, "This was wrong");
  const where = (several || event.region !== null) && make("bdi", placeName(event.stream, event.region, several));
  const mark = event.kind !== "online" && swatch(isOutage(event) ? null : (event.state ?? "unknown"));
  const text = make("div", make("h3", mark, make("bdi", titleOf(event))), make("p", make("time", timeOfDay(event.timestamp, { timeStyle: "medium" })), where && " · ", where), detail, wrong);
  const update = (latest) => {
    event = latest; // its clip and its length come later
    setText(detail, detailOf(event));
    open.setAttribute("aria-label", event.clip ? "Play the clip" : "See the whole picture");
    [open.hidden, badge.hidden, wrong.hidden] = [!event.picture && !event.clip, !event.clip, !(event.picture && canTeach(event))];
  };
  return [make("li.history-event", open, text), update];
}

export function eventsCard(several, canTeach) {
  let [query, events] = [null, []];
  const [rows, empty] = [make("ol.history-events"), make("p.empty", { hidden: true })];
  const more = make("button.quiet", { hidden: true, onclick: () => attempt(loadOlder) }, "Show older events");
  const showRows = list(rows, ({ id }) => id, (event) => eventRow(event, several, canTeach));

  async function loadOlder() {
    const [asked, last] = [query, events.at(-1)];
    const page = await getJson("history/events", { ...query, before: last.timestamp, before_id: last.id });
    if (asked !== query || last.id !== events.at(-1)?.id) return;
    showRows((events = [...events, ...page.events]));
    more.hidden = !page.more;
  }

  // Take the newest page. Older events that are on show stay, if they join on to it.
  function show(page, asked, stateName) {
    const same = JSON.stringify(asked) === JSON.stringify(query);
    const joint = same && page.more ? events.findIndex(({ id }) => id === page.events.at(-1).id) : -1;
    const older = joint < 0 ? [] : events.slice(joint + 1);
    if (!same) query = asked;
    if (!older.length) more.hidden = !page.more;
    showRows((events = [...page.events, ...older]));
    [rows.hidden, empty.hidden] = [!events.length, events.length > 0];
    setText(empty, asked.state ? `There are no events with the state ${quoted(stateName)} in this time.` : "There are no events in this time.");
  }
  return { card: make("section.card.stack", make("h2", "Events"), rows, empty, more), show };
}
