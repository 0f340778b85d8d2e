// Suppresses the repeats of an input that made a decision: they would hit whatever has replaced its card.

const DOUBLE_TAP_TIMEOUT_MS = 350;
const DOUBLE_TAP_DISTANCE_PX = 24;

let lastClick = null;
let heldKey = null;
let pointerType = "mouse";

/** "keyboard", "mouse", "touch" or "pen". Safari reports no usable `pointerType` on click events. */
export function getInputSource(event) {
  return event.type === "click" && event.detail > 0 ? pointerType : "keyboard";
}

export function suppressRepeats(event) {
  if (getInputSource(event) !== "keyboard") lastClick = event;
  else heldKey = event.code ?? "Enter";
}

function isRepeatedClick(event) {
  if (!lastClick || event.detail === 0) return false;
  if (pointerType === "mouse") return event.detail > 1;
  const distance = Math.hypot(event.clientX - lastClick.clientX, event.clientY - lastClick.clientY);
  return event.timeStamp - lastClick.timeStamp < DOUBLE_TAP_TIMEOUT_MS && distance < DOUBLE_TAP_DISTANCE_PX;
}

function cancelEvent(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}

function handleMouseEvent(event) {
  if (isRepeatedClick(event)) cancelEvent(event);
  else lastClick = null;
}

function handleKeyDown(event) {
  if (event.repeat && event.code === heldKey) cancelEvent(event);
  else heldKey = null;
}

addEventListener("pointerdown", (event) => (pointerType = event.pointerType), { capture: true });
addEventListener("mousedown", handleMouseEvent, { capture: true });
addEventListener("click", handleMouseEvent, { capture: true });
addEventListener("keydown", handleKeyDown, { capture: true });
