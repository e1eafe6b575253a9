"""Shows what this machine can detect, on slowdowns whose size is known."""

import contextlib
import functools
import itertools
import math
import os
import shutil
import statistics
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from compare.analysis.model import judge_model
from compare.builds.twin import bytes_to_copy, unlike_twin
from compare.config.builds import BuildSource, no_runtime, read_config
from compare.config.secrets import concealed
from compare.errors import Error
from compare.hosts import cleanup
from compare.hosts.info import this_host
from compare.hosts.noise import noise_sources
from compare.measure.session import Session
from compare.records.jobs import ROLES, Build, Job, Model, Role
from compare.records.metrics import METRICS, MODES
from compare.records.options import Settings
from compare.records.results import ModelResult
from compare.records.rule import Rule
from compare.records.samples import StartedBuild
from compare.records.selftest import Planted, Selftest
from compare.redaction import masked
from compare.report.wording import sentences
from compare.stats.intervals import TRIMMING_COST, critical_t
from compare.stats.pairs import changes, pairs_with
from compare.workflows.progress import Progress
from compare.workflows.selftest import assumptions
from compare.workflows.selftest.models import Recipe, make_models


class Trial(NamedTuple):
    added: int  # links in the target's chain
    is_twin: bool = False

    @property
    def name(self) -> str:
        if self.added:
            return f"+{self.added}%"
        return "unlike twin" if self.is_twin else "identical"


LINKS = 100  # in the ref's chain, so that one more link is +1%
SAME, TWIN = Trial(0), Trial(0, is_twin=True)
# Trials repeat in this order until time is up. The first of each kind always runs.
TRIALS = (SAME, Trial(5), TWIN, Trial(10), Trial(2), SAME, TWIN, Trial(5), SAME, TWIN, Trial(5))
SUITE = 6  # each trial is judged as a model in a suite of this size
TRIAL_S = 15.0


def selftest(
    source: BuildSource, overrides: Sequence[str], settings: Settings, rule: Rule, seconds: float
) -> Selftest:
    """Compare a build with itself, with an unlike twin, and with longer chains, for `seconds`."""
    build = read_config(source, "ref", overrides, settings.mode).build
    if build.runtime == "python":
        raise no_runtime(build.name, "ref")
    settings = replace(settings, nodes="none", max_time_s=TRIAL_S)
    results: dict[Trial, list[ModelResult]] = {trial: [] for trial in sorted(set(TRIALS))}
    recipes: dict[Trial, Recipe] = {trial: ("chain", LINKS + trial.added) for trial in results}
    dense: list[Recipe] = [("dense", rows) for rows in assumptions.ROWS]
    noise = noise_sources()
    with contextlib.ExitStack() as stack:
        alike = stack.enter_context(_started(build, build, settings))
        started = alike.started["ref"]
        made = make_models([*recipes.values(), *dense], alike)
        chains = {trial: made[recipe] for trial, recipe in recipes.items()}
        checks = assumptions.check_device(alike, made, settings)
        checks = [replace(check, evidence=masked(check.evidence)) for check in checks]
        shown = concealed(build)
        name = f"{shown.name} ({build.runtime} {started.version or ''}".strip() + ")"
        found = Selftest(name, shown.device, this_host(), settings.mode, checks, noise)
        if len(checks) == 1:
            return found
        folder = stack.enter_context(cleanup.scratch_folder(_fits_in_memory(started)))
        twin, differences = unlike_twin(started, folder)
        chains[TWIN] = Path(shutil.copy(chains[SAME], folder))
        unlike = stack.enter_context(_started(build, twin, settings))
        progress = stack.enter_context(contextlib.closing(Progress(None, shown=True)))
        deadline = time.monotonic() + seconds
        for number, trial in enumerate(itertools.cycle(TRIALS)):
            if number >= len(results) and time.monotonic() > deadline:
                break
            session = unlike if trial.is_twin else alike
            builds = {role: each.config for role, each in session.started.items()}
            models: dict[Role, Model] = {
                "ref": Model(str(chains[SAME])),
                "target": Model(str(chains[trial])),
            }
            name = trial.name
            job = Job(f"trial-{number}", name, name, models, builds, settings, _rule(rule, trial))
            results[trial].append(_run_trial(session, job, progress))
    spread = _spread(results, rule)
    bias = statistics.fmean(_error(each, SAME, rule) for each in results[SAME] + results[TWIN])
    return replace(
        found,
        checks=[*checks, assumptions.agreement(results[SAME] + results[TWIN])],
        planted=[_summary(trial, each, rule) for trial, each in results.items()],
        spread=spread,
        min_threshold=_min_threshold(spread, bias, settings.max_pairs),
        twin=differences,
    )


def _started(ref: Build, target: Build, settings: Settings) -> Session:
    session = Session(dict(zip(ROLES, (ref, target), strict=True)), settings)
    if error := session.started["ref"].error or session.started["target"].error:
        session.close()
        who = ref.name if ref is target else f"a copy of {ref.name}"
        raise Error(f"{who} does not start: {error}")
    return session


def _fits_in_memory(started: StartedBuild) -> bool:
    """Whether the twin fits in the in-memory file system, which differs most from a disk."""
    if not (hasattr(os, "ST_NOEXEC") and os.access(cleanup.IN_MEMORY, os.W_OK)):
        return False
    has_room = shutil.disk_usage(cleanup.IN_MEMORY).free > 2 * bytes_to_copy(started)
    return has_room and not os.statvfs(cleanup.IN_MEMORY).f_flag & os.ST_NOEXEC


def _run_trial(session: Session, job: Job, progress: Progress) -> ModelResult:
    result = judge_model(
        session.measure(job, on_progress=functools.partial(progress.update, job.name)), job.rule
    )
    if result.error:
        name = job.builds["ref"].name
        raise Error(f"{name} cannot run a chain of MatMuls: {sentences.failure(result)}")
    progress.end(job.name, result.verdict)
    return result


def _rule(rule: Rule, trial: Trial) -> Rule:
    """Return a trial's rule. A slowdown under the threshold is given a smaller threshold."""
    size = trial.added / LINKS
    if 0 < size <= rule.threshold(rule.main):
        rule = rule.with_thresholds(dict.fromkeys(MODES, size / 2))
    return rule.for_suite(SUITE)


def _error(result: ModelResult, trial: Trial, rule: Rule) -> float:
    slowdown = (result.metrics[rule.main].ratio or 1.0) ** METRICS[rule.main].sign
    return slowdown - (1 + trial.added / LINKS)


def _spread(results: dict[Trial, list[ModelResult]], rule: Rule) -> float:
    variances = []
    for result in itertools.chain(*results.values()):
        logs = changes(rule.main, pairs_with(rule.main, result.record.pairs))
        if len(logs) > 1:
            variances += [statistics.variance(logs)] * (len(logs) - 1)
    return math.sqrt(statistics.fmean(variances)) if variances else math.inf


def _min_threshold(spread: float, bias: float, max_pairs: int) -> float:
    """Return the smallest threshold at which identical builds are cleared 19 times in 20."""
    if not math.isfinite(spread):
        return math.inf
    error = TRIMMING_COST * spread / math.sqrt(max_pairs)
    reach = (critical_t(max(1, max_pairs - 1), 0.025) + 2) * error + abs(bias)
    return math.ceil(reach * 200) / 200


def _summary(trial: Trial, results: list[ModelResult], rule: Rule) -> Planted:
    """Summarise a trial. Any gate counts as a false alarm, but only the main metric as a find."""
    verdicts = [(each.metrics[rule.main] if trial.added else each).verdict for each in results]
    return Planted(
        size=trial.added / LINKS,
        is_twin=trial.is_twin,
        threshold=_rule(rule, trial).threshold(rule.main),
        trials=len(results),
        flagged=verdicts.count("regressed"),
        undecided=verdicts.count("inconclusive"),
        error=math.sqrt(statistics.fmean(_error(each, trial, rule) ** 2 for each in results)),
        seconds=statistics.fmean(each.record.seconds for each in results),
    )
