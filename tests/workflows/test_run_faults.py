"""What goes wrong around a run costs as little of it as it can, and shows no traceback."""

import http.server
import math
import os
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import psutil
import pytest
from filelock import FileLock
from helpers import (
    COMMAND,
    RUNTIMES,
    blank_models,
    dense_model,
    fake,
    is_alive,
    judged,
    record_of,
    save_model,
    tensor,
    wait_for,
    write,
)
from onnx import TensorProto, helper

import compare
from compare.builtin import catalog
from compare.hosts import lock
from compare.measure import model
from compare.records.samples import Node
from compare.report import files

SIDES = ["--ref", "a.yaml", "--target", "a.yaml", "--gate", "latency"]


def cast_from(path, kind):
    node = helper.make_node("Cast", ["x"], ["y"], to=TensorProto.FLOAT)
    return save_model(
        path, [node], [tensor("x", ["n", 8], kind)], [tensor("y", ["n", 8])], opset=21
    )


@pytest.mark.slow
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_an_input_type_that_numpy_lacks_runs_or_fails_alone(runtime):
    kinds = {"bf16": TensorProto.BFLOAT16, "int4": TensorProto.INT4, "f8": TensorProto.FLOAT8E5M2}
    models = [{"path": cast_from(f"{n}.onnx", k), "shapes": {"n": 2}} for n, k in kinds.items()]
    build = {"runtime": runtime}
    result = compare.run(
        build, build, [*models, dense_model("z.onnx")], max_pairs=1, gate="outputs"
    )
    found = {model["name"]: model for model in result.models}
    assert [found[name]["outputs"]["verdict"] for name in ("bf16", "z")] == ["match"] * 2
    for error in (found[name]["error"] for name in ("int4", "f8")):
        assert error is None or (error["side"], error["stage"] != "harness") == ("both", True)


def test_a_bug_of_ours_costs_one_model(monkeypatch):
    real = model.workload_of
    monkeypatch.setattr(model, "workload_of", lambda job: 1 / 0 if job.name == "a" else real(job))
    result = compare.run(fake(), fake(), blank_models("a", "b"), gate="latency")
    assert ([m["verdict"] for m in result.models], result.exit_code) == (["failed", "unchanged"], 3)
    assert "ZeroDivisionError" in next(result.folder.glob("logs/a-*.harness.log")).read_text()


@pytest.mark.parametrize("times", [[], [math.nan] * 4, [-1.0, 1e308, 0, 0]])
def test_malformed_node_times_cost_no_verdict(times):
    nodes = {
        "ref": [Node("a", "Conv", us=[5.0] * 4, after=[7])],
        "target": [Node("a", "Conv", us=times)],
    }
    comparison = judged(record_of("m", 1.5, nodes=nodes), record_of("fine"))
    assert (comparison.exit_code, len(dict(files.render_all(comparison))) >= 6) == (1, True)


def test_a_cache_that_cannot_be_written(cli, monkeypatch, server):
    monkeypatch.setenv("COMPARE_PERF_CACHE", "/proc/no-cache")  # not even for root
    write("a.yaml", fake())
    write("b.yaml", {"runtime": "onnxruntime", "packages": "onnxruntime==1.21.0"})
    for arguments in (
        [*SIDES, "--models", "builtin:squeezenet"],
        [*SIDES, "--models", f"{server}/{blank_models('m')[0]}"],
        ["measure", "b.yaml", "--models", *blank_models("m")],
    ):
        code, _, error = cli(*arguments)
        assert (code, "set COMPARE_PERF_CACHE" in error, "Traceback" in error) == (3, True, False)


def test_what_the_cache_holds_is_used_without_writing_there():
    path = catalog.empty()
    path.with_suffix(".lock").unlink(missing_ok=True)
    path.with_suffix(".lock").mkdir()  # so that it cannot be taken
    try:
        assert catalog.empty() == path
    finally:
        path.with_suffix(".lock").rmdir()


@pytest.mark.slow
@pytest.mark.parametrize("closing", [">&-", "<&- >&- 2>&-", ">/dev/full"])
def test_closed_streams_change_no_exit_code(closing):
    write("a.yaml", fake())
    command = [*COMMAND, *SIDES, "--models", *blank_models("m"), "-o", "out"]
    done = subprocess.run(["sh", "-c", f'"$@" {closing}', "sh", *command], capture_output=True)
    assert (done.returncode, b"Traceback" in done.stderr) == (0, False)
    assert Path("out/report.html").exists()


@pytest.mark.parametrize(("deleted", "exit_code"), [("out", 3), ("out/logs", 0)])
def test_a_folder_that_is_deleted_during_the_run(cli, deleted, exit_code, tmp_path):
    write("a.yaml", fake({"a": {"deletes": str(tmp_path / deleted)}}))
    code, out, error = cli(*SIDES, "--models", *blank_models("a", "b"), "-o", "out")
    assert (code, "Traceback" in error) == (exit_code, False)
    assert "was deleted during the run" in error if deleted == "out" else "in 2 models" in out


def test_a_fork_that_unwinds_ends_at_once(tmp_path):
    target = fake({"m": {"infer": "unwind"}})
    result = compare.run(target, target, blank_models("m", "n"), gate="latency", timeout=600)
    assert [model["verdict"] for model in result.models] == ["failed", "unchanged"]
    assert "no reply" not in str(result)


def test_what_prepares_a_build_dies_with_the_harness():
    """uv, git and --build-cmd are started in the same way."""
    write("a.yaml", fake(extra_cmd="setsid sleep 600 & echo $! > pid; sleep 600"))
    with subprocess.Popen([*COMMAND, *SIDES, "--models", *blank_models("m")]) as harness:
        wait_for(lambda: Path("pid").exists() and Path("pid").read_text())
        started = psutil.Process(harness.pid).children(recursive=True)
        harness.kill()
    assert int(Path("pid").read_text()) in {each.pid for each in started}
    wait_for(lambda: not any(is_alive(each.pid) for each in started), seconds=10)


class Server(http.server.ThreadingHTTPServer):
    """Answers each request with the next of `statuses`, or keeps it waiting."""

    def __init__(self, statuses):
        self.statuses, self.is_asked = list(statuses), threading.Event()
        super().__init__(("127.0.0.1", 0), Answer)
        self.address = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *details):
        self.shutdown()
        super().__exit__(*details)


class Answer(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.is_asked.set()
        if not self.server.statuses:
            self.rfile.read(1)  # until the client has gone
            return
        self.send_response(self.server.statuses.pop(0))
        self.send_header("Content-Length", "5")
        self.end_headers()
        self.wfile.write(b"model")


@pytest.mark.slow
def test_uv_dies_with_the_harness():
    with Server([]) as server:
        packages = [f"--index-url {server.address}", "thing==1.0"]
        write("a.yaml", {"runtime": "onnxruntime", "packages": packages})
        with subprocess.Popen([*COMMAND, *SIDES, "--models", *blank_models("m")]) as harness:
            assert server.is_asked.wait(60)
            (uv,) = (p for p in psutil.Process(harness.pid).children() if p.name() == "uv")
            harness.kill()
        wait_for(lambda: not is_alive(uv.pid), seconds=10)


def test_a_download_is_tried_again_unless_the_file_is_not_there(monkeypatch):
    monkeypatch.setattr("compare.models.fetch.FIRST_WAIT_S", 0)
    with Server([503, 429, 200, 404, 200]) as server:
        assert (
            compare.run(fake(), fake(), f"{server.address}/a.onnx", gate="latency").exit_code == 0
        )
        with pytest.raises(compare.Error, match="cannot download"):
            compare.run(fake(), fake(), f"{server.address}/b.onnx")


@pytest.mark.slow
def test_the_hosts_lock_is_waited_for_once(monkeypatch):
    waits = []
    real = lock._acquired

    def noting(name, deadline):
        waits.append(deadline > time.monotonic() + 100)
        return real(name, 0)

    monkeypatch.setattr(lock, "_acquired", noting)
    monkeypatch.setattr(lock, "_used_by", lambda _: ["core0"])
    with FileLock(os.path.join(tempfile.gettempdir(), "compare-perf.core0.queue")):
        result = compare.run(fake(), fake(), blank_models("a", "b"), gate="latency")
    assert waits == [True, False]
    assert all("another run" in " ".join(model["notes"]) for model in result.models)
    for _ in range(2):
        compare.run(fake(), fake(), blank_models("a"), gate="latency")
    assert waits[2:] == [False, False, True, True]
