// Renders underlines and cards. The writer's text only ever becomes text nodes.

import { getElement, setText } from "./dom.js";

const CONTEXT_LENGTH = 40;
const cardList = getElement("cards");
const cardTemplate = getElement("card").content.firstElementChild;
const underlines = getElement("underlines");

export function formatCount(count, noun) {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

export function renderUnderlines(text, edits) {
  const fragment = new DocumentFragment();
  let position = 0;
  for (const edit of edits) {
    const mark = document.createElement("mark");
    mark.textContent = text.slice(edit.start, edit.end);
    mark.dataset.editId = edit.id;
    fragment.append(text.slice(position, edit.start), mark);
    position = edit.end;
  }
  fragment.append(`${text.slice(position)}\n`);
  underlines.replaceChildren(fragment);
  setText(getElement("word-count"), formatCount(text.match(/\S+/g)?.length ?? 0, "word"));
}

/** Reuses each edit's element, so that a check that completes during a click does not replace the button. */
export function renderCards(text, edits, titles) {
  const focusedIndex = getFocusedCardIndex();
  const editIds = new Set(edits.map((edit) => edit.id));
  for (const card of [...cardList.children]) if (!editIds.has(getEditId(card))) card.remove();
  let nextCard = cardList.firstElementChild;
  for (const edit of edits) {
    const isRendered = nextCard && getEditId(nextCard) === edit.id;
    const card = isRendered ? nextCard : cardList.insertBefore(cardTemplate.cloneNode(true), nextCard);
    updateCard(card, text, edit, titles[edit.kind]);
    nextCard = card.nextElementSibling;
  }
  if (focusedIndex >= 0 && getFocusedCardIndex() < 0) focusCard(focusedIndex);
}

function updateCard(card, text, edit, title) {
  const textBefore = text.slice(Math.max(0, edit.start - CONTEXT_LENGTH), edit.start);
  const textAfter = text.slice(edit.end, edit.end + CONTEXT_LENGTH);
  const fields = {
    h3: title,
    ".before": textBefore.match(/(?:[^\s.!?]+ +)?(?:[^\s.!?]+ *)?$/)[0],
    del: text.slice(edit.start, edit.end),
    ins: edit.replacement,
    ".after": textAfter.match(/^(?: *[^\s.!?]+){0,2}[.!?]?/)[0],
    ".explanation": edit.explanation,
  };
  for (const [selector, value] of Object.entries(fields)) setText(card.querySelector(selector), value);
  card.dataset.editId = edit.id;
  card.ariaLabel = `${title}. ${edit.explanation}`;
  const alternatives = card.querySelector(".alternatives");
  alternatives.hidden = !edit.alternatives.length;
  const renderedAlternatives = [...alternatives.children].map((button) => button.dataset.replacement);
  if (JSON.stringify(renderedAlternatives) !== JSON.stringify(edit.alternatives)) {
    alternatives.replaceChildren("Or: ", ...edit.alternatives.map(createAlternativeButton));
  }
}

function createAlternativeButton(replacement) {
  const button = document.createElement("button");
  button.textContent = replacement.trim() || "(nothing)";
  Object.assign(button.dataset, { action: "accept", replacement });
  return button;
}

/** The id of the edit whose card or underline contains `element`, or NaN. */
export function getEditId(element) {
  return Number(element.closest("[data-edit-id]")?.dataset.editId);
}

export function getFocusedCardIndex() {
  return [...cardList.children].findIndex((card) => card.contains(document.activeElement));
}

/** Focuses the nearest existing card, or the text if there is none. */
export function focusCard(index) {
  const card = cardList.children[index] ?? cardList.lastElementChild;
  (card ?? getElement("text")).focus({ preventScroll: !card });
}

export function renderSelection(editId) {
  for (const element of [...cardList.children, ...underlines.children]) {
    element.classList.toggle("selected", getEditId(element) === editId);
  }
}

/** Scrolls the card list, never the page, to the selected card. */
export function revealSelectedCard() {
  const card = cardList.querySelector(".selected");
  if (!card) return;
  const [cardBox, listBox] = [card, cardList].map((element) => element.getBoundingClientRect());
  if (cardBox.top < listBox.top || cardBox.bottom > listBox.bottom) cardList.scrollTop += cardBox.top - listBox.top - 4;
}

export function revealSelectedUnderline() {
  underlines.querySelector(".selected")?.scrollIntoView({ block: "nearest" });
}

// On narrow screens the review bar is fixed to the viewport, and the selected card floats above it.
new ResizeObserver(([{ target }]) => {
  document.body.style.setProperty("--review-bar-height", `${target.offsetHeight}px`);
}).observe(getElement("review-bar"));
