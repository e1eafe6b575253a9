"""The kinds of symptom that a model can have, and how to test a cut for each."""

import difflib
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace

from compare.analysis.model import judge_model
from compare.diagnose.culprit import fault_between
from compare.diagnose.findings import Evidence
from compare.diagnose.trials import Trials
from compare.hosts.process import SideFailed
from compare.measure.budget import Budget
from compare.measure.sampling import GLARING
from compare.measure.session import Session
from compare.models.arrays import Arrays
from compare.parsers.error_text import cause_of
from compare.records.jobs import Job, Model
from compare.records.metrics import METRICS, phases, times_calls
from compare.records.options import Debug
from compare.records.results import PASSING, MetricResult, ModelResult
from compare.records.rule import Rule
from compare.records.samples import Failure
from compare.stats.intervals import interval

ALIKE = 0.8  # two errors are the same if they share this fraction of their words
QUICK_PAIRS = 2
MAX_PAIRS = 16
CURED = 1 / 3  # a cure leaves at most this fraction of a change
MIN_PROOF_S = 120
STRONG = 3  # a change of this many thresholds, and floors, is worth reporting by itself


class Unclear(Exception):
    """The ref fails too, or the target fails in some other way."""


class Symptom(ABC):
    name: str
    calls = 1  # the calls that a process must make to show it
    tolerance = 0.0

    def __init__(self, trials: Trials) -> None:
        self.trials = trials
        self._last: tuple[Model, list[Arrays]] | None = None  # the ref's last outputs

    @abstractmethod
    def seen_in(self, model: Model) -> Evidence | None:
        """Run a quick trial. Return None if the model is good on both sides. May raise Unclear."""

    def proven_in(self, model: Model) -> Evidence | None:
        """Run a trial that is thorough enough to report."""
        return self.seen_in(model)

    def remains_in(self, whole: ModelResult, measure: Callable[[Rule], ModelResult]) -> str:
        """Say why the whole model, measured with a cure, is not shown to be rid of the symptom.

        `measure` measures the whole model again by another rule. Return nothing if it is cured.
        """
        return ""

    def _on_the_ref(self, model: Model) -> list[Arrays]:
        if self._last is None or self._last[0] != model:
            try:
                self._last = model, self.trials.outputs_of_model("ref", model)
            except SideFailed as failed:
                raise Unclear(f"the ref fails: {cause_of(str(failed))}") from None
        return self._last[1]


class Fails(Symptom):
    name = "failure"

    def __init__(self, trials: Trials, failure: Failure) -> None:
        super().__init__(trials)
        self._failure = failure

    def seen_in(self, model: Model) -> Evidence | None:
        try:
            self.trials.outputs_of_model("target", model, self.calls)
        except SideFailed as failed:
            if not _are_alike(failed.failure, self._failure):
                raise Unclear(f"it fails otherwise: {cause_of(str(failed))}") from None
            self._on_the_ref(model)
            return failed.failure
        return None


class Differs(Symptom):
    name = "outputs"

    def __init__(self, trials: Trials, tolerance: float, output: str, calls: int) -> None:
        super().__init__(trials)
        self.tolerance, self.outputs, self.calls = tolerance, [output], calls

    def seen_in(self, model: Model) -> Evidence | None:
        good = self._on_the_ref(model)
        try:
            bad = self.trials.outputs_of_model("target", model, self.calls)
        except SideFailed as failed:
            raise Unclear(f"it fails: {cause_of(str(failed))}") from None
        faults = (
            fault_between(ref, target, self.tolerance, self.outputs)
            for ref, target in zip(good, bad, strict=True)
        )
        return next(filter(None, faults), None)


class Worse(Symptom):
    """A metric got worse. A cut must keep half of the whole model's change, or a strong change."""

    def __init__(
        self, trials: Trials, session: Session, name: str, whole: MetricResult, budget: Budget
    ) -> None:
        super().__init__(trials)
        self.name, self._session, self._whole, self._budget = name, session, whole, budget
        self._in_cut = "latency" if name in phases() else name  # a cut repeats a single step
        self.last_proof: ModelResult | None = None

    def seen_in(self, model: Model) -> Evidence | None:
        found = self._measured(model, QUICK_PAIRS).metrics[self._in_cut]
        # On a busy host, two pairs of identical builds can read 15% apart.
        beyond_doubt = max(GLARING, _worsening(self.name, self._whole) / 2)
        if self._is_large(found) and _worsening(self.name, found) < beyond_doubt:
            found = self._measured(model, MAX_PAIRS).metrics[self._in_cut]
        return found if self._is_large(found) else None

    def proven_in(self, model: Model) -> Evidence | None:
        debug: tuple[Debug, ...] = ("native",) if times_calls(self.name) else ()
        # The search may have used up its time, and a cut without its proof would be lost.
        self.last_proof = self._measured(model, MAX_PAIRS, debug, Budget(self._proof_s))
        found = self.last_proof.metrics[self._in_cut]
        return found if found.verdict == "regressed" else None

    def remains_in(self, whole: ModelResult, measure: Callable[[Rule], ModelResult]) -> str:
        # A cure must remove most of the change, even where noise hides the last of it.
        own = self.trials.job.model_rule().threshold(self.name)
        limit = max(own, CURED * _worsening(self.name, self._whole))
        found = whole.metrics.get(self.name)
        if not (found and (found.verdict == "regressed" or self._is_within(found, limit))):
            rule = self.trials.job.rule.narrowed_to(self.name, limit).for_suite(1)
            found = measure(rule).metrics.get(self.name)
        if found and found.verdict != "regressed" and self._is_within(found, limit):
            return ""
        is_worse = found and (found.verdict == "regressed" or found.leans_worse)
        return (
            f"the whole model's {self.name} is {'still worse' if is_worse else 'not proven cured'}"
        )

    def _is_within(self, found: MetricResult, limit: float) -> bool:
        """Whether the metric has passed, or is shown to be no more than `limit` worse."""
        bounds = found.estimate and interval(found.estimate)
        is_below = bounds and max(map(METRICS[self.name].worsening, bounds)) <= limit
        return found.verdict in PASSING or bool(is_below and found.count > 1)

    def _is_large(self, found: MetricResult) -> bool:
        metric, whole = METRICS[self.name], self._whole
        threshold = self.trials.job.model_rule().threshold(self.name)
        floor = metric.floor_at(found.ref, found.through_binding)
        min_change = max(threshold, min(STRONG * threshold, _worsening(self.name, whole) / 2))
        min_size = max(floor, min(STRONG * floor, abs(whole.target - whole.ref)) / 2)
        size, change = abs(found.target - found.ref), _worsening(self.name, found)
        return size > min_size and change > min_change

    @property
    def _proof_s(self) -> float | None:
        return self._budget.left_s and max(self._budget.left_s, MIN_PROOF_S)

    def _measured(
        self, model: Model, pairs: int, debug: tuple[Debug, ...] = (), budget: Budget | None = None
    ) -> ModelResult:
        whole = self.trials.job
        job = self.trials.job_of(replace(model, check_outputs=False))
        rule = whole.rule.narrowed_to(self._in_cut, whole.model_rule().threshold(self.name))
        job = replace(job, rule=rule.for_suite(1))
        result = measured(self._session, job, budget or self._budget, pairs, debug)
        if self._in_cut not in result.metrics:
            raise Unclear(cause_of(result.error.message) if result.error else f"no {self.name}")
        if result.record.count < min(pairs, QUICK_PAIRS):
            raise Unclear("time ran out")
        return result


def measured(
    session: Session, job: Job, budget: Budget, pairs: int, debug: tuple[Debug, ...] = ()
) -> ModelResult:
    settings = replace(job.settings, max_pairs=pairs, max_time_s=budget.left_s, debug=debug)
    return judge_model(session.measure(replace(job, settings=settings)), job.rule)


def _worsening(name: str, result: MetricResult) -> float:
    return METRICS[name].worsening(result.estimate.change) if result.estimate else 0.0


def _are_alike(one: Failure, other: Failure) -> bool:
    if (one.stage == "load") != (other.stage == "load") or one.hit_limit != other.hit_limit:
        return False
    # Any two crashes match, since memory corruption varies in its signal and message.
    if one.hit_limit or (one.is_crash and other.is_crash):
        return True
    causes = [cause_of(each.own_message or each.message) for each in (one, other)]
    first, second = (re.sub(r"\S*[/\\]\S*|\d+", "", each).split() for each in causes)
    return difflib.SequenceMatcher(None, first, second, autojunk=False).ratio() >= ALIKE
