"""The models, the noisy neighbour, and running compare-perf as a user would."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from compare import telemetry
from compare.builtin import catalog
from compare.config.cache import cache_folder

ENV = os.environ | telemetry.CHILD_SWITCHES
ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
LINKS = 100
SPEED_SUITE = (
    "squeezenet",
    "shufflenet",
    "inception_v1",
    "inception_v2",
    "resnet50",
    "densenet121",
)
FALSE_ALARMS = Path(__file__).with_name("false-alarms")

# Busy and idle by turns, for 20 to 400 ms each. It ends when its stdin closes.
NEIGHBOUR = """
import random, select, sys, time
rng = random.Random(1)
while not select.select([sys.stdin], [], [], rng.uniform(0.02, 0.4))[0]:
    end = time.monotonic() + rng.uniform(0.02, 0.4)
    while time.monotonic() < end:
        pass
"""
PEAK_OF_HARNESS = """
import sys
from compare.cli import invoke
invoke(sys.argv[1:])
print([line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")][0])
"""
TO_IR = """
import sys, openvino as ov
ov.save_model(ov.Core().read_model(sys.argv[1]), sys.argv[2], compress_to_fp16=False)
"""


@contextlib.contextmanager
def neighbour(present: bool) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if present:
            command = [sys.executable, "-c", NEIGHBOUR]
            stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE))
        yield


def chain(percent: int) -> str:
    return str(catalog.chain(LINKS + percent))


def network(name: str, runtime: str) -> str:
    """A built-in model, in the runtime's own format."""
    onnx = chain(0) if name == "chain" else str(catalog.network(name))
    if runtime != "openvino":
        return onnx
    ir = cache_folder(f"benchmark-ir-{catalog.RECIPE}") / f"{name}.xml"
    ir.parent.mkdir(parents=True, exist_ok=True)
    if not ir.exists():
        timed([sys.executable, "-c", TO_IR, onnx, ir])
    return str(ir)


def timed(
    command: Sequence[object], allowed: Sequence[int] = (0,), folder: Path | None = None
) -> tuple[str, float]:
    """A command's output and its wall time."""
    start = time.monotonic()
    done = subprocess.run(
        [str(word) for word in command],
        env=ENV,
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=1800,
    )
    if done.returncode not in allowed:
        raise RuntimeError(f"{command} exited {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout, time.monotonic() - start


def compare_perf(
    build: dict[str, Any],
    pairs: Sequence[tuple[str, str]],
    *options: str,
    target: dict[str, Any] | None = None,
    is_identical: bool = False,
) -> tuple[list[dict[str, Any]], float]:
    """Compare each (ref file, target file). Returns report.json's models, in that order.

    `target` has that side's own config keys, and a run of identical builds is kept if it fails.
    """
    with tempfile.TemporaryDirectory() as folder:
        command: list[object] = [sys.executable, "-m", "compare", "-o", f"{folder}/run", *options]
        for side, role in enumerate(("ref", "target")):
            models = [{"name": str(index), "path": pair[side]} for index, pair in enumerate(pairs)]
            own = target if target and role == "target" else {}
            Path(folder, f"{role}.yaml").write_text(json.dumps(build | own | {"models": models}))
            command += [f"--{role}", f"{folder}/{role}.yaml"]
        _, seconds = timed(command, allowed=(0, 1, 4), folder=ROOT)
        report = json.loads(Path(folder, "run/report.json").read_text())
        for model in report["models"]:
            samples = json.loads(Path(folder, f"run/samples/{model['id']}.json").read_text())
            model |= {"exit_code": report["exit_code"], "spent": _spent(samples["pairs"])}
        if is_identical and report["exit_code"] == 1:
            kept = FALSE_ALARMS / report["started"].replace(":", "")
            shutil.copytree(
                f"{folder}/run", kept, ignore=shutil.ignore_patterns("captures", "logs")
            )
    return sorted(report["models"], key=lambda model: int(model["name"])), seconds


def _spent(pairs: list[dict[str, Any]]) -> dict[str, float]:
    """The seconds of a model's timed loads and of its turns."""
    loads, turns = 0.0, 0.0
    for pair in pairs:
        sides = [pair["ref"], pair["target"]]
        loads += sum(side["metrics"].get("load", 0) for side in sides)
        turns += sum(turn["wall_ms"] for side in sides for turn in side.get("turns", []))
    return {"loads": loads / 1000, "turns": turns / 1000}


def slowdown(model: dict[str, Any], mode: str = "latency") -> float:
    """In percent, whichever way the mode's metric points."""
    ratio = model["metrics"][mode]["ratio"]
    return 100 * ((1 / ratio if mode == "throughput" else ratio) - 1)


def outcome(model: dict[str, Any], mode: str = "latency") -> dict[str, Any]:
    return {
        "verdict": model["verdict"],
        "exit_code": model["exit_code"],
        "because": model["because"],
        "main": model["metrics"][mode]["verdict"],
        "read": slowdown(model, mode),
        "pairs": model["pairs"],
        "s": model["seconds"],
    }


def with_peak(*arguments: object) -> tuple[float, int]:
    """A command line's wall time, and the peak MiB of the harness's own process."""
    output, seconds = timed([sys.executable, "-c", PEAK_OF_HARNESS, *arguments])
    return seconds, int(output.split()[-1]) >> 10
