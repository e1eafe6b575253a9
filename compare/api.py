"""The public functions and their result."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from compare import redaction
from compare.config.builds import BuildSource
from compare.config.options import listed, read_options
from compare.errors import Error, suggest
from compare.records import measurement as alone
from compare.records import results
from compare.records.jobs import Role
from compare.records.options import declared
from compare.report import files
from compare.report.commands import measurement
from compare.report.formats import json_report, tables
from compare.store.folder import RunFolder
from compare.workflows import report
from compare.workflows.run import execute
from compare.workflows.run.arrays import ArrayWriter
from compare.workflows.run.request import make_request

if TYPE_CHECKING:
    import pandas
    from numpy.typing import ArrayLike

    Request = Mapping[str, ArrayLike] | Sequence[ArrayLike] | ArrayLike
    Requests = Request | Iterable[Mapping[str, ArrayLike]] | str | os.PathLike[str]

PathLike = str | os.PathLike[str]
ModelSource = PathLike | Mapping[str, Any] | Callable[..., Any]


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
        if isinstance(self._result, alone.Measurement):
            return measurement.to_dict(self._result)
        return json_report.to_dict(self._result)

    def to_frame(self) -> "pandas.DataFrame":
        """A row a model, with the columns of report.csv."""
        if isinstance(self._result, alone.Measurement):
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
    **options: Any,
) -> Comparison:
    """Benchmark `models` on both builds, write the run's folder, and return the comparison.

    `ref` and `target` are what `--ref` takes, or a config as a dict. The keywords are the
    command line's options; `overrides` is `--set`, and `inputs` may be a list of dicts of arrays.
    Raises `Error` for wrong usage or config. A regression or a failed model raises nothing: see
    `exit_code`.
    """
    _refuse_unknown_keywords("run", "main", options)
    if isinstance(target, list | tuple):
        raise Error("`target` is one build; call run for each, or repeat --target in a command")
    arrays = ArrayWriter(options.get("output_dir"), bool(options.get("resume")))
    builds: dict[Role, BuildSource] = {
        "ref": arrays.config(ref, "ref"),
        "target": arrays.config(target, "target"),
    }
    options["models"] = arrays.entries(_sources(models))
    options["score"] = _named(options.get("score"))
    options["inputs"] = arrays.files(options.get("inputs"), "inputs")
    result, folder = execute.run(make_request(builds, **options | {"output_dir": arrays.folder}))
    assert isinstance(result, results.Comparison)
    return Comparison(result, folder.path)


@redaction.scope()
def benchmark(
    build: BuildSource,
    model: ModelSource | Sequence[ModelSource] | None = None,
    inputs: "Requests | None" = None,
    **options: Any,
) -> Measurement:
    """Measure one build alone, and write a folder that `run` takes as a side.

    `inputs` are numpy arrays for one model: by name, as a list in order, or the only one.
    A list of dicts is a request each.
    """
    _refuse_unknown_keywords("benchmark", "benchmark", options)
    if inputs is not None and len(_sources(model)) != 1:
        raise Error("`inputs` are for one model; give exactly one")
    arrays = ArrayWriter(options.get("output_dir"))
    builds: dict[Role, BuildSource] = {"ref": arrays.config(build, "ref")}
    models = arrays.entries(_sources(model))
    if inputs is not None:
        entry = models[0] if isinstance(models[0], Mapping) else {"path": models[0]}
        models = [{**entry, "inputs": arrays.files(inputs, "inputs")}]
    options |= {"models": models, "output_dir": arrays.folder}
    result, folder = execute.run(make_request(builds, **options))
    assert isinstance(result, alone.Measurement)
    return Measurement(result, folder.path)


def load(folder: PathLike, **options: Any) -> Comparison | Measurement:
    """Judge a stored run again, and write nothing.

    The keywords `threshold`, `gate`, `strict`, `drift` and `accept` change the run's own rule.
    """
    _refuse_unknown_keywords("load", "load", options)
    path = Path(folder)
    result = report.read(RunFolder(path), read_options(options)[0])
    if isinstance(result, results.Comparison):
        return Comparison(result, path)
    return Measurement(result, path)


def _sources(models: Any) -> list[Any]:
    return list(map(_named, [models] if callable(models) else listed(models)))


def _named(source: Any) -> Any:
    """Turn a function into FILE.py:FUNCTION, by which another process can import it."""
    if not callable(source):
        return source
    module, name = sys.modules.get(source.__module__), getattr(source, "__qualname__", "<")
    if "<" in name or source.__module__ == "__main__" or not getattr(module, "__file__", None):
        raise Error(f"{source!r} cannot be imported by a build; define it at the top of a module")
    return f"{module.__file__}:{name}"  # type: ignore[union-attr]


def _refuse_unknown_keywords(function: str, user: str, given: Mapping[str, Any]) -> None:
    known = [each.keyword for each in declared(user)]
    for name in (name for name in given if name not in known):
        raise TypeError(f"{function}() has no keyword {name!r}; {suggest(name, known)}")
