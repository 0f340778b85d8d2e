"""The judges of each reward term, and their weights."""

from typing import Any

from pydantic import Field, RootModel, model_validator

from altrans.data.licenses import License
from altrans.errors import suggest_name
from altrans.settings import Settings, merge_dicts

BUILTIN_JUDGES = {
    "reference": "altrans.rewards.reference.ReferenceJudge",
    "masked_lm": "altrans.rewards.fluency.MaskedLanguageJudge",
    "causal_lm": "altrans.rewards.fluency.CausalLanguageJudge",
    "languagetool": "altrans.rewards.languagetool.judge.LanguageToolJudge",
    "verifier": "altrans.rewards.verifier.VerifierJudge",
    "meaning": "altrans.rewards.semantic_similarity.MeaningJudge",
    "facts": "altrans.rewards.factual_consistency.FactsJudge",
    "entity_graph": "altrans.rewards.entity_graph.EntityGraphJudge",
    "style_guide": "altrans.rewards.style_guide.StyleGuideJudge",
    "match": "altrans.rewards.visual.PictureMatchJudge",
    "clip": "altrans.rewards.visual_clip.OpenClipJudge",
}

_DEFAULTS: dict[str, Any] = {
    "grammar": {"judges": {"reference": {}, "masked_lm": {}}},
    "coherence": {"judges": {"meaning": {}, "facts": {}}},
    "visual": {"judges": {"match": {}}},
}


class JudgeConfig(Settings):
    weight: float = Field(default=1.0, ge=0)
    """A judge with weight 0 is never loaded."""

    class_path: str | None = Field(default=None, alias="class")
    """An importable class or function, `package.module.Name`. A built-in judge needs only its name."""

    options: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments for the class or function."""

    preference: bool | None = None
    """Whether the judge states a preference: RL then searches for edits that it rewards, and learns them however
    improbable the parent finds them. Otherwise its score is log-odds evidence that is added to the parent's.
    By default, a judge with a `class` and the `style_guide` judge are preferences."""

    terms: License | None = None
    """The license of the judge's training data, if its class does not declare one."""


class TermConfig(Settings):
    weight: float = Field(default=1.0, ge=0)
    judges: dict[str, JudgeConfig] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_judge_names(self) -> "TermConfig":
        for name, judge in self.judges.items():
            if judge.class_path is None and name not in BUILTIN_JUDGES:
                raise ValueError(
                    f"unknown judge '{name}' names no class; {suggest_name(name, BUILTIN_JUDGES)}"
                )
        return self


class RewardConfig(RootModel[dict[str, TermConfig]]):
    """Reward terms by name, merged over the three default terms. A new name adds a term."""

    @model_validator(mode="before")
    @classmethod
    def _merge_defaults(cls, raw_value: Any) -> Any:
        return merge_dicts(_DEFAULTS, raw_value) if isinstance(raw_value, dict) else raw_value

    @model_validator(mode="after")
    def _check_terms(self) -> "RewardConfig":
        for name, term in self.root.items():
            if not term.judges:
                raise ValueError(
                    f"unknown key '{name}', or a new term with no judges; {suggest_name(name, _DEFAULTS)}"
                )
        if not self.get_active_judges():
            raise ValueError("every weight is 0; at least one judge must be active")
        return self

    def get_active_judges(self) -> dict[tuple[str, str], JudgeConfig]:
        """Return the judges with a nonzero effective weight, keyed by (term, name)."""
        return {
            (term_name, name): judge
            for term_name, term in self.root.items()
            for name, judge in term.judges.items()
            if term.weight and judge.weight
        }
