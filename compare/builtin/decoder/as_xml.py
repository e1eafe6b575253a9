"""Writes the built-in decoder as stateful OpenVINO IR, in the pattern that Optimum gives it."""

from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov
from openvino import opset13 as ops
from openvino.op.util import Variable, VariableInfo

from compare.builtin.decoder import weights
from compare.builtin.decoder.weights import HEAD, HEADS, LAYERS, WIDTH

FED = ("input_ids", "attention_mask", "position_ids")


class _Decoder:
    def __init__(self) -> None:
        self.weights = weights.weights()
        self.states: list[Any] = []
        self.inputs = [ops.parameter([-1, -1], np.int64, name=name) for name in FED]
        self.inputs.append(ops.parameter([-1], np.int32, name="beam_idx"))
        tokens, attended, positions, self.beams = self.inputs
        places = ops.unsqueeze(ops.convert(positions, np.float32), np.array([1, 3]))
        angles = ops.multiply(places, weights.frequencies())
        self.cos, self.sin = ops.cos(angles), ops.sin(angles)
        counts = ops.convert(ops.cum_sum(attended, np.int64(1)), np.float32)
        ahead = ops.unsqueeze(counts, np.array([1, 2])) - (places + _number(1))
        self.mask = ops.relu(ahead) * _number(-1e4)
        self.batch = ops.gather(ops.shape_of(tokens), np.array([0]), np.int64(0))
        x = ops.gather(ops.constant(self.weights["embed_tokens"]), tokens, np.int64(0))
        for layer in (f"layers.{number}" for number in range(LAYERS)):
            x = x + self._attention(_norm(x), layer)
            normed = _norm(x)
            gate, up = (self._project(normed, f"{layer}.mlp.{n}_proj") for n in ("gate", "up"))
            x = x + self._project(ops.swish(gate) * up, f"{layer}.mlp.down_proj")
        self.logits = self._project(_norm(x), "lm_head")

    def _project(self, x: Any, name: str) -> Any:
        return ops.matmul(x, self.weights[name].T.copy(), False, True, name=f"model.{name}/MatMul")

    def _attention(self, x: Any, layer: str) -> Any:
        order = np.array([0, 2, 1, 3])

        def heads(name: str) -> Any:
            projected = self._project(x, f"{layer}.self_attn.{name}_proj")
            return ops.transpose(ops.reshape(projected, np.array([0, 0, HEADS, HEAD]), True), order)

        keys = self._cached(self._turned(heads("k")), f"{layer}.key")
        values = self._cached(heads("v"), f"{layer}.value")
        mixed = ops.scaled_dot_product_attention(self._turned(heads("q")), keys, values, self.mask)
        mixed.set_friendly_name(f"model.{layer}.self_attn/ScaledDotProductAttention")
        joined = ops.reshape(ops.transpose(mixed, order), np.array([0, 0, WIDTH]), True)
        return self._project(joined, f"{layer}.self_attn.o_proj")

    def _turned(self, x: Any) -> Any:
        low, high = (
            ops.slice(x, *(np.array([each]) for each in (start, start + HEAD // 2, 1, 3)))
            for start in (0, HEAD // 2)
        )
        return x * self.cos + ops.concat([high * _number(-1), low], -1) * self.sin

    def _cached(self, new: Any, name: str) -> Any:
        """Append new keys or values to the model's state, and return the whole cache."""
        info, name = VariableInfo(), name.removeprefix("layers.")
        info.data_shape, info.data_type = ov.PartialShape([-1, HEADS, -1, HEAD]), ov.Type.f32
        info.variable_id = f"past_key_values.{name}present.{name}"
        state = Variable(info)
        shape = ops.concat([self.batch, *(np.array([size]) for size in (HEADS, 0, HEAD))], 0)
        past = ops.read_value(ops.broadcast(np.float32(0), shape), state)
        present = ops.concat([ops.gather(past, self.beams, np.int64(0)), new], -2)
        self.states.append(ops.assign(present, state))
        return present


def _number(value: float) -> Any:
    return ops.constant(np.float32(value))


def _norm(x: Any) -> Any:
    return x / ops.sqrt(ops.reduce_mean(x * x, np.array([-1]), True) + _number(weights.EPSILON))


def write(path: str) -> None:
    weights.write_configs(Path(path).parent)
    decoder = _Decoder()
    decoder.logits.output(0).set_names({"logits"})
    for each in decoder.inputs:
        each.output(0).set_names({each.get_friendly_name()})
    model = ov.Model([ops.result(decoder.logits)], decoder.states, decoder.inputs, "decoder")
    graph = Path(f"{path}.xml")  # ov.serialize requires this suffix
    ov.serialize(model, str(graph), str(Path(path).with_suffix(".bin")))
    graph.replace(path)
