"""BERT's forward pass in int8, as a graph for ONNX Runtime.

The graph is built from a model's own `model.safetensors`. So any BERT runs without PyTorch, whether or
not its publisher has exported it.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

Array = NDArray[Any]
_FUSED = "com.microsoft"
# Weights get seven bits, because with eight the products overflow on processors that lack VNNI.
_LARGEST_WEIGHT = 63


class _Graph:
    def __init__(self, config: Mapping[str, Any], weights: Mapping[str, Array]) -> None:
        self.config, self.weights = config, weights
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add(self, operator: str, *inputs: str | Array, **attributes: Any) -> str:
        """Returns the name of the result."""
        output = f"result {len(self.nodes)}"
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self.nodes.append(onnx.helper.make_node(operator, names, [output], **attributes))
        return output

    def linear(self, states: str, layer: str) -> str:
        matrix, bias = self.weights[f"{layer}.weight"].T, self.weights[f"{layer}.bias"]
        scale = np.maximum(np.abs(matrix).max(axis=0), 1e-9) / _LARGEST_WEIGHT
        rounded = np.rint(matrix / scale).astype(np.int8)
        return self.add("DynamicQuantizeMatMul", states, rounded, scale, "", bias, domain=_FUSED)

    def normalized(self, states: str, skipped: str, block: str) -> str:
        gain, bias = (self.weights[f"{block}.LayerNorm.{each}"] for each in ("weight", "bias"))
        total = self.add("Add", states, skipped)
        return self.add("LayerNormalization", total, gain, bias, epsilon=self.config["layer_norm_eps"])

    def layer(self, states: str, number: int, *, first_token_only: bool) -> str:
        layer = f"encoder.layer.{number}"
        own = self.add("Gather", states, np.array([0]), axis=1) if first_token_only else states
        attended = self.add(
            "MultiHeadAttention",
            self.linear(own, f"{layer}.attention.self.query"),
            self.linear(states, f"{layer}.attention.self.key"),
            self.linear(states, f"{layer}.attention.self.value"),
            "",
            "mask",
            domain=_FUSED,
            num_heads=self.config["num_attention_heads"],
        )
        block = f"{layer}.attention.output"
        own = self.normalized(self.linear(attended, f"{block}.dense"), own, block)
        wide = self.add("Gelu", self.linear(own, f"{layer}.intermediate.dense"), domain=_FUSED)
        return self.normalized(self.linear(wide, f"{layer}.output.dense"), own, f"{layer}.output")

    def _constant(self, values: Array) -> str:
        self.constants.append(onnx.numpy_helper.from_array(values, f"constant {len(self.constants)}"))
        return str(self.constants[-1].name)


def graph(config: Mapping[str, Any], weights: Mapping[str, Array], *, first_token_only: bool) -> bytes:
    """The serialized model. It takes the `words`' vectors, those of their `places`, and a `mask` of ones
    for what is not padding. It gives the last layer's states.

    A classifier reads only the first token, so its last layer can skip the others.
    """
    built, layers = _Graph(config, weights), config["num_hidden_layers"]
    states = built.normalized("words", "places", "embeddings")
    for number in range(layers):
        states = built.layer(states, number, first_token_only=first_token_only and number == layers - 1)
    describe, kinds = onnx.helper.make_tensor_value_info, onnx.TensorProto
    shape = ["texts", "tokens", config["hidden_size"]]
    inputs = [
        describe("words", kinds.FLOAT, shape),
        describe("places", kinds.FLOAT, shape),
        describe("mask", kinds.INT32, shape[:2]),
    ]
    whole = onnx.helper.make_graph(
        built.nodes, "bert", inputs, [describe(states, kinds.FLOAT, None)], built.constants
    )
    operators = [onnx.helper.make_opsetid("", 17), onnx.helper.make_opsetid(_FUSED, 1)]
    return bytes(onnx.helper.make_model(whole, opset_imports=operators, ir_version=8).SerializeToString())
