"""Compares two sides' outputs for one request after another, and keeps only the worst."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal, NamedTuple

from compare.errors import Error
from compare.measure.outputs.sources import OutputSource
from compare.models.arrays import Arrays, read_arrays, with_names
from compare.records.jobs import ROLES, Job, Role, judging_model
from compare.records.outputs import OutputError, Outputs, Precision, Tally
from compare.records.requests import Request
from compare.records.samples import Input
from compare.stats.distances import errors_between, matched
from compare.stats.output_verdicts import broken_measures, counted, output_of, with_request

LEAST_PRECISE_LAST: list[Precision] = ["f32", "unknown", "f16", "quantised"]


class RequestOutputs(NamedTuple):
    """Both sides' outputs for one request, which is None outside a stream."""

    request: Request | None
    ref: Arrays
    target: Arrays
    errors: list[OutputError]


def least_precise(bits: Sequence[int], graphs: Sequence[Precision]) -> Precision:
    """The precision to judge by, from the runtimes' narrowest floats and the graphs' own."""
    found: list[Precision] = ["f16" if min(bits, default=32) < 32 else "f32", *graphs]
    if {"unknown", "f16"} <= set(found):
        return "quantised"  # the wider of both limits
    return max(found, key=LEAST_PRECISE_LAST.index)


def tolerances_of(job: Job) -> Outputs:
    model = judging_model(job.models)
    terms = ("tolerance", "min_cosine", "min_top1", "max_kl")
    return Outputs([], **{term: getattr(model, term) for term in terms})


class Checker:
    def __init__(
        self, job: Job, live: Sequence[Role], sides: Sequence[OutputSource], inputs: Sequence[Input]
    ) -> None:
        self._sides, self._has_an_error = sides, False
        # The ref's `expected` is preferred. A stored side's files may be gone.
        named = (job.models[role] for role in ROLES if role in (live or ROLES))
        self._reference = next((model for model in named if model.expected), None)
        ref = job.models["ref"]
        own, used = (m and m.digests.get("expected") for m in (ref, self._reference))
        self._terms = replace(
            tolerances_of(job),
            has_guessed_inputs=any(each.guess for each in inputs),
            trusts_expected=bool(ref.expected) and own in (None, used),
        )
        self.tally = Tally()
        self.problem: str | None = None
        # Each output's worst request: a random output's must not hide another's fault.
        self._worst: dict[str, tuple[tuple[float, ...], RequestOutputs]] = {}

    @property
    def worst(self) -> list[RequestOutputs]:
        """Those requests, the worst of all first."""
        ranked = sorted(self._worst.values(), key=lambda each: each[0], reverse=True)
        return list({outputs.request: outputs for _, outputs in ranked}.values())

    def add(self, request: Request | None, ref: Arrays, target: Arrays) -> None:
        label = request.label if request else ""
        errors = [replace(each, request=label) for each in self.errors(request, ref, target)]
        terms = self.outputs([])
        self.tally = with_request(self.tally, errors, terms)
        for judged in counted(errors, terms):
            output, size = output_of(judged.error), judged.badness
            if output not in self._worst or size > self._worst[output][0]:
                self._worst[output] = size, RequestOutputs(request, ref, target, errors)

    def errors(self, request: Request | None, ref: Arrays, target: Arrays) -> list[OutputError]:
        """The target's errors against the ref, and each side's against `expected`."""
        expected = self._expected(request, ref, target)
        return [
            *self.between(expected["ref"], ref, "ref", "expected"),
            *self.between(ref, target, "target", "ref"),
            *self.between(expected["target"], target, "target", "expected"),
        ]

    def between(
        self, base: Arrays, other: Arrays, side: Role, against: Literal["ref", "expected"]
    ) -> list[OutputError]:
        found = errors_between(base, other, side, against, self._terms.min_top1 is not None)
        self._has_an_error |= any(
            each.changed or broken_measures(each, Outputs([])) for each in found
        )
        return found

    def outputs(self, errors: list[OutputError]) -> Outputs:
        """The errors, with what they are judged by. The graphs matter only if there is one."""
        graphs = self._graph_precisions if self._has_an_error else []
        precision = least_precise([side.bits for side in self._sides], graphs)
        return replace(
            self._terms, errors=errors, precision=precision, tally=self.tally, problem=self.problem
        )

    @cached_property
    def _graph_precisions(self) -> list[Precision]:
        return [side.precision() for side in self._sides]

    def _expected(self, request: Request | None, ref: Arrays, target: Arrays) -> dict[Role, Arrays]:
        """Each side's `expected` under its own names. One that cannot be used is a problem."""
        expected: dict[Role, Arrays] = {"ref": {}, "target": {}}
        if (model := self._reference) is None:
            return expected
        path = str((request.applied_to(model) if request else model).expected)
        for role, (own, other) in zip(ROLES, [(ref, target), (target, ref)], strict=True):
            renamed = {theirs: ours for ours, theirs in matched(own, other).items()}
            try:
                arrays = {renamed.get(name, name): a for name, a in read_arrays(path).items()}
                expected[role] = with_names(arrays, list(own), path)
                if not arrays:
                    raise Error(f"{path}: holds no arrays")
            except Error as error:
                self.problem = self.problem or f"`expected` was not checked: {error}"
                return {"ref": {}, "target": {}}
        return expected
