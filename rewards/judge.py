"""The judge protocol and its input."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from altrans.data.records import Record
from altrans.text.alignment import Change, align_edits
from altrans.text.edit_types import classify_edit


@dataclass(frozen=True, slots=True)
class Revision:
    """A rewritten sentence, and the record that holds its draft, context, image and fields."""

    record: Record
    text: str

    @property
    def draft(self) -> str:
        return self.record.draft

    def get_text_changes(self) -> list[Change]:
        """Return the changes, except content-word substitutions that are left to the visual term."""
        return [
            change
            for change in align_edits(self.draft, self.text)
            if not (
                self.record.picture
                and len(change.old) == len(change.new) == 1
                and classify_edit(change) == "content"
            )
        ]


class Judge(Protocol):
    """Constructed once per process, with the `options` of its config as keyword arguments.

    Optional attributes: `terms` is the license of its training data (see `altrans.data.licenses`), and
    `image_readers` lists the `ImageReader`s that it calls, by default those among its attributes. A preference judge
    may have a method `propose_edits(text)` that returns `TextEdit`s, which RL always judges and gets actions for.
    """

    def __call__(self, revisions: Sequence[Revision]) -> Sequence[float]:
        """Return the improvement of each revision over its draft as bounded log-odds; 0 is neutral.

        A revision that equals its draft scores 0 and is never passed.
        """
        ...


class FunctionJudge:
    """Adapts a function of `(revisions)`, or of the two strings `(draft, revision)`. Its attributes are exposed."""

    def __init__(self, function: Callable[..., Any], options: Mapping[str, Any], is_batched: bool) -> None:
        self._function, self._options, self._is_batched = function, options, is_batched
        vars(self).update(getattr(function, "__dict__", {}))

    def __call__(self, revisions: Sequence[Revision]) -> Sequence[float]:
        if self._is_batched:
            return self._function(revisions, **self._options)
        return [self._function(revision.draft, revision.text, **self._options) for revision in revisions]


def instantiate_judge(target: Callable[..., Any], options: Mapping[str, Any]) -> Judge:
    """Construct a judge class, call a factory, or wrap a scoring function. `options` are keyword arguments."""
    if isinstance(target, type):
        return target(**options)
    signature = inspect.signature(target)
    signature.bind_partial(**options)  # Raises for an unknown option.
    required = [
        name
        for name, parameter in signature.parameters.items()
        if parameter.default is parameter.empty
        and parameter.kind < parameter.VAR_POSITIONAL
        and name not in options
    ]
    if len(required) > 2:
        raise TypeError(
            f"a judge function takes (revisions) or (draft, revision), got ({', '.join(required)})"
        )
    return FunctionJudge(target, options, len(required) == 1) if required else target(**options)
