"""Writes the built-in decoder with Optimum's names, and onnxruntime-genai's config."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from compare.builtin.decoder import weights
from compare.builtin.decoder.weights import HEAD, HEADS, LAYERS, WIDTH
from compare.builtin.networks import IR_VERSION

FED = ("input_ids", "attention_mask", "position_ids")
PARTS = ("key", "value")


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights = {
            name: numpy_helper.from_array(w, name) for name, w in weights.weights().items()
        }
        self.scope = "/model"
        self._uses: Counter[str] = Counter()

    def add(
        self, op: str, *inputs: Any, part: str = "", output: str = "", **attributes: Any
    ) -> str:
        """Add a node, and return its output. An input that is not a string becomes a constant."""
        name = f"{self.scope}/{part}/{op}".replace("//", "/")
        self._uses[name] += 1
        name += f"_{self._uses[name] - 1}" if self._uses[name] > 1 else ""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self.nodes.append(
            helper.make_node(op, names, [output or f"{name}/out"], name, **attributes)
        )
        return self.nodes[-1].output[0]

    def norm(self, x: str, part: str) -> str:
        mean = self.add("ReduceMean", self.add("Mul", x, x, part=part), part=part, axes=[-1])
        root = self.add("Sqrt", self.add("Add", mean, weights.EPSILON, part=part), part=part)
        return self.add("Div", x, root, part=part)

    def project(self, x: str, layer: int, name: str) -> str:
        return self.add("MatMul", x, f"layers.{layer}.{name}", part=name.replace(".", "/"))

    def _constant(self, value: Any) -> str:
        array, name = np.asarray(value), f"constant_{len(self.weights)}"
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self.weights[name] = numpy_helper.from_array(array, name)
        return name


def write(path: str) -> None:
    folder = Path(path).parent
    weights.write_configs(folder)
    (folder / "genai_config.json").write_text(json.dumps(_genai_config()))
    Path(path).write_bytes(model().SerializeToString())


def model() -> onnx.ModelProto:
    graph = _Graph()
    x = graph.add("Gather", "embed_tokens", "input_ids")
    places = graph.add("Unsqueeze", graph.add("Cast", "position_ids", to=TensorProto.FLOAT), [1, 3])
    angles = graph.add("Mul", places, weights.frequencies())
    turn = graph.add("Cos", angles), graph.add("Sin", angles)
    # The causal mask: a token attends to unmasked positions up to its own.
    counts = graph.add("Cast", graph.add("CumSum", "attention_mask", 1), to=TensorProto.FLOAT)
    ahead = graph.add("Sub", graph.add("Unsqueeze", counts, [1, 2]), graph.add("Add", places, 1.0))
    mask = graph.add("Mul", graph.add("Relu", ahead), -1e4)
    for layer in range(LAYERS):
        graph.scope = f"/model/layers.{layer}"
        x = graph.add("Add", x, _attention(graph, graph.norm(x, "input_norm"), layer, turn, mask))
        x = graph.add("Add", x, _mlp(graph, graph.norm(x, "mlp_norm"), layer))
    graph.scope = "/lm_head"
    graph.add("MatMul", graph.norm(x, "norm"), "lm_head", output="logits")

    def tensor(name: str, *shape: int | str, kind: int = TensorProto.FLOAT) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, kind, ["batch_size", *shape])

    new, total = "sequence_length", "past_sequence_length + sequence_length"
    cached = [f"{layer}.{part}" for layer in range(LAYERS) for part in PARTS]
    inputs = [tensor(n, total if "mask" in n else new, kind=TensorProto.INT64) for n in FED]
    inputs += [tensor(f"past_key_values.{n}", HEADS, "past_sequence_length", HEAD) for n in cached]
    outputs = [tensor("logits", new, weights.VOCABULARY)]
    outputs += [tensor(f"present.{name}", HEADS, total, HEAD) for name in cached]
    whole = helper.make_graph(graph.nodes, "decoder", inputs, outputs, [*graph.weights.values()])
    opsets = [helper.make_opsetid("", 14)]
    return helper.make_model(whole, ir_version=IR_VERSION, opset_imports=opsets)


def _attention(graph: _Graph, x: str, layer: int, turn: tuple[str, str], mask: str) -> str:
    def add(op: str, *inputs: Any, **more: Any) -> str:
        return graph.add(op, *inputs, part="self_attn", **more)

    def heads(name: str) -> str:
        split = add("Reshape", graph.project(x, layer, f"self_attn.{name}"), [0, 0, HEADS, HEAD])
        return add("Transpose", split, perm=[0, 2, 1, 3])

    def turned(y: str) -> str:
        low, high = (
            add("Slice", y, [0], [HEAD // 2], [3]),
            add("Slice", y, [HEAD // 2], [HEAD], [3]),
        )
        swapped = add("Concat", add("Neg", high), low, axis=3)
        return add("Add", add("Mul", y, turn[0]), add("Mul", swapped, turn[1]))

    query, new = turned(heads("q_proj")), (turned(heads("k_proj")), heads("v_proj"))
    keys, values = (
        add(
            "Concat", f"past_key_values.{layer}.{part}", y, output=f"present.{layer}.{part}", axis=2
        )
        for part, y in zip(PARTS, new, strict=True)
    )
    scores = add("MatMul", add("Mul", query, HEAD**-0.5), add("Transpose", keys, perm=[0, 1, 3, 2]))
    mixed = add("MatMul", add("Softmax", add("Add", scores, mask), axis=-1), values)
    joined = add("Reshape", add("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, WIDTH])
    return graph.project(joined, layer, "self_attn.o_proj")


def _mlp(graph: _Graph, x: str, layer: int) -> str:
    gate = graph.project(x, layer, "mlp.gate_proj")
    gate = graph.add("Mul", gate, graph.add("Sigmoid", gate, part="mlp"), part="mlp")
    gated = graph.add("Mul", gate, graph.project(x, layer, "mlp.up_proj"), part="mlp")
    return graph.project(gated, layer, "mlp.down_proj")


def _genai_config() -> dict[str, Any]:
    decoder = {
        "filename": "model.onnx",
        "head_size": HEAD,
        "hidden_size": WIDTH,
        "num_attention_heads": HEADS,
        "num_key_value_heads": HEADS,
        "num_hidden_layers": LAYERS,
    }
    special = dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), 0)
    sizes = {"context_length": weights.CONTEXT, "vocab_size": weights.VOCABULARY}
    return {
        "model": {"type": "llama", "decoder": decoder, **special, **sizes},
        "search": {"max_length": weights.CONTEXT, "past_present_share_buffer": False},
    }
