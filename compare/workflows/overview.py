"""Several targets against one ref: an ordinary run for each, and one table of them all."""

import contextlib
from collections.abc import Mapping, Sequence

from compare import redaction
from compare.analysis.overview import overview_of
from compare.errors import Error, Exit, Stopped
from compare.records.options import Options
from compare.records.overview import Column, Overview
from compare.records.results import Comparison
from compare.report.commands import overview as render
from compare.store.folder import RunFolder
from compare.store.ownership import OVERVIEW, refuse_foreign_archive
from compare.workflows import report
from compare.workflows.run import execute
from compare.workflows.run.dry_run import dry_run
from compare.workflows.run.request import RunRequest
from compare.workflows.run.targets import Target

log = redaction.logger(__name__)


def check(common: RunRequest, targets: Sequence[Target]) -> str:
    """Check every target before any is measured, and return the text of their plans."""
    RunFolder.refuse_if_taken(common.options.output_dir, OVERVIEW, common.options.resume)
    refuse_foreign_archive(common.options.capture_tarball)
    if common.options.output_dir and RunFolder(common.options.output_dir).holds_a_run:
        raise Error(
            f"{common.options.output_dir}: holds a run of one target; choose another folder with -o"
        )
    return "\n".join(dry_run(target.request) for target in targets)


def run(common: RunRequest, targets: Sequence[Target]) -> tuple[Overview, RunFolder]:
    """Measure the targets in turn. If that ends early, the overview so far is still written."""
    check(common, targets)
    names = {target.folder: target.name for target in targets}
    with RunFolder.locked(common.options.output_dir) as folder:
        # A run that is killed leaves this list, from which `report` finds the finished targets.
        unmeasured = [Column(name, subfolder, None) for subfolder, name in names.items()]
        folder.write(
            "overview.json",
            render.to_json(Overview(unmeasured, [], Exit.NOT_MEASURED)),
            durable=True,
        )
        try:
            for number, (name, subfolder, request) in enumerate(targets, 1):
                log.info("Target %d of %d: %s", number, len(targets), name)
                result, _ = execute.run(request.with_options(output_dir=folder.path / subfolder))
                if common.options.fail_fast and result.exit_code in (
                    Exit.REGRESSED,
                    Exit.NOT_MEASURED,
                ):
                    break
        except (KeyboardInterrupt, Error) as stop:
            with contextlib.suppress(Error):
                so_far = _publish(folder, names, Options())
                if isinstance(stop, Stopped) and so_far.exit_code == Exit.REGRESSED:
                    stop.exit_code = Exit.REGRESSED
            raise
        if common.options.capture_tarball:
            folder.archive_captures(common.options.capture_tarball, list(names))
        return _publish(folder, names, Options()), folder


def judge_again(folder: RunFolder, options: Options) -> Overview:
    """Rewrite every report of a stored overview. `options` may change the rule."""
    overview = _publish(folder, folder.read_targets(), options)
    for column in overview.columns:
        if column.comparison:
            report.publish(column.comparison, RunFolder(folder.path / column.folder))
    return overview


def _publish(folder: RunFolder, names: Mapping[str, str], options: Options) -> Overview:
    columns = []
    for subfolder, name in names.items():
        own = RunFolder(folder.path / subfolder)
        result = report.read(own, options) if own.holds_a_run else None
        columns.append(Column(name, subfolder, result if isinstance(result, Comparison) else None))
    if not any(column.comparison for column in columns):
        raise Error(f"{folder.path}: holds none of its targets' runs; measure them again")
    overview = overview_of(columns)
    for file, content in render.render_all(overview):
        folder.write(file, content)
    return overview
