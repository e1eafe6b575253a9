"""Tells a fault in the outputs from randomness and from rounding. That takes more processes."""

from dataclasses import replace

from compare.measure.outputs.sources import USUAL, OutputSource
from compare.records.jobs import ROLES, Job
from compare.records.outputs import OutputError, Outputs
from compare.stats.distances import distance, errors_between, matched
from compare.stats.output_verdicts import (
    OWN_ERROR_FACTOR,
    badness,
    has_own_terms,
    limits_of,
    verdict_of,
)


def without_unsteady_calls(
    outputs: Outputs, ref: OutputSource, target: OutputSource
) -> tuple[Outputs, str | None]:
    """Drop the late calls of the outputs that the ref itself does not repeat, and name one."""
    first, *later = ref.calls(USUAL).values()
    limit = limits_of(outputs)[0] / OWN_ERROR_FACTOR
    unsteady = {
        each.name
        for arrays in later
        for each in errors_between(first, arrays, "ref", "ref")
        if each.mismatch or each.changed or (each.error or 0) > limit
    }
    if not unsteady:
        return outputs, None
    names = matched(first, target.calls(USUAL)[1])
    either = unsteady | {names.get(name, name) for name in unsteady}
    errors = [each for each in outputs.errors if each.call == 1 or each.name not in either]
    return replace(outputs, errors=errors), min(unsteady)


def explained(job: Job, outputs: Outputs, ref: OutputSource, target: OutputSource) -> Outputs:
    """Add the ref's scatter and the unoptimised runs to each error that is no match."""
    names = matched(ref.calls(USUAL)[1], target.calls(USUAL)[1])
    refs_name = {theirs: ours for ours, theirs in names.items()}
    errors = list(outputs.errors)

    def still_open(case: str) -> dict[int, str]:
        """The ref's name for the output, by the position of each error that is no match."""
        return {
            index: refs_name.get(each.name, each.name) if each.side == "target" else each.name
            for index, each in enumerate(errors)
            if _case(each) == case and verdict_of(each, outputs) in ("differ", "inconclusive")
        }

    worst_first = sorted(errors, key=lambda e: badness((verdict_of(e, outputs), e)), reverse=True)
    for case in dict.fromkeys(map(_case, worst_first)):
        scatter = ref.scatter(case) if still_open(case) else {}
        for index, name in still_open(case).items():
            if found := scatter.get(name):
                size = found.between_calls if errors[index].call > 1 else found.between_processes
                errors[index] = replace(errors[index], scatter=size)
        rounded = {
            index: name
            for index, name in still_open(case).items()
            if not (errors[index].mismatch or has_own_terms(errors[index], outputs))
        }
        own, unoptimised = _unoptimised_errors(job, ref, target, case) if rounded else ({}, {})
        for index, name in rounded.items():
            errors[index] = replace(errors[index], own_error=own.get(name))
            if (errors[index].side, errors[index].against) == ("target", "ref"):
                errors[index] = replace(errors[index], error_unoptimised=unoptimised.get(name))
        if any(_is_a_fault(errors[index], outputs) for index in still_open(case)):
            break  # the rest are smaller, and cannot change the verdict
    return replace(outputs, errors=errors)


def _case(error: OutputError) -> str:
    return error.request or error.variation


def _is_a_fault(error: OutputError, outputs: Outputs) -> bool:
    has_expected = any(each.against == "expected" for each in outputs.errors)
    counts = error.side == "target" and (error.against == "expected" or not has_expected)
    return counts and verdict_of(error, outputs) == "differ"


def _unoptimised_errors(
    job: Job, ref: OutputSource, target: OutputSource, case: str
) -> tuple[dict[str, float], dict[str, float]]:
    """How far the ref is from its own unoptimised run, and from the target's, by its outputs."""
    first = ref.calls(case)[1]

    def errors_from(side: OutputSource) -> dict[str, float]:
        plain = side.unoptimised(case)
        found = {
            ours: distance(first[ours], plain[theirs])
            for ours, theirs in matched(first, plain).items()
        }
        return {name: each.error or 0.0 for name, each in found.items() if not each.mismatch}

    own = errors_from(ref)
    if min(ref.bits, target.bits) < 32:  # an unoptimised run may be a more precise one too
        return own, {}
    unoptimised = errors_from(target)
    # Where the ref's options leave its arithmetic as it is, nothing shows how rounding would grow.
    options = [job.builds[r].for_model(job.models[r]).options for r in ROLES]
    if options[0] != options[1]:
        unoptimised = {name: error for name, error in unoptimised.items() if own.get(name)}
    return own, unoptimised
