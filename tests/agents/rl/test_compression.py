import pickle

import pytest
import torch

from altrans.agents.rl.compression import Quantizer

SIZES = [64_000, 1, 100, 5000]


def create_vector():
    """Four parameters: one with outliers, a scalar, a tiny one, and one that is all zero."""
    parameters = list(torch.randn(sum(SIZES), generator=torch.Generator().manual_seed(0)).split(SIZES))
    parameters[0][::300] *= 50
    parameters[2] *= 1e-9
    parameters[3] *= 0
    return parameters, torch.cat(parameters)


def round_trip(quantizer, flat):
    return quantizer.add_vector(torch.zeros_like(flat), quantizer.quantize_vector(flat))


@pytest.mark.parametrize(("bits", "max_squared_error"), [(2, 0.2), (4, 0.02), (8, 2e-4)])
def test_error_is_relative_to_each_parameter_and_size_is_near_the_bit_width(bits, max_squared_error):
    parameters, flat = create_vector()
    quantizer = Quantizer(parameters, bits)
    for actual, expected in zip(round_trip(quantizer, flat).split(SIZES), parameters, strict=True):
        assert (actual - expected).square().sum() <= max_squared_error * expected.square().sum()
    assert len(pickle.dumps(quantizer.quantize_vector(flat).blocks)) < (bits + 0.4) * SIZES[0] / 8


def test_estimate_is_unbiased():
    parameters, flat = create_vector()
    quantizer = Quantizer(parameters, 2)
    mean = torch.stack([round_trip(quantizer, flat) for _ in range(100)]).mean(0)
    assert (mean - flat).square().sum() < 0.002 * flat.square().sum()


@pytest.mark.parametrize("value", [torch.inf, torch.nan])
def test_non_finite_vector_stays_non_finite(value):
    parameters, flat = create_vector()
    flat[7] = value
    assert not round_trip(Quantizer(parameters, 2), flat).isfinite().all()
