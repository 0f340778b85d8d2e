"""Quantizes an encoder's dense layers to int8.

Activations get a scale for each row. One scale for the whole batch, as in ONNX Runtime's own dynamic
quantization, would make a sentence's result depend on the rest of its batch.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import onnx_ir as ir
import onnxruntime

from altrans.agents.export.graph_builder import GraphBuilder, get_constant, get_producer

_RUNTIME_DOMAIN = "com.microsoft"
_SIGNED_ZERO_POINT = 128
_GELU_MIN, _GELU_ZERO_POINT = -0.17, 12
"""GELU's lower bound, and a zero point that leaves nearly all of the uint8 range to positive outputs."""

_EPSILON = 1e-12


class _DenseLayer(NamedTuple):
    source: ir.Value  # [rows, inputs]
    weight: np.ndarray  # [inputs, outputs]
    bias: np.ndarray  # [outputs]


def quantize_encoder(model: ir.Model, matmuls: list[ir.Node], example: Mapping[str, np.ndarray]) -> None:
    """`matmuls` multiply rows by a weight matrix. `example` is the calibration batch."""
    by_source: dict[ir.Value, dict[ir.Value, _DenseLayer]] = defaultdict(dict)
    for output, layer in _find_dense_layers(matmuls).items():
        by_source[layer.source][output] = layer
    activations = _record_activations(model, list(by_source), example)
    model.opset_imports[_RUNTIME_DOMAIN] = 1
    replacements: dict[ir.Value, ir.Value] = {}
    for (source, layers), rows in zip(by_source.items(), activations, strict=True):
        replacements |= _quantize_layers(model.graph, source, layers, rows)
    for old, new in replacements.items():
        old.replace_all_uses_with(new)
    _convert_embeddings_to_fp16(model.graph)


def _find_dense_layers(matmuls: list[ir.Node]) -> dict[ir.Value, _DenseLayer]:
    """Keyed by output. A layer that directly follows another, as an adapter does, is composed with it."""
    layers: dict[ir.Value, _DenseLayer] = {}
    for matmul in matmuls:
        source, weight, [output] = matmul.inputs[0], get_constant(matmul.inputs[1]), matmul.outputs
        assert source is not None
        assert weight is not None
        bias = np.zeros(weight.shape[1], np.float32)
        adds = [node for node in output.consumers() if node.op_type == "Add"]
        if adds and (added := get_constant(adds[0].inputs[1])) is not None:
            bias, [output] = added, adds[0].outputs
        if previous := layers.get(source):
            source, weight, bias = previous.source, previous.weight @ weight, previous.bias @ weight + bias
        layers[output] = _DenseLayer(source, weight, bias)
    return layers


def _record_activations(
    model: ir.Model, values: list[ir.Value], example: Mapping[str, np.ndarray]
) -> list[np.ndarray]:
    graph, output_count = model.graph, len(model.graph.outputs)
    graph.outputs.extend(values)
    graph.sort()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(ir.to_proto(model).SerializeToString(), options)
    for _ in values:
        graph.outputs.pop()
    feed = {graph_input.name: example[graph_input.name] for graph_input in session.get_inputs()}
    return session.run(None, feed)[output_count:]


def _quantize_layers(
    graph: ir.Graph, source: ir.Value, layers: Mapping[ir.Value, _DenseLayer], samples: np.ndarray
) -> dict[ir.Value, ir.Value]:
    """The replacement for each output of the layers that read `source`. `samples` holds example rows of it."""
    ops, mean = GraphBuilder(graph), samples.mean(0)
    if get_producer(source, "Gelu"):
        zero_point, center, smoothing = _GELU_ZERO_POINT, np.zeros_like(mean), np.ones_like(mean)
        lower_bound = np.float32(-_GELU_MIN * (255 - zero_point) / zero_point)
        max_value = ops.Max(ops.ReduceMax(source, [1]), lower_bound)
    else:
        zero_point, center = _SIGNED_ZERO_POINT, mean
        smoothing = _compute_smoothing(samples, [layer.weight for layer in layers.values()])
        source = ops.Mul(ops.Sub(source, center), 1 / smoothing)
        max_value = ops.Max(ops.ReduceMax(ops.Abs(source), [1]), np.float32(_EPSILON))
    scale = ops.Div(max_value, np.float32(255 - zero_point))  # [rows, 1]
    scales = ops.Reshape(scale, [-1])
    rows = ops.QuantizeLinear(source, scales, ops.Expand(np.uint8(zero_point), ops.Shape(scales)), axis=0)
    outputs = {}
    for output, layer in layers.items():
        weight, column_scales = _quantize_columns(layer.weight * smoothing[:, None])
        result = GraphBuilder(graph, _RUNTIME_DOMAIN).MatMulIntegerToFloat(
            rows, weight, np.float32(1), column_scales, np.uint8(zero_point)
        )
        # The bias corrects for the centering, and for the weights' rounding error on the mean row.
        bias = layer.bias + mean @ layer.weight - ((mean - center) / smoothing) @ weight * column_scales
        outputs[output] = ops.Add(ops.Mul(result, scale), bias)
    return outputs


def _compute_smoothing(samples: np.ndarray, weights: list[np.ndarray]) -> np.ndarray:
    """The factor that divides each input channel and multiplies its weights, as in SmoothQuant.

    A few channels are far larger than the rest, and would otherwise take most of a row's range.
    """
    stds = samples.std(0)
    stds = stds.clip(min=np.median(stds) / 2 + _EPSILON)  # A channel may be small only in the samples.
    columns = np.concatenate(weights, 1)
    relative = columns**2 / ((columns**2).mean(0) + _EPSILON)
    return np.sqrt(stds / np.sqrt(relative.mean(1) + _EPSILON))


def _quantize_columns(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The matrix in int8, and each column's scale.

    A CPU without VNNI adds the products of two adjacent rows in 16 bits. So that this cannot saturate,
    their sum stays within int8 too.
    """
    pairs = np.add.reduceat(weight, np.arange(0, len(weight), 2))
    column_scales = np.maximum(np.abs(weight).max(0), np.abs(pairs).max(0)).clip(min=_EPSILON) / 127
    return np.rint(weight / column_scales).astype(np.int8), column_scales


def _convert_embeddings_to_fp16(graph: ir.Graph) -> None:
    """The token embeddings are the largest matrix and are only gathered. In fp16 they load in half the time."""
    lookups = [(node, table) for node in graph if node.op_type == "Gather" for table in node.inputs[:1]]
    embeddings = max((table for _, table in lookups if table is not None), key=_count_elements)
    ops = GraphBuilder(graph)
    fp16_embeddings = ops.add_constant(np.asarray(get_constant(embeddings), np.float16))
    for node, table in lookups:
        if table is embeddings:
            rows = ops.Cast(ops.Gather(fp16_embeddings, node.inputs[1]), to=ir.DataType.FLOAT)
            node.outputs[0].replace_all_uses_with(rows)


def _count_elements(table: ir.Value) -> int:
    return np.size(np.asarray(get_constant(table)))
