"""Python runs this at start-up in every process of a recorded program, through PYTHONPATH."""

import importlib.util
import os
import sys

PACKAGE = "compare_perf_recorder"


def _run_the_programs_own(here: str) -> None:
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]
    ours = sys.modules.pop("sitecustomize")
    try:
        if importlib.util.find_spec("sitecustomize"):
            importlib.import_module("sitecustomize")
    finally:
        sys.modules.setdefault("sitecustomize", ours)


def _start_recording(worker: str, folder: str) -> None:
    spec = importlib.util.spec_from_file_location(
        PACKAGE, os.path.join(worker, "__init__.py"), submodule_search_locations=[worker]
    )
    assert spec is not None
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    importlib.import_module(PACKAGE + ".watch.recording").start(folder)


def _main() -> None:
    here = os.path.dirname(os.path.realpath(__file__))
    folder = os.environ.get("COMPARE_PERF_RECORD")
    try:
        _run_the_programs_own(here)
    finally:
        if folder and sys.hexversion >= 0x03090000:
            _start_recording(os.path.dirname(os.path.dirname(here)), folder)


if __name__ == "sitecustomize":
    _main()
