// Keeping regions: a button that saves them in the file, or else the YAML to put there.

import { make, setText } from "./dom.js";
import { getJson, post } from "./server.js";
import { attempt, toast } from "./toast.js";

function snippet({ instruction, yaml }, whole) {
  const text = make("pre.yaml", { tabIndex: 0 }, yaml);
  const copy = () => {
    getSelection().selectAllChildren(text);
    // navigator.clipboard does not exist on plain HTTP, which is how a camera box is usually reached.
    if (document.execCommand("copy")) toast("Copied.");
  };
  const download = () => {
    const href = URL.createObjectURL(new Blob([yaml], { type: "application/yaml" }));
    make("a", { href, download: "pipeline.yaml" }).click();
    URL.revokeObjectURL(href);
  };
  const buttons = make("div.row", make("button.quiet", { onclick: copy }, "Copy"), whole && make("button.quiet", { onclick: download }, "Download"));
  return make("div.stack.snippet", make("p", instruction), yaml ? [text, buttons] : null);
}

export function keepingCard(drawing) {
  const [status, problem, snippets] = [make("p"), make("p.problem", { role: "alert" }), make("div.stack")];
  let asked = null; // which YAML is on show
  let alone = true; // whether only this camera has changes

  async function save() {
    try {
      const { file_had_changed } = await drawing.inTurn(() => post("regions/save"));
      toast(`Saved in ${drawing.file}.${file_had_changed ? " It had other changes, which are kept, and take effect at the next start." : ""}`);
      await drawing.refresh();
    } catch (error) {
      setText(problem, `Not saved: ${error.message}`);
      asked = null;
    }
  }

  async function discard() {
    const drawn = drawing.regions;
    await drawing.inTurn(() => post("regions/discard"));
    toast("Discarded the changes.", { undo: alone ? () => drawing.change(drawn) : null });
    await drawing.refresh();
  }

  const saving = make("button", { onclick: save }, "Save");
  const buttons = make("div.row", saving, make("button.quiet", { onclick: () => attempt(discard) }, "Discard"));
  const card = make("section.card.stack", { id: "keeping", hidden: true }, make("h2", "Keep these regions"), status, problem, snippets, buttons);

  async function fetchYaml(key) {
    try {
      const found = await getJson("regions/yaml", { stream: drawing.stream, added: JSON.stringify(drawing.added) });
      if (key === asked) snippets.replaceChildren(...found.map((each) => snippet(each, each.yaml.startsWith("source:") && !drawing.file)));
    } catch (error) {
      if (key === asked) snippets.replaceChildren(make("p.problem", error.message));
    }
  }

  function show(unsaved, stream) {
    const { editable, file } = drawing;
    card.hidden = editable ? !unsaved.length : !drawing.added.length;
    if (card.hidden) setText(problem, "");
    const others = unsaved.filter((name) => name !== stream.name);
    alone = !others.length;
    const where = others.length ? ` That includes the changes to ${others.join(", ")}.` : "";
    const then = file ? `To keep them, save them in ${file}.` : "There is no pipeline file to save them in.";
    setText(status, editable ? `The changes apply until streamproc stops. ${then}${where}` : "These take effect once they are in the pipeline's file.");
    buttons.hidden = !editable;
    saving.hidden = !file;
    snippets.hidden = card.hidden || Boolean(editable && file && !problem.textContent);
    const key = snippets.hidden ? null : drawing.key + unsaved;
    if (key !== asked && (asked = key)) fetchYaml(key);
  }
  return { card, show };
}
