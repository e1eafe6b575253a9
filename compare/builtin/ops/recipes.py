"""The inputs and attributes of each operator whose schema is not enough to call it.

Other operators get an IMAGE for each required input. A literal input becomes a constant. A case is
named by its label or its first shape, so changing either breaks that case's history.
"""

from typing import Any, NamedTuple

import numpy as np

Range = tuple[float, float]

IMAGE, TOKENS, HEADS = (2, 64, 56, 56), (2, 256, 768), (2, 12, 128, 64)
POSITIVE, UNIT, WIDE = (1, 4), (-0.99, 0.99), (-100, 100)
FLOATS, INTEGERS = "f32 f16", "i64 i32 i8 u8"


class Fed(NamedTuple):
    """An input of the model. It has the case's type, if the schema allows that."""

    shape: tuple[int, ...] = IMAGE
    range: Range | None = None
    type: str | None = None


class Weights(Fed):
    """A seeded constant."""


class Recipe:
    """One way to call an operator. Input `varies` takes the case's type, limited to `types`."""

    def __init__(
        self,
        *inputs: Any,
        label: str = "",
        varies: int = 0,
        types: str = "",
        outputs: int = 1,
        **attributes: Any,
    ) -> None:
        self.inputs, self.attributes, self.outputs = inputs, attributes, outputs
        self.label, self.varies, self.types = label, varies, types.split()


def _reductions() -> list[Recipe]:
    return [
        Recipe(Fed(IMAGE, WIDE), [3], label="rows"),
        Recipe(Fed(IMAGE, WIDE), [1], label="channels"),
        Recipe(Fed((2, 2048, 7, 7), WIDE), [2, 3], label="planes"),
    ]


def _recurrent(gates: int) -> Recipe:
    weights = Weights((1, gates * 256, 256))
    return Recipe(Fed((32, 4, 256)), weights, weights, Weights((1, gates * 512)), hidden_size=256)


X, R = Fed(), Recipe
BIAS, SCALE, ROW = Weights((64,)), Weights((64,), POSITIVE), Weights((768,), POSITIVE)
SMALL, KERNEL, MATRIX = Fed((1, 64, 28, 28)), Weights((64, 64, 3, 3)), Fed((128, 768))
PADDED: dict[str, Any] = {"pads": [1, 1, 1, 1]}
POOL: dict[str, Any] = {"kernel_shape": [3, 3], "strides": [2, 2], **PADDED}
BOXES = np.random.default_rng(0).uniform(0, 28, (100, 2, 2)).cumsum(1).reshape(100, 4).tolist()
POSITIONS = np.random.default_rng(0).permutation(512)[:256]
CHOSEN = np.argsort(np.random.default_rng(0).random((256, 768)))[:, :256]  # unique in a row
ZERO_I8 = np.int8(0)

_TABLE: dict[str, Recipe | list[Recipe]] = {
    "Acos Asin Atanh Tan": R(Fed(IMAGE, UNIT)),
    "Acosh Log Reciprocal Sqrt": R(Fed(IMAGE, POSITIVE)),
    "Add Mul Sub": [R(X, X), R(X, Fed((64, 1, 1)), label="broadcast")],
    "AffineGrid": R(Fed((8, 2, 3)), [8, 3, 112, 112]),
    "ArgMax ArgMin": [
        R(Fed(IMAGE, WIDE), axis=axis, label=label)
        for label, axis in (("rows", 3), ("channels", 1))
    ],
    "Attention": R(Fed(HEADS), Fed(HEADS), Fed(HEADS), is_causal=1),
    "AveragePool LpPool": R(X, **POOL),
    "BatchNormalization": R(X, SCALE, BIAS, BIAS, SCALE),
    "Bernoulli": R(Fed(IMAGE, (0, 1)), seed=1.0),
    "BitCast": R(Fed(IMAGE, POSITIVE), types="f32", to=6),
    "BitShift": R(X, Fed(IMAGE, POSITIVE), direction="LEFT"),
    "BlackmanWindow HammingWindow HannWindow": R(Fed((), (4096, 4096)), label="4096"),
    "Cast": [
        R(Fed(IMAGE, WIDE), to=1, types=f"f16 {INTEGERS}", label="to_f32"),
        R(X, to=10, types="f32", label="to_f16"),
        R(Fed(IMAGE, WIDE), to=6, types="f32 i64", label="to_i32"),
    ],
    "CastLike": R(X, np.float32(0), types="f16 i32"),
    "CenterCropPad": R(X, np.array([48, 64]), axes=[2, 3]),
    "Clip": R(X, 0, 6),
    "Col2Im": R(Fed((1, 576, 784)), [28, 28], [3, 3], **PADDED),
    "Compress": R(X, Weights((64,)), axis=1),
    "Concat": R(X, X, axis=1),
    "ConstantOfShape": R(Fed((3,), (64, 64)), label="64x64x64"),
    "Conv": [
        R(SMALL, KERNEL, BIAS, label="3x3", **PADDED),
        R(X, Weights((64, 64, 1, 1)), BIAS, label="1x1"),
        R(X, Weights((64, 1, 3, 3)), BIAS, label="depthwise", group=64, **PADDED),
        R(Fed((1, 80, 500)), Weights((256, 80, 3)), label="1d"),
    ],
    "ConvInteger": R(SMALL, KERNEL, 1, **PADDED),
    "ConvTranspose": R(SMALL, Weights((64, 64, 2, 2)), BIAS, strides=[2, 2]),
    "CumProd": R(Fed((256, 192, 8), (1, 2)), 2),
    "CumSum": R(Fed(TOKENS), 1),
    "DeformConv": R(SMALL, KERNEL, Fed((1, 18, 28, 28)), **PADDED),
    "DepthToSpace SpaceToDepth": R(X, blocksize=2),
    "DequantizeLinear": R(X, 0.1, 0),
    "Det": R(Fed((4096, 3, 3))),
    "DFT": R(Fed((64, 512, 1)), onesided=1),
    "Div": R(Fed(IMAGE, WIDE), Fed(IMAGE, POSITIVE)),
    "DynamicQuantizeLinear": R(X, outputs=3),
    "Einsum": R(Fed(HEADS), Fed(HEADS), equation="bhqd,bhkd->bhqk"),
    "Equal": [
        R(X, X, types=INTEGERS),
        R(Fed(IMAGE, (1, 1.000001)), 1, types="f32"),
        R(Fed(IMAGE, (1, 1.01)), 1, types="f16"),
    ],
    "Expand": R(Fed((2, 64, 1, 56)), list(IMAGE)),
    "EyeLike": R(Fed((512, 512))),
    "Gather": [
        R(Fed((1024, 768)), Fed((2, 256), (0, 1023), "i64"), label="embedding"),
        R(X, Fed((28,), (0, 55), "i64"), axis=3, label="columns"),
    ],
    "GatherElements": R(Fed((256, 768)), CHOSEN, axis=1),
    "GatherND": R(Fed((64, 64, 128)), Fed((2048, 2), (0, 63))),
    "Gemm": R(MATRIX, Weights((768, 768)), ROW, transB=1),
    "GridSample": R(SMALL, Fed((1, 28, 28, 2), UNIT, "f32")),
    "GroupNormalization": R(X, SCALE, BIAS, num_groups=32),
    "GRU": _recurrent(3),
    "InstanceNormalization": R(X, SCALE, BIAS),
    "LayerNormalization": R(Fed(TOKENS), ROW, ROW),
    "LogSoftmax Softmax": [R(Fed((2, 12, 128, 128)), label="rows"), R(X, axis=1, label="channels")],
    "LRN": R(X, size=5),
    "LSTM": _recurrent(4),
    "MatMul": [
        R(MATRIX, Weights((768, 768))),
        R(Fed((1, 768)), Weights((768, 768))),
        R(Fed(HEADS), Fed((2, 12, 64, 128))),
    ],
    "MatMulInteger": R(MATRIX, Weights((768, 768), type="i8"), 1),
    "Max Mean Min Sum": R(X, X),
    "MaxPool": R(Fed(IMAGE, WIDE), **POOL),
    "MaxRoiPool": R(Fed((1, 64, 56, 56)), [[0, *box] for box in BOXES], pooled_shape=[7, 7]),
    "MaxUnpool": R(
        SMALL, 4 * np.arange(64 * 28 * 28).reshape(SMALL.shape), kernel_shape=[2, 2], strides=[2, 2]
    ),
    # the only type that it supports
    "MeanVarianceNormalization": R(X, axes=[0, 2, 3], types="f32"),
    "MelWeightMatrix": R(
        Fed((), (80, 80)), 1024, 16000, np.float32(0), np.float32(8000), label="80"
    ),
    "Mod": [
        R(Fed(IMAGE, WIDE), Fed(IMAGE, (3, 9)), types=types, fmod=fmod)
        for types, fmod in ((FLOATS, 1), (INTEGERS, 0))
    ],
    "Multinomial": R(Fed((8, 32000)), sample_size=16, seed=1.0),
    "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss": R(
        Fed((256, 1000)), Fed((256,), (0, 999), "i64"), reduction="none"
    ),
    "NonMaxSuppression": R(
        Fed((1, 1000, 4), (0, 100)), Fed((1, 8, 1000), (0, 1)), [100], [0.5], [0.05]
    ),
    "NonZero": R(Fed(SMALL.shape, (0, 1))),
    "OneHot": R(Fed((2, 256), (0, 999), "i64"), np.int64(1000), [0, 1], varies=2),
    "Pad": [R(X, [0, 0, 1, 1] * 2, mode=mode, label=mode) for mode in ("constant", "reflect")],
    "Pow": [R(X, 2, label="square"), R(Fed(IMAGE, POSITIVE), Fed(IMAGE, POSITIVE))],
    "PRelu": R(X, Weights((64, 1, 1))),
    "QLinearConv": R(
        SMALL, 0.1, 1, Weights(KERNEL.shape, type="i8"), 0.1, ZERO_I8, 0.5, 64, **PADDED
    ),
    "QLinearMatMul": R(MATRIX, 0.1, 1, Weights((768, 768), type="i8"), 0.1, ZERO_I8, 0.5, 64),
    "QuantizeLinear": R(X, 0.05, 64, varies=2),
    "RandomNormalLike RandomUniformLike": R(X, types=FLOATS, seed=1.0),
    "Range": R(Fed((), (0, 0)), 100_000, 1, label="100000"),
    "ReduceL1 ReduceL2 ReduceLogSumExp ReduceSumSquare": R(X, [3], label="rows"),
    "ReduceLogSum": R(Fed(IMAGE, (1, 100)), [3], label="rows"),
    "ReduceMax ReduceMean ReduceMin ReduceSum": _reductions(),
    "ReduceProd": R(Fed((256, 192, 8), (1, 2)), [2]),
    "Reshape": R(X, [2, 64, -1]),
    "Resize": [
        R(SMALL, None, [1, 1, 2, 2], mode=mode, label=mode, types=FLOATS if mode == "cubic" else "")
        for mode in ("nearest", "linear", "cubic")
    ],
    "ReverseSequence": R(Fed((256, 2, 768)), [256, 100]),
    "RMSNormalization": R(Fed(TOKENS), ROW),
    "RNN": _recurrent(1),
    "RoiAlign": R(
        Fed((1, 64, 56, 56)),
        BOXES,
        [0] * len(BOXES),
        output_height=7,
        output_width=7,
        sampling_ratio=2,
    ),
    "RotaryEmbedding": R(
        Fed(HEADS), Fed((512, 32), UNIT), Fed((512, 32), UNIT), Fed((2, 128), (0, 511))
    ),
    "ScatterElements": R(Fed((256, 768)), CHOSEN, Fed((256, 256)), axis=1),
    "ScatterND": R(Fed((512, 768)), POSITIONS[:, None], Fed((256, 768))),
    "Slice": [
        R(X, [0], [32], [1], label="channels"),
        R(X, [0, 0], [56, 56], [2, 3], [2, 2], label="strided"),
    ],
    "Split": R(Fed(TOKENS), [256] * 3, axis=2, outputs=3),
    "Squeeze": R(Fed((2, 1, 256, 768)), [1]),
    "STFT": R(Fed((1, 16000, 1)), np.int64(160), Weights((512,), (0, 1))),
    "TensorScatter": R(Fed((2, 12, 256, 64)), Fed((2, 12, 1, 64)), [100, 200]),
    "TfIdfVectorizer": R(
        Fed((64, 256), (0, 99)),
        mode="TF",
        min_gram_length=1,
        max_gram_length=1,
        max_skip_count=0,
        ngram_counts=[0],
        ngram_indexes=range(100),
        pool_int64s=range(100),
    ),
    "Tile": R(SMALL, [2, 1, 2, 2]),
    "TopK": [
        R(Fed((8, 32000), (-30_000, 30_000)), [50], outputs=2, types=f"{FLOATS} i64 i32"),
        R(Fed((2048, 128), WIDE), [8], outputs=2, types="i8 u8"),
    ],
    "Transpose": [
        R(X, perm=[0, 2, 3, 1], label="channels_last"),
        R(Fed(HEADS), perm=[0, 2, 1, 3], label="heads"),
    ],
    "Trilu": R(Fed((2, 512, 512))),
    "Unique": R(Fed((8192,), WIDE)),
    "Unsqueeze": R(X, [1]),
    "Where": R(X, X, X, varies=1),
}

RECIPES = {
    operator: each if isinstance(each, list) else [each]
    for operators, each in _TABLE.items()
    for operator in operators.split()
}
