// The writer's text, its pending edits, and an undo history that covers both typing and decisions.

import { shareDecision, withdrawDecision } from "./sharing.js";
import { applyEdits, containsPosition, diffTexts, segmentSentence, shiftSpans } from "./spans.js";

const FORMAT_VERSION = 1;
const MAX_HISTORY_LENGTH = 200;
const TYPING_GROUP_TIMEOUT_MS = 1000;
const NO_CHANGE = { start: 0, removed: "", inserted: "" };

function getEditKey({ start, end, replacement }) {
  return `${start}:${end}:${replacement}`;
}

/**
 * A history entry is `{ change, rejections, feedback, sharedRow }`. `change` and `rejections` restore the state
 * on the other side of the entry, so undo and redo are the same swap. Methods that edit return their change.
 */
export class Draft {
  text = "";
  #policy = null;
  #edits = [];
  #sentences = [];
  #rejections = [];
  #undoStack = [];
  #redoStack = [];
  #typingGroup = null;
  #nextEditId = 0;

  /** `saved` is a result of `toJSON`, or null. */
  constructor(saved) {
    if (saved?.version !== FORMAT_VERSION) return;
    this.text = saved.text;
    this.#rejections = saved.rejections;
    this.#undoStack = saved.undoStack;
  }

  toJSON() {
    return { version: FORMAT_VERSION, text: this.text, rejections: this.#rejections, undoStack: this.#undoStack };
  }

  /** The edits that the writer has not rejected. An edit keeps its `id` across checks and text changes. */
  get edits() {
    const rejectedKeys = new Set(this.#rejections.map(getEditKey));
    return this.#edits.filter((edit) => !rejectedKeys.has(getEditKey(edit)));
  }

  get canUndo() {
    return this.#undoStack.length > 0;
  }

  setCheckResult({ edits, sentences }, policy) {
    const ids = new Map(this.#edits.map((edit) => [getEditKey(edit), edit.id]));
    this.#edits = edits.map((edit) => ({ ...edit, id: ids.get(getEditKey(edit)) ?? this.#nextEditId++ }));
    this.#sentences = sentences;
    this.#policy = policy;
  }

  /** The sentence at `position`, extended to cover the edits that start in it. Null if the text is blank. */
  findSentence(position) {
    const sentence =
      this.#sentences.findLast((span) => containsPosition(span, position)) ?? segmentSentence(this.text, position);
    if (!sentence) return null;
    const edits = this.edits.filter((edit) => containsPosition(sentence, edit.start));
    const span = { start: sentence.start, end: Math.max(sentence.end, ...edits.map((edit) => edit.end)) };
    return { ...span, edits, text: applyEdits(this.text, span, []), offered: applyEdits(this.text, span, edits) };
  }

  /** Consecutive keystrokes form one history entry. A paste, cut or drop forms its own. */
  recordInput(text, caret, isKeystroke = false) {
    const [now, change] = [performance.now(), diffTexts(this.text, text, caret)];
    const isContinuation = isKeystroke && now < this.#typingGroup?.deadline;
    const initialText = isContinuation ? this.#typingGroup.initialText : this.text;
    if (text === this.text) return NO_CHANGE;
    if (!isContinuation) this.#pushEntry({ rejections: this.#rejections });
    this.#undoStack.at(-1).change = diffTexts(text, initialText);
    this.#typingGroup = isKeystroke ? { initialText, deadline: now + TYPING_GROUP_TIMEOUT_MS } : null;
    return this.#applyChange(change);
  }

  acceptEdit(edit, replacement) {
    const verdict = replacement === edit.replacement ? "accept" : "rewrite";
    const change = { start: edit.start, removed: this.text.slice(edit.start, edit.end), inserted: replacement };
    this.#recordDecision(this.#createEditFeedback(verdict, edit, [{ ...edit, replacement }]), change);
    this.#edits = this.#edits.filter((other) => other.id !== edit.id);
    return this.#applyChange(change, true);
  }

  rejectEdit(edit) {
    this.#recordDecision(this.#createEditFeedback("reject", edit, []), NO_CHANGE);
    return this.#addRejections([edit]);
  }

  /** `sentence` is a result of `findSentence`. Restoring its original text rejects all of its edits. */
  rewriteSentence(sentence, suggestion) {
    const feedback = { verdict: "rewrite", draft: sentence.text, offered: sentence.offered, suggestion };
    if (suggestion === sentence.text) {
      if (sentence.edits.length) this.#recordDecision({ ...feedback, verdict: "reject" }, NO_CHANGE);
      return this.#addRejections(sentence.edits);
    }
    const change = diffTexts(sentence.text, suggestion);
    change.start += sentence.start;
    this.#recordDecision(feedback, change);
    this.#edits = this.#edits.filter((edit) => !containsPosition(sentence, edit.start));
    return this.#applyChange(change);
  }

  undoEntry() {
    const entry = this.#undoStack.pop();
    if (!entry) return NO_CHANGE;
    // The server stores identical rows once, so an earlier decision may still depend on this one.
    const isDuplicate = this.#undoStack.some((other) => JSON.stringify(other.sharedRow) === JSON.stringify(entry.sharedRow));
    if (entry.sharedRow && !isDuplicate) withdrawDecision(entry.sharedRow);
    return this.#swapState(entry, this.#redoStack, null);
  }

  redoEntry() {
    const entry = this.#redoStack.pop();
    return entry ? this.#swapState(entry, this.#undoStack, entry.feedback && shareDecision(entry.feedback)) : NO_CHANGE;
  }

  #swapState({ change, rejections, feedback }, targetStack, sharedRow) {
    targetStack.push({ change: invertChange(change), rejections: this.#rejections, feedback, sharedRow });
    this.#typingGroup = null;
    this.#applyChange(change);
    this.#rejections = rejections;
    return change;
  }

  /** Covers `edit` alone: the writer has not decided on the other edits of its sentence. */
  #createEditFeedback(verdict, edit, appliedEdits) {
    const { start, end } = this.findSentence(edit.start) ?? edit;
    const span = { start: Math.min(start, edit.start), end: Math.max(end, edit.end) };
    const [draft, offered, suggestion] = [[], [edit], appliedEdits].map((edits) => applyEdits(this.text, span, edits));
    return { verdict, draft, offered, suggestion };
  }

  #recordDecision(decision, change) {
    const feedback = { ...decision, policy: this.#policy };
    const sharedRow = shareDecision(feedback);
    this.#pushEntry({ change: invertChange(change), rejections: this.#rejections, feedback, sharedRow });
  }

  #pushEntry(entry) {
    this.#undoStack = [...this.#undoStack, entry].slice(-MAX_HISTORY_LENGTH);
    this.#redoStack = [];
    this.#typingGroup = null;
  }

  #addRejections(edits) {
    this.#rejections = [...this.#rejections, ...edits.map(({ start, end, replacement }) => ({ start, end, replacement }))];
    return NO_CHANGE;
  }

  /** Typing next to an edit invalidates it; accepting a neighboring edit (`keepAdjacent`) does not. */
  #applyChange(change, keepAdjacent = false) {
    this.text = this.text.slice(0, change.start) + change.inserted + this.text.slice(change.start + change.removed.length);
    this.#edits = shiftSpans(this.#edits, change, { keepAdjacent });
    this.#rejections = shiftSpans(this.#rejections, change, { keepAdjacent: true });
    this.#sentences = shiftSpans(this.#sentences, change, { keepEnclosing: true });
    return change;
  }
}

function invertChange({ start, removed, inserted }) {
  return { start, removed: inserted, inserted: removed };
}
