// Recent pictures that are worth a label: those that the model was unsure of, or followed subjects.

import { askForClass } from "./dialog.js";
import { list, make, setText } from "./dom.js";
import { quoted } from "./teach-folder.js";
import { attempt } from "./toast.js";
import { clock, percent } from "./words.js";

function candidateTile({ id, timestamp, categories: [top] }, folder) {
  const picture = folder.url("picture", { id });
  const extra = { text: "Dismiss", act: () => folder.send("dismiss", { ids: [id] }) };
  const add = (label) => folder.change("label", { ids: [id], label }, `Added 1 example to ${quoted(label)}.`);
  const onclick = () => askForClass("Which class is this?", { picture, labels: folder.labels, extra }, add);
  return make(
    "div.teach-figure",
    make("button.teach-tile", { "aria-label": `Label the picture from ${clock(timestamp)}`, onclick }, make("img", { loading: "lazy", src: picture, alt: "" })),
    make("span", { dir: "auto" }, top?.score >= 0.2 ? `${top.label} ${percent(top.score)}` : "unknown"),
    make("span.muted", clock(timestamp)),
  );
}

export function candidatesCard(folder) {
  let ids = [];
  const [title, tiles] = [make("h2"), make("div.teach-strip")];
  const dismiss = make("button.link", { onclick: () => attempt(() => folder.send("dismiss", { ids })) }, "Dismiss all");
  const card = make("section.card.stack.teach-candidates", { hidden: true }, make("div.row", title, dismiss), tiles);
  const showTiles = list(tiles, ({ id }) => id, (candidate) => [candidateTile(candidate, folder)]);
  const show = ({ followed, candidates }) => {
    ids = candidates.map(({ id }) => id);
    setText(title, `${followed ? "Recent subjects" : "Uncertain pictures"}: choose one to give it a class`);
    card.hidden = !candidates.length || !(followed || folder.classes.length);
    showTiles(candidates);
  };
  return { card, show };
}
