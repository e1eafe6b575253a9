"""Whatever can affect a result is measured again or refused, wherever results are reused."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
from helpers import COMMAND, ROOT, blank_models, dense_model, fake, wait_for, write
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import compare
from compare.models import fetch

QUICK = {"max_pairs": 1, "nodes": "none"}


class World:
    """A scripted build and a model with files of their own, any part of which can be changed."""

    def __init__(self, patch):
        self.patch = patch
        shutil.copytree(ROOT / "tests/fake_build", "build", ignore=lambda *_: ["__pycache__"])
        write("build/libkernels.so", "1")
        write("build/onnxruntime/capi/lazy.dylib", "1")
        write("build/extension-1.0.dist-info/RECORD", "extension.py,sha256=a,1\n")
        write("setup.sh", "source inner.sh")
        write("inner.sh", "export EXPORTED=1")
        np.savez("in.npz", x=np.arange(8.0)[None])
        for name in ("VALUE", "OMP_NUM_THREADS"):
            patch.setenv(name, "1")
        env = {"MAX_TOKENS": "2", "A_TOKEN": "first", "FROM": "${VALUE}"}
        env["PROXY"] = "http://me:first@proxy"
        self.build = fake(env=env, bin_folder="build", extra_cmd="source setup.sh")
        self.model = {"path": blank_models("m")[0], "name": "m", "inputs": "in.npz"}


def append(path, number):
    write(path, f"{Path(path).read_text()}\n# {number}")


BUILD_CHANGES = {
    "a number in env": lambda w, n: w.build["env"].update(MAX_TOKENS=str(n)),
    "a hidden value": lambda w, n: w.build["env"].update(A_TOKEN=f"other{n}"),
    "a password": lambda w, n: w.build["env"].update(PROXY=f"http://me:other{n}@proxy"),
    "a ${VAR}": lambda w, n: w.patch.setenv("VALUE", str(n)),
    "an inherited variable": lambda w, n: w.patch.setenv("OMP_NUM_THREADS", str(n)),
    "an exported variable": lambda w, n: write("inner.sh", f"export EXPORTED={n}"),
    "a sourced script": lambda w, n: append("inner.sh", n),
    "threads": lambda w, n: w.build.update(threads=n),
    "a module": lambda w, n: append("build/onnxruntime/__init__.py", n),
    "a library": lambda w, n: append("build/libkernels.so", n),
    "a library that is not loaded yet": lambda w, n: append("build/onnxruntime/capi/lazy.dylib", n),
    "a package": lambda w, n: os.rename(
        "build/extension-1.0.dist-info", f"build/extension-{n}.dist-info"
    ),
    "a rebuilt package": lambda w, n: write(
        "build/extension-1.0.dist-info/RECORD", f"e.py,sha256={n},1\n"
    ),
}
WORK_CHANGES = {
    "the model": lambda w, n: append("m.onnx", n),
    "the inputs": lambda w, n: np.savez("in.npz", x=n * np.arange(8.0)[None]),
    "other inputs": lambda w, n: w.model.update(inputs={"x": {"value": n}}),
    "no inputs": lambda w, n: w.model.pop("inputs"),
}
ENTRY_CHANGES = {
    "the model's threads": lambda w, n: w.model.update(threads=n),
    "the model's hidden option": lambda w, n: w.model.update(options={"ep.x.api_key": f"k{n}"}),
}
HARMLESS = {
    "nothing": lambda w, n: None,
    "a name": lambda w, n: w.build.update(name=f"build {n}"),
    "a file's time": lambda w, n: os.utime("build/libkernels.so", (n, n)),
    "an unrelated variable": lambda w, n: w.patch.setenv("BUILD_NUMBER", str(n)),
}
CHANGES = BUILD_CHANGES | WORK_CHANGES | ENTRY_CHANGES | HARMLESS


def reused_by_resume(world, change, cli):
    def run():
        compare.run(fake(), world.build, world.model, output_dir="out", resume=True, **QUICK)
        return next(Path("out/samples").iterdir()).read_bytes()

    before = run()
    change()
    try:
        return run() == before
    except compare.Error as error:
        assert "cannot be resumed" in str(error)
        return False


def reused_by_a_merge(world, change, cli):
    compare.run(fake(), world.build, world.model, output_dir="1", shard="1/2", **QUICK)
    change()
    compare.run(fake(), world.build, world.model, output_dir="2", shard="2/2", **QUICK)
    return cli("report", "1", "2", "-o", "out")[0] != 2


def reused_by_only_changed(world, change, cli):
    compare.benchmark(world.build, world.model, output_dir="old", iterations=1, nodes="none")
    change()
    result = compare.run("old", world.build, world.model, only_changed=True, **QUICK)
    return result.models[0]["verdict"] == "skipped"


def reused_as_a_stored_side(world, change, cli):
    compare.benchmark(world.build, world.model, output_dir="old", nodes="none")
    change()
    result = compare.run("old", world.build, world.model, **QUICK)
    assert result.exit_code in (0, 3, 4)
    return result.exit_code != 3


# Each way to reuse a result, with the changes that must stop it. A stored side is meant to be
# compared with another build, and a shard reads only its own models' files.
REUSES = {
    reused_by_resume: [*BUILD_CHANGES, *WORK_CHANGES, *ENTRY_CHANGES],
    reused_by_only_changed: [*BUILD_CHANGES, *WORK_CHANGES, *ENTRY_CHANGES],
    reused_by_a_merge: [*BUILD_CHANGES, *ENTRY_CHANGES, "other inputs", "no inputs"],
    reused_as_a_stored_side: [*WORK_CHANGES],
}
CASES = [(reuse, name) for reuse, names in REUSES.items() for name in (*names, *HARMLESS)]


def check(reuse, name, number, cli):
    with contextlib.chdir(tempfile.mkdtemp(dir=".")), pytest.MonkeyPatch.context() as patch:
        world = World(patch)
        assert reuse(world, lambda: CHANGES[name](world, number), cli) == (name in HARMLESS)


@pytest.mark.slow
@given(case=st.sampled_from(CASES), number=st.integers(3, 999))
@example(case=(reused_by_resume, "a number in env"), number=999)
@example(case=(reused_by_resume, "nothing"), number=3)
@settings(max_examples=6, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_one_change_is_measured_again_or_refused(case, number, cli):
    check(*case, number, cli)


@pytest.mark.slow
@pytest.mark.parametrize(("reuse", "name"), CASES)
def test_every_change_in_every_kind_of_reuse(reuse, name, cli):
    check(reuse, name, 7, cli)


def tool(command):
    return {
        "runtime": "command",
        "command": command,
        "metrics": {"latency": {"pattern": r"(\d+) ms"}},
    }


def resume(build):
    return compare.run(build, build, blank_models("m"), output_dir="out", resume=True, **QUICK)


@pytest.mark.parametrize("changed", ["new.sh", "lib/inner.sh", "settings.json"])
def test_a_commands_scripts_are_part_of_its_build_and_its_output_is_not(changed):
    write("new.sh", 'date +%N >> own.log; date +%N > "$3"; sh "$(dirname "$0")/lib/inner.sh"')
    write("lib/inner.sh", "echo 5 ms")
    write("settings.json", "{}")
    build = tool("sh new.sh settings.json --output result.txt")
    for _ in range(2):
        resume(build)
    append(changed, 1)
    with pytest.raises(compare.Error, match=r"the ref's files \((new.sh|settings.json)\)"):
        resume(build)


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize("command", ["bin/bench", "sh run.sh"])
def test_a_rebuilt_library_behind_a_tool_is_noticed(command):
    def build_library(ms):
        source = write("lib/k.c", f"int ms(void) {{ return {ms}; }}")
        subprocess.run(["cc", "-shared", "-fPIC", source, "-o", "lib/libk.so"], check=True)

    build_library(5)
    source = write(
        "bin/b.c", '#include <stdio.h>\nint ms(void);\nint main() { printf("%d ms", ms()); }'
    )
    link = ["-Llib", "-lk", f"-Wl,-rpath,{Path('lib').absolute()}"]
    subprocess.run(["cc", source, "-o", "bin/bench", *link], check=True)
    write("run.sh", "exec bin/bench")
    for _ in range(2):
        assert resume(tool(command)).models[0]["metrics"]["latency"]["ref"] == 5
    build_library(9)
    with pytest.raises(compare.Error, match="the ref's files"):
        resume(tool(command))


@pytest.mark.slow
@pytest.mark.parametrize("target_is_stored", [False, True])
def test_a_side_that_was_stored_on_other_inputs_is_not_compared(target_is_stored):
    build, model = {"runtime": "onnxruntime"}, dense_model("m.onnx", shape=("rows", 64))
    for name, rows in (("small", 1), ("big", 4000)):
        np.savez(name, x=np.ones((rows, 64), np.float32))
    ref = compare.benchmark(build, model, "small.npz", nodes="none").folder
    if target_is_stored:
        result = compare.run(ref, compare.benchmark(build, model, "big.npz", nodes="none").folder)
    else:
        result = compare.run(ref, build, model, inputs="big.npz")
    assert (result.exit_code, "other requests (`inputs`" in " ".join(str(result).split())) == (
        3,
        True,
    )


@pytest.mark.parametrize("other", ["abc", "ax", "a"])
def test_shards_of_different_lists_do_not_merge(other, cli):
    for shard, names in (("1/2", "ab"), ("2/2", other)):
        options = {"shard": shard, "output_dir": shard[0], "gate": "outputs"}
        compare.run(fake(), fake(), blank_models(*names), **options)
    code, _, error = cli("report", "1", "2", "-o", "whole")
    assert (code, "different lists" in error) == (2, True)


@pytest.mark.slow
def test_a_model_at_an_address_is_checked_on_every_run(server, monkeypatch, caplog):
    def run():
        build = {"runtime": "onnxruntime"}
        ref, target = (build | {"models": [{"path": path, "name": "m"}]} for path in paths)
        return compare.run(ref, target, gate="outputs", nodes="none")

    monkeypatch.setattr(fetch, "FIRST_WAIT_S", 0)
    caplog.set_level("INFO", "compare")
    paths = [dense_model("ref.onnx"), f"{server}/{dense_model('m.onnx')}"]
    os.utime("m.onnx", (2 * 10**8,) * 2)
    assert [run().exit_code for _ in range(2)] == [0, 0]
    assert (caplog.text.count("Downloading"), server.requests[0][0]) == (1, "/m.onnx")
    os.utime(dense_model("m.onnx", seed=1), (10**8,) * 2)  # an older file, as in a rollback
    assert run().exit_code == 1
    for seed, exit_code in ((0, 0), (1, 1), (0, 0)):  # all within a second or two
        dense_model("m.onnx", seed)
        assert run().exit_code == exit_code
    os.rename("m.onnx", "withdrawn.onnx")
    with pytest.raises(compare.Error, match="404"):
        run()
    server.stop()
    offline = run()
    assert (offline.exit_code, "the copy from an earlier run" in str(offline)) == (0, True)


def test_history_tells_builds_apart_when_their_revision_is_a_variable(cli, monkeypatch):
    for night in (1, 2):
        monkeypatch.setenv("SHA", f"commit{night}")
        options = {"output_dir": f"runs/{night}", "gate": "outputs"}
        compare.run(fake(), fake(revision="${SHA}"), blank_models("m"), **options)
    assert cli("history", "runs", "-o", "out")[0] == 0
    runs = json.loads(Path("out/history.json").read_text())["runs"]
    assert [each["revision"] for each in runs] == ["1", "2"]


@pytest.mark.slow
def test_a_sweep_that_is_killed_can_be_reported(cli):
    options = ["--ref", write("a.yaml", fake()), "--models", *blank_models("m"), "-o", "out"]
    write("b.yaml", fake({"*": {"load": "hang"}}))
    sweep = ["--target", "a.yaml", "--target", "b.yaml"]
    with subprocess.Popen([*COMMAND, *options, *sweep, "--gate", "outputs"]) as harness:
        wait_for(lambda: len(list(Path("out").glob("*/run.json"))) == 2)
        harness.send_signal(signal.SIGKILL)
    code, out, _ = cli("report", "out")
    assert (code, "a: " in out, Path("out/overview.html").exists()) == (3, True, True)
