"""The paper's ablation on COCO, and the shipped policy on WikiText-2, as Markdown beside the published metrics.

    python benchmarks/ablation.py COCO WIKITEXT [KEY=VALUE]... [--minutes 20] [--out runs/ablation]

Rerunning the command resumes it. docs/paper.md gives the method.
"""

import argparse
import json
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from altrans.api import load
from altrans.cluster.config import TrainConfig, read_settings
from altrans.cluster.runs.results import Results
from altrans.cluster.runs.run_directory import RunDirectory
from altrans.cluster.train.launch import run_training
from altrans.console import create_console
from altrans.data.corpus import read_records
from altrans.data.corruption.generator import ErrorMaker
from altrans.data.sources import Source, parse_source
from altrans.data.test_set import write_test_set
from altrans.errors import AltransError, RunStoppedError
from altrans.evaluation.benchmark import read_benchmark
from altrans.evaluation.errant_scorer import load_annotator
from altrans.evaluation.report import evaluate_systems
from altrans.evaluation.systems import System, select_evenly_spaced
from altrans.files import write_atomically
from altrans.media.pictures import IMAGE_SIZE
from altrans.models.picture_config import PictureConfig
from altrans.models.picture_encoders import load_picture_encoder
from altrans.models.picture_features import PictureFeatures
from altrans.settings import merge_dicts, validate_settings

RawConfig = dict[str, Any]
Metrics = dict[str, Any]

METRICS = ("accuracy", "recall", "f1", "auc")
UNLIMITED_EPOCHS = 10_000
"""So that the time limit ends a phase. The aligner keeps its default epochs, since more would overfit."""


class Stage(NamedTuple):
    """One training run."""

    name: str
    time_fractions: dict[str, float]
    """Each phase's fraction of a row's minutes. Other phases are skipped."""

    overrides: RawConfig


# Every row trains for the same time: an ablated phase's time goes to supervised training.
# Rows that differ only after the warm start reuse it.
ALIGNED = Stage("aligned_start", {"aligner": 0.05, "warm_start": 0.6}, {})
UNALIGNED = Stage("unaligned_start", {"warm_start": 0.65}, {})
TEXT_ONLY = Stage("blind_start", {"warm_start": 0.65}, {"blind": True})
CONVEX_AND_RL = {"convex": 0.1, "rl": 0.25}
LIKELIHOOD = {"convex": {"loss": {"likelihood": 1, "exponential": 0}}}
ROWS = {
    "Whole system": (ALIGNED, Stage("whole", CONVEX_AND_RL, {})),
    "Without the image encoder": (TEXT_ONLY, Stage("no_pictures", CONVEX_AND_RL, TEXT_ONLY.overrides)),
    "Without ALBEF": (UNALIGNED, Stage("no_albef", CONVEX_AND_RL, {})),
    "Without RL": (ALIGNED, Stage("no_rl", {"convex": 0.35}, {})),
    "Without the convex loss": (ALIGNED, Stage("no_convex", CONVEX_AND_RL, LIKELIHOOD)),
}

# Wang 2024, section 4.3. These are all that its text quotes for these rows.
PUBLISHED = {
    "Whole system": ("98.66 / 96.79", "97.91 / 95.01", "203.45"),
    "Without the image encoder": ("–", "–", "311.91"),
    "Without ALBEF": ("–", "–", "–"),
    "Without RL": ("88.81 / 86.41", "94.10 / 88.33", "–"),
    "Without the convex loss": ("87.55 / 84.83", "89.23 / 87.76", "–"),
}
PUBLISHED_ON_WIKITEXT = ("96.96", "94.95", "93.44", "95.45")


def build_stage_config(base: RawConfig, stage: Stage, minutes: float, parent: Path | None) -> TrainConfig:
    phases: RawConfig = {phase: {"epochs": 0} for phase in ("aligner", "warm_start", "convex", "rl")}
    for phase, fraction in stage.time_fractions.items():
        limits = {"minutes": fraction * minutes, "evaluations": 1}
        phases[phase] = limits if phase == "aligner" else limits | {"epochs": UNLIMITED_EPOCHS}
    start = {"from": str(parent), "network": None} if parent else {}
    return validate_settings(TrainConfig, merge_dicts(merge_dicts(base, phases | start), stage.overrides))


def run_stage(config: TrainConfig, run_directory: RunDirectory) -> Metrics:
    stopped = ""
    try:
        run_training(
            config,
            run_directory.path,
            resume=run_directory.config.exists(),
            console=create_console(sys.stderr),
        )
    except RunStoppedError as error:  # A valid result: the best policy so far is kept.
        stopped = f" (RL stopped: {error.reason})"
    best_label = Results.read_json(run_directory.results).best_evaluation.label
    return {"seconds": run_directory.read_metrics()[-1]["seconds"], "kept": best_label + stopped}


def measure_image_encoder(config: PictureConfig) -> tuple[int, int]:
    """The image encoder's parameter count, and its FLOPs for one image."""
    encoder = load_picture_encoder(config)
    # The counter does not see fused attention kernels.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        encoder(torch.zeros(1, 3, IMAGE_SIZE, IMAGE_SIZE))
    return sum(weight.numel() for weight in encoder.parameters()), counter.get_total_flops()


def evaluate_policy(policy: str | Path, test_path: Path, limit: int | None) -> Metrics:
    checker, sentences = load(policy), read_benchmark(Source(path=str(test_path)))
    sentences = [sentences[n] for n in select_evenly_spaced(len(sentences), limit)]
    vision = checker.manifest.vision if any(sentence.image for sentence in sentences) else None
    if vision is None:
        sentences = [replace(sentence, image=None) for sentence in sentences]
    parameters, flops = measure_image_encoder(vision.config) if vision else (0, 0)
    system = System(
        str(policy),
        lambda drafts, images: [result.text for result in checker.correct(drafts, images)],
        checker.predict_error_probabilities,
        checker.parameter_count + parameters,
        lambda draft: checker.count_flops(draft) + flops,
    )
    report = evaluate_systems(sentences, [system])
    return report["systems"][0] | {key: report[key] for key in ("sentences", "never_editing")}


def evaluate_on_wikitext(policy: str, source: Source, test_path: Path, limit: int | None) -> Metrics:
    write_test_set(read_records(source, "valid"), ErrorMaker(), test_path)
    return evaluate_policy(policy, test_path, limit)


def load_or_compute(path: Path, compute: Callable[[], Metrics]) -> Metrics:
    if not path.exists():
        metrics = json.dumps(compute())
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(metrics, "utf-8")
    return json.loads(path.read_text("utf-8"))


def run_ablation(
    base: RawConfig, minutes: float, output_directory: Path, limit: int | None
) -> dict[str, Metrics]:
    rows = {}
    for title, stages in ROWS.items():
        policy, runs = None, []
        for stage in stages:
            run_directory = RunDirectory(output_directory / stage.name)
            train = partial(run_stage, build_stage_config(base, stage, minutes, policy), run_directory)
            runs.append(load_or_compute(output_directory / f"{stage.name}.trained.json", train))
            policy = run_directory.policy
        test_path = RunDirectory(output_directory / ALIGNED.name).test
        metrics = load_or_compute(
            output_directory / f"{stage.name}.tested.json",
            partial(evaluate_policy, run_directory.policy, test_path, limit),
        )
        rows[title] = metrics | {"seconds": sum(run["seconds"] for run in runs), "kept": runs[-1]["kept"]}
    return rows


def format_quality(metrics: Metrics) -> list[str]:
    scores = [*(metrics["detection"][name] for name in METRICS), metrics["errant"]["f_half"]]
    return ["–" if score is None else f"{100 * score:.1f}" for score in scores]


def format_costs(metrics: Metrics) -> list[str]:
    cost = metrics["cost"]
    return [
        f"{cost['parameters'] / 1e6:.1f}",
        f"{cost['flops_per_sentence'] / 1e9:.1f}",
        f"{cost['latency_ms']:.0f}",
    ]


def format_table(header: list[str], rows: list[list[str]]) -> str:
    cells = [header, ["---"] * len(header), *(row + ["–"] * (len(header) - len(row)) for row in rows)]
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def format_report(heading: str, rows: dict[str, Metrics], wikitext: Metrics) -> str:
    scores = ["Accuracy", "Recall", "F1", "AUC", "F0.5"]
    cost_headers = ["Parameters (M)", "FLOPs (G)", "Inference (ms)"]
    full_system = rows["Whole system"]
    parts = [
        f"{heading}; {full_system['sentences']:,} test sentences. "
        "The paper's task is not defined, and may differ from ours.",
        format_table(
            ["", *scores, "Paper, RefCOCO: accuracy / F1", "Paper, VG-Cap: accuracy / F1"],
            [[title, *format_quality(row), *PUBLISHED[title][:2]] for title, row in rows.items()]
            + [["Never editing", *format_quality(full_system["never_editing"])]],
        ),
        format_table(
            ["", *cost_headers, "Training (s)", "Checkpoint kept", "Paper: inference (ms)"],
            [
                [title, *format_costs(row), f"{row['seconds']:.0f}", row["kept"], PUBLISHED[title][2]]
                for title, row in rows.items()
            ],
        ),
        format_table(
            [f"WikiText-2, {wikitext['sentences']:,} sentences", *scores, *cost_headers],
            [
                [f"Policy: {wikitext['name']}", *format_quality(wikitext), *format_costs(wikitext)],
                ["Never editing", *format_quality(wikitext["never_editing"])],
                ["Paper", *PUBLISHED_ON_WIKITEXT],
            ],
        ),
    ]
    return "\n\n".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("coco", help="COCO's directory, of which only the training split is read")
    parser.add_argument("wikitext", help="WikiText-2's directory, of which only the validation split is read")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="overrides of the paper's recipe")
    parser.add_argument("--minutes", type=float, default=20, help="training time for each row")
    parser.add_argument("--limit", type=int, default=2000, help="the maximum number of test sentences")
    parser.add_argument("--policy", default="shipped", help="the policy to score on WikiText-2")
    parser.add_argument("--out", type=Path, default=Path("runs/ablation"))
    options = parser.parse_intermixed_args()
    output_directory = options.out.resolve()

    overrides = [f"pictures.encoder={PictureConfig().encoder}", *options.overrides]
    base = read_settings("paper", overrides) | {"data": [options.coco]}
    full_system = build_stage_config(base, ALIGNED, options.minutes, None)
    assert full_system.network
    assert full_system.image_encoder
    load_annotator()  # Check all inputs before the training starts.
    wikitext = parse_source(options.wikitext)
    read_records(wikitext, "valid")
    # Encoding the images here keeps that out of the first row's training time.
    features = PictureFeatures(full_system.image_encoder)
    paths = list({record.picture: None for record in read_records(full_system.data[0]) if record.picture})
    for batch in batched(paths, 1024):
        features(batch)
    arguments = {key: value for key, value in vars(options).items() if key != "out"}
    if load_or_compute(output_directory / "settings.json", lambda: arguments) != arguments:
        raise AltransError(f"{output_directory} holds an ablation with other settings; use another --out")

    rows = run_ablation(base, options.minutes, output_directory, options.limit)
    shipped = load_or_compute(
        output_directory / "wikitext.json",
        partial(
            evaluate_on_wikitext, options.policy, wikitext, output_directory / "wikitext.jsonl", options.limit
        ),
    )
    encoders = f"{full_system.network.encoder} and {full_system.image_encoder.encoder}"
    heading = f"COCO, {options.minutes:g} minutes a row, {encoders}"
    print(format_report(heading, rows, shipped))


if __name__ == "__main__":
    try:
        main()
    except AltransError as error:
        sys.exit(f"ablation: error: {error}")
