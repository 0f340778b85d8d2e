"""Align before fuse: training the image-text aligner on a run's captions, before any other phase."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import batched
from pathlib import Path

import numpy as np
import torch
import transformers
from rich.console import Console
from torch import Tensor

from altrans.agents.aligner.data import find_substituted_words, group_captions_by_image
from altrans.agents.aligner.initialization import (
    build_prompt,
    initialize_embedding_space,
    set_word_embeddings,
)
from altrans.agents.aligner.threshold_tuning import tune_aligner_spec
from altrans.agents.aligner.trainer import AlignerTrainer
from altrans.cluster.config import TrainConfig
from altrans.cluster.reporting.progress import show_progress
from altrans.data.corpus import Corpus
from altrans.data.corruption.captions import CaptionCorrupter
from altrans.data.licenses import License, get_strictest_license
from altrans.data.store import RecordView
from altrans.models.aligner.lexicon import Lexicon
from altrans.models.aligner.network import Aligner
from altrans.models.aligner.spec import AlignerSpec
from altrans.models.device import select_device
from altrans.models.manifest import NetworkConfig, VisionConfig
from altrans.models.picture_config import PictureConfig
from altrans.models.picture_features import PictureFeatures
from altrans.models.pretrained import load_backend_tokenizer, load_frozen_model
from altrans.models.vision.siglip import embed_phrases
from altrans.text.alignment import split_word_texts

logger = logging.getLogger(__name__)

_MAX_TRAINING_CAPTIONS = 200_000
_MAX_TUNING_CAPTIONS = 5000
_MAX_INITIALIZATION_IMAGES = 2000
_FINE_TUNING_RATE_FACTOR = 0.1


def get_caption_license(corpus: Corpus, *other_licenses: License) -> License:
    """The strictest license among the sources that have images and `other_licenses`."""
    licenses = [source.license for source in corpus.sources if source.records.with_images]
    return get_strictest_license([*other_licenses, *licenses])


def train_aligner(
    config: TrainConfig,
    corpus: Corpus,
    network: NetworkConfig,
    vision_config: VisionConfig,
    parent: Aligner | None,
    console: Console,
) -> Aligner:
    """Uncorrected drafts may misname objects, so they are used only with no labeled captions and no `parent`."""
    image_records = corpus.records.with_images
    if parent and not image_records.labeled:
        return parent
    records = _subsample_records(image_records.labeled or image_records, _MAX_TRAINING_CAPTIONS)
    captions = group_captions_by_image(records)
    features = PictureFeatures(vision_config.config, device=select_device())
    logger.info(
        "Aligning %s images with their captions; uncached ones are encoded first", f"{len(captions):,}"
    )
    for paths in batched(captions, 256):
        features(paths)

    base_lexicon = parent.spec.lexicon if parent else Lexicon()
    words = (
        {word for text in texts for word in split_word_texts(text.lower())} for texts in captions.values()
    )
    lexicon = base_lexicon.add_words(words, find_substituted_words(records))
    new_stems = list(lexicon.stems)[len(base_lexicon.stems) if parent else 0 :]
    embeddings = _embed_stems(new_stems, lexicon, vision_config.config, network) if new_stems else None
    aligner_config, image_width = config.aligner, vision_config.width
    if parent:
        fields = {"lexicon": lexicon, "license": get_caption_license(corpus, parent.spec.license)}
        aligner = Aligner(parent.spec.model_copy(update=fields), image_width)
        _inherit_weights(aligner, parent.state_dict(), embeddings)
        learning_rate = aligner_config.learning_rate * _FINE_TUNING_RATE_FACTOR
        aligner_config = aligner_config.model_copy(update={"learning_rate": learning_rate})
    else:
        assert embeddings is not None
        word_width = embeddings.shape[1]
        size = min(aligner_config.size, word_width, image_width)
        spec = AlignerSpec(
            size=size, word_width=word_width, lexicon=lexicon, license=get_caption_license(corpus)
        )
        aligner = Aligner(spec, image_width)
        sample = torch.as_tensor(features(list(captions)[:: len(captions) // _MAX_INITIALIZATION_IMAGES + 1]))
        initialize_embedding_space(
            aligner, embeddings, sample, shared=vision_config.config.library == "siglip"
        )

    trainer = AlignerTrainer(aligner.to(select_device()), captions, features, aligner_config, config.seed)
    with show_progress(console, "aligner") as show:
        for metrics in trainer.iter_steps():
            show(trainer.position, metrics)
    return _tune_thresholds(aligner, captions, corpus, features, aligner_config.false_alarms)


def _subsample_records(records: RecordView, max_count: int) -> RecordView:
    """Evenly spaced blocks of 50 records, which keep most captions of an image together."""
    return records[np.arange(len(records)) // 50 % (len(records) // max_count + 1) == 0]


def _embed_stems(
    stems: Sequence[str], lexicon: Lexicon, image_config: PictureConfig, network: NetworkConfig
) -> Tensor:
    """With the image encoder's text tower if it has one, and else with the text encoder's token embeddings."""
    if image_config.library == "siglip":
        return embed_phrases(image_config, [build_prompt(stem, lexicon) for stem in stems], select_device())
    encoder = load_frozen_model(transformers.AutoModel, network.encoder, torch.float32, network.revision)
    tokenizer = load_backend_tokenizer(network.encoder, network.revision)
    token_ids = (tokenizer.encode(f" {stem}", add_special_tokens=False).ids or [0] for stem in stems)
    return torch.stack([encoder.get_input_embeddings().weight[ids].mean(0) for ids in token_ids])


def _inherit_weights(aligner: Aligner, parent: Mapping[str, Tensor], new_embeddings: Tensor | None) -> None:
    for name, weight in aligner.state_dict().items():
        weight[: len(parent[name])] = parent[name]
    if new_embeddings is not None:
        set_word_embeddings(aligner, new_embeddings)


def _tune_thresholds(
    aligner: Aligner,
    captions: Mapping[Path, Sequence[str]],
    corpus: Corpus,
    features: PictureFeatures,
    false_alarm_rate: float,
) -> Aligner:
    held_out = [
        replace(record, draft=(record.corrections or (record.draft,))[0])
        for record in _subsample_records(corpus.held_out.with_images.labeled, _MAX_TUNING_CAPTIONS)
    ]
    corrupter = CaptionCorrupter(text for texts in captions.values() for text in texts[:2])
    spec = tune_aligner_spec(aligner, held_out, corrupter, features, false_alarm_rate)
    tuned = Aligner(spec, len(aligner.picture_basis))
    tuned.load_state_dict(aligner.state_dict())
    return tuned
