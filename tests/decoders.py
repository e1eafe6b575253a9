"""The built-in decoder with a fault planted, and decoders in other exporters' forms."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node

from compare.builtin import catalog

PLANTED = "planted/MatMul"
ROWS, WIDTH = 4096, 128


def edited(folder, edit=lambda graph: None):
    """A copy of the built-in decoder's folder, with `edit` applied to its graph."""
    shutil.copytree(catalog.decoder().parent, folder, ignore=shutil.ignore_patterns("*.lock"))
    model = onnx.load(path := str(Path(folder, "model.onnx")))
    edit(model.graph)
    onnx.save(model, path)
    return str(folder)


def with_more_work(folder, prompt_rows=1, step_rows=1):
    """One more MatMul, of so many rows in each phase. The logits stay as they are."""

    def edit(graph):
        rng = np.random.default_rng(0)
        _add_weights(
            graph,
            rows=rng.standard_normal((ROWS, WIDTH), np.float32),
            square=rng.standard_normal((WIDTH, WIDTH), np.float32),
            counts=np.array([prompt_rows, step_rows]),
            start=np.array([0]),
            end=np.array([1]),
            first=np.array([0, 0]),
            second=np.array([1, 1]),
            nothing=np.float32(0),
        )
        graph.node[-1].output[0] = "scores"
        steps = [
            ("Size", "input_ids"),
            ("Equal", "Size end"),
            ("Cast", "Equal"),
            ("Gather", "counts Cast"),
            ("Slice", "rows start Gather"),
            ("MatMul", "Slice square"),
            ("Slice_1", "MatMul first second"),
            ("Mul", "Slice_1 nothing"),
        ]
        for name, inputs in steps:
            keys = {"to": TensorProto.INT64} if name == "Cast" else {}
            op = name.partition("_")[0]
            graph.node.append(make_node(op, inputs.split(), [name], f"planted/{name}", **keys))
        graph.node.append(make_node("Add", ["scores", "Mul"], ["logits"], "planted/Add"))

    return edited(folder, edit)


def with_a_wrong_cache(folder, factor=-1.0):
    """One layer's past keys are scaled, which the prompt's pass cannot show."""

    def edit(graph):
        past = "past_key_values.1.key"
        (reader,) = (node for node in graph.node if past in node.input)
        reader.input[0] = "wrong"
        _add_weights(graph, factor=np.float32(factor))
        graph.node.insert(0, make_node("Mul", [past, "factor"], ["wrong"], "planted/Mul"))

    return edited(folder, edit)


def merged(folder):
    """As Optimum merges two graphs. The branch with no cache ignores the past that it is given."""

    def edit(graph):
        def branch(name, has_cache):
            def own(value):
                is_new = value in made or (value in pasts and not has_cache)
                return f"{name}/{value}" if is_new else value

            nodes = [
                make_node("Slice", [past, "zero", "zero", "length_axis"], [own(past)])
                for past in ([] if has_cache else pasts)
            ]
            for node in graph.node:
                nodes.append(copy := onnx.NodeProto.FromString(node.SerializeToString()))
                copy.input[:], copy.output[:] = map(own, node.input), map(own, node.output)
            outputs = [helper.make_empty_tensor_value_info(own(o.name)) for o in graph.output]
            return helper.make_graph(nodes, name, [], outputs)

        made = {name for node in graph.node for name in node.output}
        pasts = [each.name for each in graph.input if each.name.startswith("past")]
        branches = {"then_branch": branch("past", True), "else_branch": branch("fresh", False)}
        _add_weights(graph, zero=np.array([0]), length_axis=np.array([2]))
        graph.input.append(helper.make_tensor_value_info("use_cache_branch", TensorProto.BOOL, [1]))
        outputs = [each.name for each in graph.output]
        del graph.node[:]
        graph.node.append(make_node("If", ["use_cache_branch"], outputs, "optimum::if", **branches))

    return edited(folder, edit)


def in_place(folder, shares_buffers=True):
    """As onnxruntime-genai's builder writes one: GroupQueryAttention, and no position_ids."""

    def tensor(name, kind, *shape):
        return helper.make_tensor_value_info(name, kind, ["batch_size", *shape])

    def cache(stem, length):
        return [tensor(f"{stem}.0.{n}", TensorProto.FLOAT, 2, length, 32) for n in ("key", "value")]

    past, present = cache("past_key_values", "past_sequence_length"), cache("present", "total")
    attention = make_node(
        "GroupQueryAttention",
        ["q", "k", "v", *(each.name for each in past), "last32", "total32"],
        ["mixed", *(each.name for each in present)],
        "/model/layers.0/attn/GroupQueryAttention",
        domain="com.microsoft",
        num_heads=2,
        kv_num_heads=2,
    )
    nodes = [
        *(make_node("Gather", [f"{name}_table", "input_ids"], [name]) for name in "qkv"),
        make_node("ReduceSum", ["attention_mask", "one"], ["count"], keepdims=0),
        make_node("Sub", ["count", "one"], ["last"]),
        make_node("Size", ["attention_mask"], ["total"]),
        *(make_node("Cast", [n], [f"{n}32"], to=TensorProto.INT32) for n in ("last", "total")),
        attention,
        make_node("MatMul", ["mixed", "head"], ["logits"]),
    ]
    fed = [tensor("input_ids", TensorProto.INT64, "new")]
    fed.append(tensor("attention_mask", TensorProto.INT64, "total"))
    logits = tensor("logits", TensorProto.FLOAT, "new", 512)
    graph = helper.make_graph(nodes, "in_place", [*fed, *past], [logits, *present])
    rng = np.random.default_rng(0)
    tables = {f"{name}_table": rng.standard_normal((512, 64), np.float32) for name in "qkv"}
    _add_weights(graph, **tables, head=rng.standard_normal((64, 512), "f"), one=np.array([1]))
    opsets = [helper.make_opsetid("", 14), helper.make_opsetid("com.microsoft", 1)]
    edited(folder)
    onnx.save(helper.make_model(graph, ir_version=7, opset_imports=opsets), f"{folder}/model.onnx")
    config = json.loads((file := Path(folder, "genai_config.json")).read_text())
    sizes = {"num_attention_heads": 2, "num_key_value_heads": 2, "num_hidden_layers": 1}
    config["model"]["decoder"] |= sizes | {"head_size": 32, "hidden_size": 64}
    config["search"]["past_present_share_buffer"] = shares_buffers
    file.write_text(json.dumps(config))
    return str(folder)


def _add_weights(graph, **arrays):
    graph.initializer.extend(numpy_helper.from_array(np.asarray(a), n) for n, a in arrays.items())


def _with_config(folder, **decoder):
    config = json.loads((file := Path(folder, "genai_config.json")).read_text())
    config["model"]["decoder"] |= decoder
    file.write_text(json.dumps(config))
    return str(folder)


def sliding(folder, window=64):
    """As the builder writes Gemma: the kernel evicts from a cache that holds a whole window."""
    model = onnx.load(path := f"{in_place(folder)}/model.onnx")
    (attention,) = (node for node in model.graph.node if node.op_type == "GroupQueryAttention")
    keys = {"local_window_size": window, "sliding_window_cache": 1}
    attention.attribute.extend(helper.make_attribute(*each) for each in keys.items())
    onnx.save(model, path)
    sizes = {"window_size": window, "slide_key_value_cache": False, "slide_inputs": False}
    return _with_config(folder, sliding_window=sizes | {"layers": [0]})


def hybrid(folder, base=edited, is_stuck=False):
    """With Qwen's two states of a fixed size, which count the tokens and shift the logits by that.

    The count is the same however the tokens are split among steps, unless a state `is_stuck`.
    """
    model = onnx.load(path := f"{base(folder)}/model.onnx")
    graph, shapes = model.graph, {"conv_state": [4, 3], "recurrent_state": [2, 4, 4]}
    vocabulary = graph.output[0].type.tensor_type.shape.dim[-1].dim_value
    graph.node[-1].output[0] = "scores"
    nodes = [make_node("Size", ["input_ids"], ["n"]), make_node("Cast", ["n"], ["new"], to=1)]
    for name, shape in shapes.items():
        past, present = f"past_key_values.7.{name}", f"present.7.{name}"
        for values, each in ((graph.input, past), (graph.output, present)):
            values.append(helper.make_tensor_value_info(each, 1, ["batch_size", *shape]))
        nodes.append(make_node("Mul", [past, "kept"], [f"{name}_kept"]))
        nodes.append(make_node("Add", [f"{name}_kept", "new"], [present]))
        nodes.append(make_node("ReduceMax", [present], [name], keepdims=0))
    nodes.append(make_node("Add", list(shapes), ["counted"]))
    nodes.append(make_node("Mul", ["counted", "slope"], ["shift"]))
    graph.node.extend([*nodes, make_node("Add", ["scores", "shift"], ["logits"])])
    slope = np.random.default_rng(1).standard_normal(vocabulary, np.float32) / 8
    _add_weights(graph, slope=slope, kept=np.float32(not is_stuck))
    onnx.save(model, path)
    return str(folder)
