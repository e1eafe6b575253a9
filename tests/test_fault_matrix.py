"""Each kind of fault, in every way to run. A fault never exits 0, and no fault never exits 1.

A new workload joins WORKLOADS, and a new way to run joins WAYS.
"""

import pkgutil
import random
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import decoders
import numpy as np
import pytest
from helpers import fake, planted, save_model, tensor, write
from onnx import numpy_helper
from onnx.helper import make_node

from compare.measure.passes import registry
from compare.workflows.passes import EVIDENCE_PASSES

# Each fault: what both sides' scripts have, and what the target's has besides.
FAULTS = {
    "slower": ({}, {"ms": 60}),
    "leaking": ({}, {"leak_kib": 1024}),
    "crashing": ({}, {"infer": "segfault", "after_calls": 2}),
    "hanging": ({}, {"infer": "hang"}),
    "2% wrong": ({}, {"is_wrong": True}),
    "wrong behind a mask": ({"outputs": "masked"}, {"is_wrong": True}),
    "shifted classes": ({"outputs": "quantised"}, {"is_wrong": True}),
    "zeros for noise": ({"outputs": "noisy"}, {"is_wrong": True}),
    "aborts on other inputs": ({"outputs": "constant"}, {"is_wrong": True}),
    "wrong in an overflow": ({"outputs": "overflowing"}, {"is_wrong": True}),
}
HEALTHY = ["plain", "masked", "quantised", "noisy", "constant", "overflowing"]
WORKLOADS = {
    "repeat": [],
    "stream": ["--shape", "rows=1..6"],
    "generate": ["--generate", "8,6"],
    "function": ["--inputs", "rows.jsonl"],
}
FUNCTION = """
import numpy as np, onnxruntime
session = onnxruntime.InferenceSession({file!r})
def run(rows):
    x = np.random.default_rng(rows).standard_normal((rows, 8), np.float32)
    return {{"y": session.run(["y"], {{"x": x}})[0]}}
"""
PASSES = [each.name for each in registry.GATED_PASSES] + list(EVIDENCE_PASSES)


@dataclass(frozen=True)
class Way:
    workload: str = "repeat"
    sides: str = "live"  # or "two files", "stored ref" or "stored target"
    command: str = "plain"  # or "resumed", "sharded", "several targets" or "jobs"
    accepts: bool = False
    is_short: bool = False
    broken_pass: str | None = None

    @property
    def only_arranges_runs(self):
        return self.command != "plain"


WAYS = {
    "plain": Way(),
    "two files": Way(sides="two files"),
    "stored ref": Way(sides="stored ref"),
    "stored target": Way(sides="stored target"),
    "resumed": Way(command="resumed"),
    "sharded": Way(command="sharded"),
    "several targets": Way(command="several targets"),
    "jobs": Way(command="jobs"),
    "accept": Way(accepts=True),
    "short budget": Way(is_short=True),
    **{name: Way(workload=name) for name in WORKLOADS if name != "repeat"},
    **{
        f"{name.rpartition('.passes.')[2]} fails": Way(
            broken_pass=name, sides="stored ref" if name == "storing outputs" else "live"
        )
        for name in PASSES
    },
}


def model_file(name, way, is_quantised):
    """A real graph, since the harness reads one. The scripted build goes by the file's stem."""
    rounding = [
        make_node("QuantizeLinear", ["unused", "step"], ["q"]),
        make_node("DequantizeLinear", ["q", "step"], ["dq"]),
    ] * is_quantised
    constants = {"unused": np.linspace(0.1, 0.9, 32, dtype="f"), "step": np.float32(len(name))}
    if way.workload != "generate":
        nodes, shape = [*rounding, make_node("Identity", ["x"], ["y"])], ["rows", 8]
        file = save_model(
            f"{name}.onnx", nodes, [tensor("x", shape)], [tensor("y", None)], constants
        )
        if way.workload != "function":
            return file
        write("rows.jsonl", "1\n2\n3\n4\n5\n6\n")
        return f"{write(f'{name}_app.py', FUNCTION.format(file=file))}:run"

    def edit(graph):
        graph.node.extend(rounding)
        graph.initializer.extend(
            numpy_helper.from_array(np.asarray(v), k) for k, v in constants.items()
        )

    path = Path(decoders.edited(name, edit), "model.onnx")
    return str(path.rename(path.with_stem(name)))


def break_pass(name, monkeypatch):
    def broken(each):
        return each._replace(run=lambda _: 1 / 0, is_wanted=lambda _: True, needs_no_build=True)

    if name in EVIDENCE_PASSES:
        monkeypatch.setattr(name.replace(":", "."), broken(pkgutil.resolve_name(name)))
    else:
        passes = [broken(each) if each.name == name else each for each in registry.GATED_PASSES]
        monkeypatch.setattr(registry, "GATED_PASSES", passes)


def exit_code(cli, monkeypatch, way, builds, models, timeout, max_pairs=16):
    """Run two configs on a model each, in one way, and return the last command's exit code."""
    ref, target = (
        write(f"{role}.yaml", build | {"models": [{"name": "m", "path": model}]})
        for role, build, model in zip(("ref", "target"), builds, models, strict=True)
    )
    options = [*WORKLOADS[way.workload], "--timeout", timeout, "--max-pairs", max_pairs]
    options += ["--max-time", 0.01] * way.is_short + ["--jobs", 2] * (way.command == "jobs")
    if way.broken_pass:
        break_pass(way.broken_pass, monkeypatch)
    if way.sides.startswith("stored"):
        cli("measure", ref if way.sides == "stored ref" else target, *options, "-o", "stored")
        ref, target = ("stored", target) if way.sides == "stored ref" else (ref, "stored")
    # A scripted build's start-up, load and CPU time are real, and would take long to settle.
    options += ["--threshold", "startup=900%,cpu_time=900%,load=900%"]
    if way.accepts:
        entries = [{"model": "m", "metric": name} for name in ("load", "cpu_time")]
        entries += [
            {"model": "other", "metric": name} for name in ("failure", "outputs", "latency")
        ]
        options += ["--accept", write("accept.yaml", entries)]
    run = ["--ref", ref, "--target", target, *options]
    if way.command == "resumed":
        cli(*run, "-o", "run")
        return cli(*run, "-o", "run", "--resume")[0]
    if way.command == "sharded":
        for shard in (1, 2):
            cli(*run, "--shard", f"{shard}/2", "-o", f"shard{shard}")
        return cli("report", "shard1", "shard2", "-o", "run")[0]
    if way.command == "several targets":
        run += ["--target", shutil.copy("ref.yaml", "healthy.yaml")]
    return cli(*run, "-o", "run")[0]


def scripted(cli, monkeypatch, way, shared, fault):
    healthy = {"outputs": "plain", "is_dynamic": True} | shared
    faulty = healthy | fault | {"salt": 1}
    is_quantised = healthy["outputs"] == "quantised"
    if way.sides == "two files":
        builds = [fake({"good": healthy, "bad": faulty})] * 2
        models = [model_file(name, way, is_quantised) for name in ("good", "bad")]
    else:
        builds = [fake({"*": script}) for script in (healthy, faulty)]
        models = [model_file("model", way, is_quantised)] * 2
    timeout = 1 if fault.get("infer") == "hang" else 60
    return exit_code(cli, monkeypatch, way, builds, models, timeout)


def can_decide(way, kind):
    """Whether the way leaves every check its evidence, so that the exit code must be 0 or 1."""
    is_impeded = way.is_short or way.broken_pass in PASSES[: len(registry.GATED_PASSES)]
    is_uninformative = kind == "overflowing" or (kind, way.workload) == ("constant", "generate")
    # A function's requests and weights are the user's, so no others can be tried for evidence.
    is_uninformative |= way.workload == "function" and kind in ("constant", "quantised")
    return not (is_impeded or is_uninformative)


def check_fault(cli, monkeypatch, way, name):
    shared, fault = FAULTS[name]
    allowed = [1] if can_decide(way, shared.get("outputs")) else [1, 3, 4]
    assert scripted(cli, monkeypatch, way, shared, fault) in allowed


def check_health(cli, monkeypatch, way, kind):
    allowed = [0] if can_decide(way, kind) else [0, 3, 4]
    assert scripted(cli, monkeypatch, way, {"outputs": kind}, {}) in allowed


def cells(rows):
    """Every row in every way. `make test` runs the plain column, and CI runs all."""
    return [
        pytest.param(way, row, id=f"{row}-{name}", marks=[pytest.mark.slow] * (name != "plain"))
        for name, way in WAYS.items()
        for row in rows(way)
    ]


def faults_for(way):
    """The faults that a way can tell apart. The random combinations try the others too."""
    if way.broken_pass:
        return ["slower", "crashing", "2% wrong"]
    if way.only_arranges_runs:  # of wrong outputs, it sees a failed check or one that is not made
        return ["slower", "leaking", "crashing", "hanging", "2% wrong", "wrong in an overflow"]
    return FAULTS


def healthy_for(way):
    if way.broken_pass:
        return ["plain"]
    return ["plain", "overflowing"] if way.only_arranges_runs else HEALTHY


@pytest.mark.parametrize(("way", "fault"), cells(faults_for))
def test_a_fault_never_passes(cli, monkeypatch, way, fault):
    check_fault(cli, monkeypatch, way, fault)


@pytest.mark.parametrize(("way", "kind"), cells(healthy_for))
def test_no_fault_never_regresses(cli, monkeypatch, way, kind):
    check_health(cli, monkeypatch, way, kind)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40))
def test_random_combinations(cli, monkeypatch, seed):
    draw = random.Random(seed)
    way = Way(
        draw.choice(list(WORKLOADS)),
        draw.choice(["live", "two files", "stored ref", "stored target"]),
        draw.choice(["plain", "resumed", "sharded", "several targets", "jobs"]),
        accepts=draw.random() < 0.3,
        is_short=draw.random() < 0.3,
        broken_pass=draw.choice(PASSES) if draw.random() < 0.3 else None,
    )
    if way.command == "jobs":  # a lane is another process, which the patch does not reach
        way = replace(way, broken_pass=None)
    if seed % 4:
        check_fault(cli, monkeypatch, way, draw.choice(list(FAULTS)))
    else:
        check_health(cli, monkeypatch, way, draw.choice(HEALTHY))


REAL_FAULTS = {
    "none": {},
    "slower": {"slow_every": 1, "slow_factor": 3},
    "leaking": {"leak_kib": 512},
    "crashing": {"dies_at_call": 3},
    "wrong": {"wrong_from": 1},
}


@pytest.mark.slow
@pytest.mark.parametrize("fault", REAL_FAULTS)
@pytest.mark.parametrize("name", ["plain", "stored ref", "short budget", "stream"])
def test_a_sample_on_the_real_runtime(cli, monkeypatch, name, fault):
    weights = {"w": np.random.default_rng(0).standard_normal((512, 512), np.float32)}
    shape = ["rows", 64, 512]
    node = make_node("MatMul", ["x", "w"], ["y"])
    model = save_model("m.onnx", [node], [tensor("x", shape)], [tensor("y", shape)], weights)
    builds = planted({}), planted(REAL_FAULTS[fault])
    code = exit_code(cli, monkeypatch, WAYS[name], builds, [model] * 2, 60, max_pairs=6)
    assert code in ([0, 3, 4] if fault == "none" else [1, 3, 4])
