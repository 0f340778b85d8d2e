"""Adapting a reward config to a run's corpus."""

from altrans.cluster.runs.run_directory import RunDirectory
from altrans.cluster.train.aligner_phase import get_caption_license
from altrans.data.corpus import Corpus
from altrans.models.aligner.network import Aligner
from altrans.models.aligner.serialization import save_aligner
from altrans.models.manifest import WEIGHTS_FILE, VisionConfig
from altrans.models.word_probe import WordProbe
from altrans.rewards.config import RewardConfig
from altrans.settings import merge_dicts, validate_settings

_MAX_PROBE_CAPTIONS = 100_000
"""Fitting a word probe holds the features of all their images in memory."""


def prepare_reward_config(
    config: RewardConfig,
    corpus: Corpus,
    vision_config: VisionConfig | None,
    run_directory: RunDirectory,
    aligner: Aligner | None = None,
) -> RewardConfig:
    """Give the `visual.match` judge a model, unless its options name one.

    The model is a frozen copy of the initial policy's `aligner` or, without one, a word probe fitted on the
    training captions. If the data has no images the judge is disabled, so its license is not inherited.
    """
    judge = config.get_active_judges().get(("visual", "match"))
    if judge is None or judge.class_path:
        return config
    captions = corpus.records.with_images
    if not captions or vision_config is None:
        return _override_match_judge(config, {"weight": 0})
    if judge.options:
        return config
    option, path = (
        ("aligner", run_directory.aligner) if vision_config.aligner else ("probe", run_directory.probe)
    )
    if not (
        path.exists() and run_directory.config.exists()
    ):  # A file without a config is from a failed start.
        if aligner:
            save_aligner(aligner, vision_config.config, path)
        elif vision_config.aligner:  # Analysis of a finished run that did not use this judge.
            path = run_directory.policy / WEIGHTS_FILE
        else:
            sample = captions[:: len(captions) // _MAX_PROBE_CAPTIONS + 1]
            WordProbe.fit(sample, vision_config.config, get_caption_license(corpus)).save(path)
    return _override_match_judge(config, {"options": {option: str(path.resolve())}})


def _override_match_judge(config: RewardConfig, fields: dict[str, object]) -> RewardConfig:
    overrides = {"visual": {"judges": {"match": fields}}}
    return validate_settings(RewardConfig, merge_dicts(config.model_dump(), overrides))
