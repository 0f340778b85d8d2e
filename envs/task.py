"""The components of an environment: a transition model and a corpus of drafts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from altrans.data.corpus import CorpusSource, load_corpus
from altrans.data.corruption.generator import ErrorMaker
from altrans.data.records import Record
from altrans.data.sources import Source
from altrans.data.vocabulary import learn_corpus_vocabulary
from altrans.envs.config import EpisodeConfig
from altrans.envs.transition import Episode, TransitionModel
from altrans.errors import AltransError
from altrans.models.manifest import Manifest, VisionConfig, find_policy
from altrans.models.picture_config import PictureConfig
from altrans.models.picture_features import PictureFeatures
from altrans.models.pretrained import load_backend_tokenizer
from altrans.rewards.config import RewardConfig
from altrans.rewards.model import RewardModel
from altrans.settings import validate_settings
from altrans.text.features import Featurizer

_DEFAULT_ENCODER = "FacebookAI/roberta-base"
_DEFAULT_VISION = VisionConfig(config=PictureConfig(), region_count=5, width=384)
"""With a known feature shape, the image encoder is not loaded until an episode has an uncached image."""


@dataclass(frozen=True)
class EditTask:
    editor: TransitionModel
    sources: Sequence[CorpusSource] = ()
    """If empty, each reset must supply its records."""

    error_maker: ErrorMaker | None = None

    def start_episodes(
        self, count: int, rng: np.random.Generator, records: Sequence[Record] | None = None
    ) -> list[Episode]:
        if records is None:
            records = [self._sample_record(rng) for _ in range(count)]
        return self.editor.start_episodes(
            [self.error_maker.with_errors(record, rng) if self.error_maker else record for record in records],
            rng,
        )

    def _sample_record(self, rng: np.random.Generator) -> Record:
        if not self.sources:
            raise AltransError("the task has no sources, so reset() requires records in its options")
        weights = np.array([source.weight * len(source.records) for source in self.sources])
        records = self.sources[rng.choice(len(weights), p=weights / weights.sum())].records
        return records[rng.integers(len(records))]


def make_task(
    data: str | Sequence[Any] = ("starter",),
    rewards: Mapping[str, Any] | None = None,
    episode: Mapping[str, Any] | None = None,
    pictures: Mapping[str, Any] | None = None,
    encoder: str | None = None,
    policy: str | Path | None = None,
) -> EditTask:
    """The first four arguments are those of a training config. Only the tokenizer of `encoder` is loaded.

    With `policy`, the actions are exactly that policy's, and its encoders are the defaults. Otherwise the actions
    are learned from the corrections in `data`.
    """
    sources = [validate_settings(Source, source) for source in ([data] if isinstance(data, str) else data)]
    corpus = load_corpus(sources)
    error_maker = ErrorMaker.for_records(corpus.records.labeled)
    manifest = Manifest.from_directory(find_policy(policy)) if policy else None
    if manifest and not encoder:
        tokenizer = load_backend_tokenizer(manifest.network.encoder, manifest.network.revision)
    else:
        tokenizer = load_backend_tokenizer(encoder or _DEFAULT_ENCODER)
    vision = manifest.vision if manifest else _DEFAULT_VISION
    config = validate_settings(PictureConfig, pictures) if pictures else vision and vision.config
    image_features = image_shape = None
    if config and corpus.records.with_images:
        image_features = PictureFeatures(config)
        is_known = vision and vision.config == config
        image_shape = (vision.region_count, vision.width) if vision and is_known else image_features.shape
    editor = TransitionModel(
        Featurizer(tokenizer),
        manifest.vocabulary if manifest else learn_corpus_vocabulary(corpus.records.labeled, error_maker),
        RewardModel(validate_settings(RewardConfig, rewards or {})),
        image_features,
        validate_settings(EpisodeConfig, episode or {}),
        image_shape,
    )
    return EditTask(editor, corpus.sources, error_maker)
