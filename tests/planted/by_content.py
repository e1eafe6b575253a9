"""Faults that only some models have: those whose file holds the bytes `in_models_with`."""

import contextlib
import os
import shutil
import sys
import time
from pathlib import Path

kept = []


@contextlib.contextmanager
def affected(path, plant):
    """Does the fault's harm, and yields the path to load. `becomes` replaces those bytes."""
    marker = plant.get("in_models_with", "").encode("latin-1")
    content = Path(path).read_bytes() if marker and isinstance(path, str) else b""
    if not marker or marker not in content:
        yield path
        return
    if "raises" in plant:
        raise RuntimeError(plant["raises"])
    if plant.get("aborts"):
        os.abort()
    end = time.thread_time() + plant.get("spins_s", 0)
    while time.thread_time() < end:
        pass
    kept.append(b"x" * (plant.get("holds_mib", 0) * 2**20))
    if "becomes" not in plant:
        yield path
        return
    copy = Path(path).with_stem(f"planted{os.getpid()}")
    copy.write_bytes(content.replace(marker, plant["becomes"].encode("latin-1")))
    if copy.suffix == ".xml":
        shutil.copyfile(Path(path).with_suffix(".bin"), copy.with_suffix(".bin"))
    try:
        yield str(copy)
    finally:
        copy.unlink()
        copy.with_suffix(".bin").unlink(missing_ok=True)


def plant_in_openvino(plant):
    sys.modules["openvino.tools.ovc"] = None  # as the worker would
    import openvino

    real = openvino.Core.compile_model

    def compile_model(core, model, *arguments):
        with affected(model, plant) as path:
            return real(core, path, *arguments)

    openvino.Core.compile_model = compile_model
