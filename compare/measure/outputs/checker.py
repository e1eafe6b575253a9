"""Compares two sides' outputs for one request after another, and keeps only the worst."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal, NamedTuple

from compare.errors import Error
from compare.measure.outputs.sources import OutputSource
from compare.models.arrays import Arrays, read_arrays, with_names
from compare.records.jobs import ROLES, Job, Role
from compare.records.outputs import OutputError, Outputs, Precision, Tally
from compare.records.requests import Request
from compare.stats.distances import STRICTEST, errors_between, matched
from compare.stats.output_verdicts import badness, counted, with_request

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
    """The looser of the sides' own tolerances."""

    def given(term: str) -> list[float]:
        return [value for m in job.models.values() if (value := getattr(m, term)) is not None]

    return Outputs(
        errors=[],
        tolerance=max(given("tolerance"), default=None),
        min_cosine=min(given("min_cosine"), default=None),
        min_top1=min(given("min_top1"), default=None),
        max_kl=max(given("max_kl"), default=None),
    )


class Checker:
    def __init__(self, job: Job, live: Sequence[Role], sides: Sequence[OutputSource]) -> None:
        self._job, self._live, self._sides = job, live, sides
        self._has_an_error, self._terms = False, tolerances_of(job)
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
            output, size = re.sub(r"\[\d+\]", "", judged[1].name), badness(judged)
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
        self._has_an_error |= any((each.error or 0) > STRICTEST or each.changed for each in found)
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
        models = self._job.models
        live = self._live or ROLES  # a stored side's may be gone
        paths = {
            role: (request.applied_to(models[role]) if request else models[role]).expected
            for role in live
            if models[role].expected
        }
        expected: dict[Role, Arrays] = {"ref": {}, "target": {}}
        for role, (own, other) in zip(ROLES, [(ref, target), (target, ref)], strict=True):
            if path := paths.get(role) or next(iter(paths.values()), None):
                renamed = {theirs: ours for ours, theirs in matched(own, other).items()}
                try:
                    arrays = {renamed.get(name, name): a for name, a in read_arrays(path).items()}
                    expected[role] = with_names(arrays, list(own), path)
                except Error as error:
                    self.problem = self.problem or f"`expected` was not checked: {error}"
                    return {"ref": {}, "target": {}}
        return expected
