"""The Python interface: `altrans.load` and `altrans.score`."""

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from altrans.checker.checker import Checker
from altrans.checker.export_cache import get_cached_export
from altrans.errors import AltransError
from altrans.models.manifest import MODEL_FILE, find_policy

if TYPE_CHECKING:
    from altrans.rewards.model import RewardModel, Score


def load(policy: str | Path | None = None) -> Checker:
    """Return a checker for an export, a policy directory or a run; by default, for the shipped policy.

    Unless `policy` is an export, its ONNX model is built from the pretrained encoder once and then cached.
    """
    directory = find_policy(policy)
    return Checker(directory if (directory / MODEL_FILE).exists() else get_cached_export(directory))


def score(
    drafts: Sequence[str],
    revisions: Sequence[str],
    pictures: Sequence[str | Path | None] | None = None,
    *,
    corrections: Sequence[str | None] | None = None,
    contexts: Sequence[tuple[str, str]] | None = None,
    rewards: Mapping[str, Any] | None = None,
) -> "list[Score]":
    """Score how much each revision improves on its draft, excluding the edit cost.

    `contexts` are the preceding and following sentences. `rewards` is that section of a training config.
    """
    from altrans.data.records import Record
    from altrans.media.pictures import read_picture
    from altrans.rewards.judge import Revision

    count = len(drafts)
    columns: dict[str, Any] = {
        "drafts": drafts,
        "revisions": revisions,
        "pictures": pictures or [None] * count,
        "corrections": corrections or [None] * count,
        "contexts": contexts or [("", "")] * count,
    }
    for name, column in columns.items():
        if isinstance(column, str | Path):
            raise AltransError(f"{name} must be a list with an entry for each draft, got {column!r}")
        if len(column) != count:
            raise AltransError(f"len({name})={len(column)} must equal len(drafts)={count}")
    for path in filter(None, set(pictures or ())):
        read_picture(path)  # An invalid image is an error even if no judge uses it.
    batch = []
    for draft, revision, image, correction, (before, after) in zip(*columns.values(), strict=True):
        references, image_path = (correction,) if correction else (), Path(image) if image else None
        batch.append(
            Revision(Record(draft, references, before=before, after=after, picture=image_path), revision)
        )
    return _get_reward_model(json.dumps(rewards or {})).score_revisions(batch)


@lru_cache(maxsize=1)
def _get_reward_model(config_json: str) -> "RewardModel":
    from altrans.rewards.config import RewardConfig
    from altrans.rewards.model import RewardModel
    from altrans.settings import validate_settings

    return RewardModel(validate_settings(RewardConfig, json.loads(config_json)))
