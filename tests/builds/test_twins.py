"""Two installs of one build differ in ways that repeat in every pair. None may reach a verdict."""

import compileall
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import RUNTIMES, to_ir, write

import compare
from compare.builds.twin import unlike_twin
from compare.builtin import catalog
from compare.measure.session import Session
from compare.records.jobs import Build
from compare.records.options import Settings

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="RSS is corrected only on Linux")


def twin_of(runtime, folder):
    with Session({"ref": Build(runtime, "ref")}, Settings()) as session:
        twin, _ = unlike_twin(session.started["ref"], Path(folder).absolute())
    return {"runtime": runtime, "threads": 1, "bin_folder": twin.bin_folder, "env": twin.env}


def evict(folder):
    """As if it had been installed long ago."""
    for path in filter(Path.is_file, Path(folder).rglob("*")):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@pytest.mark.slow
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_rss_does_not_depend_on_how_files_came_into_the_page_cache(runtime):
    builds = {}
    for age in ("old", "new"):
        builds[age] = twin_of(runtime, age)
        model = shutil.copy(catalog.network("squeezenet"), f"{age}/m.onnx")
        path = to_ir(model, f"{age}/m.xml") if runtime == "openvino" else model
        builds[age]["models"] = {"name": "m", "path": path}
    evict("old")
    result = compare.run(*builds.values(), max_pairs=1, nodes="none")
    assert [
        f"/{age}/" in b["imported_from"]
        for age, b in zip(builds, result.builds.values(), strict=True)
    ] == [True] * 2
    rss = result.models[0]["metrics"]["rss"]
    assert rss["target"] == pytest.approx(rss["ref"], abs=4)
    assert rss["ref"] > 25


def test_a_build_without_pyc_files_compiles_once_and_outside_its_folder():
    twin = twin_of("onnxruntime", "twin")
    build = Build("onnxruntime", "twin", bin_folder=twin["bin_folder"], env=twin["env"])
    with Session({"ref": Build("onnxruntime", "ref"), "target": build}, Settings()) as session:
        assert list(session.folder.glob("bytecode.target/**/onnxruntime/__init__*.pyc"))
        assert "PYTHONDONTWRITEBYTECODE" not in session.launchers["target"].launch.env
        assert not any("bytecode" in name for name in session.files)
    assert not list(Path("twin").rglob("*.pyc"))


@pytest.mark.slow
def test_the_memory_that_compiling_took_is_not_in_a_forks_reading():
    builds = []
    for folder in ("compiled", "bare"):
        write(f"{folder}/sitecustomize.py", f"if False: [{'a + b, ' * 50_000}]")  # 60 MiB to parse
        env = {"PYTHONPATH": str(Path(folder).absolute()), "PYTHONDONTWRITEBYTECODE": "1"}
        builds.append({"runtime": "onnxruntime", "threads": 1, "env": env})
    assert compileall.compile_dir("compiled", quiet=1)
    models = [catalog.empty(), catalog.chain(1)]  # the second one's first pair is forked
    result = compare.run(*builds, models, max_pairs=4, nodes="none", gate="latency")
    records = [json.loads(path.read_text()) for path in result.folder.glob("samples/*")]
    (forked,) = (pair for each in records for pair in each["pairs"] if not pair["work"]["fresh"])
    ref, target = (forked[side]["metrics"]["rss"] for side in ("ref", "target"))
    assert target == pytest.approx(ref, abs=4)


@pytest.mark.slow
def test_a_tools_rss_leaves_out_its_libraries_too():
    """The tool is a Python that maps the runtime's libraries, and reads every page of them."""
    program = (
        "import ctypes, os, time, onnxruntime\n"
        "for line in open('/proc/self/maps') if os.environ['TOUCH'] == '1' else []:\n"
        "    if 'onnxruntime' in line and ' r' in line:\n"
        "        start, end = (int(each, 16) for each in line.split()[0].split('-'))\n"
        "        [ctypes.string_at(page, 1) for page in range(start, end, 4096)]\n"
        "time.sleep(0.3); print('took 1 ms')"
    )
    tool = {
        "runtime": "command",
        "command": [sys.executable, "-c", program],
        "metrics": {"latency": {"pattern": r"took (\d+)"}},
    }
    builds = (tool | {"env": {"TOUCH": touch}} for touch in "01")
    rss = compare.run(*builds, catalog.empty(), max_pairs=3).models[0]["metrics"]["rss"]
    assert rss["target"] == pytest.approx(rss["ref"], abs=4)


def test_each_pair_starts_from_another_layout_of_the_heap():
    script = """if True:
        import ctypes, sys
        from compare.worker import memory
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_size_t
        memory.shuffle_heap(int(sys.argv[1]))
        print([libc.malloc(size) % 4096 for size in (100, 500, 900)])
    """
    layouts = {subprocess.check_output([sys.executable, "-c", script, seed]) for seed in "1234"}
    assert len(layouts) == 4
