"""Recognizing the edits that belong to a policy's own style, which other filters would take for mistakes."""

from collections.abc import Collection

from altrans.checker.segmentation import SentenceWindow
from altrans.text.actions import DIALECT_CONVERTERS
from altrans.text.alignment import align_words
from altrans.text.edits import TextEdit, apply_edits
from altrans.text.style import PolicyStyle, StyleGuide, StyleViolation


class StyleMatcher:
    def __init__(self, style: PolicyStyle, substitutes: Collection[str] = ()) -> None:
        self.has_rules, self.has_opaque_judge = bool(style.rules), style.has_opaque_judge
        self._guide = StyleGuide(style.rules)
        self._converters = [convert for name, convert in DIALECT_CONVERTERS.items() if name in substitutes]

    def find_violation(self, text: str, edit: TextEdit, window: SentenceWindow) -> StyleViolation | None:
        """Return the violation of the style guide that `edit` fixes, if any."""
        if not self.has_rules:
            return None
        draft = text[window.start : window.end]
        revision = apply_edits(draft, [edit.shift_by(-window.start)])
        return next(iter(self._guide.find_fixed_violations(draft, revision)), None)

    def allows_dialect_change(self, old: str, new: str) -> bool:
        """A policy with a dialect action may respell toward that dialect, including words outside its guide."""
        if not self._converters:
            return self.has_opaque_judge
        words = [word for change in align_words(old.lower(), new.lower()) for word in change.new]
        return any(all(convert(word) == word for word in words) for convert in self._converters)


NO_STYLE = StyleMatcher(PolicyStyle())
