"""Shows what this machine can detect, on slowdowns whose size is known."""

import contextlib
import itertools
import math
import statistics
import time
from collections.abc import Sequence
from dataclasses import replace

from compare.analysis.model import judge_model
from compare.config.builds import BuildSource, read_config
from compare.config.rule import for_suite
from compare.errors import Error
from compare.hosts.noise import noise_sources
from compare.measure.session import Session
from compare.models import builtin
from compare.records.jobs import ROLES, Job, Model, Role, Rule, Settings
from compare.records.results import ModelResult, Planted, Selftest
from compare.report import sentences
from compare.stats.pairs import log_ratios, pairs_for
from compare.stats.spread import least_threshold
from compare.workflows.progress import Progress

LINKS = 100  # in the ref's chain, so that one more link is +1%
# Added links, trial by trial. The first four are always run.
TRIALS = (0, 5, 10, 2, 0, 0, 5, 0, 5, 0, 10, 0, 5, 0)
SUITE = 6  # each trial is judged as a model in a suite of this size
TRIAL_S = 15.0


def selftest(
    source: BuildSource, overrides: Sequence[str], settings: Settings, rule: Rule, seconds: float
) -> Selftest:
    build = read_config(source, "ref", overrides, settings.mode).build
    builds = dict.fromkeys(ROLES, build)
    settings = replace(settings, nodes="none", max_time_s=TRIAL_S)
    chains = {added: Model(str(builtin.chain(LINKS + added))) for added in set(TRIALS)}
    noise = noise_sources()
    results: dict[int, list[ModelResult]] = {added: [] for added in sorted(chains)}
    with (
        Session(builds, settings) as session,
        contextlib.closing(Progress(None, shown=True)) as progress,
    ):
        started = session.started
        if started["ref"].error:
            raise Error(f"{build.name} does not start: {started['ref'].error}")
        deadline = time.monotonic() + seconds
        for number, added in enumerate(itertools.cycle(TRIALS)):
            if number >= len(chains) and time.monotonic() > deadline:
                break
            name, own_rule = f"+{added}%" if added else "identical", _rule(rule, added)
            models: dict[Role, Model] = {"ref": chains[0], "target": chains[added]}
            job = Job(f"trial-{number}", name, name, models, builds, settings, own_rule)
            progress.begin(name)
            result = judge_model(session.measure(job, progress=progress.step), own_rule)
            if result.error:
                raise Error(
                    f"{build.name} cannot run a chain of MatMuls: {sentences.failure(result)}"
                )
            results[added].append(result)
            progress.end(result.verdict)
    spread = _spread(results, rule)
    bias = statistics.fmean(_error(each, 0, rule) for each in results[0])
    return Selftest(
        build=f"{build.name} ({build.runtime} {started['ref'].version})",
        mode=settings.mode,
        planted=[_summary(added, trials, rule) for added, trials in results.items()],
        spread=spread,
        least_threshold=least_threshold(spread, bias, settings.max_pairs),
        noise=noise,
    )


def _rule(rule: Rule, added: int) -> Rule:
    """A slowdown under the threshold is meant to pass, so it is sought with a smaller one."""
    rule = for_suite(rule, SUITE)
    if not added or added / LINKS > rule.threshold(rule.main):
        return rule
    smaller = dict.fromkeys(("latency", "throughput"), added / LINKS / 2)
    return replace(rule, thresholds=rule.thresholds | smaller)


def _error(result: ModelResult, added: int, rule: Rule) -> float:
    ratio = result.metrics[rule.main].ratio or 1.0
    return (ratio if rule.main == "latency" else 1 / ratio) - (1 + added / LINKS)


def _spread(results: dict[int, list[ModelResult]], rule: Rule) -> float:
    variances = []
    for result in itertools.chain(*results.values()):
        logs = log_ratios(rule.main, pairs_for(rule.main, result.record.pairs)[0]) or []
        if len(logs) > 1:
            variances += [statistics.variance(logs)] * (len(logs) - 1)
    return math.sqrt(statistics.fmean(variances)) if variances else math.inf


def _summary(added: int, trials: list[ModelResult], rule: Rule) -> Planted:
    # Any gate is a false alarm, but only the planted change itself is a find.
    verdicts = [each.metrics[rule.main].verdict if added else each.verdict for each in trials]
    return Planted(
        size=added / LINKS,
        threshold=_rule(rule, added).threshold(rule.main),
        trials=len(trials),
        flagged=verdicts.count("regressed"),
        undecided=verdicts.count("inconclusive"),
        error=math.sqrt(statistics.fmean(_error(each, added, rule) ** 2 for each in trials)),
        seconds=statistics.fmean(each.record.seconds for each in trials),
    )
