import shutil

import pytest
from tiny_models import SENTENCE_PAIRS

import altrans
from altrans.agents.export.precision_tuning import (
    UnattainablePrecisionError,
    evaluate_checker,
    tune_threshold_for_precision,
)
from altrans.cluster.config import load_config
from altrans.cluster.train import launch
from altrans.data.records import Record
from altrans.errors import AltransError
from altrans.models.manifest import Manifest

pytestmark = pytest.mark.slow

UNSEEN_PREDICATES = (
    "go home",
    "has cat",
    "was happy",
    "went to to school",
    "recieve a letter",
    "go to school",
    "was hot",
    "has letter",
)


def test_checkpoint_export_is_tuned_on_the_held_out_data_of_its_run(run_cli, recipe, tmp_path):
    run = launch.run_training(
        load_config(recipe, ["held_out.share=0.4", "warm_start.epochs=15"]), tmp_path / "run"
    )
    [checkpoint] = run.glob("checkpoints/*.pt")
    output = run_cli("export", checkpoint, "--out", tmp_path / "out", "--min-precision", 0.9)
    assert "held-out precision is 100.0" in output
    assert "a precision of at least 90" in (tmp_path / "out" / "README.md").read_text()
    assert altrans.load(tmp_path / "out").correct(["He is very old."])[0].text == "He is old."


def test_threshold_rises_until_precision_is_reached(trained_export, tmp_path):
    """Only the most confident edits are labeled correct, so a higher precision needs a higher threshold."""
    directory = shutil.copytree(trained_export, tmp_path / "export")
    drafts = [
        f"{subject} {predicate}."
        for subject in ("He", "She", "We", "They", "I")
        for predicate in UNSEEN_PREDICATES
    ]
    results = altrans.load(directory).correct(drafts)
    confidences = [min((edit.confidence for edit in result.edits), default=0) for result in results]
    records = [
        Record(draft, (result.text if confidence > 0.99 else draft,))
        for draft, result, confidence in zip(drafts, results, confidences, strict=True)
    ] * 4
    before = evaluate_checker(altrans.load(directory), records).metrics["precision"]
    tune_threshold_for_precision(directory, records, before + 5)
    manifest, after = (
        Manifest.from_directory(directory),
        evaluate_checker(altrans.load(directory), records).metrics["precision"],
    )
    assert manifest.threshold > 0.5
    assert manifest.held_out["precision"] == after >= before + 5
    with pytest.raises(UnattainablePrecisionError, match=r"out of reach: the best is 0\.0"):
        tune_threshold_for_precision(
            directory, [Record(draft, (draft,)) for draft, _ in SENTENCE_PAIRS] * 5, 50
        )
    with pytest.raises(UnattainablePrecisionError, match="cannot be measured"):
        tune_threshold_for_precision(directory, records[:2], 50)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--min-precision", "0.8"], "comes with none: give --valid"),
        (["--min-precision", "180"], "a fraction such as 0.8"),
        (["--min-precision", "80", "--valid", "starter,kind=uncorrected"], "needs corrected held-out data"),
        (["--valid", "starter"], "serves only --min-precision"),
    ],
)
def test_unusable_precision_options_are_rejected(run_cli, trained_policy, tmp_path, options, cause):
    with pytest.raises(AltransError, match=cause):
        run_cli("export", trained_policy, "--out", tmp_path / "out", *options)
    assert not (tmp_path / "out").exists()
