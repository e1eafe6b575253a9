"""Compares what the two sides answered, with each other and with `expected`."""

from dataclasses import replace
from typing import Literal

from compare.errors import Error, ends_the_run
from compare.measure.passes.answers import (
    USUAL,
    Answers,
    LiveAnswers,
    StoredAnswers,
    save,
    variations_to_try,
)
from compare.measure.passes.context import Context, Pass
from compare.measure.runners.worker import WorkerRunner
from compare.models.arrays import Arrays, read_arrays, with_names
from compare.records.jobs import ROLES, Role
from compare.records.samples import OutputError, Outputs, Precision
from compare.stats.outputs import OWN_ERROR_FACTOR, STRICTEST, distance, limits_of, verdict_of
from compare.store.folder import answers_file

LEAST_PRECISE_LAST: list[Precision] = ["f32", "unknown", "f16", "quantised"]


def _is_wanted(context: Context) -> bool:
    is_on = all(model.check_outputs for model in context.job.models.values())
    return is_on and all(runner.can_answer for runner in context.runners)


def _store_outputs(context: Context) -> None:
    (answers,) = _live_answers(context).values()
    context.record.answers["ref"] = save(answers, context.folder, answers_file(context.job.id))


def _check_outputs(context: Context) -> None:
    record = context.record
    saved, record.answers = record.answers, {}
    try:
        sides = _live_answers(context) | {r: StoredAnswers(each) for r, each in saved.items()}
        if why_not := _why_not_comparable(sides):
            record.notes.append(f"outputs were not checked: {why_not}")
        else:
            record.outputs = _compared(context, sides["ref"], sides["target"])
    except Exception as error:  # unlike other evidence, this is missed by the exit code
        if ends_the_run(error):
            raise
        problem = f"the outputs could not be compared: {str(error) or repr(error)}"
        record.outputs = Outputs([], problem=problem)


def _live_answers(context: Context) -> dict[Role, Answers]:
    return {
        runner.role: LiveAnswers(runner, context.schedule.outputs[runner.role])
        for runner in context.runners
        if isinstance(runner, WorkerRunner)
    }


def _why_not_comparable(sides: dict[Role, Answers]) -> str | None:
    for role in set(ROLES) - sides.keys():
        return f"the {role} was stored without them; measure it again"
    if sides["ref"].inputs_digest != sides["target"].inputs_digest:
        return "the stored side had other inputs; measure it again"
    return None


def _compared(context: Context, ref: Answers, target: Answers) -> Outputs:
    first = ref.calls(USUAL)[1]
    expected, problem = _expected(context, first, target.calls(USUAL)[1])
    errors = _errors(expected["ref"], first, "ref", "expected")
    for call, arrays in target.calls(USUAL).items():
        found = _errors(first, arrays, "target", "ref")
        found += _errors(expected["target"], arrays, "target", "expected")
        errors += [replace(each, call=call) for each in found]
    for variation in variations_to_try([ref, target]):
        base, other = ref.calls(variation)[1], target.calls(variation)[1]
        if len(base) == len(other):  # or else the usual inputs have told them apart
            found = _errors(base, other, "target", "ref")
            errors += [replace(each, variation=variation) for each in found]
    tolerances = [each.tolerance for each in context.job.models.values()]
    tolerance = max((each for each in tolerances if each is not None), default=None)
    is_close = all((each.error or 0) <= STRICTEST and not each.changed for each in errors)
    outputs = Outputs(errors, _precision([ref, target], not is_close), tolerance, problem)
    return _explained(context, _without_unsteady_calls(context, outputs, ref, target), ref, target)


def _expected(
    context: Context, ref: Arrays, target: Arrays
) -> tuple[dict[Role, Arrays], str | None]:
    """Each side's `expected` under its own names, or why that cannot be used."""
    models = context.job.models
    live = [runner.role for runner in context.runners] or ROLES  # a stored side's may be gone
    shared = next(filter(None, (models[role].expected for role in live)), None)
    expected: dict[Role, Arrays] = {"ref": {}, "target": {}}
    for role, (own, other) in zip(ROLES, [(ref, target), (target, ref)], strict=True):
        if path := (models[role].expected if role in live else None) or shared:
            renamed = {theirs: ours for ours, theirs in _matched(own, other).items()}
            try:
                arrays = {renamed.get(name, name): a for name, a in read_arrays(path).items()}
                expected[role] = with_names(arrays, list(own), path)
            except Error as error:
                return {"ref": {}, "target": {}}, f"`expected` was not checked: {error}"
    return expected, None


def _without_unsteady_calls(
    context: Context, outputs: Outputs, ref: Answers, target: Answers
) -> Outputs:
    """Drop the late calls of the outputs that the ref itself does not repeat."""
    first, *later = ref.calls(USUAL).values()
    limit = limits_of(outputs)[0] / OWN_ERROR_FACTOR
    unsteady = {
        each.name
        for arrays in later
        for each in _errors(first, arrays, "ref", "ref")
        if each.mismatch or each.changed or (each.error or 0) > limit
    }
    if not unsteady:
        return outputs
    is_seeded = any(runner.traits.is_seeded for runner in context.runners)
    context.record.notes.append(
        f"the ref's output '{min(unsteady)}' changes from call to call, as a random model's does, "
        f"so only its first counts{', with the runtime seeded' if is_seeded else ''}"
    )
    names = _matched(first, target.calls(USUAL)[1])
    unsteady |= {names.get(name, name) for name in unsteady}
    return replace(
        outputs, errors=[e for e in outputs.errors if e.call == 1 or e.name not in unsteady]
    )


def _explained(context: Context, outputs: Outputs, ref: Answers, target: Answers) -> Outputs:
    """Add what tells a fault from randomness and from rounding. That takes more processes."""
    first = ref.calls(USUAL)[1]
    refs_name = {theirs: ours for ours, theirs in _matched(first, target.calls(USUAL)[1]).items()}
    errors = list(outputs.errors)

    def still_open(variation: str) -> dict[int, str]:
        """The ref's name for the output, by the position of each error that is no match."""
        return {
            index: refs_name.get(each.name, each.name) if each.side == "target" else each.name
            for index, each in enumerate(errors)
            if each.variation == variation
            and verdict_of(each, outputs) in ("differ", "inconclusive")
        }

    for variation in dict.fromkeys(each.variation for each in errors):
        scatter = ref.scatter(variation) if still_open(variation) else {}
        for index, name in still_open(variation).items():
            if found := scatter.get(name):
                size = found.between_calls if errors[index].call > 1 else found.between_processes
                errors[index] = replace(errors[index], scatter=size)
        rounded = {i: name for i, name in still_open(variation).items() if not errors[i].mismatch}
        if rounded and outputs.tolerance is None:
            own, unoptimised = _unoptimised_errors(context, ref, target, variation)
            for index, name in rounded.items():
                errors[index] = replace(errors[index], own_error=own.get(name))
                if (errors[index].side, errors[index].against) == ("target", "ref"):
                    errors[index] = replace(errors[index], error_unoptimised=unoptimised.get(name))
    return replace(outputs, errors=errors)


def _unoptimised_errors(
    context: Context, ref: Answers, target: Answers, variation: str
) -> tuple[dict[str, float], dict[str, float]]:
    """How far the ref is from its own unoptimised run, and from the target's, by its outputs."""
    first = ref.calls(variation)[1]

    def errors_from(side: Answers) -> dict[str, float]:
        plain = side.unoptimised(variation)
        found = {
            ours: distance(first[ours], plain[theirs])
            for ours, theirs in _matched(first, plain).items()
        }
        return {name: each.error or 0.0 for name, each in found.items() if not each.mismatch}

    own = errors_from(ref)
    if min(ref.bits, target.bits) < 32:  # an unoptimised run may be a more precise one too
        return own, {}
    unoptimised = errors_from(target)
    # Where the ref's options leave its arithmetic as it is, nothing shows how rounding would grow.
    options = [context.job.builds[r].for_model(context.job.models[r]).options for r in ROLES]
    if options[0] != options[1]:
        unoptimised = {name: error for name, error in unoptimised.items() if own.get(name)}
    return own, unoptimised


def _matched(base: Arrays, other: Arrays) -> dict[str, str]:
    """The name in `other` for each in `base` that has one. Renamed ones go by position."""
    renamed = [name for name in base if name not in other]
    spare = [name for name in other if name not in base]
    return {name: name for name in base if name in other} | dict(zip(renamed, spare, strict=False))


def _errors(
    base: Arrays, other: Arrays, side: Role, against: Literal["ref", "expected"]
) -> list[OutputError]:
    matched = _matched(base, other)
    errors = [
        OutputError(matched[name], side, against, **distance(array, other[matched[name]])._asdict())
        if name in matched
        else OutputError(name, side, against, mismatch="is missing")
        for name, array in base.items()
    ]
    if against == "ref":  # a sequence that grew has changed its shape; a new output is no fault
        extra = [name for name in other if name not in matched.values() and name.endswith("]")]
        errors += [OutputError(name, side, against, mismatch="is extra") for name in extra]
    return errors


def _precision(sides: list[Answers], read_graphs: bool) -> Precision:
    """The least precise of the sides and their graphs, which matter only if there is an error."""
    found: list[Precision] = ["f16" if side.bits < 32 else "f32" for side in sides]
    found += [side.precision() for side in sides if read_graphs]
    if {"unknown", "f16"} <= set(found):
        return "quantised"  # the wider of both limits
    return max(found, key=LEAST_PRECISE_LAST.index)


CHECK = Pass(
    lambda context: len(context.job.builds) == 2 and _is_wanted(context),
    _check_outputs,
    "outputs were not checked",
    needs_no_build=True,
)
STORE = Pass(
    lambda context: len(context.job.builds) == 1 and _is_wanted(context),
    _store_outputs,
    "outputs were not stored",
)
