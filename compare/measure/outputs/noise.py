"""Gathers the evidence that can excuse an error: the model's own randomness and rounding."""

from dataclasses import replace

from compare.measure.outputs.sources import USUAL, OutputSource
from compare.records.jobs import ROLES, Job
from compare.records.outputs import Measures, OutputError, Outputs, Rounding
from compare.stats.distances import Arrays, largest_measures, matched, measures_between
from compare.stats.output_verdicts import (
    comes_of_optimising,
    counted,
    may_be_rounding,
    status_of,
)


def examined(job: Job, outputs: Outputs, ref: OutputSource, target: OutputSource) -> Outputs:
    """Add the evidence to each error that is past its limits, the worst case first."""
    examiner = _Examiner(job, outputs, ref, target)
    errors = list(map(examiner.with_late_calls, outputs.errors))
    worst_first = sorted(counted(errors, outputs), key=lambda each: each.badness, reverse=True)
    for case in dict.fromkeys(_case(each.error) for each in worst_first):
        errors = [examiner.examine(each) if _case(each) == case else each for each in errors]
        if any(each.status == "differ" for each in counted(errors, outputs)):
            break  # the other cases cannot change the verdict
    return replace(outputs, errors=errors)


def side_to_perturb(
    outputs: Outputs, ref: OutputSource, target: OutputSource
) -> tuple[OutputSource, Rounding]:
    """Choose the side to run with noise, and the noise's size.

    If only one file is quantised, rounding the other file shows what that does to this model.
    """
    if outputs.precision == "quantised":
        plain = [side for side in (ref, target) if side.precision() != "quantised"]
        if len(plain) == 1:
            return plain[0], (target if plain[0] is ref else ref).weights()
    return ref, outputs.precision


class _Examiner:
    """Runs the sides again, but only as far as an error needs. The sources cache each run."""

    def __init__(self, job: Job, outputs: Outputs, ref: OutputSource, target: OutputSource) -> None:
        self._job, self._outputs, self._ref, self._target = job, outputs, ref, target
        self._first, *late = ref.calls(USUAL).values()
        self._targets_names = matched(self._first, target.calls(USUAL)[1])
        self._refs_names = {theirs: ours for ours, theirs in self._targets_names.items()}
        self._late_scatter = largest_measures([(self._first, each) for each in late])

    def with_late_calls(self, found: OutputError) -> OutputError:
        """Excuse a late call by the ref's own late calls, which needs no further process."""
        if found.call == 1 or status_of(found, self._outputs) != "unexplained":
            return found
        scatter = self._late_scatter.get(self._refs_name(found), {})
        excused = replace(found, scatter=scatter, is_examined=True)
        return excused if status_of(excused, self._outputs) == "random" else found

    def examine(self, found: OutputError) -> OutputError:
        if status_of(found, self._outputs) != "unexplained":
            return found
        case, name, ref = _case(found), self._refs_name(found), self._ref
        if scatter := ref.scatter(case).get(name):
            measures = scatter.between_calls if found.call > 1 else scatter.between_processes
            found = replace(found, scatter=measures, is_steady=scatter.is_steady)
        if case in ref.missed and not self._is_plainly_wrong(found, name):
            return found
        is_random = status_of(replace(found, is_examined=True), self._outputs) == "random"
        if not is_random and may_be_rounding(found, self._outputs):
            found = self._with_rounding(found, case, name)
            if case in ref.missed | self._target.missed:
                return found
        return replace(found, is_examined=True)

    def _is_plainly_wrong(self, found: OutputError, name: str) -> bool:
        """Whether a steady ref is all the evidence needed, as for a changed shape or label."""
        is_steady = not self._late_scatter.get(name, {}).get("error")
        return is_steady and not may_be_rounding(found, self._outputs)

    def _with_rounding(self, found: OutputError, case: str, name: str) -> OutputError:
        ref, target = self._ref, self._target
        first = ref.calls(case)[1]
        rounding = _measures(first, ref.unoptimised(case), name)
        found = replace(found, rounding=rounding, own_error=rounding.get("error"))
        if (found.side, found.against) == ("target", "ref") and self._isolates_optimiser(found):
            error = _measures(first, target.unoptimised(case), name).get("error")
            found = replace(found, error_unoptimised=error)
        is_excused = status_of(replace(found, is_examined=True), self._outputs) == "rounding"
        if is_excused or comes_of_optimising(found):
            return found
        side, size = side_to_perturb(self._outputs, ref, target)
        own_name = name if side is ref else self._targets_names.get(name, name)
        noisy = _measures(side.calls(case)[1], side.perturbed(case, size).get(1, {}), own_name)
        rounding = {key: max(rounding.get(key, 0), noisy.get(key, 0)) for key in rounding | noisy}
        return replace(found, rounding=rounding, is_perturbed=bool(noisy))

    def _isolates_optimiser(self, found: OutputError) -> bool:
        """Whether the target's unoptimised run would differ from its usual run in nothing else."""
        if min(self._ref.bits, self._target.bits) < 32:  # it may be more precise too
            return False
        options = [self._job.builds[r].for_model(self._job.models[r]).options for r in ROLES]
        return options[0] == options[1] or bool(found.own_error)

    def _refs_name(self, found: OutputError) -> str:
        return (
            self._refs_names.get(found.name, found.name) if found.side == "target" else found.name
        )


def _case(error: OutputError) -> str:
    return error.request or error.variation


def _measures(base: Arrays, other: Arrays, name: str) -> Measures:
    """Measure one output of a run with other rounding. A mismatch is no evidence of a size."""
    theirs = matched(base, other).get(name)
    if theirs is None:
        return {}
    found = measures_between(name, base[name], other[theirs])
    return found if found["error"] < float("inf") else {}
