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
from compare.measure.session import Session
from compare.models.arrays import Arrays
from compare.parsers.error_text import cause_of
from compare.records.jobs import Job, Model
from compare.records.metrics import METRICS, SLOW_REQUESTS, phases, times_calls
from compare.records.options import Debug
from compare.records.results import MetricResult, ModelResult
from compare.records.rule import MIN_PAIRS, Rule
from compare.records.samples import Failure
from compare.stats.rule import GROSS

ALIKE = 0.8  # two errors are the same if they share this fraction of their words
MAX_PAIRS = 16
CURED = 1 / 3  # a cure leaves at most this fraction of a change
MIN_PROOF_S = 120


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
    """A metric got worse. A cut must keep half of the whole model's change, or a gross change."""

    def __init__(
        self, trials: Trials, session: Session, name: str, whole: MetricResult, budget: Budget
    ) -> None:
        super().__init__(trials)
        self.name, self._session, self._whole, self._budget = name, session, whole, budget
        # A cut repeats a single step or request.
        self._in_cut = "latency" if name in (*phases(), SLOW_REQUESTS) else name
        self.last_proof: ModelResult | None = None

    def seen_in(self, model: Model) -> Evidence | None:
        wanted = min(GROSS * self._threshold, _worsening(self.name, self._whole) / 2)
        found = self._measured(model, max(self._threshold, wanted)).metrics[self._in_cut]
        is_likely = found.leans_worse and found.state == "suspect"
        return found if found.verdict == "regressed" or is_likely else None

    def proven_in(self, model: Model) -> Evidence | None:
        debug: tuple[Debug, ...] = ("native",) if times_calls(self.name) else ()
        # The search may have used up its time, and a cut without its proof would be lost.
        self.last_proof = self._measured(model, self._threshold, debug, Budget(self._proof_s))
        found = self.last_proof.metrics[self._in_cut]
        return found if found.verdict == "regressed" else None

    def remains_in(self, whole: ModelResult, measure: Callable[[Rule], ModelResult]) -> str:
        if self.name == SLOW_REQUESTS and whole.has_no_slow_request:
            return ""
        found = whole.metrics.get(self.name)
        if not (found and found.state in ("passed", "failed")):
            # A cure must remove most of the change, even where noise hides the last of it.
            limit = max(self._threshold, CURED * _worsening(self.name, self._whole))
            rule = self.trials.job.rule.narrowed_to(self.name, limit).for_suite(1)
            found = measure(rule).metrics.get(self.name)
        if found and found.state == "passed":
            return ""
        is_worse = found and (found.verdict == "regressed" or found.leans_worse)
        return (
            f"the whole model's {self.name} is {'still worse' if is_worse else 'not proven cured'}"
        )

    @property
    def _threshold(self) -> float:
        return self.trials.job.model_rule().threshold(self.name)

    @property
    def _proof_s(self) -> float | None:
        return self._budget.left_s and max(self._budget.left_s, MIN_PROOF_S)

    def _measured(
        self,
        model: Model,
        threshold: float,
        debug: tuple[Debug, ...] = (),
        budget: Budget | None = None,
    ) -> ModelResult:
        job = self.trials.job_of(replace(model, check_outputs=False))
        rule = job.rule.narrowed_to(self._in_cut, threshold)
        job = replace(job, rule=rule.for_suite(1))
        result = measured(self._session, job, budget or self._budget, MAX_PAIRS, debug)
        if self._in_cut not in result.metrics:
            raise Unclear(cause_of(result.error.message) if result.error else f"no {self.name}")
        if result.record.count < MIN_PAIRS and result.verdict != "regressed":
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
