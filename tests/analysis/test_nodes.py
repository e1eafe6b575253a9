import random

import numpy as np
import pytest
from helpers import judged, notes_on, record_of, save_model, tensor
from onnx import TensorProto, helper

import compare
from compare.analysis.nodes.diff import diff
from compare.analysis.nodes.samples import add_times
from compare.parsers import benchmark_app, onnxruntime_profile, openvino_counters
from compare.records.profiles import Profile
from compare.records.samples import Node
from compare.report.formats import markdown, terminal


def node(name, us=100.0, op="Conv", sources=None, pairs=4, **fields):
    sources = dict.fromkeys([name] if sources is None else sources, op)
    return Node(
        name, op, **{"kernel": "k", "provider": "CPU", **fields}, sources=sources, us=[us] * pairs
    )


def groups(ref, target, change_us=None):
    return diff({"ref": ref, "target": target}, change_us, 0.03).groups


@pytest.mark.parametrize(
    ("ref", "target", "cause", "evidence"),
    [
        ([node("a", provider="CUDA", kernel="x")], [node("a", 200)], "moved device", "CUDA -> CPU"),
        (
            [node("f", sources="ab")],
            [node("a"), node("b", op="Relu")],
            "fusion lost",
            "Conv -> Conv + Relu",
        ),
        (
            [node("a"), node("b", op="Relu")],
            [node("f", 300, sources="ab")],
            "fusion gained",
            "Conv + Relu -> Conv",
        ),
        (
            [node("a")],
            [node("a"), node("r", op="Reorder", sources="", layout="acdb")],
            "conversion added",
            "Reorder to acdb",
        ),
        ([node("a")], [node("a"), node("b", op="Erf")], "new", ""),
        (
            [node("a", precision="bf16", kernel="x")],
            [node("a", 200, precision="f32")],
            "precision changed",
            "bf16 -> f32",
        ),
        (
            [node("a", kernel="jit_avx2")],
            [node("a", 200, kernel="ref")],
            "kernel changed",
            "jit_avx2 -> ref",
        ),
        (
            [node("a", layout="acdb")],
            [node("a", 200, layout="abcd")],
            "kernel changed",
            "acdb -> abcd",
        ),
        (
            [node("a", precision="f32", kernel="brgconv_avx2_f32")],
            [node("a", 200, precision="f16", kernel="jit_sse42_f32")],
            "kernel changed",
            "brgconv_avx2_f32 -> jit_sse42_f32",
        ),
        (
            [node("a", precision="u8", kernel="gemm_f32")],
            [node("a", 200, precision="f32", kernel="gemm_f32")],
            "precision changed",
            "weights u8 -> f32",
        ),
        ([node("a")], [node("a", 200)], "same kernel", ""),
    ],
)
def test_causes(ref, target, cause, evidence):
    top = groups(ref, target)[0]
    assert (top.verdict, top.cause, top.evidence) == ("regressed", cause, evidence)


def test_an_unchanged_node_has_no_cause_and_a_dropped_one_is_gone():
    same, gone = groups([node("a"), node("b", op="Erf")], [node("a")])
    assert (same.verdict, same.cause) == ("unchanged", None)
    assert (gone.verdict, gone.cause, gone.target, gone.target_us) == ("improved", "gone", [], 0)


def test_inserted_nodes_are_matched_by_their_place_and_not_their_number():
    def side(first, second):
        reorder = {"op": "ReorderOutput", "sources": ""}
        return [
            node("a"),
            node(first, 10, after=[0], **reorder),
            node("b", after=[1]),
            node(second, 50, after=[2], **reorder),
        ]

    found = groups(side("token_1", "token_2"), side("token_2", "token_1"))
    assert {group.verdict for group in found} == {"unchanged"}
    assert (["token_1"], ["token_2"]) in [(group.ref, group.target) for group in found]


def test_renamed_sources_are_matched_by_their_tensors():
    ref = [node("Conv_1", 100, tensors=["t1"]), node("Conv_2", 900, tensors=["t2"])]
    target = [node("Conv_8", 900, tensors=["t2"]), node("Conv_9", 100, tensors=["t1"])]
    assert {(*g.ref, *g.target) for g in groups(ref, target)} == {
        ("Conv_1", "Conv_9"),
        ("Conv_2", "Conv_8"),
    }


def test_noise_blames_nobody_in_nine_runs_of_ten():
    rng, blamed = random.Random(0), 0
    for _ in range(100):
        sides = [[node(f"n{index}") for index in range(60)] for _ in "ab"]
        for each in sides[0] + sides[1]:
            each.us = [100 * rng.lognormvariate(0, 0.06) for _ in range(4)]
        blamed += any(group.verdict == "regressed" for group in groups(*sides))
    assert blamed <= 10


def model_with(name, ratio, ref, target):
    return record_of(name, ratio, nodes={"ref": ref, "target": target})


def test_totals_and_the_part_explained():
    ref = [node("a", 4000, kernel="jit"), node("b", 4000, kernel="jit"), node("c", 2000, "Relu")]
    target = [
        node("a", 6000, kernel="ref"),
        node("b", 7000, kernel="ref"),
        node("c", 1000, "Relu"),
        node("d", 500, "Erf"),
    ]
    (model,) = (comparison := judged(model_with("m", 1.5, ref, target))).models
    assert model.nodes.explained == pytest.approx(0.9, abs=0.01)
    shares = {total.label: round(total.share, 2) for total in model.nodes.by_outcome}
    assert shares == {"regressed": 1.0, "new": 0.1, "gained": -0.2}
    assert [(t.label, t.groups) for t in model.nodes.by_kernel_change] == [("jit -> ref", 2)]
    assert [t.label for t in model.nodes.by_operator] == ["Conv", "Erf", "Relu"]
    assert notes_on(comparison) == []
    assert "the time went outside them" in notes_on(judged(model_with("m", 1.5, ref, ref)))[0]


def test_many_models_that_share_a_cause_outrank_one_that_is_worse():
    shared = [
        model_with(f"m{i}", 1.2, [node("n", 1000, "LRN")], [node("n", 3000, "LRN")])
        for i in range(200)
    ]
    worse = model_with("big", 9, [node("c", 10_000)], [node("c", 90_000)])
    first, second = judged(worse, *shared).causes
    assert (first.label, first.cause, len(first.models), second.label) == (
        "LRN",
        "same kernel",
        200,
        "Conv",
    )
    assert first.slowdown == pytest.approx(0.2)


def event(name, start, duration, op=None, thread=1):
    arguments = f'{{"op_name" : "{op}","provider" : "CPUExecutionProvider"}}' if op else "{}"
    return (
        f'{{"cat" : "{"Node" if op else "Session"}","pid" :1,"tid" :{thread},"dur" :{duration},'
        f'"ts" :{start},"ph" : "X","name" :"{name}","args" : {arguments}}},\n'
    )


def test_a_loops_body_counts_once_and_warm_up_not_at_all():
    def run(start, scale):
        yield event('a "quoted"_kernel_time', start + 1, 10 * scale, "Relu")
        yield event("body_fence_before", start + 200, 0, "Add")
        yield event("body_kernel_time", start + 201, 30 * scale, "Add")
        yield event("body_kernel_time", start + 500, 30 * scale, "Add")
        yield event("loop_kernel_time", start + 200, 65 * scale, "Loop")
        yield event("model_run", start, 900)

    profile = onnxruntime_profile.parse([*run(0, 9), *run(1000, 1)], [1])
    assert [each.name for each in profile.nodes] == ['a "quoted"', "body", "loop"]
    assert profile.turns == [[[10, 60, 5]]]


def test_times_by_stream_come_from_the_launch_that_shows_the_most_streams():
    known = [Node("n", "Conv")]
    for turns in ([[[5]]], [[[9]], [[4], [6]]], [[[7]]]):
        add_times(known, Profile([Node("n", "Conv")], turns, []), [5])
    assert (known[0].us, known[0].stream_us) == ([5, 5, 5], [4, 6])


def test_openvinos_running_averages_become_times_per_turn():
    ops = [{"name": "n", "layerType": "Convolution", "after": [], "shape": "", "input_shapes": []}]
    snapshots = [
        {"inferences": n, "average_us": [{"n": us}]} for n, us in ((2, 550), (4, 325), (5, 300))
    ]
    profile = openvino_counters.parse({"device": "CPU", "nodes": ops, "snapshots": snapshots}, 2)
    assert profile.turns == [[[100]], [[200]]]


@pytest.mark.slow
@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino"])
def test_a_real_loop_with_unnamed_nodes_adds_up_to_no_more_than_the_model(runtime):
    shape, flag = [128, 128], TensorProto.BOOL
    body = helper.make_graph(
        [
            helper.make_node("MatMul", ["v", "w"], ["next"]),
            helper.make_node("Identity", ["go"], ["on"]),
        ],
        "body",
        [tensor("i", [], TensorProto.INT64), tensor("go", [], flag), tensor("v", shape)],
        [tensor("on", [], flag), tensor("next", shape)],
    )
    loop = helper.make_node("Loop", ["count", "true", "x"], ["y"], body=body)
    weights = {"count": np.int64(40), "true": np.bool_(True), "w": np.eye(128, dtype="f")}
    path = save_model("loop.onnx", [loop], [tensor("x", shape)], [tensor("y", shape)], weights)
    build = {"runtime": runtime, "threads": 1}
    (model,) = compare.run(build, build, path, nodes="all", max_pairs=1).models
    assert all(each["ref"] and each["target"] for each in model["nodes"])
    times = {each["op"]: each["ref_us"] for each in model["nodes"]}
    if runtime == "onnxruntime":
        assert times["MatMul"] > times["Loop"]  # the Loop's own time would hold the MatMul's
    else:
        assert "MatMul" not in times  # OpenVINO times the Loop as a whole


@pytest.mark.slow
def test_a_convolution_that_lost_its_activation_says_so():
    build = {"runtime": "onnxruntime", "threads": 1}
    basic = "target.options.graph_optimization_level=basic"
    (model,) = compare.run(
        build, build, "builtin:squeezenet", overrides=basic, nodes="all", max_pairs=1
    ).models
    convolutions = [each for each in model["nodes"] if each["op"] == "Conv"]
    assert len(convolutions) == 26
    assert {(n["cause"], len(n["ref"]), len(n["target"])) for n in convolutions} == {
        ("fusion lost", 1, 2)
    }


def test_a_node_that_left_a_compiled_subgraph_moved_device():
    def subgraph(number, us):
        name = f"TensorrtExecutionProvider_TRTKernel_graph_{number}"
        return Node(name, name, provider="Tensorrt", us=[us] * 4)

    def on_cpu(name):
        return Node(name, "LRN", provider="CPU", sources={name: "LRN"}, us=[900] * 4)

    split = [subgraph(1, 50), on_cpu("a"), subgraph(2, 50)]
    moved, rest = diff({"ref": [subgraph(0, 100)], "target": split}, 900, 0.03).groups
    assert (moved.sources, moved.cause, moved.evidence) == (
        ["a"],
        "moved device",
        "Tensorrt -> CPU",
    )
    assert (rest.ref_us, len(rest.target)) == (100, 2)
    (whole,) = diff(
        {"ref": [subgraph(0, 100)], "target": [on_cpu("a"), on_cpu("b")]}, 1700, 0.03
    ).groups
    assert (whole.sources, whole.cause) == (["a", "b"], "moved device")


def test_the_profilers_own_cost_is_taken_out_and_shares_add_up():
    ref, target = [node("a", 12), node("b", 12)], [node("a", 58), node("b", 18)]
    costs = {"ref": 2.0, "target": 8.0}
    found = diff({"ref": ref, "target": target}, 30.0, 0.03, profiler_us=costs)
    assert [(g.sources, round(g.share, 2)) for g in found.guilty] == [(["a"], 1.0)]


def test_a_change_that_is_finer_than_the_profiler_blames_no_node():
    ref, target = ([node(name, us) for name in "abc"] for us in (2, 6))
    found = diff({"ref": ref, "target": target}, 3.0, 0.03)
    assert (found.is_too_fine, found.guilty, found.explained) == (True, [], None)
    assert {group.share for group in found.groups} == {None}


def test_nodes_that_plainly_changed_are_blamed_though_profiling_magnifies_them():
    rest = [node(f"idle{index}", 12) for index in range(12)]
    ref, target = ([*(node(name, us) for name in "abc"), *rest] for us in (40, 90))
    found = diff({"ref": ref, "target": target}, 64.0, 0.03, profiler_us={"ref": 11, "target": 11})
    assert [round(group.share, 2) for group in found.guilty] == [0.33] * 3


def test_a_model_that_regressed_only_in_memory_has_no_slow_node_as_its_cause():
    nodes = {
        "ref": [node("a", 1000), node("b", 9000)],
        "target": [node("a", 2000), node("b", 5000)],
    }
    records = [record_of(name, 0.7, nodes=nodes) for name in ("one", "two")]
    for pair in (pair for record in records for pair in record.pairs):
        pair.target.metrics["rss"] = 400.0
    result = judged(*records)
    assert ([each.because for each in result.models], result.causes) == ([["rss"]] * 2, [])
    assert "Conv a" not in terminal.render(result, "run", colour=False)


def test_nodes_that_went_away_are_shown_beside_those_that_grew():
    nodes = {"ref": [node("a", 6000), node("b", 4000, op="Erf")], "target": [node("a", 13000)]}
    result = judged(record_of("net", 1.3, nodes=nodes))
    for words in (terminal.render(result, "run", colour=False), markdown.render(result)):
        assert ("Conv a" in words, "Erf b" in words, "gone" in words) == (True, True, True)


@pytest.mark.parametrize(
    ("times", "verdict"),
    [([250, 400, 700, 2000], "regressed"), ([90, 400, 700, 2000], "inconclusive")],
)
def test_a_node_that_is_far_slower_in_every_pair_is_blamed_however_it_scatters(times, verdict):
    others = [node(f"n{index}") for index in range(40)]
    slowed = Node("a", "Conv", "k", "CPU", sources={"a": "Conv"}, us=times)
    assert groups([node("a"), *others], [slowed, *others])[0].verdict == verdict


def test_benchmark_apps_graph_leaves_out_what_ran_only_in_the_load():
    layers = [("x", "Input"), ("w", "Const"), ("packed", "Reorder"), ("conv", "Convolution")]
    xml = "".join(
        f'<layer id="{name}" name="{name}" type="{kind}"><data execTimeMcs="5"/></layer>'
        for name, kind in layers
    )
    edges = (("w", "packed"), ("packed", "conv"), ("x", "conv"))
    links = "".join(f'<edge from-layer="{a}" to-layer="{b}"/>' for a, b in edges)
    net = f"<net><layers>{xml}</layers><edges>{links}</edges></net>"
    profile = openvino_counters.parse(benchmark_app.executed_graph(net.encode(), "CPU"), 1)
    assert [each.name for each in profile.nodes] == ["conv"]
