// What stands above every tab: the status, the alerts, and the title of the browser's own tab.

import { $, list, make, setText } from "./dom.js";
import { linkTo } from "./place.js";
import { post } from "./server.js";
import { attempt } from "./toast.js";
import { answerTrouble, linkTrouble } from "./trouble.js";
import { clock } from "./words.js";

const showAlerts = list($("alerts"), ({ key }) => key, ({ link, button }) => {
  const words = make("span", { dir: "auto" });
  const action = link ? make("a", { href: link.href }, link.text) : button && make("button.link", { onclick: () => attempt(button.act) }, button.text);
  const alert = make("p.alert", words, action && " ", action);
  return [alert, ({ text, tone }) => (setText(words, text), (alert.dataset.tone = tone))];
});

// Say how many cameras are live, and what is wrong with the rest.
function overall(streams) {
  const troubles = streams.map(answerTrouble);
  const offline = streams.filter(({ status }) => status === "offline").length;
  const word = `${troubles.filter((trouble) => !trouble).length} of ${streams.length} live${offline ? `, ${offline} offline` : ""}`;
  return { word, tone: ["bad", "warn"].find((tone) => troubles.some((trouble) => trouble?.tone === tone)) ?? (troubles.includes(null) ? "good" : "idle") };
}

function alertsOf(state, lost, missing, panel) {
  const alerts = Object.entries(state?.sink_errors ?? {}).map(([key, error]) => ({ key, text: `${key} is failing: ${error}`, tone: "bad" }));
  for (const [folder, error] of Object.entries(state?.teach_errors ?? {})) alerts.push({ key: `teach ${folder}`, text: `Teaching is failing: ${error}`, tone: "bad" });
  if (lost?.tone === "bad") return [{ key: 1, text: lost.why, tone: "bad" }];
  if (state?.silence.silenced) {
    const { until } = state.silence;
    const button = state.panels.alerts.edit && { text: "Turn them back on", act: () => post("silence", { silenced: false }) };
    alerts.push({ key: `silence ${Boolean(button)}`, text: `Alerts are silenced until ${until ? clock(until) : "further notice"}.`, tone: "warn", button });
  }
  if (missing) alerts.push({ key: 2, text: `There is no camera named “${missing}”. It will open here if it comes back.`, tone: "warn" });
  const [unsaved] = state?.panels.regions?.unsaved ?? [];
  if (unsaved !== undefined && panel.id !== "regions") {
    const link = { href: linkTo({ stream: unsaved, panel: "regions" }), text: "Keep or discard them" };
    alerts.push({ key: link.href, text: "The changed regions are in use, but not saved.", tone: "warn", link });
  }
  return alerts;
}

// `picture` is the large video's trouble, and `missing` a camera that the address names but that does not exist.
export function showHeader({ state, stream, panel, picture, missing }) {
  const lost = linkTrouble();
  const trouble = lost ?? (stream ? (answerTrouble(stream) ?? picture) : overall(state.streams));
  const several = state?.streams.length > 1;
  setText($("status"), trouble?.word ?? "live");
  $("status").dataset.tone = trouble?.tone ?? "good";
  $("back").hidden = !stream || !several;
  $("sign-out").hidden = !state?.has_token;
  showAlerts(alertsOf(state, lost, missing, panel));

  const headline = trouble?.word ?? stream.regions.map(({ display_name }) => display_name).join(", ");
  const title = [(["bad", "warn"].includes(trouble?.tone) ? "⚠ " : "") + headline, several && stream?.name, "streamproc"].filter(Boolean).join(" · ");
  if (document.title !== title) document.title = title;
}

$("sign-out").onclick = () => attempt(async () => (await post("sign-out"), location.reload()));
