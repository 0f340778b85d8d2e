"""Writing a test set with fixed synthetic errors, so that every policy is scored on the same input."""

import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from altrans.data.corruption.generator import ErrorMaker
from altrans.data.records import Record
from altrans.files import write_atomically


def write_test_set(records: Iterable[Record], error_maker: ErrorMaker, path: Path) -> None:
    """Write JSON Lines for `altrans evaluate`. The errors do not depend on the run's seed."""
    rng = np.random.default_rng(0)
    with write_atomically(path) as temporary_path, temporary_path.open("w", encoding="utf-8") as file:
        for record in (error_maker.with_errors(record, rng) for record in records):
            image_path = record.picture and str(record.picture.absolute())
            row = {"draft": record.draft, "correction": record.corrections, "picture": image_path}
            file.write(json.dumps(row) + "\n")
