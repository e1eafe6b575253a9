"""`--rate`."""

import pytest
from functions import QUICK, result_of
from helpers import blank_models, dense_model, fake, write

import compare
from compare.worker import pacing

LATENCY = {"gate": "latency", "nodes": "none"}


def latencies(monkeypatch, rate, call_ms, slots=1, batch=2):
    """Serve calls of known lengths in batches, and return their latencies and the turn's series."""
    monkeypatch.setattr(pacing.time, "sleep", lambda _: None)
    pacer, found = pacing.Pacer(rate, slots), []
    for first in range(0, len(call_ms), batch):
        pacer.begin_batch()
        for index, ms in enumerate(call_ms[first : first + batch]):
            found.append(pacer.latency_ms(index, (first + index) % slots, ms))
        pacer.end_batch(batch)
    return found, {name: value for name, (value,) in pacer.end_turn().items()}


@pytest.mark.pure
def test_a_stall_delays_the_requests_behind_it_across_batches(monkeypatch):
    found, turn = latencies(monkeypatch, 100, [1, 35, 1, 1, 1, 1])
    assert found == pytest.approx([1, 35, 26, 17, 8, 1])
    assert turn == pytest.approx({"wall_ms": 60, "busy_ms": 40, "offered_ms": 60})


@pytest.mark.pure
def test_calls_longer_than_the_gap_queue_unless_they_may_overlap(monkeypatch):
    assert latencies(monkeypatch, 100, [15] * 4)[0] == pytest.approx([15, 20, 25, 30])
    assert latencies(monkeypatch, 100, [15] * 4, slots=2)[0] == pytest.approx([15] * 4)


def test_a_side_that_cannot_keep_up_is_named():
    sides = fake({"m": {"ms": 1}}), fake({"m": {"ms": 4}})
    result = compare.run(*sides, blank_models("m"), rate=500, **LATENCY)
    metrics = result.models[0]["metrics"]
    assert (result.exit_code, metrics["latency"]["ref"]) == (1, pytest.approx(1))
    assert metrics["latency"]["target"] > 40
    assert [metrics["throughput"][n] for n in ("ref", "target")] == pytest.approx([500, 250], 0.01)
    assert "the target cannot keep up with 500 requests a second" in " ".join(str(result).split())


def test_what_a_side_burns_in_its_gaps_is_its_cpu_time():
    body = """
        import threading
        def run(text):
            if FAULT:
                threading.Timer(0.001, spin, [0.012]).start()
            return text
    """
    result = result_of(body, rate=40, gate="cpu_time", threshold="latency=10000%", nodes="none")
    (model,) = result.models
    assert (result.exit_code, model["because"], model["rate"]) == (1, ["cpu_time"], 40)
    assert model["metrics"]["cpu_time"]["target"] > 5


@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino"])
def test_overlapping_requests_keep_the_rate_and_are_judged_by_latency(runtime):
    build = {"runtime": runtime, "streams": 2}
    result = compare.run(build, build, dense_model("m.onnx"), rate=50, mode="throughput", **QUICK)
    assert result.models[0]["metrics"]["throughput"]["target"] == pytest.approx(50, rel=0.3)
    assert (
        "latency"
        in compare.load(result.folder, gate="throughput")
        .to_dict()["models"][0]["checks"][-1]
        .values()
    )


@pytest.mark.pure
@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--rate", "0"], "--rate: rate: should be greater"),
        (["--rate", "nan"], "--rate: rate: should be a finite"),
        (["--rate", "4", "--generate", "8,4"], "`rate` would do nothing beside `generate`"),
        (["--rate", "4", "--set", "runtime=benchmark_app"], "`rate` would do nothing for bench"),
    ],
)
def test_a_rate_that_cannot_apply_is_refused(cli, words, message):
    build = write("a.yaml", {"runtime": "openvino"})
    sides = ["--ref", build, "--target", build, "--models", dense_model("m.onnx")]
    code, _, error = cli(*sides, "--dry-run", *words)
    assert (code, message in " ".join(error.split())) == (2, True), error
