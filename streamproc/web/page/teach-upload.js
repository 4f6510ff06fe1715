// Pictures from the viewer's own disk, chosen or dropped.

import { quoted } from "./teach-folder.js";
import { attempt, toast } from "./toast.js";
import { count } from "./words.js";

const MOST_NAMED = 3; // classes, in a message

// Each item is a file and the label of its class, or null where it has none.
export async function upload(folder, items) {
  if (!items.length) return toast("There are no files to upload.", { tone: "bad" });
  const [tokens, failures, labels] = [[], [], new Set()];
  folder.busy++;
  for (const [i, { file, label }] of items.entries()) {
    toast(`Uploading ${i + 1} of ${items.length}…`, { tone: "idle" });
    try {
      if (label === null) throw new Error("it is in no class's folder.");
      tokens.push(...(await folder.send("upload", file, { label, name: file.name })));
      labels.add(label);
    } catch (error) {
      failures.push(error.message.includes(file.name) ? error.message : `${file.name}: ${error.message}`);
    }
  }
  folder.busy--;
  const where = labels.size > MOST_NAMED ? `${labels.size} classes` : new Intl.ListFormat("en-GB").format([...labels].map(quoted));
  const added = tokens.length ? `Added ${count(tokens.length, "example")} to ${where}. ` : "";
  const failed = failures.length ? `Left out ${count(failures.length, "file")}: ${failures[0]}` : "";
  folder.announce((added + failed).trim(), tokens, failed ? "bad" : "good");
}

const hasFiles = (event) => event.dataTransfer.types.includes("Files");
const isPicture = (file) => file.type.startsWith("image/") || /\.hei[cf]$/i.test(file.name);
const comparable = (name) => name.normalize().trim().toLowerCase();
const filesIn = (tree) => [...tree.files, ...tree.folders.flatMap(filesIn)];

// Read a dropped folder as { name, files, folders }, without its hidden files.
async function readTree(entry) {
  const [reader, tree] = [entry.createReader(), { name: entry.name, files: [], folders: [] }];
  for (;;) {
    const batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!batch.length) return tree;
    for (const each of batch.filter(({ name }) => !name.startsWith(".") && name !== "__MACOSX")) {
      if (each.isFile) tree.files.push(await new Promise((resolve, reject) => each.file(resolve, reject)));
      else tree.folders.push(await readTree(each));
    }
  }
}

// Choose the class of each dropped file. `target` is the class that they were dropped on, or null.
// A folder of classes becomes classes, as do folders dropped beside the classes or along with a class's own.
function assignClasses(dropped, target, labels) {
  const known = ({ name }) => labels.find((label) => comparable(label) === comparable(name));
  const to = (label, files) => files.map((file) => ({ file, label }));
  const asClass = (tree) => to(known(tree) ?? tree.name.normalize().trim(), filesIn(tree));
  const holdsClasses = (tree) => !known(tree) && tree.folders.length > 0 && (!tree.files.some(isPicture) || tree.folders.some(known));
  const areClasses = target === null || (dropped.folders.length > 1 && dropped.folders.some(known));
  const assign = (tree) => {
    if (!holdsClasses(tree)) return areClasses ? asClass(tree) : to(target, filesIn(tree));
    const level = tree.folders.find((each) => /^train(ing)?$/i.test(each.name) && holdsClasses(each)) ?? tree;
    return [...level.folders.flatMap(asClass), ...to(null, level.files.filter(isPicture))];
  };
  return [...to(target, dropped.files), ...dropped.folders.flatMap(assign)];
}

function takeDrop(event, folder, target) {
  event.preventDefault();
  const items = [...event.dataTransfer.items].filter(({ kind }) => kind === "file");
  const isFolder = (item) => item.webkitGetAsEntry()?.isDirectory;
  const files = items.filter((item) => !isFolder(item)).map((item) => item.getAsFile());
  const trees = items.filter(isFolder).map((item) => readTree(item.webkitGetAsEntry()));
  if (target === null && !trees.length) return toast("Drop pictures on the class that they belong to.", { tone: "idle" });
  attempt(async () => upload(folder, assignClasses({ files, folders: await Promise.all(trees) }, target, folder.labels)));
}

// Files that are dropped on the element go to this class.
export function takeDrops(element, folder, label) {
  element.ondragover = (event) => void element.classList.toggle("teach-target", hasFiles(event));
  element.ondragleave = () => element.classList.remove("teach-target");
  element.ondrop = (event) => {
    element.classList.remove("teach-target");
    if (hasFiles(event)) takeDrop(event, folder, label);
  };
}

// The rest of the page takes folders. Without this, a browser opens a file that is dropped there.
export function takeOtherDrops(folder, signal) {
  addEventListener("dragover", (event) => hasFiles(event) && event.preventDefault(), { signal });
  addEventListener("drop", (event) => hasFiles(event) && !event.defaultPrevented && takeDrop(event, folder, null), { signal });
}
