"""The report's linear models, fitted by `benchmarks/classroom.py --fit`."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from altrans.versioned import read_versioned_json

FORMAT_VERSION = 2
COEFFICIENTS_DIRECTORY = Path(__file__).with_name("fitted")


@cache
def load_coefficients(name: str) -> dict[str, Any]:
    return read_versioned_json(COEFFICIENTS_DIRECTORY / f"{name}.json", [FORMAT_VERSION])


def compute_logit(weights: Mapping[str, Any], features: Mapping[str, Any]) -> float:
    """Each feature is a scalar or a vector. Features missing from `weights` are ignored."""
    return float(sum(np.dot(weights[name], value) for name, value in features.items() if name in weights))


def sigmoid(logit: float) -> float:
    return float(0.5 + np.tanh(logit / 2) / 2)
