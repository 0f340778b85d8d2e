"""Sequence packing: the encoder runs on a batch's concatenated tokens, and only attention sees padding."""

from functools import cache
from typing import cast

import numpy as np
import onnx_ir as ir

from altrans.agents.export.graph_builder import GraphBuilder, get_constant, get_producer

_ROW_WISE = {"Add", "Div", "Erf", "Gelu", "LayerNormalization", "MatMul", "Mul", "Pow", "Relu", "Tanh"}
_HEADS_FIRST, _KEYS_LAST = [0, 2, 1, 3], [0, 2, 3, 1]
_VECTOR_WIDTH = 16
"""Attention is padded to a multiple of this SIMD width, so that its sums round identically in any batch."""


def pack_sequences(graph: ir.Graph) -> list[ir.Node]:
    """Returns the encoder's MatMul nodes with a weight matrix, whose inputs are now [packed tokens, width]."""
    nodes = list(graph)
    layout = _PackedLayout(graph)
    matmuls = []
    for node in nodes:
        computed = [value for value in node.inputs if value is not None and get_constant(value) is None]
        [output, *_] = node.outputs
        if node.op_type in _ROW_WISE and all(map(layout.is_per_token, [output, *computed])):
            inputs = [layout.pack_value(value) if value in computed else value for value in node.inputs]
            packed_node = ir.Node("", node.op_type, inputs, node.attributes.values())
            graph.append(packed_node)
            layout.replace_value(output, packed_node.outputs[0])
            matmuls += [packed_node] * (node.op_type == "MatMul")
        elif node.op_type == "Transpose":
            _split_heads(node, layout)
        elif node.op_type == "Reshape":
            _merge_heads(node, layout)
    return matmuls


class _PackedLayout:
    """Moves values between [windows, tokens, width] and [packed tokens, width]."""

    def __init__(self, graph: ir.Graph) -> None:
        self.ops = ops = GraphBuilder(graph)
        inputs = {value.name: value for value in graph.inputs}
        token_ids, mask = inputs["pieces"], inputs["piece_mask"]
        self._token_shapes = [tuple(value.shape or ()) for value in (token_ids, mask)]
        input_uses = {value: list(value.uses()) for value in (token_ids, mask)}
        pad_length = ops.Mod(ops.Neg(ops.Shape(mask, start=1)), [_VECTOR_WIDTH])
        padded = {value: ops.Pad(value, ops.Concat([0, 0, 0], pad_length, axis=0)) for value in input_uses}
        for value, uses in input_uses.items():
            for node, index in uses:
                node.replace_input_with(index, padded[value])
        self._shape, flat = ops.Shape(padded[mask]), ops.Reshape(padded[mask], [-1])
        self._token_indices = ops.Reshape(ops.NonZero(flat), [-1])  # [packed tokens]
        self._rows = ops.Reshape(ops.Sub(ops.CumSum(flat, 0), 1), self._shape)  # [windows, tokens]
        self._packed: dict[ir.Value, ir.Value] = {}
        self.get_split_indices = cache(self._build_split_indices)
        self.get_merge_indices = cache(self._build_merge_indices)

    def is_per_token(self, value: ir.Value | None) -> bool:
        if value is None or value.shape is None or len(value.shape) != 3:
            return False
        return all(value.shape[axis] in [shape[axis] for shape in self._token_shapes] for axis in (0, 1))

    def pack_value(self, value: ir.Value) -> ir.Value:
        if value not in self._packed:
            self._packed[value] = self.ops.Gather(self.ops.Flatten(value, axis=2), self._token_indices)
        return self._packed[value]

    def replace_value(self, value: ir.Value, packed: ir.Value) -> None:
        """Nodes that cannot use packed rows get them padded again, by repeating each window's last token."""
        padded = self.ops.Gather(packed, self._rows)
        padded.shape, padded.type = value.shape, value.type
        self._packed[padded] = packed
        value.replace_all_uses_with(padded)

    def _build_split_indices(self, heads: int) -> ir.Value:  # [windows, heads, tokens]
        first = self.ops.Unsqueeze(self.ops.Mul(self._rows, heads), [1])
        return self.ops.Add(first, np.arange(heads)[:, None])

    def _build_merge_indices(self, heads: int) -> ir.Value:  # [packed tokens, heads]
        ops, indices = self.ops, self.get_split_indices(heads)
        order = ops.Reshape(ops.Range(0, ops.Size(indices), 1), ops.Shape(indices))
        return ops.Gather(ops.Reshape(ops.Transpose(order, perm=[0, 2, 1]), [-1, heads]), self._token_indices)


def _split_heads(transpose: ir.Node, layout: _PackedLayout) -> None:
    """One gather both pads a projection and puts its heads first."""
    reshape = get_producer(transpose.inputs[0], "Reshape")
    order = list(transpose.attributes.get_ints("perm", []))
    if reshape is None or order not in (_HEADS_FIRST, _KEYS_LAST):
        return
    projection, ops = reshape.inputs[0], layout.ops
    if projection is None or not layout.is_per_token(projection):
        return
    head_size = _get_last_dimension(reshape.outputs[0])
    rows = ops.Reshape(layout.pack_value(projection), [-1, head_size])
    heads = ops.Gather(rows, layout.get_split_indices(_get_last_dimension(projection) // head_size))
    transpose.outputs[0].replace_all_uses_with(
        ops.Transpose(heads, perm=[0, 1, 3, 2]) if order == _KEYS_LAST else heads
    )


def _merge_heads(reshape: ir.Node, layout: _PackedLayout) -> None:
    transpose, [merged], ops = get_producer(reshape.inputs[0], "Transpose"), reshape.outputs, layout.ops
    if transpose is None or list(transpose.attributes.get_ints("perm", [])) != _HEADS_FIRST:
        return
    if layout.is_per_token(merged):
        head_size, width = _get_last_dimension(transpose.outputs[0]), _get_last_dimension(merged)
        rows = ops.Reshape(transpose.inputs[0], [-1, head_size])
        rows = ops.Gather(rows, layout.get_merge_indices(width // head_size))
        layout.replace_value(merged, ops.Reshape(rows, [-1, width]))


def _get_last_dimension(value: ir.Value) -> int:
    assert value.shape is not None
    return cast(int, value.shape[-1])
