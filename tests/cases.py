"""Models that some release of ONNX Runtime gets wrong. Each can be buried among harmless nodes."""

import itertools

import numpy as np
from helpers import save_model, tensor
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node


def saved(name, nodes, shape, weights, depth=0, opset=17, **options):
    """`nodes` lead from `in` to `out`. `depth` harmless nodes go before them, and as many after."""
    ops = ["Tanh", "Neg", "Sin", "Softsign"]

    def harmless(first, last, prefix):
        names = [first, *(f"{prefix}{index}" for index in range(depth)), last]
        steps = itertools.pairwise(names)
        return [
            make_node(ops[n % 4] if depth else "Identity", [a], [b], f"{prefix}_{n}")
            for n, (a, b) in enumerate(steps)
        ]

    whole = [*harmless("x", "in", "before"), *nodes, *harmless("out", "y", "after")]
    return save_model(
        f"{name}.onnx", whole, [tensor("x", shape)], [tensor("y", None)], weights, opset, **options
    )


def padded_pool(depth=0):
    """From 1.19.0 on, the padding is fused into the pool, which then averages over less."""
    nodes = [
        make_node("Pad", ["in"], ["padded"], "pad", pads=[0, 0, 1, 1, 0, 0, 1, 1]),
        make_node(
            "AveragePool",
            ["padded"],
            ["out"],
            "pool",
            kernel_shape=[3, 3],
            strides=[3, 3],
            pads=[0, 0, 0, 0],
        ),
    ]
    return saved("padded_pool", nodes, [1, 8, 20, 14], {}, depth, opset=9)


def quantised_weights(depth=0):
    """From 1.21.0 on, the float weights of a Conv between quantised tensors are rounded."""
    rng, nodes, source = np.random.default_rng(3), [], "in"
    weights = {"scale": np.float32(0.04), "zero": np.int8(0)}
    for layer in range(4):
        weights[f"w{layer}"] = 0.09 * rng.standard_normal((16, 16, 3, 3), np.float32)
        weights[f"b{layer}"] = 0.1 * rng.standard_normal(16, np.float32)
        q, d, c = (f"{letter}{layer}" for letter in "qdc")
        result = "out" if layer == 3 else f"t{layer}"
        nodes += [
            make_node("QuantizeLinear", [source, "scale", "zero"], [q], f"quantise{layer}"),
            make_node("DequantizeLinear", [q, "scale", "zero"], [d], f"dequantise{layer}"),
            make_node("Conv", [d, f"w{layer}", f"b{layer}"], [c], f"conv{layer}", pads=[1] * 4),
            make_node("Tanh", [c], [result], f"tanh{layer}"),
        ]
        source = result
    return saved("quantised_weights", nodes, [1, 16, 24, 24], weights, depth)


def constant_if(depth=0):
    """1.26.0 cannot load an If whose condition is constant and whose branches have weights."""

    def branch(name, seed):
        weights = np.random.default_rng(seed).standard_normal((64, 64), np.float32)
        node = make_node("MatMul", ["in", f"{name}_w"], [f"{name}_y"], f"{name}_matmul")
        constants = [numpy_helper.from_array(weights, f"{name}_w")]
        return helper.make_graph([node], name, [], [tensor(f"{name}_y", [8, 64])], constants)

    branches = {"then_branch": branch("then", 0), "else_branch": branch("else", 1)}
    node = make_node("If", ["flag"], ["out"], "choice", **branches)
    return saved("constant_if", [node], [8, 64], {"flag": True}, depth)


def chain_of(ops, first, last, prefix):
    names = [first, *(f"{prefix}{index}" for index in range(len(ops) - 1)), last]
    return [
        make_node(op, [a], [b], f"{prefix}_{op.lower()}")
        for op, (a, b) in zip(ops, itertools.pairwise(names), strict=True)
    ]


def with_a_cos(where="top", depth=4, **options):
    """One Cos among other nodes: at the top level, in the branch that an If takes, or in a Loop."""
    shape, ops = [4, 64], ["Abs", "Cos", "Atan"]
    weights = {"w": np.random.default_rng(0).standard_normal((64, 64), np.float32) / 8}
    nodes = [make_node("MatMul", ["in", "w"], ["a"], "dense")]
    if where == "top":
        nodes += chain_of(ops, "a", "out", "top")
    elif where == "if":
        bodies = {
            f"{name}_branch": helper.make_graph(
                chain_of(own, "a", f"{name}_y", name), name, [], [tensor(f"{name}_y", shape)]
            )
            for name, own in (("then", ["Exp", "Sqrt"]), ("else", ops))
        }
        weights["large"] = np.float32(1e6)
        nodes += [
            make_node("ReduceMax", ["a"], ["most"], "most", keepdims=0),
            make_node("Greater", ["most", "large"], ["flag"], "test"),
            make_node("If", ["flag"], ["out"], "choice", **bodies),
        ]
    else:
        flags = [tensor(name, [], TensorProto.BOOL) for name in ("on", "still_on")]
        body = helper.make_graph(
            [
                make_node("Identity", ["on"], ["still_on"], "go"),
                *chain_of(ops, "h", "next", "loop"),
            ],
            "body",
            [tensor("trip", [], TensorProto.INT64), flags[0], tensor("h", shape)],
            [flags[1], tensor("next", shape)],
        )
        weights |= {"trips": np.int64(3), "yes": True}
        nodes.append(make_node("Loop", ["trips", "yes", "a"], ["out"], "repeat", body=body))
    return saved(f"cos_{where}", nodes, shape, weights, depth, **options)
