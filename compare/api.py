"""The public functions and their result."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from compare.config.builds import BuildSource
from compare.config.rule import Gates, Thresholds, amend_rule, default_rule
from compare.config.settings import make_settings
from compare.records import results
from compare.report import json_report, tables, terminal
from compare.store.folder import RunFolder
from compare.workflows import report
from compare.workflows import run as run_workflow
from compare.workflows.plan import Request

if TYPE_CHECKING:
    import pandas

PathLike = str | os.PathLike[str]
ModelSource = PathLike | Mapping[str, Any]


class Comparison:
    """What `run` and `load` return. Its dicts are those of report.json; `str()` is the table."""

    def __init__(self, result: results.Comparison, folder: Path) -> None:
        self._result = result
        self.folder = folder

    @property
    def exit_code(self) -> int:
        return int(self._result.exit_code)

    @property
    def builds(self) -> dict[str, dict[str, Any]]:
        return self._report["builds"]

    @property
    def geomean(self) -> dict[str, dict[str, Any]]:
        return self._report["geomean"]

    @property
    def models(self) -> list[dict[str, Any]]:
        return self._report["models"]

    def to_dict(self) -> dict[str, Any]:
        """The content of report.json."""
        return json_report.to_dict(self._result)

    def to_frame(self) -> "pandas.DataFrame":
        """A row a model, worst first, with columns such as `latency_ratio`."""
        return tables.frame(tables.model_rows(self._result))

    def __str__(self) -> str:
        return terminal.render(self._result, str(self.folder), colour=False)

    def __repr__(self) -> str:
        return f"<Comparison of {len(self._result.models)} models, exit {self.exit_code}>"

    @cached_property
    def _report(self) -> dict[str, Any]:
        return self.to_dict()


def run(
    ref: BuildSource,
    target: BuildSource,
    models: ModelSource | Sequence[ModelSource] | None = None,
    *,
    output_dir: PathLike | None = None,
    name_filter: str | Sequence[str] = (),
    overrides: str | Sequence[str] = (),
    mode: str = "latency",
    method: str = "auto",
    time: float | None = None,
    iterations: int | None = None,
    max_pairs: int = 40,
    max_time: float | None = None,
    timeout: float = 600,
    threshold: Thresholds | None = None,
    gate: Gates | None = None,
    strict: bool = False,
    nodes: str = "auto",
    debug: str | Sequence[str] = (),
    progress: bool = False,
) -> Comparison:
    """Benchmark `models` on both builds, write the run's folder, and return the comparison.

    `ref` and `target` are what `--ref` takes, or a config as a dict. The keywords are the
    command line's options; `overrides` is `--set`. Raises `Error` for wrong usage or config.
    A regression or a failed model raises nothing: see `exit_code`.
    """
    settings = make_settings(
        mode=mode,
        method=method,
        time=time,
        iterations=iterations,
        max_pairs=max_pairs,
        max_time=max_time,
        timeout=timeout,
        nodes=nodes,
        debug=_listed(debug),
    )
    request = Request(
        ref,
        target,
        settings,
        amend_rule(default_rule(settings.mode), threshold, gate, strict),
        _listed(models),
        name_filter,
        _listed(overrides),
    )
    output = None if output_dir is None else Path(output_dir)
    return Comparison(*run_workflow.run(request, output, progress))


def load(
    folder: PathLike,
    *,
    threshold: Thresholds | None = None,
    gate: Gates | None = None,
    strict: bool | None = None,
) -> Comparison:
    """Judge a stored run again, by its own rule or by the one given. Writes nothing."""
    path = Path(folder)
    return Comparison(report.judge(RunFolder(path), threshold, gate, strict), path)


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return [value] if isinstance(value, str | os.PathLike | Mapping) else list(value)
