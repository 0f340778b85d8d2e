import shutil

import numpy as np
import onnx
import pytest
from tiny_models import SENTENCE_PAIRS
from tokenizers import Tokenizer

from altrans.checker.runtime import OnnxNetwork
from altrans.models.manifest import MODEL_FILE, TOKENIZER_FILE, Manifest
from altrans.text.features import Featurizer, collate_windows

pytestmark = pytest.mark.slow

DRAFTS = [draft for draft, _ in SENTENCE_PAIRS]


@pytest.fixture(scope="module")
def create_batch(trained_export):
    featurizer = Featurizer(Tokenizer.from_file(str(trained_export / TOKENIZER_FILE)))
    return lambda texts: collate_windows([featurizer.encode_windows(text)[0] for text in texts])


def load_network(export, min_error_probability=0.0):
    return OnnxNetwork(export, Manifest.from_directory(export), min_error_probability)


def test_padding_does_not_change_the_result(trained_export, create_batch):
    """A difference in the last bit can change how a value is rounded to int8."""
    network = load_network(trained_export)
    texts = [" ".join(DRAFTS[first:] * repeats) for first in range(len(DRAFTS)) for repeats in (1, 2)]
    alone = np.concatenate([network.predict_batch(create_batch([text])).error for text in texts])
    together = network.predict_batch(create_batch([*texts, "zqxjkv " * 90])).error[: len(alone)]
    assert together == pytest.approx(alone, rel=1e-4)


def test_every_dense_layer_is_int8_and_cannot_saturate(trained_export):
    graph = onnx.load(trained_export / MODEL_FILE).graph
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    weights = [constants[node.input[1]] for node in graph.node if node.op_type == "MatMulIntegerToFloat"]
    assert len(weights) == 2 * (6 + 4)  # Each layer has six of its own, and two in each of its adapters.
    for weight in weights:
        assert np.abs(weight).max() > 64
        assert 255 * np.abs(weight[::2].astype(int) + weight[1::2]).max() < 2**15


@pytest.mark.parametrize("texts", [DRAFTS, ["The sun is hot."]], ids=["with errors", "without errors"])
def test_unlikely_errors_skip_the_edit_head_without_other_changes(trained_export, create_batch, texts):
    full, pruned = (
        load_network(trained_export, threshold).predict_batch(create_batch(texts)) for threshold in (0.0, 0.5)
    )
    is_likely = full.error >= 0.5
    assert is_likely.any() == (texts is DRAFTS)
    assert (pruned.error == full.error).all()
    assert (pruned.actions[is_likely] == full.actions[is_likely]).all()
    assert pruned.probabilities[is_likely] == pytest.approx(full.probabilities[is_likely], abs=1e-5)
    assert not pruned.probabilities[~is_likely].any()


@pytest.mark.parametrize(
    "modify_file",
    [lambda model: None, lambda model: model.unlink(), lambda model: model.write_text("")],
    ids=["kept", "removed", "replaced"],
)
def test_batches_keep_their_order_even_if_the_model_file_changes(
    trained_export, create_batch, tmp_path, modify_file
):
    export = shutil.copytree(trained_export, tmp_path / "export")
    network, batches = load_network(export), [create_batch([draft]) for draft in DRAFTS * 2]
    modify_file(export / MODEL_FILE)
    for batch, prediction in zip(batches, network.predict_batches(iter(batches)), strict=True):
        assert prediction.error == pytest.approx(network.predict_batch(batch).error, rel=1e-4)
