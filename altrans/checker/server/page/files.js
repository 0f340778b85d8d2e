// Files that the writer opens, drops or pastes: documents become text, and images are downscaled.

import { encodeBase64, getElement } from "./dom.js";
import { requestJson } from "./server.js";

const MAX_IMAGE_SIDE = 1024;
const DOCUMENT_NAME = /\.(txt|text|md|markdown|docx)$/i;
const IMAGE_NAME = /\.(avif|bmp|gif|heic|heif|jpe?g|png|tiff?|webp)$/i;

export function listenForFiles(onFiles) {
  for (const [buttonId, inputId] of [["open-document", "document-file"], ["add-image", "image-file"]]) {
    const input = getElement(inputId);
    getElement(buttonId).onclick = () => input.click();
    input.onchange = () => {
      onFiles([...input.files]);
      input.value = ""; // Otherwise choosing the same file again fires no event.
    };
  }
  document.ondragover = (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.add("dragging");
  };
  document.ondragleave = () => document.body.classList.remove("dragging");
  document.ondrop = document.onpaste = (event) => {
    document.body.classList.remove("dragging");
    const data = event.dataTransfer ?? event.clipboardData;
    // Word processors copy a rendered image along with the text.
    if (!data.files.length || (event.type === "paste" && data.types.includes("text/plain"))) return;
    event.preventDefault();
    onFiles([...data.files]);
  };
}

/** Returns `{ text }` or `{ image }` in base64, or throws an error whose message is for the writer. */
export async function readFile(file) {
  const { pictures: supportsImages, limits } = await requestJson("GET", "api/about");
  const encodeWithinLimit = (blob) => {
    if (blob.size * (4 / 3) > limits.max_megabytes * 1e6) throw new Error(`${file.name} is too large for this server`);
    return encodeBase64(blob);
  };
  if (DOCUMENT_NAME.test(file.name) || file.type === "text/plain") {
    const content = await encodeWithinLimit(file);
    const { source } = await requestJson("POST", "api/document", { name: file.name, content });
    if (!source.trim()) throw new Error(`${file.name} has no text in it`);
    return { text: source.replace(/^\uFEFF/, "").replace(/\r\n?/g, "\n").trimEnd() }; // As a textarea normalizes it.
  }
  if (!file.type.startsWith("image/") && !IMAGE_NAME.test(file.name)) {
    throw new Error(`${file.name} cannot be opened here. Use a text or Word (.docx) file, or paste its text`);
  }
  if (!supportsImages) throw new Error("this checker does not look at pictures");
  const image = await encodeWithinLimit(await downscaleImage(file));
  // Validate it now, because an unreadable image would fail every later check.
  await requestJson("POST", "api/correct", { text: "", picture: image }).catch((error) => {
    throw error.status === 422 ? new Error(`${file.name} cannot be read as a picture`) : error;
  });
  return { image };
}

/** The image is sent with every check. A format that the browser cannot decode, such as HEIC, is sent as it is. */
async function downscaleImage(file) {
  const bitmap = await createImageBitmap(file).catch(() => null);
  if (!bitmap) return file;
  const scale = Math.min(1, MAX_IMAGE_SIDE / Math.max(bitmap.width, bitmap.height));
  const canvas = new OffscreenCanvas(Math.ceil(bitmap.width * scale), Math.ceil(bitmap.height * scale));
  const context = canvas.getContext("2d");
  context.fillStyle = "white";
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob({ type: "image/jpeg", quality: 0.92 });
}
