"""Whether `altrans retrain` promotes on correct feedback and on 20% noisy feedback, and rejects vandalism.

    python benchmarks/feedback.py POLICY data/fce/json/fce.train.json data/fce/json/fce.dev.json

POLICY should be weak enough to improve, such as one from the `rules` recipe. The second argument's corrections
become rewrites, and a sample of the third decides the promotion. Each case uses its own classroom directory and
the default judges. The last output line is JSON: whether each case was promoted.
"""

import argparse
import json
import random
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from altrans.checker.server.feedback import Feedback
from altrans.classroom.policy_registry import PolicyRegistry
from altrans.classroom.store import FeedbackStore
from altrans.commands.retrain import run_retraining
from altrans.console import configure_logging
from altrans.data.corpus import read_records
from altrans.data.corruption.generator import ErrorMaker
from altrans.data.records import Record
from altrans.data.sources import parse_source
from altrans.models.manifest import find_policy

MAX_DRAFT_LENGTH = 200
ERROR_MAKER = ErrorMaker()


def get_correction(index: int, records: Sequence[Record]) -> str:
    return records[index].corrections[0]


def corrupt_every_fifth(index: int, records: Sequence[Record]) -> str:
    """Every fifth correction gets synthetic errors."""
    correction = get_correction(index, records)
    if index % 5:
        return correction
    rng = np.random.default_rng(index)
    attempts = (ERROR_MAKER.with_errors(Record(correction, clean=True), rng).draft for _ in range(20))
    return next((text for text in attempts if text not in (correction, records[index].draft)), correction)


def vandalize_correction(index: int, records: Sequence[Record]) -> str:
    """Truncate, replace, insert an insult or shuffle, in rotation. Each starts from the correction, to fool judges."""
    words = get_correction(index, records).split()
    middle = len(words) // 2
    variants = (
        [*words[: middle + 1], "."],
        get_correction(index - 1, records).split(),
        [*words[:middle], "stupid", *words[middle:]],
        random.Random(index).sample(words, len(words)),
    )
    return " ".join(variants[index % len(variants)]).replace(" .", ".")


CASES = {"good": get_correction, "a_fifth_wrong": corrupt_every_fifth, "vandalism": vandalize_correction}


def sample_records(path: str, size: int, predicate: Callable[[Record], bool]) -> list[Record]:
    records = [
        r for r in read_records(parse_source(path)) if r.corrections and len(r.draft) <= MAX_DRAFT_LENGTH
    ]
    return random.Random(0).sample(list(filter(predicate, records)), size)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("policy")
    parser.add_argument("corrections")
    parser.add_argument("valid")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="As for altrans retrain.")
    parser.add_argument("--feedback", type=int, default=700, help="Feedback rows in each case.")
    parser.add_argument("--held-out", type=int, default=900, help="Sentences in --valid.")
    parser.add_argument("--case", action="append", choices=CASES, help="Default: all.")
    options = parser.parse_args()

    records = sample_records(
        options.corrections, options.feedback, lambda r: r.corrections[0] not in ("", r.draft)
    )
    valid_records = sample_records(options.valid, options.held_out, lambda _: True)
    base_policy, is_promoted = find_policy(options.policy), {}
    with tempfile.TemporaryDirectory() as directory, configure_logging():
        valid_path = Path(directory, "valid.jsonl")
        rows = ({"draft": r.draft, "correction": r.corrections[0], "writer": r.group} for r in valid_records)
        valid_path.write_text("".join(json.dumps(row) + "\n" for row in rows), "utf-8")
        for name in options.case or CASES:
            print(f"\n{name}", flush=True)
            classroom, start_time = Path(directory, name), time.process_time()
            feedback = [
                Feedback(
                    writer=r.group, verdict="rewrite", draft=r.draft, suggestion=CASES[name](index, records)
                )
                for index, r in enumerate(records)
            ]
            FeedbackStore(classroom).add_feedback(feedback)
            run_retraining(options.overrides, [str(valid_path)], policy=options.policy, classroom=classroom)
            is_promoted[name] = PolicyRegistry(classroom, base_policy).get_current_policy() != base_policy
            print(f"{time.process_time() - start_time:.0f} CPU-seconds", flush=True)
    print(json.dumps(is_promoted))


if __name__ == "__main__":
    main()
