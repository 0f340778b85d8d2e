"""`altrans retrain`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from altrans.commands.feedback import ClassroomOption, open_store
from altrans.commands.train import resolve_config_arguments
from altrans.errors import AltransError

if TYPE_CHECKING:
    from altrans.cluster.config import TrainConfig
    from altrans.data.records import Record


def run_retraining(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[CONFIG] [KEY=VALUE]...", help="As for train. Its rewards filter the feedback."
        ),
    ] = None,
    valid: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="Trusted corrected text, which decides the promotion."),
    ] = None,
    data: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="Data to mix with the feedback. Repeatable.")
    ] = None,
    policy: Annotated[
        str | None, typer.Option(help="The server's --policy. Default: the shipped policy.")
    ] = None,
    classroom: ClassroomOption = None,
    rollback: Annotated[bool, typer.Option("--rollback", help="Revert the last promotion instead.")] = False,
) -> None:
    """Train a candidate on feedback, and promote it if it beats the current policy."""
    from altrans.classroom.policy_registry import PolicyRegistry
    from altrans.classroom.store import resolve_classroom_directory
    from altrans.models.manifest import compute_policy_version, find_policy

    registry = PolicyRegistry(resolve_classroom_directory(classroom), find_policy(policy))
    if rollback:
        print(f"Rolled back to policy {compute_policy_version(registry.revert_promotion())}")
        return
    config, store = _load_config(arguments or [], data, valid), open_store(classroom)
    store.check_writable()
    if not (feedback := store.read_feedback()):
        raise AltransError(f"{store.path} contains no feedback")

    from altrans.classroom.promotion_test import PromotionTest

    promotion_test = PromotionTest.from_sources(config.valid, config.data)

    from altrans import api  # The imports below load torch, so they follow the cheap checks.
    from altrans.classroom.retraining import CandidateRejectedError, retrain_policy
    from altrans.rewards.model import RewardModel

    reward_model, train = RewardModel(config.rewards), partial(_train_candidate, config)
    try:
        directory = retrain_policy(
            feedback, registry, promotion_test, reward_model, load_checker=api.load, train_candidate=train
        )
    except CandidateRejectedError as error:
        print(
            f"Not promoted: {error}. Policy {compute_policy_version(registry.get_current_policy())} remains."
        )
    else:
        print(f"Promoted policy {directory.name}, in {directory}")


def _load_config(arguments: list[str], data: list[str] | None, valid: list[str] | None) -> "TrainConfig":
    """Unlike in `train`, `data` defaults to none and `rl.epochs` to 0."""
    from altrans.cluster.config import load_config

    config = load_config(
        *resolve_config_arguments(arguments, data, valid, None, None, resume=False, default_recipe=None)
    )
    if config.start_from or config.network:
        raise AltransError(
            "retrain starts from the current policy: remove 'from' and 'network' from the config"
        )
    if not config.valid:
        raise AltransError("retrain needs --valid: trusted corrected text, which decides the promotion")
    rl = config.rl if "epochs" in config.rl.model_fields_set else config.rl.model_copy(update={"epochs": 0})
    return config.model_copy(
        update={"rl": rl, "data": config.data if "data" in config.model_fields_set else ()}
    )


def _train_candidate(
    config: "TrainConfig",
    records: list["Record"],
    tuning_records: list["Record"],
    parent: Path,
    run_directory: Path,
) -> bool:
    from rich.console import Console

    from altrans.cluster.runs.results import Results
    from altrans.cluster.runs.run_directory import RunDirectory
    from altrans.cluster.train.launch import run_training
    from altrans.data.sources import InMemorySource

    overrides = {
        "data": (InMemorySource(path="feedback", records=records), *config.data),
        "valid": (InMemorySource(path="tuning", records=tuning_records),),
        "start_from": str(parent),
    }
    run_training(config.model_copy(update=overrides), run_directory, console=Console(quiet=True))
    # The first evaluation includes retuning the parent's threshold, which is no gain from the feedback.
    evaluations = Results.read_json(RunDirectory(run_directory).results).evaluations
    initial_score, *later_scores = (evaluation.metrics["f_half"] for evaluation in evaluations)
    return max(later_scores) > initial_score
