"""`--jobs`: several models at a time, each on cores of its own."""

import itertools
import os
import signal
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest
from helpers import COMMAND, blank_models, chain_build, fake, is_alive, wait_for, write

import compare
from compare.hosts import info, lock
from compare.hosts.cores import cores_of, shares_of
from compare.records.jobs import Build

CORES = cores_of(info.usable_cpus())
QUICK = {"gate": "latency", "nodes": "none", "jobs": 2}
needs_two_cores = pytest.mark.skipif(len(CORES) < 2, reason="needs two physical cores")


def server(cpus=range(24)):
    """Two nodes of six cores. CPUs 12 to 23 are the hyper-threads of 0 to 11."""
    for cpu in cpus:
        write(f"cpu/cpu{cpu}/topology/thread_siblings_list", f"{cpu % 12},{cpu % 12 + 12}")
        Path(f"cpu/cpu{cpu}/node{cpu % 12 // 6}").mkdir(exist_ok=True)
    return cores_of(cpus, Path("cpu"))


def stretches(journal):
    """The models in the order that they ran, with each unbroken stretch once."""
    labels = (line.split()[0] for line in Path(journal).read_text().splitlines())
    return [label for label, _ in itertools.groupby(labels)]


def journalled(names, **scripts):
    """Each model notes its calls in `journal`, and its CPUs in a file of its name."""
    own = {
        name: {"label": name, "load_s": 0.1, "cpus_file": os.path.abspath(name)}
        | scripts.get(name, {})
        for name in names
    }
    return fake(own, {"JOURNAL": os.path.abspath("journal")})


@pytest.mark.parametrize(
    ("lanes", "numbers"),
    [
        (2, [[0, 1, 2, 3, 4, 5], [6, 7, 8, 9, 10, 11]]),
        (3, [[0, 1, 2], [6, 7, 8], [3, 4, 5]]),  # four each would span the nodes
        (5, [[0, 1], [6, 7], [2, 3], [8, 9], [4, 5]]),
    ],
)
def test_a_lane_has_whole_cores_of_one_node(lanes, numbers):
    shares = shares_of(server(), lanes, threads=1)
    assert [[core.number for core in share] for share in shares] == numbers
    assert all(core.cpus == (core.number, core.number + 12) for core in shares[0])


@pytest.mark.parametrize(("lanes", "threads", "most"), [(13, 1, 12), (3, 4, 2), (2, 7, 0)])
def test_threads_that_do_not_fit_are_refused(lanes, threads, most):
    with pytest.raises(compare.Error, match=f"the 12 here fit {most};"):
        shares_of(server(), lanes, threads)


def test_hyper_threads_are_one_core_whichever_is_named():
    assert [core.number for core in server([1, 13, 14])] == [1, 2]


@pytest.mark.parametrize(
    ("ref", "entry", "message"),
    [
        ({"threads": len(CORES)}, {}, "lower --jobs or `threads`"),
        ({}, {"threads": len(CORES)}, "lower --jobs or `threads`"),
        ({}, {"device": "CUDA"}, "share the device CUDA"),
        pytest.param({"cpus": CORES[0].cpus[0]}, {}, "the same `cpus`", marks=needs_two_cores),
    ],
)
def test_what_cannot_be_kept_apart_is_refused(ref, entry, message):
    (path,) = blank_models("m")
    with pytest.raises(compare.Error, match=message):
        compare.run(fake(**ref), fake(), [{"path": path, **entry}], output_dir="out", **QUICK)
    assert not Path("out").exists()


@pytest.mark.slow
@needs_two_cores
def test_models_overlap_on_separate_cores_and_both_sides_share_those():
    ref, target = journalled("ab"), journalled("ab", b={"ms": 50})
    result = compare.run(ref, target, blank_models(*"ab"), **QUICK)
    assert [(each["name"], each["verdict"]) for each in result.models] == [
        ("b", "regressed"),
        ("a", "unchanged"),
    ]
    (a,), (b,) = (set(Path(name).read_text().splitlines()) for name in "ab")
    assert not set(a.split()) & set(b.split())
    assert len(stretches("journal")) > 2
    assert "2 models ran at a time" in str(result)
    assert not psutil.Process().children()


@pytest.mark.slow
@needs_two_cores
def test_models_that_would_not_fit_in_memory_together_wait(monkeypatch):
    monkeypatch.setattr(info, "free_memory_mib", lambda: 1000)
    build = journalled("ab")
    assert compare.run(build, build, blank_models(*"ab"), **QUICK).exit_code == 0
    assert sorted(stretches("journal")) == ["a", "b"]


@pytest.mark.slow
@needs_two_cores
def test_a_killed_worker_is_tried_again_alone_and_a_killed_lane_costs_one_model(caplog):
    caplog.set_level("INFO", "compare")
    target = fake({"a": {"load": "killed"}, "b": {"load": "kill_harness"}})
    result = compare.run(fake(), target, blank_models(*"abcd"), **QUICK)
    sides = {each["name"]: each["error"] and each["error"]["side"] for each in result.models}
    assert sides == {"a": "target", "b": "both", "c": None, "d": None}
    assert "a ran out of time or memory, and is tried again alone" in caplog.text


@pytest.mark.slow
@needs_two_cores
def test_a_lanes_errors_are_the_runs():
    (model,) = blank_models("m")
    assert compare.run(fake(), fake({"import": "raise"}), model, **QUICK).exit_code == 1
    with pytest.raises(compare.Error, match="make room"):
        compare.run(fake(), fake({"m": {"load": "disk_full"}}), model, **QUICK)


@needs_two_cores
def test_fail_fast_ends_the_other_lanes():
    target = fake({"a": {"load": "hang"}, "b": {"load": "raise"}})
    result = compare.run(fake(), target, blank_models(*"ab"), fail_fast=True, **QUICK)
    assert [each["name"] for each in result.models] == ["b"]
    assert not list(result.folder.glob(".running-*"))


@needs_two_cores
@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_leaves_no_process_and_resumes(number, cli):
    Path("journal").touch()
    words = ["--ref", write("a.yaml", journalled("abc")), "--target", "a.yaml", "--jobs", "2"]
    words += ["--gate", "latency", "-o", "out", "--resume", "--models", *blank_models(*"abc")]
    with psutil.Popen([*COMMAND, *words], stderr=subprocess.PIPE) as harness:
        wait_for(lambda: {"a", "b"} <= set(stretches("journal")))
        its_own = harness.children(recursive=True)
        harness.send_signal(number)
        assert b"Traceback" not in harness.communicate(timeout=60)[1]
    wait_for(lambda: not any(is_alive(each.pid) for each in its_own), seconds=10)
    scratch = Path(tempfile.gettempdir())
    wait_for(lambda: not any(scratch.glob(f"compare-perf-{harness.pid}-*")), seconds=10)
    assert cli(*words)[0] == 0
    assert [each["verdict"] for each in compare.load("out").models] == ["unchanged"] * 3


@needs_two_cores
@pytest.mark.slow
def test_a_real_regression_is_found_in_a_lane_with_its_nodes():
    builds = (chain_build("onnxruntime", links) for links in (10, 60))
    (model,) = compare.run(*builds, gate="latency", jobs=2).models
    assert (model["verdict"], bool(model["nodes"])) == ("regressed", True)


@needs_two_cores
@pytest.mark.parametrize(
    ("other", "device", "is_alone"),
    [([1], "CPU", True), ([0], "CPU", False), (None, "CPU", False), ([1], "GPU", False)],
)
def test_runs_wait_only_for_the_cores_and_devices_that_they_share(
    other, device, is_alone, monkeypatch
):
    def pinned(cores):
        cpus = cores and [CORES[at].cpus[0] for at in cores]
        return [Build("openvino", "b", cpus=cpus, device=device)]

    monkeypatch.setattr(lock, "MAX_WAIT_S", 0)
    with lock._HostLock().host_lock(pinned([0])), lock._HostLock().host_lock(pinned(other)) as got:
        assert got == is_alone
