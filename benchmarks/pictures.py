"""Correction of corrupted captions by the exported checker: with the true image, no image, and a shuffled image.

These are test metrics: tune nothing on them.
"""

import argparse
import json
import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import altrans
from altrans.checker.checker import Checker, CorrectionResult
from altrans.data.corpus import read_records
from altrans.data.corruption.captions import CaptionCorrupter
from altrans.data.corruption.generator import ErrorMaker
from altrans.data.corruption.operations import apply_corruptions
from altrans.data.records import Record
from altrans.data.sources import Source
from altrans.evaluation.scores import compute_f_half
from altrans.evaluation.validation_metrics import count_edit_matches
from altrans.text.alignment import align_edits, split_word_texts
from altrans.text.edits import TextEdit
from altrans.text.tokenization import split_words

GROUPS = {
    "objects_and_places": ("object", "place"),
    "colours": ("colour",),
    "people": ("person",),
    "counts": ("count",),
}
CONDITIONS = ("picture", "no_picture", "shuffled")


class Case(NamedTuple):
    group: str
    draft: str
    reference: str
    image: Path


def sample_captions(data: str, max_images: int, captions_per_image: int) -> list[Record]:
    by_image: dict[Path | None, list[Record]] = {}
    for record in read_records(Source(path=data), "valid"):
        by_image.setdefault(record.picture, []).append(record)
    rng = random.Random(0)
    selected = rng.sample(list(by_image.values()), min(max_images, len(by_image)))
    return [r for captions in selected for r in rng.sample(captions, min(captions_per_image, len(captions)))]


def generate_cases(records: Sequence[Record], corrupter: CaptionCorrupter) -> Iterator[Case]:
    rng, numpy_rng, error_maker = random.Random(0), np.random.default_rng(0), ErrorMaker()
    for record in records:
        assert record.picture
        yield Case("true", record.draft, record.draft, record.picture)
        yield Case("grammar", error_maker.with_errors(record, numpy_rng).draft, record.draft, record.picture)
        for group, kinds in GROUPS.items():
            if sampled := corrupter.sample_corruption(record, rng, kinds):
                yield Case(
                    group, apply_corruptions(record.draft, [sampled.corruption]), record.draft, record.picture
                )


def read_sugarcrepe_cases(directory: Path, image_directory: Path) -> Iterator[Case]:
    """SugarCrepe's single-word object replacements, which are independent of altrans's word lists and generator."""
    for row in json.loads((directory / "replace_obj.json").read_text()).values():
        corrupted, reference = (
            row[key].strip().rstrip(".").capitalize() + "." for key in ("negative_caption", "caption")
        )
        if [(len(old), len(new)) for _, old, _, new in find_changes(corrupted, reference)] == [(1, 1)]:
            yield Case("objects_and_places", corrupted, reference, image_directory / row["filename"])
            yield Case("true", reference, reference, image_directory / row["filename"])


def find_changes(draft: str, reference: str) -> list[tuple[int, tuple[str, ...], int, tuple[str, ...]]]:
    """The word-level changes, ignoring case and "a" for "an"."""
    draft, reference = (
        " ".join("a" if w.lower() == "an" else w.lower() for w in split_word_texts(t))
        for t in (draft, reference)
    )
    return list(align_edits(draft, reference))


def score_case(case: Case, edits: Sequence[TextEdit]) -> tuple[bool, bool]:
    """Whether an edit overlaps the corrupted word, and whether it writes the reference word."""
    [(index, _, _, (reference_word,))] = find_changes(case.draft, case.reference)
    word = split_words(case.draft)[index]
    overlapping = [edit for edit in edits if edit.start < word.end and word.start < edit.end]
    return bool(overlapping), any(
        reference_word in split_word_texts(edit.replacement.lower()) for edit in overlapping
    )


def compute_metrics(group: str, outcomes: Sequence[tuple[Case, CorrectionResult]]) -> dict[str, float]:
    if group == "true":
        fractions = {
            "picture_edits": np.mean([any(e.kind == "picture" for e in r.edits) for _, r in outcomes])
        }
    elif group == "grammar":
        counts = [
            count_edit_matches(Record(case.draft, (case.reference,)), result.text)
            for case, result in outcomes
        ]
        fractions = {"f_half": compute_f_half(*np.sum(counts, 0))}
    else:
        flagged, restored = np.mean([score_case(case, r.edits) for case, r in outcomes], 0)
        fractions = {"flagged": flagged, "restored": restored}
    return {name: round(100 * float(fraction), 1) for name, fraction in fractions.items()}


def evaluate_cases(checker: Checker, cases: Sequence[Case]) -> dict[str, object]:
    order = sorted({case.image for case in cases})
    random.Random(0).shuffle(order)
    shuffled = dict(zip(order, order[1:] + order[:1], strict=True))
    images = [*(c.image for c in cases), *[None] * len(cases), *(shuffled[c.image] for c in cases)]
    # In one call, so that each image is encoded once.
    results = checker.correct([case.draft for case in cases] * len(CONDITIONS), images)
    report: dict[str, object] = {"photographs": len(order)}
    for group in dict.fromkeys(case.group for case in cases):
        indices = [n for n, case in enumerate(cases) if case.group == group]
        report[group] = {"captions": len(indices)} | {
            condition: compute_metrics(
                group, [(cases[n], results[condition_index * len(cases) + n]) for n in indices]
            )
            for condition_index, condition in enumerate(CONDITIONS)
        }
    return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", nargs="*", help="directories of captioned photographs, each with a train and a dev split"
    )
    parser.add_argument("--sugarcrepe", nargs=2, type=Path, metavar=("DIRECTORY", "VAL2017"))
    parser.add_argument("--policy", help="the default is the shipped policy")
    parser.add_argument("--pictures", type=int, default=300, help="the maximum from each directory")
    parser.add_argument("--captions", type=int, default=2, help="for each photograph")
    options = parser.parse_args()
    checker, report = altrans.load(options.policy), {}
    for data in options.data:
        corrupter = CaptionCorrupter(record.draft for record in read_records(Source(path=data)))
        cases = generate_cases(sample_captions(data, options.pictures, options.captions), corrupter)
        report[Path(data).name] = evaluate_cases(checker, list(cases))
    if options.sugarcrepe:
        report["sugarcrepe"] = evaluate_cases(checker, list(read_sugarcrepe_cases(*options.sugarcrepe)))
    print(json.dumps(report))


if __name__ == "__main__":
    main()
