"""Starts the recorder in a process of the program that `record` runs."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterator
from typing import Any

from .imports import when_imported

# These run models without the two runtimes' Python classes.
UNWATCHED = (
    *("onnxruntime_genai", "openvino_genai", "ai_edge_litert", "tflite_runtime", "ctranslate2"),
    *("executorch", "tensorrt", "llama_cpp", "sherpa_onnx"),
)


def start(folder: str) -> None:
    """Wait for the runtimes. A process that imports neither loads nothing more of ours."""

    @functools.cache
    def recorder() -> Any:
        from .recorder import Recorder

        return Recorder(folder, is_hurried=True)

    def watch(package: str) -> None:
        if package in UNWATCHED:
            with contextlib.suppress(ImportError):  # numpy may be missing
                recorder().missed(f"the models that {package} runs")
            return
        try:
            recorder().hook(package)
        except Exception as error:  # the program must go on, whatever release it has
            with contextlib.suppress(ImportError):
                recorder().missed(f"this release of {package}: {error!r}")

    when_imported(("onnxruntime", "openvino", *UNWATCHED), watch, _without_telemetry)


@contextlib.contextmanager
def _without_telemetry() -> Iterator[None]:
    """Set CI, which alone stops old openvino-telemetry. Left set, it would change the program."""
    before = os.environ.get("CI")
    os.environ["CI"] = "true"
    try:
        yield
    finally:
        os.environ.pop("CI", None)
        os.environ.update({} if before is None else {"CI": before})
