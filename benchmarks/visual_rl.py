"""An ablation of the visual reward: the same RL run from the shipped policy, with its weight at 1 and at 0.

    python benchmarks/visual_rl.py data/coco --out runs/visual

The judges never see the reference captions, as with uncorrected essays. Each run's last weights are scored on the
dev split, so tune nothing on these results.
"""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pictures import Case, generate_cases, sample_captions, score_case
from scipy.stats import bootstrap

from altrans.agents.policy import Policy
from altrans.cluster.config import load_config
from altrans.cluster.runs.export_sources import load_checkpoint_policy
from altrans.cluster.runs.run_directory import RunDirectory
from altrans.cluster.train.launch import run_training
from altrans.console import create_console
from altrans.data.corpus import read_records
from altrans.data.corruption.captions import CaptionCorrupter
from altrans.data.sources import Source
from altrans.models.manifest import SHIPPED_POLICY_DIRECTORY
from altrans.models.vision.source import ImageSource

SETTINGS = [
    *("aligner.epochs=0", "warm_start.epochs=0", "actions.max_new=0", "held_out.max_sentences=100"),
    *("rl.epochs=0.25", "rl.max_steps=1", "rl.evaluations=1", "rl.episodes_per_update=8"),
    "rewards.grammar.judges.reference.weight=0",
]


def train_policy(data: str, overrides: Sequence[str], run: RunDirectory) -> Policy:
    config = load_config(None, [*SETTINGS, *overrides], {"data": [data]})
    run_training(config, run.path, resume=run.config.exists(), console=create_console(sys.stderr))
    return load_checkpoint_policy(max(run.checkpoints.iterdir()))


def evaluate_cases(policy: Policy, cases: Sequence[Case], image_source: ImageSource) -> np.ndarray:
    """Whether each corrupted word is restored, and whether each correct caption is edited."""
    features = list(image_source([case.image for case in cases]))
    drafts, manifest = [case.draft for case in cases], policy.manifest
    revised = policy.create_decoder().correct_texts(drafts, features, threshold=manifest.threshold, passes=1)
    return np.array(
        [
            bool(result.edits) if case.group == "true" else score_case(case, result.edits)[1]
            for case, result in zip(cases, revised, strict=True)
        ]
    )


def compare_policies(outcomes: dict[str, np.ndarray], mask: np.ndarray) -> dict[str, object]:
    percent = {name: 100.0 * values[mask] for name, values in outcomes.items()}
    gain = bootstrap([percent["weight_1"] - percent["weight_0"]], np.mean, method="percentile", rng=0)
    return {
        "captions": int(mask.sum()),
        **{name: round(values.mean(), 1) for name, values in percent.items()},
        "interval": [round(bound, 1) for bound in gain.confidence_interval],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", help="a directory of captioned images, with a train and a dev split")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="settings for both runs")
    parser.add_argument("--pictures", type=int, default=250, help="the maximum to score")
    parser.add_argument("--out", type=Path, default=Path("runs/visual"))
    options = parser.parse_intermixed_args()

    policies = {"start": Policy.from_directory(SHIPPED_POLICY_DIRECTORY)}
    for weight in (1, 0):
        overrides = [*options.overrides, f"rewards.visual.weight={weight}"]
        policies[f"weight_{weight}"] = train_policy(
            options.data, overrides, RunDirectory(options.out / str(weight))
        )
    corrupter = CaptionCorrupter(record.draft for record in read_records(Source(path=options.data)))
    generated = generate_cases(sample_captions(options.data, options.pictures, 2), corrupter)
    cases = [case for case in generated if case.group != "grammar"]
    image_source = policies["start"].create_image_source()
    assert image_source
    outcomes = {name: evaluate_cases(policy, cases, image_source) for name, policy in policies.items()}
    is_correct = np.array([case.group == "true" for case in cases])
    masks = {"restored": ~is_correct, "true_captions_edited": is_correct}
    print(json.dumps({name: compare_policies(outcomes, mask) for name, mask in masks.items()}))


if __name__ == "__main__":
    main()
