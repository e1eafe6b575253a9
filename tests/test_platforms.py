"""Other systems, other Pythons and older packages, as far as this machine can show them."""

import os
import platform
import re
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import ROOT, dense_model, wheel, write
from packaging.requirements import Requirement
from ruamel.yaml import YAML
from uv import find_uv_bin

from compare.builds.environments import next_release
from compare.config.commands import split_command
from compare.hosts import info
from compare.hosts.process import LAUNCH, Process
from compare.worker import messages

IMPORT_ALL = """
import importlib, pkgutil, compare
for each in pkgutil.walk_packages(compare.__path__, "compare."):
    if not each.name.startswith(("compare.worker", "compare.__main__")):
        importlib.import_module(each.name)
"""


@pytest.mark.slow
def test_a_comparison_runs_at_the_lowest_versions_that_are_allowed():
    uv, python = find_uv_bin(), str(Path("lowest/bin/python").absolute())
    subprocess.run([uv, "venv", "-q", "--python", sys.executable, "lowest"], check=True)
    install = ["pip", "install", "-q", "--python", python, "--resolution", "lowest-direct"]
    subprocess.run([uv, *install, "-r", ROOT / "pyproject.toml"], check=True)
    env = os.environ | {"PYTHONPATH": str(ROOT), "COMPARE_PERF_CACHE": os.path.abspath("cache")}
    subprocess.run([python, "-c", IMPORT_ALL], env=env, check=True)
    builds = [
        write(f"{n}.yaml", {"runtime": n, "precision": "f32"}) for n in ("onnxruntime", "openvino")
    ]
    options = ["--models", "builtin:decoder", "--generate", "8,4", "--nodes", "all", "-o", "run"]
    command = [python, "-m", "compare", "--ref", builds[0], "--target", builds[1], *options]
    assert subprocess.run([*command, "--gate", "outputs"], env=env).returncode == 0
    assert subprocess.run([python, "-m", "compare", "history", "run"], env=env).returncode == 0


@pytest.mark.pure
@pytest.mark.parametrize(
    ("system", "machine", "left_out"),
    [
        ("linux", "x86_64", set()),
        ("linux", "aarch64", {"openvino"}),
        ("win32", "ARM64", {"openvino", "capstone", "lief"}),
        ("win32", "AMD64", {"capstone", "lief"}),
        ("darwin", "arm64", {"capstone", "lief"}),
    ],
)
def test_a_package_without_a_wheel_is_not_required(system, machine, left_out):
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    host = {"sys_platform": system, "platform_machine": machine}
    needed = map(Requirement, listed)
    assert {r.name for r in needed if r.marker and not r.marker.evaluate(host)} == left_out


def test_a_comparison_needs_none_of_those_packages():
    block = "import sys; sys.modules.update(openvino=None, capstone=None, lief=None)\n"
    run = "import compare; sys.exit(compare.run('a.onnx', 'b.onnx', gate='outputs').exit_code)"
    dense_model("a.onnx"), dense_model("b.onnx")
    assert subprocess.run([sys.executable, "-c", block + run]).returncode == 0


def test_bisect_lists_the_releases_that_the_builds_python_can_install():
    for version in ("1.0", "1.1", "1.2", "1.3"):
        path = Path(wheel("wheels", {}, version=version))
        if version == "1.1":
            path.rename(str(path).replace("py3-none", "cp39-cp39"))
    flags = ["--no-index", f"--find-links {Path('wheels').absolute()}"]
    assert next_release("thing", "1.0", "1.3", flags, None) == "1.2"


def test_a_python_that_is_too_old_is_named():
    pretend = "import runpy, sys; sys.hexversion = 0x030800F0\n"
    run = f"runpy.run_path({str(LAUNCH)!r}, run_name='__main__')"
    done = subprocess.run([sys.executable, "-c", pretend + run], capture_output=True, text=True)
    assert "needs Python 3.9 or later" in done.stderr


def test_a_message_larger_than_the_pipe_does_not_wait_for_a_frozen_worker():
    process = Process.start("ref", [sys.executable], "serve", write("log", ""), dict(os.environ))
    try:
        process.freeze()
        setup = messages.Setup("latency", "CPU", None, None, None, None, {"x": "y" * 2**20})
        pending = process.send("start", messages.Import("python", setup))
        process.thaw()
        assert pending.wait(60).python == platform.python_version()
    finally:
        process.close()


@pytest.mark.pure
def test_a_windows_path_keeps_its_backslashes():
    text = r'C:\tools\bench.exe -m "C:\my models\a.onnx" #1'
    assert split_command(text, is_windows=True) == [
        *(r"C:\tools\bench.exe", "-m", r"C:\my models\a.onnx", "#1")
    ]
    assert split_command(r"bench a\ b", is_windows=False) == ["bench", "a b"]


@pytest.mark.pure
def test_an_arm_cpu_has_a_name():
    core = "processor : 0\nCPU implementer : 0x41\nCPU variant : 0x1\nCPU part : {}\n\n"
    assert info.cpu_name(core.format("0xd40") * 2) == "Arm Neoverse V1"
    assert info.cpu_name(core.format("0xd0c") + core.format("0x1")).endswith("0x41 part 0x1")


@pytest.mark.skipif(sys.platform != "linux", reason="needs lief")
def test_arms_spin_loops_and_sve_are_recognised(monkeypatch):
    import lief

    from compare.native.library import Library

    # fmla z0.s, p0/m, z1.s, z2.s; yield; add x0, x0, #1; ret
    code = b"".join(
        n.to_bytes(4, "little") for n in (0x65A20020, 0xD503203F, 0x91000400, 0xD65F03C0)
    )
    Path("arm.so").write_bytes(code)
    segment = SimpleNamespace(type=lief.ELF.Segment.TYPE.LOAD, file_offset=0, virtual_address=0)
    header = SimpleNamespace(machine_type=lief.ELF.ARCH.AARCH64)
    binary = SimpleNamespace(segments=[segment], functions=[], symbols=[], header=header, get=id)
    monkeypatch.setattr("compare.native.library._debug_files", lambda _: [])
    monkeypatch.setattr(lief.ELF, "parse", lambda _: binary)
    library = Library("arm.so")
    assert [each.vector_bits >= 128 for each in library.instructions(0, 16)] == [1, 0, 0, 0]
    assert list(map(library.follows_a_pause, (4, 8, 12))) == [True, True, False]


@pytest.mark.parametrize(("tip", "ref"), [("", "fork-point"), ("tip", "tip")])
def test_gitlabs_ref_is_the_commit_that_head_was_merged_into(tip, ref):
    script = YAML(typ="safe").load(ROOT / "configs/ci/gitlab-ci.yml")["performance"]["script"]
    env = {
        "CI_MERGE_REQUEST_TARGET_BRANCH_SHA": tip,
        "CI_MERGE_REQUEST_DIFF_BASE_SHA": "fork-point",
    }
    shell = "\n".join(script[1:]).replace("compare-perf ", "echo ", 1)
    assert f"--ref {ref} " in subprocess.check_output(["/bin/sh", "-c", shell], env=env, text=True)


@pytest.mark.pure
def test_no_pinned_action_runs_on_node_20():
    first_on_24 = {"checkout": 5, "setup-python": 6, "upload-artifact": 6, "download-artifact": 7}
    texts = [each.read_text() for each in (ROOT / "action.yml", *ROOT.glob("configs/ci/*.yml"))]
    pins = re.findall(r"uses: actions/([\w-]+)@v(\d+)", "".join(texts))
    assert pins and all(int(version) >= first_on_24[name] for name, version in pins)
