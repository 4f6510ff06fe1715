// The page: a grid of streams, or one in detail. Whatever the server says is set as text, never as markup.

import { paint, play } from "./feeds.js";
import { get, repeat } from "./server.js";
import { showPanel } from "./tabs.js";
import { pickFor } from "./picker.js";

const $ = (id) => document.getElementById(id);
const NO_VIDEO_MS = 4000; // results with no picture for this long: the video is on another machine

let state = null;
let view = null; // what is on screen: {key, stop, since}

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// Keep one copy of a template in `parent` for each item, and have `update` fill it.
function fill(parent, template, items, update) {
  while (parent.children.length > items.length) parent.lastElementChild.remove();
  while (parent.children.length < items.length) parent.append($(template).content.firstElementChild.cloneNode(true));
  items.forEach((item, i) => {
    const element = parent.children[i];
    update(element, item, (selector, text) => setText(element.querySelector(selector), text));
  });
}

const figure = (value) => (value === null ? "–" : value.toFixed(value > 0 && value < 9.95 ? 1 : 0));
const percent = (score) => (score === null ? "–" : score >= 0 && score <= 1 ? `${Math.round(score * 100)}%` : score.toPrecision(3));
const tone = (status, label) => (status === "offline" ? "bad" : label === null ? "idle" : "good");

function clock(timestamp) {
  const date = new Date(timestamp * 1000);
  const today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], today ? { timeStyle: "medium" } : { dateStyle: "short", timeStyle: "short" });
}

// Show the video or say why there is none. Returns whether there seems to be none to come.
function showStage(card, stream) {
  const canvas = card.querySelector("canvas");
  if (stream.status !== "online") canvas.classList.remove("painted");
  const notices = { offline: `Offline\n${stream.reason}`, ended: "Ended" };
  const painted = canvas.classList.contains("painted");
  const absent = !stream.size && performance.now() - view.since > NO_VIDEO_MS;
  const waiting = absent && stream.status === "online" ? "Results only: no video reaches this machine" : "Waiting for video";
  setText(card.querySelector(".notice"), painted ? "" : (notices[stream.status] ?? waiting));
  return absent;
}

function showGrid() {
  const absent = [];
  fill($("grid"), "tile", state.streams, (tile, stream, text) => {
    tile.href = `#${new URLSearchParams({ stream: stream.name })}`;
    tile.dataset.tone = tone(stream.status, stream.regions.find((region) => region.state !== null)?.state ?? null);
    const states = stream.regions.map(({ region, display_name }) => (region === null ? "" : `${region}: `) + display_name);
    text(".name", stream.name);
    text(".states", stream.status === "online" ? states.join(" · ") : stream.status);
    absent.push(showStage(tile, stream));
  });
  $("grid").classList.toggle("no-video", absent.every(Boolean));
  $("grid").classList.toggle("dense", state.streams.length > 6);
}

function showDetail(stream) {
  $("detail").classList.toggle("no-video", showStage($("video"), stream));
  setText($("name"), stream.name);
  setText($("source"), stream.source + (stream.size ? ` · ${stream.size.join("×")}` : ""));
  $("snapshot").href = `snapshot.jpg?${new URLSearchParams({ stream: stream.name })}`;
  for (const id of ["captured_fps", "results_fps", "latency_ms"]) {
    setText($(id), figure(stream.status === "online" ? stream[id] : null));
  }
  fill($("regions"), "region", stream.regions, (card, region, text) => {
    card.dataset.tone = tone(stream.status, region.state);
    text("h2", region.region ?? "State");
    text(".state .name", region.display_name);
    if (stream.status !== "online") card.querySelector("figure").hidden = true;
    fill(card.querySelector("ol"), "category", region.categories.slice(0, 10), (row, category, text) => {
      row.classList.toggle("leads", category.label === region.state);
      text(".name", category.display_name || category.label);
      text(".score", percent(category.score));
      row.querySelector(".bar span").style.width = `${Math.min(Math.max(category.score, 0), 1) * 100}%`;
    });
  });
  fill($("changes"), "change", stream.changes.slice(0, 8), (row, change, text) => {
    row.dataset.tone = tone(change.status, change.state);
    text(".name", change.status === "offline" ? "offline" : change.display_name);
    text(".where", change.region ?? "");
    text("time", clock(change.timestamp));
  });
  pickFor(stream, state.streams.length > 1);
}

function watchInputs(stream, signal) {
  repeat(300, signal, async () => {
    for (const [i, { region }] of stream.regions.entries()) {
      const blob = await (await get("input.png", { stream: stream.name, ...(region === null ? {} : { region }) })).blob();
      if (signal.aborted) return;
      const holder = $("regions").children[i].querySelector("figure");
      await paint(holder.querySelector("canvas"), blob, signal);
      holder.hidden = false;
    }
  });
}

// Stop the last view's requests and start those of this stream, or of the grid.
function switchTo(key, stream) {
  view?.stop.abort();
  view = { key, stop: new AbortController(), since: performance.now() };
  const { signal } = view.stop;
  $("grid").replaceChildren();
  $("regions").replaceChildren();
  $("picture").classList.remove("painted");
  $("grid").hidden = Boolean(stream);
  $("detail").hidden = !stream;
  $("back").hidden = !stream || state.streams.length === 1;
  if (stream) {
    play({ stream: stream.name }, 15, signal, () => $("picture"));
    watchInputs(stream, signal);
  } else {
    play({}, 90, signal, (index) => $("grid").children[index].querySelector("canvas"));
  }
}

function setStatus(text, tone) {
  setText($("status"), text);
  $("status").dataset.tone = tone;
  document.body.classList.toggle("stale", text === "disconnected");
}

function render() {
  const { streams } = state;
  const chosen = new URLSearchParams(location.hash.slice(1)).get("stream");
  const stream = streams.length === 1 ? streams[0] : streams.find(({ name }) => name === chosen);
  const key = JSON.stringify([stream?.name, streams.map(({ name, regions }) => [name, regions.map(({ region }) => region)])]);
  if (key !== view?.key) switchTo(key, stream);
  if (stream) showDetail(stream);
  else showGrid();
  const panel = showPanel(state, stream ?? null, stream && stream.status !== "online" ? stream.status : null);
  for (const part of document.querySelectorAll("#picker, #answers")) part.hidden = panel.id !== "live";
  $("grid").hidden = Boolean(stream) || panel.id !== "live";
  $("detail").hidden = !stream || panel.video === false;

  const statuses = (stream ? [stream] : streams).map(({ status }) => status);
  const online = statuses.filter((status) => status === "online").length;
  const summary = stream ? (online ? "live" : stream.status) : `${online} of ${streams.length} live`;
  setStatus(summary, statuses.includes("offline") ? "bad" : online ? "good" : "idle");
  fill($("alerts"), "alert", Object.values(state.sink_errors), (alert, error) => setText(alert, error));
  document.title = stream ? `${stream.regions.map((region) => region.display_name).join(", ")} · streamproc` : "streamproc";
}

addEventListener("hashchange", () => state && render());
repeat(
  200,
  null,
  async () => {
    state = await (await get("state")).json();
    render();
  },
  () => setStatus("disconnected", "bad"),
);
