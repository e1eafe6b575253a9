"""Describes each side's model file, where the two are not the same."""

from pathlib import Path

from compare.measure.passes.context import Context, Pass
from compare.models.graphs import read_graph, size_of
from compare.records.samples import ModelFile, rounded


def _is_wanted(context: Context) -> bool:
    digests = {runner.side.model.digests.get("path") for runner in context.runners}
    return len(digests) == 2 and context.workload.runs_one_graph


def _describe_files(context: Context) -> None:
    paths = {runner.role: Path(runner.side.model.path) for runner in context.runners}
    are_namesakes = len({path.name for path in paths.values()}) == 1
    for role, path in paths.items():
        graph = read_graph(str(path))
        context.record.files[role] = ModelFile(
            name=f"{path.parent.name}/{path.name}" if are_namesakes else path.name,
            mib=rounded(size_of(str(path)) / 2**20),
            precision=graph.precision if graph else "unknown",
        )


PASS = Pass("files", _is_wanted, _describe_files, "the files were not described", takes_time=False)
