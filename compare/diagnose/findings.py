"""What `repro` found."""

from dataclasses import dataclass, field
from typing import Any, Literal

from compare.records.jobs import Role
from compare.records.outputs import Culprit, OutputError
from compare.records.results import Comparison, FunctionChange, MetricResult, ModelResult
from compare.records.samples import Failure, Input

Evidence = Failure | OutputError | MetricResult  # a symptom, as one model showed it
ConfigKeys = dict[str, Any]  # for the target's config. None unsets a key


@dataclass(frozen=True)
class GraphChange:
    """A node that differs between two model files, with its name in each."""

    kind: Literal["added", "removed", "changed"]
    op: str
    ref: str | None
    target: str | None
    detail: str = ""


@dataclass(frozen=True)
class Cut:
    """A model that is good on the ref and bad on the target."""

    file: str
    nodes: list[tuple[str, str]]  # each one's name and operator
    evidence: Evidence
    inputs: list[Input]
    requests: int = 1
    calls: int = 1  # the calls needed to show a failure or a wrong output
    tolerance: float = 0.0  # the error past which an output is wrong
    is_whole: bool = False  # it is the model's own file
    sequences: list[str] = field(default_factory=list)  # the inputs that are sequences


@dataclass(frozen=True)
class Cure:
    keys: ConfigKeys
    code: list[str]  # Python that loads a model with the cure
    result: ModelResult  # of the whole model: the ref against the target with the cure


@dataclass(frozen=True)
class Environment:
    """What one side's processes get on top of the caller's environment."""

    variables: dict[str, str]
    folders: dict[str, list[str]]  # by search path, the folders to put first


@dataclass
class Repro:
    comparison: Comparison
    model: ModelResult
    symptom: str  # `failure`, `outputs` or a metric
    cut: Cut | None = None
    culprit: Culprit | None = None
    cure: Cure | None = None
    tried: list[tuple[ConfigKeys, str]] = field(default_factory=list)  # each with why it failed
    untried: int = 0  # the candidates that there was no time for
    functions: list[FunctionChange] = field(default_factory=list)
    code: dict[Role, list[str]] = field(default_factory=dict)
    environments: dict[Role, Environment] = field(default_factory=dict)
    changes: list[GraphChange] | None = None  # in place of a cut, where the files differ
    notes: list[str] = field(default_factory=list)
    unproven: str = ""  # what showed the symptom in a quick trial, if no cut passed its proof

    @property
    def is_found(self) -> bool:
        return self.cut is not None or self.changes is not None
