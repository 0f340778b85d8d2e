"""A preference judge that rewards the edits of a style guide."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from altrans.models.manifest import Manifest
from altrans.rewards.config import RewardConfig
from altrans.rewards.judge import Revision
from altrans.rewards.model import get_preference_weights
from altrans.rewards.style_files import read_style_rules
from altrans.text.edits import TextEdit
from altrans.text.style import PolicyStyle, StyleGuide

_EDIT_SCORE = 4.0
"""Exceeds the 1 to 2 by which the default judges penalize a style edit, so that weight 1 suffices."""


class StyleGuideJudge:
    """+4 for each violation that the revision fixes exactly as its rule says, and -4 for each new violation.

    `rules` is a table, a YAML file, a Vale rule or style directory, or the rules themselves.
    """

    terms = "commercial"

    def __init__(self, rules: Any) -> None:
        self._guide = StyleGuide(read_style_rules(rules))

    def __call__(self, revisions: Sequence[Revision]) -> list[float]:
        return [_EDIT_SCORE * self._count_net_fixes(revision.draft, revision.text) for revision in revisions]

    def propose_edits(self, text: str) -> list[TextEdit]:
        return [violation.edit for violation in self._guide.find_violations(text) if violation.edit]

    def _count_net_fixes(self, draft: str, text: str) -> int:
        fixed = self._guide.find_fixed_violations(draft, text)
        if not (violations := self._guide.find_violations(text)):
            return len(fixed)
        new_counts = Counter(violation.rule_index for violation in violations)
        new_counts -= Counter(violation.rule_index for violation in self._guide.find_violations(draft))
        return len(fixed) - new_counts.total()


def add_style_to_manifest(manifest: Manifest, rewards: RewardConfig) -> Manifest:
    """Record what the preference judges of `rewards` teach, in addition to the style that the policy inherited."""
    style = manifest.style
    for term, name in get_preference_weights(rewards):
        judge = rewards.root[term].judges[name]
        if (judge.class_path or name).endswith(
            ("style_guide", StyleGuideJudge.__name__)
        ) and "rules" in judge.options:
            style = PolicyStyle(rules=tuple(read_style_rules(judge.options["rules"]))).merge_with(style)
        else:
            style = style.merge_with(PolicyStyle(has_opaque_judge=True))
    return manifest.replace_fields(style=style)
