"""Judges and renders stored samples. A fresh run is reported this way too."""

from compare.analysis.measurement import summarise
from compare.analysis.suite import compare
from compare.config.rule import amend_rule
from compare.errors import Error
from compare.records.measurement import Measurement
from compare.records.options import Options
from compare.records.results import Comparison
from compare.report import files
from compare.report.formats.nodes import nodes_file
from compare.store.folder import RunFolder

Result = Comparison | Measurement


def read(folder: RunFolder, options: Options | None = None) -> Result:
    """Judge a stored run by its own rule, with any changes that `options` make to that."""
    run = folder.read_run()
    if "target" not in run.builds:
        return summarise(run, folder.read_records(run))
    return compare(run, folder.read_records(run), amend_rule(run.rule, options or Options()))


def judge(folder: RunFolder) -> Comparison:
    result = read(folder)
    if isinstance(result, Measurement):
        raise Error(f"{folder.path}: holds one build alone; compare with it by --ref {folder.path}")
    return result


def publish(result: Result, folder: RunFolder) -> None:
    stale = set(folder.path.glob("nodes/*"))  # a model may have been measured again
    for name, content in files.render_all(result):
        folder.write(name, content)
        stale.discard(folder.path / name)
    for model in result.models if stale else ():
        for path in stale & {
            folder.path / nodes_file(model.record, kind) for kind in ("md", "csv")
        }:
            path.unlink()


def conclude(folder: RunFolder) -> Result:
    result = read(folder)
    publish(result, folder)
    return result
