"""Grammar judges that score each edit with a language model.

Raw log-probabilities favor deletions and frequent words, so each edit type has its own logistic regression
from the model's features to log-odds.
"""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from altrans.data.licenses import get_model_license, get_strictest_license
from altrans.models.language.edit_context import DraftEdit, build_edit_context
from altrans.models.language.language_model import CausalModel, LanguageModel, MaskedModel, ScoringQuery
from altrans.rewards.calibration import Calibration, get_calibration_type
from altrans.rewards.edit_judge import EditJudge

_MAX_GAIN = 12.0
_MIN_LOG_PROB = -15.0


class FluencyJudge(EditJudge):
    name: ClassVar[str]
    context_size: ClassVar[tuple[int, int]]
    """The number of context words before and after an edit."""

    def __init__(self, model_class: type[LanguageModel], model: str, calibration: str | None) -> None:
        """`calibration` is the path of a file written by `altrans calibrate`."""
        super().__init__()
        fitted = Calibration.from_file(self.name, calibration)
        self._coefficients, self._model = fitted.kinds, model_class(model)
        model_license = get_model_license(model)
        self.terms = get_strictest_license([model_license, fitted.terms]) if calibration else model_license

    def compute_log_odds(self, edits: Sequence[DraftEdit]) -> list[float]:
        rows = [self._coefficients[get_calibration_type(change)] for _, change in edits]
        features = compute_features(self.compute_log_probs(edits))
        return [float(x @ weights + bias) for x, (*weights, bias) in zip(features, rows, strict=True)]

    def compute_log_probs(self, edits: Sequence[DraftEdit]) -> np.ndarray:  # [edits, 2]
        """Return the log-probabilities of each edit's old words and new words."""
        contexts = [build_edit_context(self._model.tokenizer, edit, *self.context_size) for edit in edits]
        queries = [ScoringQuery(c.before, middle, c.after) for c in contexts for middle in (c.old, c.new)]
        return np.reshape(self._model.compute_log_probs(queries), (-1, 2))


class MaskedLanguageJudge(FluencyJudge):
    """Compares the old and the new words in the same masked position."""

    name = "masked_lm"
    context_size = (12, 10)

    def __init__(self, model: str = "FacebookAI/roberta-base", calibration: str | None = None) -> None:
        super().__init__(MaskedModel, model, calibration)


class CausalLanguageJudge(FluencyJudge):
    """Unlike a masked model, a causal model can compare a word with its absence."""

    name = "causal_lm"
    context_size = (10, 4)

    def __init__(self, model: str = "openai-community/gpt2", calibration: str | None = None) -> None:
        super().__init__(CausalModel, model, calibration)


def compute_features(log_probs: np.ndarray) -> np.ndarray:  # [edits, 2]
    """Return the gain in log-probability from the old words to the new, and that of the new words."""
    old, new = log_probs.T
    return np.stack([(new - old).clip(-_MAX_GAIN, _MAX_GAIN), new.clip(_MIN_LOG_PROB)], axis=1)
