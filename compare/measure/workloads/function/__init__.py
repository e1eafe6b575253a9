"""The workload of a user's Python function: a stream whose requests are texts, values or files."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from compare.config.model_lists import is_address
from compare.errors import Error
from compare.measure.runners.inputs import Inputs
from compare.measure.runners.launchers import Launcher
from compare.measure.runners.runner import Runner
from compare.measure.workloads.function.outputs import FunctionCheck
from compare.measure.workloads.function.runner import FunctionRunner
from compare.measure.workloads.function.under_test import under_test
from compare.measure.workloads.stream import StreamWorkload
from compare.models.checking import require_file
from compare.models.digests import content_digest
from compare.models.request_lines import lines_of, value_on
from compare.records.jobs import Build, Model
from compare.records.options import Settings
from compare.records.samples import Record
from compare.worker.registry import KINDS
from compare.worker.watch.watcher import RUNTIMES as WATCHED_RUNTIMES

NO_MODEL = "it loaded no ONNX Runtime or OpenVINO model, so `threads` only set OMP_NUM_THREADS"


class Function(StreamWorkload):
    worker_runner = FunctionRunner
    output_check = FunctionCheck
    runs_one_graph = False

    @classmethod
    def check_entry(cls, model: Model, build: Build, settings: Settings) -> None:
        if not model.function or is_address(model.path):
            raise Error("a function is a local file and a name; write it as FILE.py:FUNCTION")
        if KINDS[build.runtime].is_tool:
            raise Error(f"{build.runtime} is a tool, which cannot run a function; use the runtime")
        idle = {key: getattr(model, key) for key in ("generate", "expected", "custom_ops")}
        idle |= {"tolerance: kl": model.max_kl, "rules in inputs": isinstance(model.inputs, dict)}
        if build.runtime not in WATCHED_RUNTIMES:
            own = build.for_model(model)
            idle |= {"options": own.options, "precision": own.precision}
            idle["device"] = not own.is_on_the_cpu
        for key in (key for key, value in idle.items() if value):
            raise Error(f"`{key}` would do nothing for a function on {build.runtime}; remove it")

    @classmethod
    def with_files_checked(cls, model: Model) -> Model:
        if model.shapes:
            raise Error("`shapes` would do nothing for a function; give its requests in `inputs`")
        path, lines = str(model.inputs), {}
        if model.has_lines:
            lines = lines_of(path)
            for number in lines:
                value_on(path, number)
        for name in model.request_files:
            require_file(Path(path, name))
        sizes = [*map(len, lines.values())]
        sizes += (os.path.getsize(Path(path, name)) for name in model.request_files)
        unit = "" if len(set(sizes)) < 2 else "characters" if lines else "bytes"
        return replace(model, request_lines=list(lines), request_sizes=sizes, size_name=unit)

    def runner(self, launcher: Launcher, log: Path, inputs: Inputs) -> Runner:
        runner = cast(FunctionRunner, super().runner(launcher, log, inputs))
        runner.under_test = under_test(self.job, launcher.role)
        return runner

    def annotate(self, record: Record, runners: Sequence[Runner]) -> None:
        super().annotate(record, runners)
        for runner in cast(Sequence[FunctionRunner], runners):
            files = filter(os.path.isfile, runner.used.local_files if runner.used else ())
            record.used_files |= {path: content_digest(path) for path in files}
            is_idle = runner.used and runner.side.build.threads and not runner.used.runtimes
            record.notes += [NO_MODEL] if is_idle and NO_MODEL not in record.notes else []


WORKLOAD = Function
