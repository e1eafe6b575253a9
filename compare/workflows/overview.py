"""Several targets against one ref: an ordinary run for each, and one table of them all."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

from compare import redaction
from compare.analysis import ranking
from compare.analysis.overview import overview_of
from compare.config.usual_settings import Choice, usual_choices
from compare.errors import Error, Exit, Stopped
from compare.hosts.info import available_cpus
from compare.records.options import Options
from compare.records.overview import Column, Overview
from compare.records.results import Comparison
from compare.report.commands import overview as render
from compare.store.folder import RunFolder
from compare.store.ownership import OVERVIEW, refuse_foreign_archive
from compare.workflows import report
from compare.workflows.run import execute
from compare.workflows.run.commits import with_commits_built
from compare.workflows.run.dry_run import dry_run
from compare.workflows.run.plan import read_sides
from compare.workflows.run.request import RunRequest
from compare.workflows.run.resume import NotResumable
from compare.workflows.run.targets import Target, trial_of

log = redaction.logger(__name__)


def choices_for(target: Target) -> list[Choice]:
    """List what `--sweep auto` tries on a target's runtime."""
    build = read_sides(with_commits_built(target.request))[0]["target"].build
    choices = usual_choices(build, target.request.settings.mode, available_cpus(build))
    if not choices or target.request.rule.purpose != "performance":
        why = "--gate leaves no time to compare" if choices else f"{build.runtime} has none here"
        raise Error(f"--sweep auto: tries the usual settings for speed, and {why}; remove it")
    return choices


def check(common: RunRequest, targets: Sequence[Target], choices: Sequence[Choice]) -> str:
    """Check every target before any is measured, and return the text of their plans."""
    RunFolder.refuse_if_taken(common.options.output_dir, OVERVIEW, common.options.resume)
    refuse_foreign_archive(common.options.capture_tarball)
    if common.options.output_dir and RunFolder(common.options.output_dir).holds_a_run:
        raise Error(
            f"{common.options.output_dir}: holds a run of one target; choose another folder with -o"
        )
    tried = [f"Then it tries {' or '.join(map(' '.join, choice))}\n" for choice in choices]
    return "\n".join(dry_run(target.request) for target in targets) + "".join(tried)


def run(
    common: RunRequest, targets: Sequence[Target], choices: Sequence[Choice]
) -> tuple[Overview, RunFolder]:
    """Measure the targets in turn. If that ends early, the overview so far is still written."""
    check(common, targets, choices)
    with RunFolder.locked(common.options.output_dir) as folder:
        race = _Race(folder, targets)
        try:
            if race.measure_named(common.options.fail_fast) and targets[0].request.rule.stage:
                for choice in choices:
                    race.try_each(choice)
                race.confirm_a_winner()
        except (KeyboardInterrupt, Error) as stop:
            with contextlib.suppress(Error):
                so_far = _publish(folder, race.names, Options())
                if isinstance(stop, Stopped) and so_far.exit_code == Exit.REGRESSED:
                    stop.exit_code = Exit.REGRESSED
            raise
        if common.options.capture_tarball:
            folder.archive_captures(common.options.capture_tarball, list(race.names))
        return _publish(folder, race.names, Options()), folder


class _Race:
    """The targets so far, and their results."""

    def __init__(self, folder: RunFolder, targets: Sequence[Target]) -> None:
        self._folder, self._targets = folder, {target.folder: target for target in targets}
        self._columns: list[Column] = []
        self._write_list()

    @property
    def names(self) -> dict[str, str]:
        return {subfolder: target.name for subfolder, target in self._targets.items()}

    def measure_named(self, fails_fast: bool) -> bool:
        """Measure the user's own targets. Return False if `--fail-fast` stopped that."""
        for number, target in enumerate(self._targets.values(), 1):
            log.info("Target %d of %d: %s", number, len(self._targets), target.name)
            self._columns.append(column := self._measured(target))
            if fails_fast and column.exit_code in (Exit.REGRESSED, Exit.NOT_MEASURED):
                return False
        return True

    def try_each(self, choice: Choice) -> None:
        """Try some settings on the best target so far."""
        leader = next(iter(ranking.candidates(self._columns)), self._columns[0])
        for trial in (trial_of(self._targets[leader.folder], settings) for settings in choice):
            log.info("Trying %s", trial.name)
            try:
                self._columns.append(self._measured(trial))
            except (Stopped, NotResumable):
                raise
            except Error as error:  # an older release may not have the setting
                log.info("%s is left out: %s", trial.name, error)
                continue
            self._targets[trial.folder] = trial
            self._write_list()

    def confirm_a_winner(self) -> None:
        """Measure the likeliest winners again, since the best of many runs is partly luck."""
        for column in ranking.candidates(self._columns):
            name, _, request = self._targets[column.folder]
            log.info("Confirming %s on new pairs", name)
            request = replace(request, rule=replace(request.rule, stage="confirmation"))
            again = self._measured(Target(name, column.confirmation_folder, request))
            if ranking.is_confirmed(again, self._columns):
                return

    def _measured(self, target: Target) -> Column:
        request = target.request.with_options(output_dir=self._folder.path / target.folder)
        if request.rule.stage in ("swept", "trial"):
            request = replace(request, rule=replace(request.rule, to_beat=self._to_beat()))
        result, _ = execute.run(request)
        assert isinstance(result, Comparison)
        return Column(target.name, target.folder, result)

    def _to_beat(self) -> dict[str, float]:
        """Return each model's change on the best target so far, or none on a ref that will do."""
        leader = next(iter(ranking.candidates(self._columns)), None)
        if leader and leader.comparison:
            results = ((m.id, m.metrics.get(m.main or "")) for m in leader.comparison.models)
            return {key: each.estimate.change for key, each in results if each and each.estimate}
        if ranking.ref_misses_limits(self._columns):
            return {}
        return {key: 0.0 for c in self._columns for key in ranking.measured_ids(c.comparison)}

    def _write_list(self) -> None:
        """A run that is killed leaves this list, from which `report` finds the finished targets."""
        unmeasured = [Column(name, subfolder, None) for subfolder, name in self.names.items()]
        listed = render.to_json(Overview(unmeasured, [], Exit.NOT_MEASURED))
        self._folder.write("overview.json", listed, durable=True)


def judge_again(folder: RunFolder, options: Options) -> Overview:
    """Rewrite every report of a stored overview. `options` may change the rule."""
    overview = _publish(folder, folder.read_targets(), options)
    for column in overview.columns:
        if column.comparison:
            report.publish(column.comparison, RunFolder(folder.path / column.folder))
    return overview


def _publish(folder: RunFolder, names: Mapping[str, str], options: Options) -> Overview:
    def read(name: str, subfolder: str) -> Column:
        own = RunFolder(folder.path / subfolder)
        result = report.read(own, options) if own.holds_a_run else None
        return Column(name, subfolder, result if isinstance(result, Comparison) else None)

    columns = [read(name, subfolder) for subfolder, name in names.items()]
    if not any(column.comparison for column in columns):
        raise Error(f"{folder.path}: holds none of its targets' runs; measure them again")
    again = (read(column.name, column.confirmation_folder) for column in columns)
    overview = overview_of(columns, {each.folder: each for each in again})
    for file, content in render.render_all(overview):
        folder.write(file, content)
    return overview
