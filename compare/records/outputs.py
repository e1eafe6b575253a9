"""The results of checking a model's outputs. These types are part of the stored format."""

from dataclasses import dataclass, field
from typing import Literal

from compare.records.jobs import Role
from compare.records.mismatch import Mismatch
from compare.records.tokens import Tokens

Precision = Literal["f32", "f16", "quantised", "unknown"]
# The size of the noise that a model is perturbed with.
Rounding = Precision | Literal["int8", "int4"]
Measures = dict[str, float]  # how far two arrays are apart, by the measure's name
# What an error shows, from the least to the most severe.
OutputStatus = Literal[
    "constant",  # no input moved the output, so it proves nothing
    "overflow",  # guessed inputs made the ref's output overflow
    "match",
    "random",  # it is within the ref's own scatter
    "partly constant",  # some outputs match, and another is constant
    "rounding",  # it is within what rounding does to this model
    "chaotic",  # likewise, but so large that a gross fault would look the same
    "ref wrong",  # both sides miss `expected` alike
    "unexplained",  # it is past its limits, and the evidence that could excuse it is missing
    "differ",
]


@dataclass(frozen=True)
class OutputError:
    """How far one side's output is from another tensor.

    `error` is the relative L2 error, with outliers scaled down. It is None where `mismatch` says
    why there is no such number, or where the output is constant and so proves nothing.
    """

    name: str
    side: Role
    against: Literal["ref", "expected"]
    error: float | None = None
    mismatch: Mismatch | None = None
    call: int = 1  # the number of the call within its process
    variation: str = ""  # the variation of the inputs, if the usual inputs gave a constant
    request: str = ""  # the label of the stream's request
    cosine: float | None = None
    rows: int = 0  # the number of rows that each have a top class
    rows_changed: int = 0
    changed: float | None = None  # the share of its values that differ, if they are integers
    step: float | None = None  # the largest such difference, if they have 16 bits or fewer
    measures: Measures = field(default_factory=dict)  # the others; see stats/measures.py
    overflow: float | None = None  # the ref's peak, if its values overflowed
    # This evidence can excuse an error, and so is gathered only for one that is past its limits.
    is_examined: bool = False  # every run that the error needs was made
    scatter: Measures = field(default_factory=dict)  # between the ref's own runs
    is_steady: bool = False  # as for a Scatter
    rounding: Measures = field(default_factory=dict)  # from its unoptimised and perturbed runs
    is_perturbed: bool = False  # `rounding` includes a perturbed run
    own_error: float | None = None  # between the ref and its own unoptimised run
    error_unoptimised: float | None = None  # between the ref and the target's unoptimised run


@dataclass(frozen=True)
class Tally:
    """Totals over all the requests that were checked."""

    requests: int = 0
    matching: int = 0
    cosine: float | None = None  # the minimum
    rows: int = 0
    rows_changed: int = 0
    ref_changed: int = 0  # the rows in which the ref misses `expected`


@dataclass(frozen=True)
class Culprit:
    """The first node whose result on the target is enough to make an output wrong."""

    name: str
    op: str
    error: float | None = None  # the error of the node's own result; None for a mismatch
    fused_with: list[str] = field(default_factory=list)  # other nodes that the fault needs


@dataclass(frozen=True)
class Score:
    """One of the user's own scores, of which more is better."""

    ref: float
    target: float | None = None  # None if the target's outputs gave no number


@dataclass(frozen=True)
class BufferUse:
    """What a build did to arrays that belong to its caller."""

    overwritten: list[str] = field(default_factory=list)  # the outputs that a later call changed
    changed_inputs: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Outputs:
    errors: list[OutputError]  # for a stream, only the first and the worst requests
    precision: Precision = "f32"
    tolerance: float | None = None
    min_cosine: float | None = None
    min_top1: float | None = None
    tally: Tally | None = None
    saved: dict[Role, str] = field(default_factory=dict)  # the worst outputs, in the run's folder
    problem: str | None = None  # why a check that was asked for could not be made
    culprit: Culprit | None = None
    tokens: Tokens | None = None  # a generation has these in place of `errors`
    max_kl: float | None = None
    has_guessed_inputs: bool = False
    trusts_expected: bool = True  # False if only the target names it, so it cannot outrank the ref
    max_score_fall: float | None = None  # set if a score decides
    scores: dict[str, Score] = field(default_factory=dict)
    score_error: str | None = None  # why the target's outputs could not be scored
    buffers: dict[Role, BufferUse] = field(default_factory=dict)  # if either side did anything

    @property
    def new_buffer_faults(self) -> BufferUse | None:
        """What the target does to its caller's arrays, and the ref does not."""
        if len(self.buffers) < 2:
            return None
        ref, target = vars(self.buffers["ref"]), vars(self.buffers["target"])
        # The sides may have other names for the same arrays, so only a higher count is new.
        new = {
            kind: [name for name in names if name not in ref[kind]]
            for kind, names in target.items()
            if len(names) > len(ref[kind])
        }
        return BufferUse(**new) if new else None


@dataclass(frozen=True)
class Scatter:
    """The largest gaps between one build's own outputs for the same inputs."""

    between_processes: Measures
    between_calls: Measures
    is_steady: bool = False  # there were many draws, and all were about equally far apart


Members = dict[str, str]  # an array's name within a .npz file, by its output's name


@dataclass(frozen=True)
class SavedOutputs:
    """The outputs of a build that was measured alone.

    The maps are keyed by variation or request.
    """

    file: str  # within the run's folder, until it is opened as a side
    inputs_digest: str
    precision: Precision  # the graph's precision
    bits: int  # the runtime's narrowest float
    calls: dict[str, dict[int, Members]]
    unoptimised: dict[str, Members]
    scatter: dict[str, dict[str, Scatter]]
    perturbed: dict[str, dict[int, Members]] = field(default_factory=dict)
    rounding: Rounding | None = None  # the size of the noise behind `perturbed`
    failures: dict[str, str] = field(default_factory=dict)  # the error on each failed variation
    missed: list[str] = field(default_factory=list)  # the cases with a run that was not made
    buffers: BufferUse | None = None
    weights: Rounding = "int8"  # the type of its weights, if the graph is quantised
