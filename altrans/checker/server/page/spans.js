// Pure functions on spans `{ start, end }` and changes `{ start, removed, inserted }`, in UTF-16 code units.

/** Converts the offsets of an /api/correct response from code points. */
export function convertToCodeUnits(text, response) {
  const offsets = [0];
  for (const character of text) offsets.push(offsets.at(-1) + character.length);
  return {
    edits: response.edits.map((edit) => ({ ...edit, start: offsets[edit.start], end: offsets[edit.end] })),
    sentences: response.sentences.map(([start, end]) => ({ start: offsets[start], end: offsets[end] })),
  };
}

/** The smallest change from `oldText` to `newText` that reaches `caret`, which locates it in repeated text. */
export function diffTexts(oldText, newText, caret = 0) {
  const maxSuffixLength = Math.min(oldText.length, newText.length - caret);
  let suffixLength = 0;
  while (suffixLength < maxSuffixLength && oldText.at(-1 - suffixLength) === newText.at(-1 - suffixLength)) suffixLength++;
  const [oldEnd, newEnd] = [oldText.length - suffixLength, newText.length - suffixLength];
  let start = 0;
  while (start < Math.min(oldEnd, newEnd) && oldText[start] === newText[start]) start++;
  return { start, removed: oldText.slice(start, oldEnd), inserted: newText.slice(start, newEnd) };
}

/** Maps spans through a change. Drops those that it overlaps or touches, except as the options allow. */
export function shiftSpans(spans, { start, removed, inserted }, { keepAdjacent = false, keepEnclosing = false } = {}) {
  if (!removed && !inserted) return spans;
  const [end, delta, minGap] = [start + removed.length, inserted.length - removed.length, keepAdjacent ? 0 : 1];
  return spans.flatMap((span) => {
    if (keepEnclosing && span.start <= start && end <= span.end) return { ...span, end: span.end + delta };
    if (start - span.end >= minGap) return span;
    return span.start - end >= minGap ? { ...span, start: span.start + delta, end: span.end + delta } : [];
  });
}

/** Maps a caret position through a change. A position inside the change moves to its end. */
export function shiftPosition(position, { start, removed, inserted }) {
  return position <= start ? position : Math.max(position - removed.length, start) + inserted.length;
}

export function containsPosition(span, position) {
  return span.start <= position && position <= span.end;
}

/** The text of `sentence` after `edits`, which must be sorted and lie inside it. */
export function applyEdits(text, sentence, edits) {
  let result = "";
  let position = sentence.start;
  for (const edit of edits) {
    result += text.slice(position, edit.start) + edit.replacement;
    position = edit.end;
  }
  return result + text.slice(position, sentence.end);
}

/** The browser's segmentation, for text that the server has not split yet. Null if the text is blank. */
export function segmentSentence(text, position) {
  if (!text.trim()) return null;
  const isInWord = /\S/.test(text.charAt(position));
  const anchor = isInWord ? position : Math.max(text.slice(0, position).trimEnd().length - 1, text.search(/\S/));
  const { index, segment } = new Intl.Segmenter("en", { granularity: "sentence" }).segment(text).containing(anchor);
  return { start: index + segment.search(/\S/), end: index + segment.trimEnd().length };
}
