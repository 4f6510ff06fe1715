// Pictures from the server, drawn on canvases.

import { get, repeat } from "./server.js";

export async function paint(canvas, blob, signal) {
  const image = await createImageBitmap(blob);
  if (!signal.aborted) {
    if (canvas.width !== image.width || canvas.height !== image.height) {
      canvas.width = image.width;
      canvas.height = image.height;
      canvas.parentElement.style.setProperty("--shape", image.width / image.height);
    }
    canvas.getContext("2d").drawImage(image, 0, 0);
    canvas.classList.add("painted");
  }
  image.close();
}

// Play video into `canvasOf(index of the stream)`: of the stream in `query`, or of all.
export function play(query, ms, signal, canvasOf) {
  let after = 0;
  const step = async () => {
    const pictures = [...(await (await get("feed", { ...query, after })).formData())];
    // With nothing new the server may have restarted, and be counting from 1 again.
    after = Math.max(0, ...pictures.map(([, file]) => Number(file.name)));
    await Promise.all(pictures.map(([index, file]) => paint(canvasOf(Number(index)), file, signal)));
  };
  repeat(ms, signal, step, () => (after = 0));
}
