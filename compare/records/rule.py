"""How to judge. config/rule.py makes a Rule of the options, and only the methods here change it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from compare.records.metrics import (
    METRICS,
    MODES,
    UTILISATION,
    default_gates,
    default_thresholds,
    is_exact,
    phases,
    stand_ins,
)

# No change is proven or ruled out on fewer pairs. Where processes are fast or slow by luck, three
# pairs would hide a change once in 64 times.
MIN_PAIRS = 4
DEFAULT_DRIFT = 0.10
PACED_THRESHOLD = 0.10  # for latency at a `rate`: calls after idle gaps are few, and vary widely

# What a run is for. With `--gate outputs` alone, only the outputs are judged. With exact metrics
# alone, or beside `outputs`, no time is.
Purpose = Literal["performance", "outputs", "counts"]
# A target's place in a sweep. The user named a `swept` one. `--sweep auto` starts from the ref `as
# it is`, and measures each `trial` briefly. A `confirmation` measures a winner again.
Stage = Literal["swept", "as it is", "trial", "confirmation"]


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
    strict: bool = False
    drift: float = DEFAULT_DRIFT  # how far the machine's speed may have moved since a stored run
    accepted: tuple[Acceptance, ...] = ()
    bounds: dict[str, float] = field(default_factory=dict)  # `--limit`, in each metric's unit
    stage: Stage | None = None
    # In a sweep: by model, the change in the main metric that the best target so far has.
    to_beat: dict[str, float] = field(default_factory=dict)
    has_main_failed: bool = False  # set only while one model's other metrics are judged

    @property
    def rows(self) -> int:
        """The number of comparisons that can fail the run: each target's models and geomean."""
        return self.targets * (max(1, self.models) + ("geomean" in self.gates))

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
        if not all(map(is_exact, self.bounds)):
            return "performance"
        if self.gates == ("outputs",):
            return "outputs"
        return "counts" if set(map(is_exact, self.gated_metrics)) == {True} else "performance"

    def threshold(self, metric: str) -> float:
        found = self.thresholds.get(metric, METRICS[metric].threshold)
        return self.threshold(found) if isinstance(found, str) else found

    def for_suite(self, models: int) -> "Rule":
        return replace(self, models=models)

    def for_model(self, own_thresholds: Mapping[str, float], measured: Collection[str]) -> "Rule":
        """Return the rule with a model's own thresholds, its gates and its main metric."""
        own = {name: value for name, value in own_thresholds.items() if name not in self.overridden}
        wanted = self.main
        if UTILISATION in measured and self.main in MODES:
            wanted = "latency"  # at a fixed rate, every side that keeps up has the same throughput
            own = own if "latency" in self.overridden else {"latency": PACED_THRESHOLD} | own
        main = next((name for name in (wanted, *stand_ins()) if name in measured), self.main)
        gates = self.gates
        if main not in gates and main != self.main and self._asks_for(main):
            gates = (*gates, main)
        parts = [
            name
            for name, metric in METRICS.items()
            if name in measured and name not in gates and metric.gated_with in gates
        ]
        return replace(self, thresholds=self.thresholds | own, main=main, gates=(*gates, *parts))

    def narrowed_to(self, gate: str, threshold: float | None = None) -> "Rule":
        """Return a rule that gates only one symptom, and samples it until it is decided."""
        narrow = replace(self, gates=(gate,), named_gates=(), accepted=(), bounds={}, stage=None)
        if gate in METRICS and not is_exact(gate):
            narrow = replace(narrow, main=gate)
        return narrow if threshold is None else narrow.with_thresholds({gate: threshold})

    def with_thresholds(self, given: Mapping[str, float]) -> "Rule":
        overridden = tuple(sorted({*self.overridden, *given}))
        return replace(self, thresholds={**self.thresholds, **given}, overridden=overridden)

    def _asks_for(self, stand_in: str) -> bool:
        return self.main in self.gates or METRICS[stand_in].threshold in self.gates
