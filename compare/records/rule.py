"""How to judge. config/rule.py makes a Rule of the options, and only the methods here change it."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from compare.records.metrics import METRICS, default_gates, default_thresholds, phases, stand_ins

# The chance that identical builds fail a run, whatever the suite's size.
FALSE_ALARM_RATE = 0.01
INTERIM_TESTS = (
    4,
    6,
    8,
    10,
    12,
    16,
    20,
    26,
    32,
    40,
)  # the numbers of pairs at which a change is tested
DEFAULT_DRIFT = 0.10

# What a run is for. With `--gate outputs` alone, only the outputs are judged.
Purpose = Literal["performance", "outputs"]


def interim_tests(max_pairs: int) -> list[int]:
    """List the numbers of pairs at which a change is tested. The last is `max_pairs`."""
    schedule = list(INTERIM_TESTS)
    while schedule[-1] < max_pairs:
        schedule.append(round(schedule[-1] * 1.25))
    return [*(pairs for pairs in schedule if pairs < max_pairs), max_pairs]


@dataclass(frozen=True)
class Acceptance:
    """A known regression. Its expiry was checked when its file was read."""

    model: str
    metric: str
    up_to: float | None = None
    reason: str = ""
    expired_on: str | None = None


@dataclass(frozen=True)
class Rule:
    main: str = "latency"
    thresholds: dict[str, float] = field(default_factory=default_thresholds)
    overridden: tuple[str, ...] = ()  # thresholds from the command line, which beat a model's own
    gates: tuple[str, ...] = field(default_factory=default_gates)
    named_gates: tuple[str, ...] = ()  # gates that the user named, which must be measured
    models: int = 1
    targets: int = 1  # the number of targets that one command compares with the ref
    family: int = 1  # the number of tests that could fail the run
    tests_per_metric: int = len(INTERIM_TESTS)
    strict: bool = False
    drift: float = DEFAULT_DRIFT  # how far the machine's speed may have moved since a stored run
    accepted: tuple[Acceptance, ...] = ()

    @property
    def alpha(self) -> float:
        return FALSE_ALARM_RATE / (self.tests_per_metric * self.family)

    @property
    def alpha_of_gains(self) -> float:
        """The significance level for gains. A gain fails no run, so the suite's size is ignored."""
        return min(self.alpha * max(1, self.models), FALSE_ALARM_RATE / self.tests_per_metric)

    @property
    def gated_metrics(self) -> list[str]:
        return [gate for gate in self.gates if gate in METRICS]

    @property
    def mains(self) -> list[str]:
        """The metrics that must be decided: the main one, and any other phase of its workload."""
        others = [name for name in phases() if self.main in phases() and name in self.gates]
        return list(dict.fromkeys([self.main, *others]))

    @property
    def purpose(self) -> Purpose:
        return "outputs" if self.gates == ("outputs",) else "performance"

    def threshold(self, metric: str) -> float:
        found = self.thresholds.get(metric, METRICS[metric].threshold)
        return self.threshold(found) if isinstance(found, str) else found

    def for_suite(self, models: int, is_tested_once: bool = False) -> "Rule":
        """Return the rule with its false alarm rate divided among all models and targets."""
        rows = self.targets * (max(1, models) + ("geomean" in self.gates))
        family = max(1, len(self.gated_metrics)) * rows
        return replace(
            self,
            models=models,
            family=family,
            tests_per_metric=1 if is_tested_once else self.tests_per_metric,
        )

    def for_model(self, own_thresholds: Mapping[str, float], measured: Collection[str]) -> "Rule":
        """Return the rule with a model's own thresholds, its gates and its main metric."""
        own = {name: value for name, value in own_thresholds.items() if name not in self.overridden}
        main = next((name for name in (self.main, *stand_ins()) if name in measured), self.main)
        gates = self.gates
        if main not in gates and main != self.main and self._asks_for(main):
            gates = (*gates, main)
        parts = [
            name
            for name, metric in METRICS.items()
            if name in measured and name not in gates and metric.gated_with in gates
        ]
        family = math.ceil(self.family * (1 + len(parts) / max(1, len(self.gated_metrics))))
        thresholds = self.thresholds | own
        return replace(
            self, thresholds=thresholds, main=main, gates=(*gates, *parts), family=family
        )

    def narrowed_to(self, gate: str, threshold: float | None = None) -> "Rule":
        """Return a rule that gates only one symptom, and samples it until it is decided."""
        narrow = replace(self, gates=(gate,), named_gates=(), accepted=())
        if gate in METRICS:
            narrow = replace(narrow, main=gate)
        return narrow if threshold is None else narrow.with_thresholds({gate: threshold})

    def with_thresholds(self, given: Mapping[str, float]) -> "Rule":
        overridden = tuple(sorted({*self.overridden, *given}))
        return replace(self, thresholds={**self.thresholds, **given}, overridden=overridden)

    def _asks_for(self, stand_in: str) -> bool:
        return self.main in self.gates or METRICS[stand_in].threshold in self.gates
