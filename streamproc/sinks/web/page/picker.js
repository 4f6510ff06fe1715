// Dragging a rectangle on the video gives the YAML of a region, in the pixels that the stream's regions are written in.

const $ = (id) => document.getElementById(id);
const SMALLEST_DRAG = 4; // CSS pixels: anything less is a click

let stream = null;
let several = false;
let anchor = null;
let corners = null; // left, top, right and bottom, as shares of the picture

// With `reference_size`, or after a camera has changed its size, that is not the size of the video.
const sizeOf = (some) => some?.size && (some.drawn_on ?? some.size);

export function pickFor(current, oneOfSeveral) {
  if (current.name !== stream?.name) corners = null;
  const changed = String([current.name, sizeOf(current)]) !== String([stream?.name, sizeOf(stream)]);
  [stream, several] = [current, oneOfSeveral];
  if (changed) show();
}

// A name that YAML could read as something else is quoted.
function key(name) {
  const bare = /^[a-z][\w-]*$/i.test(name) && !/^(true|false|yes|no|on|off|null)$/i.test(name);
  return bare ? name : JSON.stringify(name);
}

function show() {
  const size = sizeOf(stream);
  const picked = Boolean(corners && size);
  $("box").hidden = $("picked").hidden = !picked;
  $("hint").hidden = picked;
  $("copy").textContent = "Copy";
  if (!picked) return;
  const [left, top, right, bottom] = corners;
  $("box").style.inset = [top, 1 - right, 1 - bottom, left].map((share) => `${share * 100}%`).join(" ");
  const [x, y] = [left, top].map((share, i) => Math.min(Math.round(share * size[i]), size[i] - 1));
  const [farX, farY] = [right, bottom].map((share, i) => Math.round(share * size[i]));
  const rect = [x, y, Math.max(farX - x, 1), Math.max(farY - y, 1)];
  const lines = [
    ...(several ? ["streams:", `${key(stream.name)}:`] : []),
    "regions:",
    `${key($("region-name").value.trim() || "region")}: [${rect.join(", ")}]`,
  ];
  $("yaml").textContent = lines.map((line, depth) => "  ".repeat(depth) + line).join("\n");
}

$("frame").addEventListener("pointerdown", (event) => {
  if (event.button !== 0) return;
  anchor = event;
  $("frame").setPointerCapture(event.pointerId);
});

$("frame").addEventListener("pointermove", (event) => {
  if (!anchor) return;
  const xs = [anchor.clientX, event.clientX].sort((a, b) => a - b);
  const ys = [anchor.clientY, event.clientY].sort((a, b) => a - b);
  if (Math.min(xs[1] - xs[0], ys[1] - ys[0]) < SMALLEST_DRAG) return;
  const { left, top, width, height } = $("frame").getBoundingClientRect();
  const shares = [0, 1].flatMap((i) => [(xs[i] - left) / width, (ys[i] - top) / height]);
  corners = shares.map((share) => Math.min(Math.max(share, 0), 1));
  show();
});

$("frame").addEventListener("lostpointercapture", () => (anchor = null));
$("region-name").addEventListener("input", show);

$("clear").addEventListener("click", () => {
  corners = null;
  show();
});

$("copy").addEventListener("click", () => {
  getSelection().selectAllChildren($("yaml"));
  // navigator.clipboard does not exist on plain HTTP, which is how a camera box is usually reached.
  if (document.execCommand("copy")) $("copy").textContent = "Copied";
});
