"""Everything that determines an aligner's output, apart from its weights. Imports no torch."""

from typing import get_args

from pydantic import Field

from altrans.data.licenses import License
from altrans.data.visual_words import VisualCategory
from altrans.models.aligner.lexicon import Lexicon
from altrans.settings import Settings


class AlignerSpec(Settings):
    size: int = Field(ge=1)
    """The dimension of the joint image-text embedding space."""

    word_width: int = Field(ge=1)
    """The dimension of the pretrained word embeddings."""

    threshold: float = Field(default=0.5, gt=0, le=1)
    """A visual word is replaced if its error probability reaches this."""

    kinds: tuple[VisualCategory, ...] = get_args(VisualCategory)
    """The categories of word that may be replaced."""

    license: License = "unknown"
    """The strictest license of the training data and pretrained models."""

    held_out: dict[str, float] = Field(default_factory=dict)
    """Metrics on the captions that `threshold` was tuned on."""

    lexicon: Lexicon

    @property
    def replaceable_ids(self) -> list[int]:
        """The lexicon ids of the visual words in `kinds`."""
        ids = self.lexicon.ids
        return [ids[form] for form, word in self.lexicon.visual_words.items() if word.category in self.kinds]
