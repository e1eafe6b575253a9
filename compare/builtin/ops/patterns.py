"""The cases with several nodes, in ONNX's text format: fusion patterns and control flow.

`T` is the case's type. An input whose name begins with `w` becomes seeded weights.
"""

from typing import NamedTuple


class Pattern(NamedTuple):
    name: str
    label: str
    types: str
    graph: str


def _quantised(name: str, x: str, weights: str, node: str) -> Pattern:
    graph = f"""(float[{x}] x, int8[{weights}] w) => (float[] y)
        <float step = {{0.05}}, float small = {{0.005}}, T zero = {{64}}, int8 centre = {{0}}> {{
        q = QuantizeLinear(x, step, zero)  a = DequantizeLinear(q, step, zero)
        b = DequantizeLinear(w, small, centre)  c = {node}(a, b)
        r = QuantizeLinear(c, step, zero)  y = DequantizeLinear(r, step, zero) }}"""
    return Pattern(name, x.replace(",", "x"), "u8 i8", graph)


def _packed(bits: int, rows: int) -> Pattern:
    graph = f"""(T[1,{rows},768] x, uint8[768,24,{4 * bits}] w, T[18432] w_scales) => (T[] y) {{
        y = com.microsoft.MatMulNBits<K=768, N=768, bits={bits}, block_size=32>(x, w, w_scales)
        }}"""
    return Pattern("MatMulNBits", f"{bits}bit_{rows}x768", FLOATS, graph)


def _undefined(name: str, node: str) -> Pattern:
    graph = f"(T[2,64,56,56] x) => (bool[] y) {{ r = Relu(x)  q = {node}  y = {name}(q) }}"
    return Pattern(name, "2x64x56x56", "f32", graph)


def _random(name: str) -> Pattern:
    graph = f"""(T[256,768] x) => (T[] y) {{
        r = {name}<shape=[256,768], seed=1.0>()  y = Add(x, r) }}"""
    return Pattern(name, "256x768", "f32", graph)


def _constant(name: str, value: float) -> str:
    return f"{name}_f32 = Constant<value=float {{{value}}}>()  {name} = Cast<to=TYPE>({name}_f32)"


FLOATS = "f32 f16"
CONV = "c = Conv<pads=[1,1,1,1]>(x, w)"
IMAGE = "T[1,64,28,28] x, T[64,64,3,3] w"
TOKENS = "T[2,256,768] x, T[768] w"

PATTERNS = [
    Pattern(
        "ScaledAttention",
        "2x12x128x64",
        FLOATS,
        f"""(T[2,12,128,64] q, T[2,12,128,64] k, T[2,12,128,64] v) => (T[] y) {{
        {_constant("root", 8.0)}  t = Transpose<perm=[0,1,3,2]>(k)  a = MatMul(q, t)
        b = Div(a, root)  c = Softmax(b)  y = MatMul(c, v) }}""",
    ),
    Pattern(
        "MultiHeadAttention",
        "2x128x768",
        FLOATS,
        """(T[2,128,768] q, T[2,128,768] k, T[2,128,768] v) => (T[] y) {
        y = com.microsoft.MultiHeadAttention<num_heads=12>(q, k, v) }""",
    ),
    Pattern(
        "GroupQueryAttention",
        "1x128x768",
        FLOATS,
        """(T[1,128,768] q, T[1,128,256] k, T[1,128,256] v) => (T[] y)
        <int32[1] last = {127}, int32 length = {128}> {
        y, keys, values = com.microsoft.GroupQueryAttention<num_heads=12, kv_num_heads=4>(
            q, k, v, , , last, length) }""",
    ),
    Pattern(
        "UnfusedLayerNorm",
        "2x256x768",
        FLOATS,
        f"""({TOKENS}, T[768] w_bias) => (T[] y) {{
        {_constant("two", 2.0)}  {_constant("tiny", 0.00001)}
        m = ReduceMean<axes=[-1]>(x)  d = Sub(x, m)  s = Pow(d, two)  v = ReduceMean<axes=[-1]>(s)
        e = Add(v, tiny)  r = Sqrt(e)  n = Div(d, r)  g = Mul(n, w)  y = Add(g, w_bias) }}""",
    ),
    Pattern(
        "UnfusedRMSNorm",
        "2x256x768",
        FLOATS,
        f"""({TOKENS}) => (T[] y) {{ {_constant("two", 2.0)}  {_constant("tiny", 0.00001)}
        s = Pow(x, two)  v = ReduceMean<axes=[-1]>(s)  e = Add(v, tiny)  r = Sqrt(e)
        n = Div(x, r)  y = Mul(n, w) }}""",
    ),
    Pattern(
        "SkipLayerNorm",
        "2x256x768",
        FLOATS,
        f"""({TOKENS}, T[768] w_bias, T[2,256,768] skip) => (T[] y) {{
        s = Add(x, skip)  y = LayerNormalization(s, w, w_bias) }}""",
    ),
    Pattern(
        "BiasGelu",
        "2x256x768",
        FLOATS,
        f"""({TOKENS}) => (T[] y) {{
        {_constant("root", 1.4142135)}  {_constant("one", 1.0)}  {_constant("half", 0.5)}
        b = Add(x, w)  d = Div(b, root)  e = Erf(d)  a = Add(e, one)  m = Mul(b, a)
        y = Mul(m, half) }}""",
    ),
    Pattern(
        "SiLU",
        "2x256x768",
        FLOATS,
        "(T[2,256,768] x) => (T[] y) { s = Sigmoid(x)  y = Mul(x, s) }",
    ),
    Pattern(
        "ConvBatchNormRelu",
        "1x64x28x28",
        FLOATS,
        f"""({IMAGE}, T[64] w_norm) => (T[] y) {{ {CONV}  v = Abs(w_norm)
        n = BatchNormalization<epsilon=0.01>(c, w_norm, w_norm, w_norm, v)  y = Relu(n) }}""",
    ),
    Pattern(
        "ConvAddRelu",
        "1x64x28x28",
        FLOATS,
        f"({IMAGE}) => (T[] y) {{ {CONV}  a = Add(c, x)  y = Relu(a) }}",
    ),
    Pattern(
        "MatMulAddRelu",
        "128x768",
        FLOATS,
        """(T[128,768] x, T[768,768] w, T[768] w_bias) => (T[] y) {
        m = MatMul(x, w)  a = Add(m, w_bias)  y = Relu(a) }""",
    ),
    _quantised("QuantisedConv", "1,64,28,28", "64,64,3,3", "Conv<pads=[1,1,1,1]>"),
    _quantised("QuantisedMatMul", "128,768", "768,768", "MatMul"),
    Pattern(
        "DynamicQuantisedMatMul",
        "128x768",
        "i8 u8",
        """(float[128,768] x, T[768,768] w) => (float[] y) <float small = {0.005}, T centre = {0}> {
        q, step, zero = DynamicQuantizeLinear(x)  m = MatMulInteger(q, w, zero, centre)
        f = Cast<to=1>(m)  s = Mul(step, small)  y = Mul(f, s) }""",
    ),
    *(_packed(bits, rows) for bits in (4, 8) for rows in (1, 128)),
    Pattern(
        "If",
        "2x64x56x56",
        "f32",
        """(T[2,64,56,56] x, bool flag) => (T[] y) { y = If(flag) <
        then_branch = yes () => (T[2,64,56,56] a) { a = Relu(x) },
        else_branch = no () => (T[2,64,56,56] b) { b = Neg(x) }> }""",
    ),
    Pattern(
        "Loop",
        "100x768",
        "f32",
        """(T[768] x) => (T[768] y) <int64 count = {100}, bool always = {1}> {
        y = Loop(count, always, x) <body = step (int64 i, bool go, T[768] sum) =>
            (bool on, T[768] more) { on = Identity(go)  more = Add(sum, x) }> }""",
    ),
    Pattern(
        "Scan",
        "100x768",
        "f32",
        """(T[768] start, T[100,768] x) => (T[768] y) {
        y = Scan(start, x) <num_scan_inputs = 1, body = step (T[768] sum, T[768] row) =>
            (T[768] more) { more = Add(sum, row) }> }""",
    ),
    _undefined("IsInf", "Reciprocal(r)"),
    _undefined("IsNaN", "Div(r, r)"),
    *map(_random, ("RandomNormal", "RandomUniform")),
]
