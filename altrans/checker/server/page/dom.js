// DOM and file helpers that both pages use.

export function getElement(id) {
  return document.getElementById(id);
}

/** Skips unchanged text, so that a live region is not announced again. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export function encodeBase64(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(blob.size ? reader.result.split(",").at(-1) : "");
    reader.onerror = () => reject(new Error(`${blob.name} cannot be opened; choose it again`));
    reader.readAsDataURL(blob);
  });
}
