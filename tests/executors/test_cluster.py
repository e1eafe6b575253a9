"""A real scheduler and real workers, on loopback."""

import contextlib
import itertools
import os
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from helpers import (
    COMMAND,
    blank_models,
    chain_build,
    dense_model,
    fake,
    is_alive,
    to_ir,
    wait_for,
    write,
)

import compare
from compare.executors.cluster import transfer
from compare.executors.cluster.transfer import FileSet
from compare.hosts.cores import cores_of
from compare.hosts.info import usable_cpus
from compare.models.digests import content_digest

pytestmark = pytest.mark.slow

distributed = pytest.importorskip("distributed")


@pytest.fixture
def cluster(tmp_path):
    """Yields the address and two workers, which have the variables that Dask's nanny sets."""
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    address, dask = f"tcp://127.0.0.1:{port}", [Path(sys.executable).with_name("dask")]
    common = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    commands = [[*dask, "scheduler", "--port", str(port), *common]]
    commands += [[*dask, "worker", address, "--no-nanny", "--nthreads", "1", *common]] * 2
    with contextlib.ExitStack() as stack:
        started = []
        for command in commands:
            started.append(
                stack.enter_context(
                    psutil.Popen(
                        command,
                        env=os.environ | {"OMP_NUM_THREADS": "1"},
                        stderr=subprocess.DEVNULL,
                    )
                )
            )
            stack.callback(lambda each=started[-1]: each.poll() is None and each.kill())
        with distributed.Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
        yield address, started[1:]


def test_a_cluster_gives_what_a_local_run_does(cluster):
    address, workers = cluster
    ref, target = (
        chain_build("onnxruntime", links, extra_cmd='test -z "$OMP_NUM_THREADS"')
        for links in (10, 60)
    )
    result = compare.run(ref, target, scheduler=address, gate="latency")
    (model,) = result.models
    assert (model["verdict"], model["host"], bool(model["nodes"])) == (
        "regressed",
        socket.gethostname(),
        True,
    )
    assert list(result.folder.glob("captures/*/ref.profile.json"))
    wait_for(lambda: not any(worker.children() for worker in workers), seconds=10)
    with pytest.raises(compare.Error, match=r"on 127\.0\.0\.1: .*no option 'nope'"):
        compare.run(ref | {"options": {"nope": 1}}, target, scheduler=address)


@pytest.mark.slow
def test_a_cluster_runs_each_row_of_a_generation(cluster):
    build, options = {"runtime": "onnxruntime"}, {"gate": "outputs", "scheduler": cluster[0]}
    result = compare.run(
        build, build, "builtin:decoder", generate=["8,4", "prompt=Hi,4"], **options
    )
    assert [each["outputs"]["verdict"] for each in result.models] == ["match"] * 2


def test_a_lost_workers_model_runs_again_and_a_host_runs_one_at_a_time(cluster, tmp_path):
    address, workers = cluster
    journal = write(tmp_path / "journal", "")
    write(
        "a.yaml", fake({m: {"load_s": 0.2, "label": m} for m in "abc"}, {"JOURNAL": str(journal)})
    )
    options = [
        "--gate",
        "latency",
        "--scheduler",
        address,
        "-o",
        "out",
        "--models",
        *blank_models(*"abc"),
    ]
    with subprocess.Popen(
        [*COMMAND, "--ref", "a.yaml", "--target", "a.yaml", *options], stderr=subprocess.PIPE
    ) as harness:
        wait_for(lambda: list(Path("out").glob("samples/*.json")))
        seen = len(journal.read_text())
        wait_for(lambda: len(journal.read_text()) > seen)
        (busy,) = (worker for worker in workers if worker.children())
        its_own = busy.children(recursive=True)
        busy.kill()
        assert b"was lost" in harness.communicate(timeout=100)[1]
    assert [model["verdict"] for model in compare.load("out").models] == ["unchanged"] * 3
    labels = (line.split()[0] for line in journal.read_text().splitlines())
    assert [label for label, _ in itertools.groupby(labels)] == ["a", "b", "c"]
    wait_for(lambda: not any(is_alive(each.pid) for each in its_own), seconds=2)


@pytest.mark.skipif(len(cores_of(usable_cpus())) < 2, reason="needs two physical cores")
def test_a_worker_runs_several_jobs_at_a_time(cluster, tmp_path):
    address, workers = cluster
    journal = write(tmp_path / "journal", "")
    script = {m: {"load_s": 0.2, "label": m} for m in "abc"}
    build = fake(script, {"JOURNAL": str(journal)}, extra_cmd='test -z "$OMP_NUM_THREADS"')
    options = {"gate": "latency", "scheduler": address, "jobs": 2}
    result = compare.run(build, build, blank_models(*"abc"), **options)
    assert [model["verdict"] for model in result.models] == ["unchanged"] * 3
    labels = (line.split()[0] for line in journal.read_text().splitlines())
    assert len(list(itertools.groupby(labels))) > 3
    wait_for(lambda: not any(worker.children() for worker in workers), seconds=10)


def test_a_model_that_a_host_cannot_see_is_sent_with_its_weights_or_refused(monkeypatch):
    file_set = FileSet.of(str(Path(to_ir(dense_model("m.onnx"), "m.xml")).absolute()))
    content = file_set.content()
    assert file_set.found_here(None) == file_set.path
    write("m.bin", "other bytes at the same path")
    assert file_set.found_here(None) is None
    copy = file_set.found_here(content)
    assert (Path(copy).with_suffix(".bin").read_bytes(), file_set.found_here(None)) == (
        content["m.bin"],
        copy,
    )
    monkeypatch.setattr(transfer, "MAX_SENT_MIB", 0)
    with pytest.raises(compare.Error, match="put it at that path on every host"):
        file_set.content()


def test_a_file_that_differs_on_the_host_is_sent_over_the_cluster(cluster, monkeypatch):
    """There is one machine, so the client is made to see other bytes than the worker does."""
    real = FileSet.of(str(Path(dense_model("m.onnx")).absolute()))
    digests = {"path": content_digest(real.path)}
    Path("hidden").mkdir()
    monkeypatch.setattr("compare.workflows.run.fetching.model_digests", lambda _: digests)
    monkeypatch.setattr(FileSet, "of", lambda *_: real)
    monkeypatch.setattr(
        FileSet, "content", lambda _: {"m.onnx": Path("hidden/m.onnx").read_bytes()}
    )
    Path("m.onnx").rename("hidden/m.onnx")
    write("m.onnx", "what the host has at that path")
    build = {"runtime": "onnxruntime"}
    result = compare.run(build, build, "m.onnx", scheduler=cluster[0], max_pairs=1, nodes="none")
    assert result.models[0]["outputs"]["verdict"] == "match"


def test_a_wrong_address_is_a_plain_error(cli):
    sides = ["--ref", write("a.yaml", fake()), "--target", "a.yaml", "--models", *blank_models("m")]
    code, _, error = cli(*sides, "--scheduler", "nonsense://127.0.0.1")
    assert (code, "dask scheduler" in error) == (2, True)
