"""Judges and renders stored samples. A fresh run is reported this way too."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from compare.analysis.measurement import summarise
from compare.analysis.suite import compare
from compare.config.rule import amend_rule
from compare.errors import Error
from compare.records.results import Comparison, Measurement
from compare.report import files
from compare.store.folder import RunFolder

Result = Comparison | Measurement


def read(folder: RunFolder, **changes: Any) -> Result:
    """`changes` are to the run's own rule, as `amend_rule` takes them."""
    run = folder.read_run()
    if "target" not in run.builds:
        return summarise(run, folder.read_records(run))
    return compare(run, folder.read_records(run), amend_rule(run.rule, **changes))


def judge(folder: RunFolder) -> Comparison:
    result = read(folder)
    if isinstance(result, Measurement):
        raise Error(f"{folder.path}: holds one build alone; compare with it by --ref {folder.path}")
    return result


def publish(result: Result, folder: RunFolder) -> None:
    for name, content in files.render_all(result):
        folder.write(name, content)


def conclude(folder: RunFolder) -> Result:
    result = read(folder)
    publish(result, folder)
    return result


def copy_to(result: Result, output: Path) -> RunFolder:
    """A run's folder of its own, which remembers the rule that it was judged by."""
    folder = RunFolder.create(output)
    for model in result.models:
        folder.write_record(model.record)
    folder.write_run(
        replace(result.run, rule=result.rule) if isinstance(result, Comparison) else result.run
    )
    return folder
