"""The checks that a run owes. The worst check gives the exit code, and nothing else does."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from compare.errors import Exit

Verdict = Literal["regressed", "improved", "unchanged", "inconclusive"]  # on a change
State = Literal["passed", "failed", "undecided", "suspect", "not made", "waived"]
# The only reasons for which a check may be waived.
Waiver = Literal[
    "accepted",  # by an entry of --accept
    "switched off",  # by `check_outputs: false`
    "tool",  # a side is a tool or a log, and does not give this figure
    "not applicable",  # the model's workload or runtime has no such figure
    "skipped",  # by `requires` or --only-changed, or as an unimplemented operator
    "one side",  # only one side lists the model
    "fixed",  # the ref is healthy and cannot run the model, and the target can
    "other model",  # it is a property of the builds, and another model reads it
    "other shard",  # another shard holds the evidence
]
# Why a check was not made.
Gap = Literal[
    "failure",  # the model has an error that is not the target's alone
    "no reading",
    "no true reading",  # for a limit: no pair had enough calls that ran whole
    "one reading",  # it gives no interval
    "outputs",  # the outputs' own result says why
    "placement",
    "build",  # a build does not start
    "not attempted",
    "shard missing",
    "no match",  # a term of -f or --include selects no model
    "idle gate",  # no model gave a gate that the user named
    "nothing compared",
]
RUNS = "failure"  # the check that both sides run a model, named as --accept names it
PLACEMENT = "placement"  # the check that a model's nodes ran on the requested device
LIMIT = "_limit"  # after a metric's name, it names the check of a `--limit` on that metric
STORING_OUTPUTS = "storing outputs"  # the pass that a stored side needs for a later outputs check
PRECEDENCE = [Exit.REGRESSED, Exit.NOT_MEASURED, Exit.SUSPECT, Exit.OK]
_EXIT_CODES = {"failed": Exit.REGRESSED, "not made": Exit.NOT_MEASURED, "suspect": Exit.SUSPECT}


@dataclass(frozen=True, slots=True)
class Check:
    """One thing that a run has to show. It is `not made` until evidence says otherwise."""

    name: str  # a gate, or the kind of part that was asked for
    state: State = "not made"
    reason: Waiver | Gap | None = None
    subject: str = ""  # which part: a role, a model's id, a shard, a filter's term or a metric

    def exit_code(self, strict: bool = False) -> Exit:
        if self.state == "undecided" and strict:
            return Exit.SUSPECT
        return _EXIT_CODES.get(self.state, Exit.OK)


def exit_code_of(checks: Iterable[Check], strict: bool = False) -> Exit:
    codes = (check.exit_code(strict) for check in checks)
    return min(codes, key=PRECEDENCE.index, default=Exit.OK)
