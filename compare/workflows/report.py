"""Judges and renders stored samples. A fresh run is reported this way too."""

from dataclasses import replace
from pathlib import Path

from compare.analysis.suite import compare
from compare.config.rule import Gates, Thresholds, amend_rule
from compare.records.results import Comparison
from compare.report.files import render_all
from compare.store.folder import RunFolder


def judge(
    folder: RunFolder,
    threshold: Thresholds | None = None,
    gate: Gates | None = None,
    strict: bool | None = None,
) -> Comparison:
    run = folder.read_run()
    rule = amend_rule(run.rule, threshold, gate, strict)
    return compare(run, folder.read_records(run), rule)


def publish(comparison: Comparison, folder: RunFolder) -> None:
    for name, content in render_all(comparison):
        folder.write(name, content)


def copy_to(comparison: Comparison, output: Path) -> RunFolder:
    """A run's folder of its own, which remembers the rule that it was judged by."""
    folder = RunFolder.create(output)
    for model in comparison.models:
        folder.write_record(model.record)
    folder.write_run(replace(comparison.run, rule=comparison.rule))
    return folder
