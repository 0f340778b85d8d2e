"""Rendering actions as edits of raw text, including the spacing and capitalization that they imply."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from altrans.text.actions import (
    DELETE,
    DIALECT_CONVERTERS,
    FIRST_REWRITE,
    FIXED_ACTIONS,
    FLAG,
    JOIN,
    SWAP,
    ActionVocabulary,
    can_swap,
    capitalize,
    choose_article,
    get_rewrites,
    join_words,
    match_case,
)
from altrans.text.dictionary import get_zipf_frequency
from altrans.text.edits import EditedText, TextEdit
from altrans.text.tokenization import Word, normalize_quotes, split_words

_TERMINATORS = (".", "!", "?")
_OPENERS = "([{“‘"
_CLOSING = re.compile(r"[.,;:!?)\]}%”’…]|'(?:s|re|ve|ll|m|d)\b|'$")
_NEXT_WORD = re.compile(r"(\s*)([^\W\d_]+)(?![\w@]|[.:/]\S)")
_COMMON_FREQUENCY = 4.0


class SelectedAction(NamedTuple):
    """An action with its probability and the next most likely actions."""

    action: int
    confidence: float = 1.0
    alternatives: tuple[int, ...] = ()


def apply_actions(
    edited: EditedText, selected_actions: Mapping[int, SelectedAction], vocabulary: ActionVocabulary
) -> EditedText:
    """Apply one pass of actions. Slot 0 precedes the first word, and slot n is the nth word.

    An action that does not apply to its word is ignored.
    """
    words = split_words(edited.text)
    pending = {
        slot: selected
        for slot, selected in selected_actions.items()
        if selected.action > FLAG and slot <= len(words)
    }
    for slot in sorted(pending):
        if slot not in pending:
            continue
        for offset in range(1, _count_replaced_words(words, slot, pending[slot].action, vocabulary)):
            pending.pop(slot + offset, None)
        if pending[slot].action >= vocabulary.first_visual_action:
            pending.pop(slot - 1, None)  # Its article may change too, so defer other edits of it.
    # Apply from right to left, so that the remaining offsets stay valid.
    for slot, selected in sorted(pending.items(), reverse=True):
        if edit := render_action(edited.text, words, slot, selected.action, vocabulary):
            rendered = [
                render_action(edited.text, words, slot, other, vocabulary) for other in selected.alternatives
            ]
            alternatives = tuple(
                other.replacement
                for other in rendered
                if other and (other.start, other.end) == (edit.start, edit.end)
            )
            edited = edited.apply_edit(
                replace(edit, confidence=selected.confidence, alternatives=alternatives)
            )
    return edited


def _count_replaced_words(words: Sequence[Word], slot: int, action: int, vocabulary: ActionVocabulary) -> int:
    """Return how many words from `slot` on the action covers: 0 for a span phrase that does not match there."""
    if action in (JOIN, SWAP):
        return 2
    if not (source := phrase.source_words if (phrase := vocabulary.phrases.get(action)) else []):
        return 1
    span = words[slot - 1 : slot - 1 + len(source)]
    is_match = [normalize_quotes(word.text).lower() for word in span] == [word.lower() for word in source]
    return len(source) if is_match else 0


def revise_text(text: str, actions: Mapping[int, int], vocabulary: ActionVocabulary) -> str:
    selected_actions = {slot: SelectedAction(action) for slot, action in actions.items()}
    return apply_actions(EditedText.from_draft(text), selected_actions, vocabulary).text


def render_action(
    text: str, words: Sequence[Word], slot: int, action: int, vocabulary: ActionVocabulary
) -> TextEdit | None:
    """Return the edit that one action makes, or None if it changes nothing."""
    if not words or action <= FLAG:
        return None
    phrase = vocabulary.phrases.get(action)
    if phrase and phrase.is_insertion:
        return _render_insertion(text, words, slot, phrase.text)
    if slot == 0 or (word := words[slot - 1]).is_literal:
        return None
    next_word = words[slot] if slot < len(words) else None
    if action == DELETE:
        return _render_deletion(text, word) if len(words) > 1 else None
    if action == JOIN:
        joined = next_word and join_words(word, next_word)
        return TextEdit(word.start, next_word.end, joined) if next_word and joined else None
    if action == SWAP:
        return _render_swap(text, word, next_word) if next_word and can_swap(word, next_word) else None
    if action < len(FIXED_ACTIONS):
        new = get_rewrites(word.text)[action - FIRST_REWRITE]
    else:
        keeps_capital = word.text != "I" or _is_sentence_start(text, word.start)
        new = vocabulary.phrases[action].replacement
        if new in DIALECT_CONVERTERS:
            new = DIALECT_CONVERTERS[new](word.text.lower())
            if new == word.text.lower():
                return None
        new = match_case(new, word.text) if keeps_capital else new
        if not (word_count := _count_replaced_words(words, slot, action, vocabulary)):
            return None
        end = words[slot + word_count - 2].end
        word = Word(text[word.start : end], word.start, end)
        if not new:
            return _render_deletion(text, word)
        if action >= vocabulary.first_visual_action and slot > 1:
            return _replace_with_article(text, words[slot - 2], word, new)
    return (
        _render_substitution(text, word, _match_quote_style(new, text)) if new and new != word.text else None
    )


def _replace_with_article(text: str, before: Word, word: Word, new: str) -> TextEdit:
    """Change "A cat" to "An elephant" in one edit, since neither half is correct alone."""
    article = choose_article(new)
    if {before.text.lower(), article} != {"a", "an"}:
        return TextEdit(word.start, word.end, new)
    article = article.upper() if new.isupper() else match_case(article, before.text)
    return TextEdit(before.start, word.end, article + text[before.end : word.start] + new)


def _match_quote_style(new: str, text: str) -> str:
    return new.replace("'", "’") if "’" in text and "'" not in text else new


def _is_sentence_start(text: str, position: int) -> bool:
    before = text[:position].rstrip().rstrip(_OPENERS + '"').rstrip()
    return not before or before.endswith(_TERMINATORS)


def _follows_opener(text: str, position: int) -> bool:
    """Whether the character before `position` is an opening bracket or quote."""
    character = text[position - 1]
    return character in _OPENERS or (
        character in "\"'" and not text[max(position - 2, 0) : position - 1].strip()
    )


def _lowercase_common_word(word: str) -> str:
    """Lowercase a word that no longer starts the sentence. Rare words are likely names, and are kept."""
    is_common = word != "I" and word == word.capitalize() and get_zipf_frequency(word) >= _COMMON_FREQUENCY
    return word.lower() if is_common else word


def _recase_next_word(text: str, edit: TextEdit, *, upper: bool) -> TextEdit:
    """Extend an edit that moves a sentence boundary to update the next word's case."""
    if match := _NEXT_WORD.match(text, edit.end):
        word = match[2]
        recased = (capitalize(word) if word.islower() else word) if upper else _lowercase_common_word(word)
        if recased != word:
            return TextEdit(edit.start, match.end(), edit.replacement + match[1] + recased)
    return edit


def _replace_with_spacing(text: str, start: int, end: int, new: str) -> TextEdit:
    """Replace `[start:end]` by `new`, adding spaces around it unless it is a clitic or closing punctuation."""
    if _CLOSING.match(new.replace("’", "'")):
        start = len(text[:start].rstrip(" "))
    elif (
        start
        and not text[start - 1].isspace()
        and not _follows_opener(text, start)
        and text[start - 1] not in "-/"
    ):
        new = " " + new
    if text[end : end + 1].isalnum() and new[-1] not in _OPENERS:
        new += " "
    return TextEdit(start, end, new)


def _render_substitution(text: str, word: Word, new: str) -> TextEdit:
    if word.text[0].isalnum() and new[0].isalnum():
        return TextEdit(word.start, word.end, new)
    edit = _replace_with_spacing(text, word.start, word.end, new)
    if new.endswith(_TERMINATORS) != word.text.endswith(_TERMINATORS):
        return _recase_next_word(text, edit, upper=new.endswith(_TERMINATORS))
    return edit


def _render_insertion(text: str, words: Sequence[Word], slot: int, new: str) -> TextEdit:
    new = _match_quote_style(new, text)
    position = words[slot - 1].end if slot else words[0].start
    next_start = len(text) - len(text[position:].lstrip())
    if new == "-" and slot and text[position:next_start] == " ":
        return TextEdit(position, next_start, new)
    if new in _OPENERS or (new == '"' and text.count('"', 0, position) % 2 == 0 and next_start < len(text)):
        return TextEdit(next_start, next_start, new)
    if new == '"':
        return TextEdit(position, position, new)
    if new[0].isalpha() and _is_sentence_start(text, position) and next_start < len(text):
        opening = TextEdit(next_start, next_start, capitalize(new) + " ")
        return _recase_next_word(text, opening, upper=False)
    edit = _replace_with_spacing(text, position, position, new)
    return _recase_next_word(text, edit, upper=True) if new.endswith(_TERMINATORS) else edit


def _render_deletion(text: str, word: Word) -> TextEdit:
    left, right = len(text[: word.start].rstrip()), len(text) - len(text[word.end :].lstrip())
    gap_before, gap_after = text[left : word.start], text[word.end : right]
    is_word = word.text[0].isalnum()
    is_leading = not left or (is_word and not gap_before and _follows_opener(text, word.start))
    if is_leading or (gap_before and gap_after and "\n" not in gap_after):
        edit = TextEdit(word.start, right, "")
    elif gap_before and (gap_after or is_word or right == len(text)):
        edit = TextEdit(left, word.end, "")
    else:
        joins_neighbors = (
            not gap_before
            and not gap_after
            and text[right : right + 1].isalnum()
            and text[left - 1].isalnum()
        )
        edit = TextEdit(word.start, word.end, " " if joins_neighbors else "")
    if is_word and word.text[0].isupper() and _is_sentence_start(text, word.start):
        return _recase_next_word(text, edit, upper=True)
    return _recase_next_word(text, edit, upper=False) if word.text in _TERMINATORS else edit


def _render_swap(text: str, word: Word, next_word: Word) -> TextEdit:
    first, second = next_word.text, word.text
    if second[0].isupper() and _is_sentence_start(text, word.start):
        first, second = capitalize(first), _lowercase_common_word(second)
    return TextEdit(word.start, next_word.end, first + text[word.end : next_word.start] + second)
