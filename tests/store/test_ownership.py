"""No command overwrites a file that it did not write."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    app_log,
    blank_models,
    dense_model,
    fake,
    fake_wheel,
    files_below,
    planted,
    write,
)

import compare

QUICK = ["--models", "m.onnx", "--max-pairs", "1"]
SIDES = ["--ref", "a.yaml", "--target", "a.yaml", *QUICK, "--gate", "outputs"]
RUN_FILES = ["run.json", "report.json", "report.csv"]
REPORTS = [*RUN_FILES, "report.md", "report.html", "junit.xml", "nodes.txt"]
BISECT = ["bisect", "--ref", "onnxruntime==91.0", "--target", "onnxruntime==93.0", *QUICK]
# Each command, with the names that it writes.
COMMANDS = {
    "run": (SIDES, [*REPORTS, "logs/start.ref.log"]),
    "resume": ([*SIDES, "--resume"], REPORTS),
    "sweep": (
        [*SIDES, "--sweep", "threads=1,2"],
        ["overview.json", "overview.md", "overview.html"],
    ),
    "measure": (["measure", "a.yaml", *QUICK, "--nodes", "none"], RUN_FILES),
    "report": (["report", "earlier"], REPORTS),
    "import": (["import", "vendor"], REPORTS),
    "history": (["history", "earlier"], ["history.json", "history.html"]),
    "bisect": (BISECT, ["bisect.json", ".arguments"]),
}
OTHERS = [
    ".lock",
    "inputs.npz",
    "logs/build.log",
    "samples/1.json",
    "nodes/a.md",
    "captures/me.png",
]
UV_SETTINGS = """
[tool.uv]
find-links = ["wheels"]
[tool.uv.pip]
output-file = "requirements.txt"
emit-index-url = true
"""


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    folder = tmp_path_factory.mktemp("earlier")
    model = write(folder / "m.onnx", "")
    return compare.run(fake(), fake(), model, gate="outputs", output_dir=folder / "run").folder


@pytest.fixture(autouse=True)
def project(_in_a_scratch_folder, earlier):
    write("pyproject.toml", UV_SETTINGS)
    write("requirements.txt", "mine==1.0\n")
    for version in ("91.0", "92.0", "93.0"):  # no real release lies between them
        fake_wheel("wheels", version, "\n_fault('raise')" * (version == "93.0"))
    write("a.yaml", fake())
    blank_models("m")
    for side in ("ref", "targ"):
        write(f"vendor/{side}_m.log", app_log(2))
    os.symlink(earlier, "earlier")


def are_intact(before):
    return all(path.read_bytes() == content for path, content in before.items())


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_a_file_with_one_of_our_names_is_refused_before_any_work(command, cli):
    arguments, names = COMMANDS[command]
    for number, name in enumerate(names):
        write(f"{number}/{name}", '{"mine": true}')
        before = files_below()
        code, _, error = cli(*arguments, "-o", number)
        assert (code, f"{number}/{name}: would be overwritten" in error) == (2, True), error
        assert {path.name for path in files_below().keys() - before} <= {".compare-perf.lock"}
        assert are_intact(before)


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_works_among_the_users_files_and_leaves_them_alone(command, cli):
    arguments, names = COMMANDS[command]
    for name in {*OTHERS, *(name for _, each in COMMANDS.values() for name in each)} - {*names}:
        if name not in ("run.json", "overview.json", "logs/start.ref.log"):
            write(name, "mine")
    before = files_below()
    code, out, error = cli(*arguments, "-o", ".")
    assert code == 0, out + error
    assert all(Path(name).exists() for name in names if command != "import" or "log" not in name)
    assert are_intact(before)


@pytest.mark.slow
def test_repro_and_selftest_leave_the_users_files_alone(cli):
    sides = [write(f"{n}.yaml", planted({"wrong_from": n} if n else {})) for n in (0, 1)]
    options = ["--models", dense_model("d.onnx"), "--gate", "outputs", "-o", "out"]
    assert cli("--ref", sides[0], "--target", sides[1], *options)[0] == 1
    write("taken/report.md", "mine")
    before = files_below()
    assert [cli("repro", "out", "d", "-o", o, "--max-time", "2")[0] for o in ("taken", "new")] == [
        2,
        0,
    ]
    assert cli("selftest", sides[0], "-t", "0", "--max-pairs", "1")[0] in (0, 3)
    assert are_intact(before)


def test_our_own_outputs_are_replaced(cli):
    for arguments in ([*SIDES, "--resume", "--capture-tarball", "all.tgz"], COMMANDS["history"][0]):
        assert [cli(*arguments, "-o", "out")[0] for _ in range(2)] == [0, 0]


def test_a_tarball_does_not_replace_the_users_file(cli):
    write("captures/me.png", "mine")
    subprocess.run(["tar", "czf", "mine.tgz", "captures"], check=True)
    before = files_below()
    for name in ("mine.tgz", "requirements.txt"):
        code, _, error = cli(*SIDES, "--capture-tarball", name)
        assert (code, f"{name}: exists" in error) == (2, True)
    assert files_below() == before


def test_a_dangling_link_counts_as_the_users(cli):
    os.symlink("elsewhere.md", "report.md")
    assert cli(*SIDES, "-o", ".")[0] == 2


def test_arrays_from_python_do_not_replace_the_users_inputs():
    write("out/inputs.npz", "mine")
    compare.run(
        fake(), fake(), "m.onnx", inputs={"x": np.ones((1, 8))}, output_dir="out", gate="outputs"
    )
    assert Path("out/inputs.npz").read_text() == "mine"
