"""`--debug native`, on a small C library and on real runtimes."""

import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import chain_build, dense_model, planted, write

import compare
from compare.analysis.functions import function_changes
from compare.records.samples import Function

needs_perf = pytest.mark.skipif(
    not (shutil.which("perf") and shutil.which("cc") and platform.machine() == "x86_64"),
    reason="needs perf and a C compiler, on x86",
)
SOURCE = """
#include <math.h>
volatile float sink = 1.5f;
#define LOOP(name, count, step) \\
  __attribute__((noinline)) static void name(void) { for (int i = 0; i < count; i++) step; }
LOOP(steady, 300000, sink = sink * 0.5f + 1)
LOOP(slowed, SLOWED, sink = sqrtf(sink + 3) / (sink + 1))
LOOP(powers, POWERS, sink = powf(sink + 1, 0.75f))
void work(void) { steady(); slowed(); powers(); }
int main(void) { for (int i = 0; i < 50; i++) work(); __builtin_printf("took %d\\n", SLOWED); }
"""


def built(folder, slowed, powers, *flags):
    source = write(f"{folder}/work.c", SOURCE)
    output = source.with_name("libwork.so").absolute()
    sizes = [f"-DSLOWED={slowed}", f"-DPOWERS={powers}"]
    subprocess.run(["cc", "-O1", "-fPIC", *flags, *sizes, source, "-lm", "-o", output], check=True)
    return str(output)


def with_libraries(*libraries, **options):
    builds = [planted({"library": each}) for each in libraries]
    return compare.run(*builds, dense_model("m.onnx"), gate="latency", debug="native", **options)


@needs_perf
@pytest.mark.slow
def test_the_slowed_function_is_on_top_and_libms_own_is_named():
    result = with_libraries(
        built("a", 50_000, 100_000, "-shared"), built("b", 400_000, 0, "-shared")
    )
    top, *_ = functions = result.models[0]["functions"]
    assert (top["name"], top["library"], top["change"]) == ("slowed", "libwork.so", "grew")
    assert top["target_us"] > 4 * top["ref_us"] > 0
    by_name = {each["name"]: each for each in functions}
    assert (by_name["powf"]["library"], by_name["powf"]["change"]) == ("libm.so.6", "vanished")
    latency_us = result.models[0]["metrics"]["latency"]["target"] * 1000
    assert 0.3 < sum(each["target_us"] for each in functions) / latency_us < 3
    assert "in slowed (libwork.so), where the ref spends" in " ".join(str(result).split())
    assert "slowed (libwork.so)" in (result.folder / "report.html").read_text()


@pytest.mark.slow
@needs_perf
def test_a_stripped_function_has_its_bounds_and_is_matched_at_another_address():
    padded = ["-shared", "-s", "-falign-functions=4096"]
    result = with_libraries(built("a", 50_000, 0, "-shared", "-s"), built("b", 400_000, 0, *padded))
    top = result.models[0]["functions"][0]
    assert (top["name"], top["library"], top["change"]) == (None, "libwork.so", "grew")
    assert (20 < top["size"] < 400, top["offset"] % 4096, top["vector_bits"]) == (True, 0, 128)


@pytest.mark.slow
@needs_perf
def test_a_tools_whole_launch_is_sampled():
    metrics = {"latency": {"pattern": r"took (\d+)", "unit": "us"}}
    builds = [
        {"runtime": "command", "command": built(name, slowed, 0), "metrics": metrics}
        for name, slowed in (("a", 50_000), ("b", 400_000))
    ]
    (model,) = compare.run(*builds, dense_model("m.onnx"), gate="latency", debug="native").models
    assert (model["functions"][0]["name"], model["functions"][0]["change"]) == ("slowed", "grew")
    assert any("whole launch" in note for note in model["notes"])


@pytest.mark.slow
@needs_perf
def test_identical_builds_have_functions_and_none_is_blamed():
    build = chain_build("onnxruntime", 20)
    (model,) = compare.run(build, build, gate="latency", debug="native", nodes="all").models
    assert max(each["ref_us"] for each in model["functions"]) > 100
    assert not any(each["change"] for each in model["functions"])


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="perf is Linux's")
@pytest.mark.parametrize(
    ("script", "advice"),
    [(None, "install linux-perf"), ("echo No permission >&2; exit 255", "perf_event_paranoid")],
)
def test_without_perf_it_says_what_to_do_and_loses_nothing_else(monkeypatch, script, advice):
    Path("bin").mkdir()
    if script:
        write("bin/perf", f"#!/bin/sh\n{script}\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("bin").absolute()))
    builds = (chain_build("onnxruntime", links) for links in (5, 20))
    (model,) = compare.run(*builds, gate="latency", debug="native").models
    assert (model["verdict"], model["functions"], bool(model["nodes"])) == ("regressed", [], True)
    assert any(advice in note for note in model["notes"])


def test_a_drifting_machine_and_a_waiting_thread_are_blamed_on_nothing():
    def side(**times):
        drift = [1, 1.6, 0.9, 1.3, 1.1]
        return [
            Function(name, name, "lib", [us * each for each in drift], is_waiting=name == "spin")
            for name, us in times.items()
        ]

    sides = {"ref": side(a=500, b=500, spin=50), "target": side(a=505, b=800, spin=900, c=3)}
    changes = [(each.function.name, each.change) for each in function_changes(sides)]
    assert changes == [("b", "grew"), ("a", None), ("c", None), ("spin", None)]


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_cpp_name_is_demangled():
    from compare.native.library import Library

    source = write("f.c", 'int f(int) __asm__("_ZN2ov4conv3runEi"); int f(int x) { return x * 3; }')
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", "libf.so"], check=True)
    symbols = subprocess.check_output(["nm", "libf.so"], text=True).splitlines()
    (address,) = (int(line.split()[0], 16) for line in symbols if "_ZN2ov" in line)
    assert Library("libf.so").stretch_at(address).name == "ov::conv::run(int)"
