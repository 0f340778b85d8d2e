"""Style rules: finding their violations in a sentence, and recognizing the revisions that fix them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, Self

from pydantic import Field, model_validator

from altrans.settings import Settings
from altrans.text.actions import capitalize, match_case
from altrans.text.alignment import Change, align_words
from altrans.text.edits import TextEdit, apply_edits

_WORD = re.compile(r"\w+")
_GROUP_REFERENCE = re.compile(r"\$(\d)|\$\{(\w+)\}")

_ChangeKey = tuple[int, int, tuple[str, ...]]


class StyleRule(Settings):
    pattern: str = Field(min_length=1)
    """Whole words, or a regular expression if `regex` is set."""

    replacement: str | None = None
    """Empty to delete the match; None to only penalize new matches. `\\1` and `$1` refer to a regex's groups."""

    message: str = ""
    """The explanation of the edit. `{old}` and `{new}` stand for the match and its replacement."""

    regex: bool = False
    case_sensitive: bool = False
    exceptions: tuple[str, ...] = ()
    """Regular expressions. A match that equals one of them is not a violation."""

    @model_validator(mode="after")
    def _check_patterns(self) -> Self:
        try:
            self.compile_pattern().sub(self.template, "")
            re.compile("|".join(self.exceptions))
        except (re.error, IndexError) as error:
            raise ValueError(
                f"invalid regular expression or replacement for {self.pattern!r}: {error}"
            ) from None
        return self

    @property
    def template(self) -> str:
        """`replacement` in the syntax of `re.sub`."""
        if not self.regex:
            return (self.replacement or "").replace("\\", r"\\")
        return _GROUP_REFERENCE.sub(lambda match: rf"\g<{match[1] or match[2]}>", self.replacement or "")

    def compile_pattern(self) -> re.Pattern[str]:
        source = self.pattern
        if not self.regex:
            source = re.sub("['’]", "['’]", r"\s+".join(map(re.escape, self.pattern.split())))
            if self.pattern[0].isalnum():
                source = rf"(?<![\w-])(?<!\w['’]){source}"
            if self.pattern[-1].isalnum():  # "can" does not match "can't", nor "kids" the possessive "kids'".
                source += r"(?![\w-]|['’]t\b|(?<=s)['’](?!\w))"
        return re.compile(source, 0 if self.case_sensitive else re.IGNORECASE)


class PolicyStyle(Settings):
    """What preference judges have taught a policy. The checker does not filter those edits out."""

    rules: tuple[StyleRule, ...] = ()
    has_opaque_judge: bool = False
    """Whether a judge other than `style_guide` taught it edits, which are then not known individually."""

    def merge_with(self, other: "PolicyStyle") -> "PolicyStyle":
        """The rules of `self` come first, so their messages take precedence."""
        rules = tuple(dict.fromkeys(self.rules + other.rules))
        return PolicyStyle(rules=rules, has_opaque_judge=self.has_opaque_judge or other.has_opaque_judge)


class StyleViolation(NamedTuple):
    rule_index: int
    edit: TextEdit | None
    message: str


class StyleGuide:
    """Indexes literal rules by their first word, so their number does not affect the time per sentence."""

    def __init__(self, rules: Sequence[StyleRule]) -> None:
        self.rules = rules
        self._patterns = [rule.compile_pattern() for rule in rules]
        self._indices_by_word: defaultdict[str, list[int]] = defaultdict(list)
        for index, rule in enumerate(rules):
            first_word = None if rule.regex else _WORD.match(rule.pattern.lower())
            self._indices_by_word[first_word[0] if first_word else ""].append(index)
        self.find_violations = lru_cache(4096)(self._find_violations)
        self._get_expected_changes = lru_cache(4096)(self._align_fixes)

    def find_fixed_violations(self, draft: str, revision: str) -> list[StyleViolation]:
        """Return the violations in `draft` that `revision` fixes exactly, with nothing inserted next to the fix."""
        if not (fixes := self._get_expected_changes(draft)):
            return []
        changes = align_words(draft, revision)
        actual = set(map(_get_change_key, changes))
        expected = set().union(*fixes)
        insertions = [c.start for c in changes if not c.old and _get_change_key(c) not in expected]
        return [
            violation
            for keys, violation in fixes.items()
            if keys <= actual and not any(start <= n <= end for n in insertions for start, end, _ in keys)
        ]

    def _find_violations(self, text: str) -> list[StyleViolation]:
        words = self._indices_by_word.keys() & {"", *_WORD.findall(text.lower())}
        violations = []
        for index in sorted(index for word in words for index in self._indices_by_word[word]):
            rule = self.rules[index]
            for match in self._patterns[index].finditer(text):
                new = None if rule.replacement is None else _expand_replacement(rule, match)
                if new != match[0] and not any(re.fullmatch(other, match[0]) for other in rule.exceptions):
                    message = rule.message.replace("{old}", match[0]).replace("{new}", new or "")
                    edit = None if new is None else _create_edit(text, match.start(), match.end(), new)
                    violations.append(StyleViolation(index, edit, message))
        return violations

    def _align_fixes(self, draft: str) -> dict[frozenset[_ChangeKey], StyleViolation]:
        """Key each violation by the word changes that fix it. Of rules with the same fix, the first is kept."""
        fixes: dict[frozenset[_ChangeKey], StyleViolation] = {}
        for violation in self.find_violations(draft):
            changes = align_words(draft, apply_edits(draft, [violation.edit])) if violation.edit else ()
            if required := [change for change in changes if not change.is_case_change] or changes:
                fixes.setdefault(frozenset(map(_get_change_key, required)), violation)
        return fixes


def _get_change_key(change: Change) -> _ChangeKey:
    return (
        change.key if change.is_case_change else (change.start, change.end, tuple(map(str.lower, change.new)))
    )


def _expand_replacement(rule: StyleRule, match: re.Match[str]) -> str:
    """The replacement takes the case of the match, unless the rule itself is about case."""
    new = match.expand(rule.template)
    is_case_rule = new.lower() == match[0].lower() or (not rule.regex and not rule.pattern.islower())
    return match_case(new, match[0]) if match[0] and not is_case_rule else new


def _create_edit(text: str, start: int, end: int, new: str) -> TextEdit:
    """A deletion also removes the space, and any comma, that it would strand, and passes on an initial capital."""
    if new:
        return TextEdit(start, end, new)
    before = text[:start].rstrip()
    if text[end : end + 1] == "," and before[-1:] in ("", ","):
        end += 1
    if before:
        return TextEdit(start if text[end : end + 1].isalnum() else len(before), end, "")
    end = len(text) - len(text[end:].lstrip())
    initial = text[end : end + 1] if text[start].isupper() else ""
    return TextEdit(start, end + len(initial), capitalize(initial))
