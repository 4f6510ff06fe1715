// Pictures from the viewer's own disk, chosen or dropped.

import { quoted } from "./teach-folder.js";
import { attempt, toast } from "./toast.js";
import { count } from "./words.js";

export async function upload(folder, label, files) {
  if (!files.length) return toast("There are no files in that.", { tone: "bad" });
  const [tokens, failures] = [[], []];
  folder.busy++;
  for (const [i, file] of files.entries()) {
    toast(`Uploading ${i + 1} of ${files.length}…`, { tone: "idle" });
    try {
      tokens.push(...(await folder.send("upload", file, { label, name: file.name })));
    } catch (error) {
      failures.push(error.message.includes(file.name) ? error.message : `${file.name}: ${error.message}`);
    }
  }
  folder.busy--;
  const added = tokens.length ? `Added ${count(tokens.length, "example")} to ${quoted(label)}. ` : "";
  const failed = failures.length ? `Left out ${count(failures.length, "file")}: ${failures[0]}` : "";
  folder.announce((added + failed).trim(), tokens, failed ? "bad" : "good");
}

const hasFiles = (event) => event.dataTransfer.types.includes("Files");

// A dropped file, or the files in a dropped folder, less the hidden ones.
async function filesIn(entry) {
  if (entry.isFile) return [await new Promise((resolve, reject) => entry.file(resolve, reject))];
  const [reader, files] = [entry.createReader(), []];
  for (;;) {
    const batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!batch.length) return files;
    for (const each of batch) if (!each.name.startsWith(".")) files.push(...(await filesIn(each)));
  }
}

// Whatever is dropped on the element goes to this class.
export function takeDrops(element, folder, label) {
  element.ondragover = (event) => void element.classList.toggle("teach-target", hasFiles(event));
  element.ondragleave = () => element.classList.remove("teach-target");
  element.ondrop = (event) => {
    element.classList.remove("teach-target");
    if (!hasFiles(event)) return;
    event.preventDefault();
    const items = [...event.dataTransfer.items].filter(({ kind }) => kind === "file");
    const found = items.map((item) => (item.webkitGetAsEntry()?.isDirectory ? filesIn(item.webkitGetAsEntry()) : item.getAsFile()));
    attempt(async () => upload(folder, label, (await Promise.all(found)).flat()));
  };
}

// Without this, a browser opens a file that is dropped beside the classes.
export function catchStrayDrops(signal) {
  addEventListener("dragover", (event) => hasFiles(event) && event.preventDefault(), { signal });
  const stray = (event) => {
    if (!hasFiles(event) || event.defaultPrevented) return;
    event.preventDefault();
    toast("Drop pictures on the class that they belong to.", { tone: "idle" });
  };
  addEventListener("drop", stray, { signal });
}
