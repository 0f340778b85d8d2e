// The writer's page: the check loop, and the event handlers that update the draft.

import { getElement, setText } from "./dom.js";
import { Draft } from "./draft.js";
import { listenForFiles, readFile } from "./files.js";
import { getInputSource, suppressRepeats } from "./repeats.js";
import { initKeyForm, requestJson } from "./server.js";
import { loadSessionValue, saveSessionValue } from "./session.js";
import { containsPosition, convertToCodeUnits, shiftPosition } from "./spans.js";
import * as view from "./view.js";

const DEBOUNCE_MS = 400;
const RETRY_DELAYS_MS = [1000, 2000, 4000, 8000];

const textArea = getElement("text");
const rewriteDialog = getElement("rewrite");
const draft = new Draft(loadSessionValue("draft"));
const state = {
  about: { kinds: {}, pictures: false },
  image: null,
  isChecking: false,
  isSaved: true,
  pendingFileCount: 0,
  checkError: null,
  fileError: null,
  selectedEditId: null,
  reviewPosition: 0, // Where "Next" resumes if no edit is selected.
};
let checkTimer;
let checkController;

function getStatusText(editCount) {
  if (state.checkError) return "Not checked";
  const isBusy = state.pendingFileCount > 0 || (state.isChecking && draft.text.trim());
  if (editCount) return view.formatCount(editCount, "suggestion") + (isBusy ? " so far…" : "");
  if (isBusy) return "Checking…";
  return draft.text.trim() ? "No suggestions" : "Suggestions appear here";
}

function renderPage() {
  const { edits } = draft;
  const error = state.checkError ?? state.fileError;
  view.renderUnderlines(draft.text, edits);
  view.renderCards(draft.text, edits, state.about.kinds);
  view.renderSelection(state.selectedEditId);
  setText(getElement("status"), getStatusText(edits.length));
  setText(getElement("problem"), error ? `Sorry, ${error.message}.` : "");
  getElement("retry").hidden = !state.checkError || state.checkError.status < 500;
  getElement("key-form").hidden = state.checkError?.status !== 401;
  getElement("add-image").hidden = !state.about.pictures;
  getElement("next").hidden = !edits.length;
  getElement("undo").disabled = !draft.canUndo;
}

/** Aborts any check in flight: its result is outdated, and the server then drops it from its queue. */
function scheduleCheck(delayMs, attempt = 0) {
  checkController?.abort();
  checkController = new AbortController();
  clearTimeout(checkTimer);
  checkTimer = setTimeout(runCheck, delayMs, checkController.signal, attempt);
  state.isChecking = true;
  renderPage();
}

async function runCheck(signal, attempt) {
  let response, checkError;
  try {
    state.about = await requestJson("GET", "api/about", undefined, signal);
    const maxCharacters = state.about.limits.max_characters;
    if ([...draft.text].length > maxCharacters) {
      const message = `your text is too long. This server checks up to ${maxCharacters.toLocaleString("en")} characters`;
      throw Object.assign(new Error(message), { status: 413 });
    }
    response = await requestJson("POST", "api/correct", { text: draft.text.toWellFormed(), picture: state.image }, signal);
  } catch (error) {
    checkError = error;
  }
  if (signal.aborted) return;
  Object.assign(state, { checkError, isChecking: false });
  if (checkError?.isRetryable) return scheduleCheck(RETRY_DELAYS_MS[attempt] ?? RETRY_DELAYS_MS.at(-1), attempt + 1);
  if (response) {
    draft.setCheckResult(convertToCodeUnits(draft.text, response), response.policy);
    setText(getElement("policy"), `· Policy ${response.policy}`);
  }
  renderPage();
}

/** Saves and renders a change of the draft. Neither the focus nor the page's scroll position moves. */
function commitChange(change, delayMs = 0) {
  if (textArea.value !== draft.text) {
    const selection = [textArea.selectionStart, textArea.selectionEnd].map((position) => shiftPosition(position, change));
    textArea.value = draft.text;
    textArea.setSelectionRange(...selection);
  }
  // If the history exceeds the storage quota, the text alone may still fit.
  state.isSaved = saveSessionValue("draft", draft) || saveSessionValue("draft", { ...draft.toJSON(), undoStack: [] });
  state.fileError = null;
  if (change.removed || change.inserted) scheduleCheck(delayMs);
  else renderPage();
}

function selectEdit(edit) {
  state.selectedEditId = edit?.id ?? null;
  state.reviewPosition = edit?.start ?? state.reviewPosition;
  view.renderSelection(state.selectedEditId);
}

function selectEditAtCaret() {
  if (document.activeElement !== textArea) return;
  state.reviewPosition = textArea.selectionStart;
  selectEdit(draft.edits.find((edit) => containsPosition(edit, textArea.selectionStart)));
  view.revealSelectedCard();
}

/** Selects the next (`direction` 1) or previous (-1) edit, and returns its index. */
function selectAdjacentEdit(direction, isSelectionVisited) {
  const { edits } = draft;
  const selectedIndex = isSelectionVisited ? edits.findIndex((edit) => edit.id === state.selectedEditId) : -1;
  const nextIndex = Math.max(edits.findIndex((edit) => edit.end >= state.reviewPosition), 0);
  const index = (selectedIndex >= 0 ? selectedIndex + direction : nextIndex + Math.min(direction, 0)) + edits.length;
  selectEdit(edits[index % edits.length]);
  view.revealSelectedUnderline();
  return index % edits.length;
}

function focusAdjacentCard(direction) {
  if (draft.edits.length) view.focusCard(selectAdjacentEdit(direction, view.getFocusedCardIndex() >= 0));
}

/** After a mouse click, typing continues in the text. Focusing it after a tap would open the on-screen keyboard. */
function restoreTypingFocus(event) {
  if (getInputSource(event) === "mouse") textArea.focus({ preventScroll: true });
}

function findCardEdit(event) {
  return draft.edits.find((edit) => edit.id === view.getEditId(event.target));
}

function runCardAction(event, edit, { action, replacement = edit.replacement }) {
  suppressRepeats(event);
  restoreTypingFocus(event);
  state.reviewPosition = edit.start;
  if (action === "rewrite") openRewriteDialog(edit.start);
  else commitChange(action === "accept" ? draft.acceptEdit(edit, replacement) : draft.rejectEdit(edit));
}

function openRewriteDialog(position) {
  const sentence = draft.findSentence(position);
  if (!sentence) return textArea.focus();
  setText(getElement("original-sentence"), sentence.text);
  getElement("rewritten-sentence").value = sentence.offered;
  rewriteDialog.returnValue = "";
  rewriteDialog.onclose = () => {
    const suggestion = getElement("rewritten-sentence").value.trim();
    if (rewriteDialog.returnValue === "submit") commitChange(draft.rewriteSentence(sentence, suggestion));
  };
  rewriteDialog.showModal();
}

/** Undoes (`isRedo` false) or redoes one history entry, and leaves the caret at the restored text. */
function stepHistory(isRedo) {
  const change = isRedo ? draft.redoEntry() : draft.undoEntry();
  commitChange(change);
  const end = change.start + change.inserted.length;
  if (change.removed || change.inserted) textArea.setSelectionRange(end, end);
}

function setImage(image) {
  state.image = image;
  getElement("image").hidden = !image;
  if (image) getElement("image-preview").src = `data:image/jpeg;base64,${image}`;
  saveSessionValue("image", image);
  scheduleCheck(0);
}

/** A document is appended, so that it never replaces what the writer has typed. */
async function loadFiles(files) {
  let fileError = null;
  state.pendingFileCount++;
  renderPage();
  for (const file of files) {
    try {
      const { text, image } = await readFile(file);
      if (image) setImage(image);
      else commitChange(draft.recordInput(draft.text.trim() ? `${draft.text}\n\n${text}` : text, draft.text.length));
    } catch (error) {
      fileError = error;
    }
  }
  Object.assign(state, { fileError, pendingFileCount: state.pendingFileCount - 1 });
  renderPage();
}

/** The lowercase key name. A letter of a non-Latin layout maps to the Latin letter on the same physical key. */
function getKeyName(event) {
  return (/^[ -~]+$/.test(event.key) ? event.key : event.code.replace("Key", "")).toLowerCase();
}

function handleCardKey(event) {
  const [edit, keyName] = [findCardEdit(event), getKeyName(event)];
  if (!edit || event.ctrlKey || event.metaKey || event.altKey) return;
  const action = { a: "accept", r: "reject", w: "rewrite" }[keyName];
  const direction = { arrowdown: 1, arrowup: -1 }[keyName];
  if (!action && !direction && keyName !== "escape") return;
  event.preventDefault();
  if (action) return runCardAction(event, edit, { action });
  if (direction) return focusAdjacentCard(direction);
  textArea.setSelectionRange(edit.end, edit.end);
  textArea.focus();
}

function handleCardClick(event) {
  const [edit, button] = [findCardEdit(event), event.target.closest("button")];
  if (!edit) return;
  if (button) return runCardAction(event, edit, button.dataset);
  if (getInputSource(event) !== "mouse") return;
  textArea.setSelectionRange(edit.end, edit.end);
  restoreTypingFocus(event);
  selectEdit(edit);
  view.revealSelectedUnderline();
}

function handlePageKey(event) {
  if (rewriteDialog.open || event.target.id === "key") return;
  const keyName = getKeyName(event);
  const hasModifier = keyName === "y" ? event.ctrlKey : event.ctrlKey || event.metaKey; // Cmd+Y is not redo.
  const isHistoryKey = hasModifier && !event.altKey && ["z", "y"].includes(keyName);
  if (!isHistoryKey && keyName !== "f8") return;
  event.preventDefault();
  if (isHistoryKey) stepHistory(keyName === "y" || event.shiftKey);
  else focusAdjacentCard(event.shiftKey ? -1 : 1);
}

textArea.oninput = ({ inputType = "" }) => {
  const isKeystroke = /^(insertText|insertCompositionText|insertLineBreak|deleteContent)/.test(inputType);
  commitChange(draft.recordInput(textArea.value, textArea.selectionEnd, isKeystroke), DEBOUNCE_MS);
};
textArea.onbeforeinput = (event) => {
  if (!event.inputType.startsWith("history")) return; // From the context menu, or a gesture on a phone.
  event.preventDefault();
  stepHistory(event.inputType === "historyRedo");
};
textArea.onclick = () => {
  selectEditAtCaret();
  view.revealSelectedUnderline();
};
document.onselectionchange = selectEditAtCaret;
document.onkeydown = handlePageKey;
document.onclick = ({ target }) => {
  if (target.isConnected && !target.closest("#text, .review, dialog")) selectEdit(null);
};
getElement("cards").addEventListener("focusin", (event) => selectEdit(findCardEdit(event)));
getElement("cards").onkeydown = handleCardKey;
getElement("cards").onclick = handleCardClick;
// A pointer must not focus a card, where typed letters are shortcuts.
getElement("cards").onmousedown = (event) => event.target.closest(".card") && event.preventDefault();
getElement("next").onclick = () => {
  textArea.blur();
  selectAdjacentEdit(1, true);
  view.revealSelectedCard();
};
getElement("undo").onclick = (event) => {
  restoreTypingFocus(event);
  stepHistory(false);
};
getElement("retry").onclick = () => scheduleCheck(0);
getElement("rewrite-at-caret").onclick = (event) => {
  suppressRepeats(event);
  restoreTypingFocus(event);
  openRewriteDialog(textArea.selectionStart);
};
getElement("submit-rewrite").onclick = suppressRepeats;
getElement("rewritten-sentence").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  getElement("submit-rewrite").click();
};
getElement("remove-image").onclick = (event) => {
  restoreTypingFocus(event);
  setImage(null);
};
getElement("share").checked = loadSessionValue("share") ?? false;
getElement("share").onchange = (event) => saveSessionValue("share", event.target.checked);
window.ononline = () => state.checkError && scheduleCheck(0);
window.onbeforeunload = (event) => void (!state.isSaved && draft.text && event.preventDefault());
initKeyForm(() => scheduleCheck(0));
listenForFiles(loadFiles);

// Keep whatever was typed before this module loaded.
commitChange(draft.recordInput(draft.text || textArea.value, 0));
setImage(loadSessionValue("image"));
