"""The public functions and their result."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from compare import redaction
from compare.config.builds import BuildSource
from compare.config.rule import Gates, Thresholds
from compare.errors import Error
from compare.records import results
from compare.records.jobs import DEFAULT_MAX_PAIRS, DEFAULT_TIMEOUT_S, Role
from compare.report import files
from compare.report.commands import measurement
from compare.report.formats import json_report, tables
from compare.store.folder import RunFolder
from compare.workflows import report
from compare.workflows.run import execute
from compare.workflows.run.arrays import ArrayWriter
from compare.workflows.run.request import listed, make_request

if TYPE_CHECKING:
    import pandas
    from numpy.typing import ArrayLike

    Request = Mapping[str, ArrayLike] | Sequence[ArrayLike] | ArrayLike
    Requests = Request | Iterable[Mapping[str, ArrayLike]] | str | os.PathLike[str]

PathLike = str | os.PathLike[str]
ModelSource = PathLike | Mapping[str, Any]
Generations = str | Mapping[str, Any] | Sequence[Any]


class _Result:
    """Its dicts are those of report.json, and `str()` is the terminal's table."""

    def __init__(self, result: report.Result, folder: Path) -> None:
        self._result = result
        self.folder = folder

    @property
    def exit_code(self) -> int:
        return int(self._result.exit_code)

    @property
    def models(self) -> list[dict[str, Any]]:
        return self._report["models"]

    def to_dict(self) -> dict[str, Any]:
        """The content of report.json."""
        if isinstance(self._result, results.Measurement):
            return measurement.to_dict(self._result)
        return json_report.to_dict(self._result)

    def to_frame(self) -> "pandas.DataFrame":
        """A row a model, with the columns of report.csv."""
        if isinstance(self._result, results.Measurement):
            return tables.frame(measurement.rows(self._result))
        return tables.frame(tables.model_rows(self._result))

    def __str__(self) -> str:
        return files.render_terminal(self._result, str(self.folder), colour=False)

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__} of {len(self._result.models)} models, exit {self.exit_code}>"
        )

    @cached_property
    def _report(self) -> dict[str, Any]:
        return self.to_dict()


class Comparison(_Result):
    """Two builds, from `run` or `load`."""

    @property
    def builds(self) -> dict[str, dict[str, Any]]:
        return self._report["builds"]

    @property
    def geomean(self) -> dict[str, dict[str, Any]]:
        return self._report["geomean"]


class Measurement(_Result):
    """One build, from `benchmark` or `load`."""

    @property
    def build(self) -> dict[str, Any]:
        return self._report["build"]


@redaction.scope()
def run(
    ref: BuildSource,
    target: BuildSource,
    models: ModelSource | Sequence[ModelSource] | None = None,
    *,
    output_dir: PathLike | None = None,
    shape: str | Sequence[str] | Mapping[str, Any] = (),
    inputs: "Requests | None" = None,
    generate: Generations = (),
    tolerance: str | float | Mapping[str, str | float] | None = None,
    name_filter: str | Sequence[str] = (),
    include: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
    ignore_requires: bool = False,
    only_changed: bool = False,
    shard: str | None = None,
    resume: bool = False,
    skip: str | None = None,
    accept: PathLike | None = None,
    fail_fast: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
    overrides: str | Sequence[str] = (),
    mode: str = "latency",
    method: str = "auto",
    time: float | None = None,
    iterations: int | None = None,
    max_pairs: int = DEFAULT_MAX_PAIRS,
    max_time: float | None = None,
    timeout: float = DEFAULT_TIMEOUT_S,
    threshold: Thresholds | None = None,
    gate: Gates | None = None,
    strict: bool = False,
    drift: str | None = None,
    nodes: str = "auto",
    debug: str | Sequence[str] = (),
    capture_tarball: PathLike | None = None,
    progress: bool = False,
) -> Comparison:
    """Benchmark `models` on both builds, write the run's folder, and return the comparison.

    `ref` and `target` are what `--ref` takes, or a config as a dict. The keywords are the
    command line's options; `overrides` is `--set`, and `inputs` may be a list of dicts of arrays.
    Raises `Error` for wrong usage or config. A regression or a failed model raises nothing: see
    `exit_code`.
    """
    if isinstance(target, list | tuple):
        raise Error("`target` is one build; call run for each, or repeat --target in a command")
    options = {
        name: value for name, value in locals().items() if name not in ("ref", "target", "progress")
    }
    arrays = ArrayWriter(Path(output_dir) if output_dir else None, resume)
    builds: dict[Role, BuildSource] = {
        "ref": arrays.config(ref, "ref"),
        "target": arrays.config(target, "target"),
    }
    options |= {"models": arrays.entries(listed(models)), "inputs": arrays.files(inputs, "inputs")}
    options["output_dir"] = arrays.folder
    result, folder = execute.run(make_request(builds, **options), progress)
    assert isinstance(result, results.Comparison)
    return Comparison(result, folder.path)


@redaction.scope()
def benchmark(
    build: BuildSource,
    model: ModelSource | Sequence[ModelSource] | None = None,
    inputs: "Requests | None" = None,
    *,
    shape: str | Sequence[str] | Mapping[str, Any] = (),
    generate: Generations = (),
    output_dir: PathLike | None = None,
    overrides: str | Sequence[str] = (),
    mode: str = "latency",
    time: float | None = None,
    iterations: int | None = None,
    timeout: float = DEFAULT_TIMEOUT_S,
    nodes: str = "auto",
    progress: bool = False,
) -> Measurement:
    """Measure one build alone, and write a folder that `run` takes as a side.

    `inputs` are numpy arrays for one model: by name, as a list in order, or the only one.
    A list of dicts is a request each.
    """
    if inputs is not None and len(listed(model)) != 1:
        raise Error("`inputs` are for one model; give exactly one")
    arrays = ArrayWriter(Path(output_dir) if output_dir else None)
    models = arrays.entries(listed(model))
    if inputs is not None:
        entry = models[0] if isinstance(models[0], Mapping) else {"path": models[0]}
        models = [{**entry, "inputs": arrays.files(inputs, "inputs")}]
    request = make_request(
        {"ref": arrays.config(build, "ref")},
        models,
        shape=shape,
        generate=generate,
        output_dir=arrays.folder,
        overrides=overrides,
        mode=mode,
        time=time,
        iterations=iterations,
        timeout=timeout,
        nodes=nodes,
    )
    result, folder = execute.run(request, progress)
    assert isinstance(result, results.Measurement)
    return Measurement(result, folder.path)


def load(
    folder: PathLike,
    *,
    threshold: Thresholds | None = None,
    gate: Gates | None = None,
    strict: bool | None = None,
    drift: str | None = None,
    accept: PathLike | None = None,
) -> Comparison | Measurement:
    """Judge a stored run again, by its own rule or by the one given. Writes nothing."""
    path = Path(folder)
    result = report.read(
        RunFolder(path), threshold=threshold, gate=gate, strict=strict, drift=drift, accept=accept
    )
    return (
        Comparison(result, path)
        if isinstance(result, results.Comparison)
        else Measurement(result, path)
    )
