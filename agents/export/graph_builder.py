"""Helpers that add nodes to an ONNX graph and inspect its values."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes.common import NameFixPass, RemoveUnusedNodesPass


class GraphBuilder:
    """`ops.Gather(table, rows, axis=0)` adds that node and returns its output. Raw inputs become constants."""

    def __init__(self, graph: ir.Graph, domain: str = "") -> None:
        self._graph, self._domain = graph, domain

    def __getattr__(self, op_type: str) -> Callable[..., ir.Value]:
        def add_node(*inputs: Any, **attributes: Any) -> ir.Value:
            values = [v if v is None or isinstance(v, ir.Value) else self.add_constant(v) for v in inputs]
            node = ir.node(op_type, values, attributes, domain=self._domain)
            self._graph.append(node)
            return node.outputs[0]

        return add_node

    def add_constant(self, content: Any) -> ir.Value:
        tensor = ir.tensor(np.array(content), name=f"constant_{len(self._graph.initializers)}")
        value = ir.val(tensor.name or "", tensor.dtype, np.shape(content), const_value=tensor)
        self._graph.register_initializer(value)
        return value


def get_constant(value: ir.Value | None) -> np.ndarray | None:
    """The array of a constant `value`, or None if it is computed."""
    return None if value is None or value.const_value is None else value.const_value.numpy()


def get_producer(value: ir.Value | None, op_type: str) -> ir.Node | None:
    node = None if value is None else value.producer()
    return node if node is not None and node.op_type == op_type else None


def finalize_model(model: ir.Model) -> onnx.ModelProto:
    """Sort the nodes topologically and remove unused ones."""
    model.graph.sort()
    RemoveUnusedNodesPass()(model)
    NameFixPass()(model)
    return ir.to_proto(model)
