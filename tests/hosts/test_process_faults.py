"""Faults, in real child processes."""

import signal
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
import pytest
from helpers import (
    COMMAND,
    RUNTIMES,
    blank_models,
    chain_build,
    dense_model,
    fake,
    is_alive,
    wait_for,
    write,
)

import compare


def by_name(result):
    return {model["name"]: model for model in result.models}


@pytest.mark.parametrize(
    ("script", "stage", "words"),
    [
        ({"load": "raise"}, "load", "the runtime's own words"),
        ({"load": "segfault"}, "load", "killed by SIGSEGV: about to go"),
        ({"load": "hang"}, "load", "no reply within 1.5 s"),
        ({"infer": "killed"}, "first inference", "as when memory runs out"),
        ({"infer": "exit"}, "first inference", "exited with status 7"),
        ({"infer": "flood"}, "first inference", "printed over 16 MiB"),
        ({"infer": "hang"}, "first inference", "raise --timeout"),
    ],
)
def test_a_fault_costs_one_model(script, stage, words, monkeypatch):
    monkeypatch.setattr("compare.hosts.process.MAX_LOG_MIB", 16)
    models = blank_models("bad", "good")
    result = compare.run(fake(), fake({"bad": script}), models, timeout=1.5, gate="latency")
    bad, good = by_name(result)["bad"], by_name(result)["good"]
    assert (bad["verdict"], good["verdict"], result.exit_code) == ("failed", "unchanged", 1)
    assert (bad["error"]["side"], bad["error"]["stage"]) == ("target", stage)
    assert words in bad["error"]["message"]
    assert psutil.Process().children(recursive=True) == []
    assert all(log.stat().st_size < 2**21 for log in result.folder.glob("logs/*"))


def children_in(journal):
    return [int(line.split()[2]) for line in journal.read_text().splitlines() if "child" in line]


@pytest.mark.parametrize("child", ["plain", "daemon"])
@pytest.mark.parametrize("fault", [None, "segfault"])
def test_a_workers_own_children_are_ended(child, fault, tmp_path):
    journal = tmp_path / "journal"
    build = fake({"m": {"child": child, "infer": fault}}, {"JOURNAL": str(journal)})
    (model,) = compare.run(fake(), build, blank_models("m"), max_pairs=2, timeout=100).models
    assert "SIGSEGV" in model["error"]["message"] if fault else model["error"] is None
    assert children_in(journal)
    wait_for(lambda: not any(map(is_alive, children_in(journal))), seconds=2)


def test_a_failed_health_check_stops_the_run_and_blames_no_model():
    models = blank_models("a", "bad", "c")
    options = {"gate": "latency", "output_dir": "out", "resume": True}
    target = fake({"bad": {"load": "raise"}}, health_cmd="echo no GPU; test -e alive")
    result = compare.run(fake(), target, models, **options)
    error = by_name(result)["bad"]["error"]
    assert (result.exit_code, result.to_dict()["unattempted"], error["stage"]) == (3, 1, "device")
    assert "no GPU" in error["message"]
    write("alive", "")
    result = compare.run(fake(), target, models, **options)
    assert (result.exit_code, by_name(result)["bad"]["error"]["stage"]) == (1, "load")
    assert by_name(result)["c"]["verdict"] == "unchanged"


def test_fail_fast_stops_at_the_first_failure():
    target = fake({"b": {"ms": 50}})
    result = compare.run(fake(), target, blank_models(*"abc"), fail_fast=True, gate="latency")
    assert (result.exit_code, sorted(by_name(result))) == (1, ["a", "b"])
    assert "stopped early" in str(result)


@pytest.mark.slow
def test_a_suspended_run_measures_the_model_again(tmp_path):
    journal = write(tmp_path / "journal", "")
    write("a.yaml", fake({"m": {"load_s": 0.3}}, {"JOURNAL": str(journal)}))
    options = ["--timeout", "2", "--gate", "latency", "-o", "out", "--models", *blank_models("m")]
    command = [*COMMAND, "--ref", "a.yaml", "--target", "a.yaml", *options]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as harness:
        wait_for(journal.read_text)
        harness.send_signal(signal.SIGSTOP)
        time.sleep(2.5)
        harness.send_signal(signal.SIGCONT)
        assert b"starts over" in harness.communicate(timeout=60)[1]
    assert compare.load("out").models[0]["verdict"] == "unchanged"


def test_a_fork_that_crashes_is_reported_like_any_process(tmp_path):
    flaky = fake({"m": {"counter": str(tmp_path / "n"), "dies_in_process": 1}})
    result = compare.run(flaky, fake(), blank_models("m"))
    assert (result.models[0]["verdict"], result.exit_code) == ("failed", 3)
    assert "SIGSEGV" in result.models[0]["error"]["message"]


def test_what_a_runtime_prints_goes_to_the_log_and_not_into_replies():
    result = compare.run(fake(), fake({"m": {"load": "junk"}}), blank_models("m"), gate="latency")
    assert result.models[0]["verdict"] == "unchanged"
    assert b"not a reply" in next(result.folder.glob("logs/m-*.target.log")).read_bytes()


@pytest.mark.parametrize(("broken", "exit_code"), [("ref", 3), ("target", 1)])
def test_a_build_that_does_not_start(broken, exit_code):
    builds = {"ref": fake(), "target": fake(), broken: fake({"import": "segfault"})}
    result = compare.run(**builds, models=blank_models("m"))
    assert (result.exit_code, result.models) == (exit_code, [])
    assert "SIGSEGV" in result.builds[broken]["error"]
    assert f"The {broken} does not start." in str(result)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_broken_file_fails_on_both_sides_in_the_runtimes_words(runtime):
    build = {"runtime": runtime}
    result = compare.run(
        build,
        build,
        [write("bad.onnx", "\x01junk"), dense_model("m.onnx")],
        max_pairs=1,
        gate="outputs",
    )
    error = by_name(result)["bad"]["error"]
    assert (error["side"], error["stage"], result.exit_code) == ("both", "load", 3)
    assert "bad.onnx" in error["message"]
    assert by_name(result)["m"]["outputs"]["verdict"] == "match"


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_worker_outlives_the_harness(how, tmp_path):
    journal = write(tmp_path / "journal", "")
    write("a.yaml", fake(env={"JOURNAL": str(journal)}))
    write("b.yaml", fake({"m": {"infer": "hang", "child": "daemon"}}, {"JOURNAL": str(journal)}))
    command = [*COMMAND, "--ref", "a.yaml", "--target", "b.yaml", "--models", *blank_models("m")]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as harness:
        try:
            wait_for(lambda: journal.read_text().count("run") == 2)
            workers = psutil.Process(harness.pid).children(recursive=True)
            assert psutil.STATUS_STOPPED in {worker.status() for worker in workers}
            harness.send_signal(how)
            assert harness.wait(30) == (-how if how == signal.SIGKILL else 130)
        finally:
            harness.kill()
    wait_for(lambda: not any(is_alive(worker.pid) for worker in workers), seconds=2)
    wait_for(lambda: not any(Path(tempfile.gettempdir()).glob("compare-perf-*")), seconds=10)


WITHOUT_LINUX = """
import os, socket
for name in ("fork", "killpg", "sched_getaffinity", "sched_setaffinity"):
    delattr(os, name)
del socket.send_fds, socket.recv_fds
"""


@pytest.mark.slow
def test_pairs_need_no_call_that_only_linux_has(monkeypatch, tmp_path):
    """Takes the paths that Windows takes, as far as Linux can."""
    monkeypatch.setenv(
        "PYTHONPATH", str(write(tmp_path / "site/sitecustomize.py", WITHOUT_LINUX).parent)
    )
    write("a.yaml", chain_build("onnxruntime", 10))
    write("b.yaml", chain_build("onnxruntime", 60))
    options = ["--gate", "latency", "-o", "out"]
    assert (
        subprocess.run([*COMMAND, "--ref", "a.yaml", "--target", "b.yaml", *options]).returncode
        == 1
    )
    (model,) = compare.load("out").models
    assert (model["verdict"], model["method"], bool(model["nodes"])) == (
        "regressed",
        "paired",
        True,
    )
