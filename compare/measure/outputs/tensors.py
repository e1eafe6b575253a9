"""Compares what the two sides answered, with each other and with `expected`; or stores it."""

import contextlib
import itertools
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from compare.errors import ends_the_run
from compare.hosts.process import SideFailed
from compare.measure.outputs.checker import Answered, Checker
from compare.measure.outputs.nondeterminism import explained, without_unsteady_calls
from compare.measure.outputs.sources import (
    MAX_SAVED_MIB,
    USUAL,
    Answers,
    LiveAnswers,
    StoredAnswers,
    save,
    variations_to_try,
)
from compare.measure.passes.context import Context, Pass
from compare.measure.runners.worker import WorkerRunner
from compare.models.arrays import Arrays, read_arrays, write_arrays
from compare.models.stream import Request, Stream
from compare.records.jobs import ROLES, Role
from compare.records.outputs import OutputError, Outputs
from compare.stats.output_verdicts import judge_outputs
from compare.store.folder import answers_file

CHECKED_SIZES = 12  # of a range


def can_be_checked(context: Context) -> bool:
    is_on = all(model.check_outputs for model in context.job.models.values())
    return is_on and all(runner.can_answer for runner in context.runners)


def _is_wanted(context: Context) -> bool:
    return can_be_checked(context) and not context.job.generates


def _store_outputs(context: Context) -> None:
    (answers,) = _live_answers(context).values()
    file = answers_file(context.job.id)
    context.record.answers["ref"] = save(answers, _requests(context), context.folder, file)


def _check_outputs(context: Context) -> None:
    record, live = context.record, _live_answers(context)
    saved, record.answers = record.answers, {}
    sides: dict[Role, Answers] = {**live, **{r: StoredAnswers(each) for r, each in saved.items()}}
    if why_not := _why_not_comparable(sides):
        record.notes.append(f"outputs were not checked: {why_not}")
        return
    try:
        record.outputs = _compared(context, sides["ref"], sides["target"])
    except Exception as error:  # unlike other evidence, this is missed by the exit code
        if ends_the_run(error) or isinstance(error, SideFailed):
            raise
        problem = f"the outputs could not be compared: {str(error) or repr(error)}"
        record.outputs = Outputs([], problem=problem)
    if any(each.ran_out_of_time for each in live.values()):
        record.notes.append("--max-time left no time to look further into the outputs")


def _live_answers(context: Context) -> dict[Role, LiveAnswers]:
    schedule = context.schedule
    return {
        runner.role: LiveAnswers(runner, schedule.outputs[runner.role], schedule.budget)
        for runner in context.runners
        if isinstance(runner, WorkerRunner)
    }


def _why_not_comparable(sides: dict[Role, Answers]) -> str | None:
    for role in set(ROLES) - sides.keys():
        return f"the {role} was stored without them; measure it again"
    if sides["ref"].inputs_digest != sides["target"].inputs_digest:
        return "the stored side had other inputs; measure it again"
    return None


def _stream(context: Context) -> Stream | None:
    model = context.runners[0].side.model if context.runners else context.job.models["ref"]
    return Stream(model) if model.is_stream else None


def _requests(context: Context) -> list[Request]:
    stream = _stream(context)
    return stream.to_check(CHECKED_SIZES) if stream else []


def _compared(context: Context, ref: Answers, target: Answers) -> Outputs:
    checker, stream = Checker(context, [ref, target]), _stream(context)
    first = stream.at(0) if stream else None
    if stream:
        _check_in_turn(context, checker, ref, target)
    if not checker.tally.requests:
        checker.add(first, ref.calls(USUAL)[1], target.calls(USUAL)[1])
    errors = _late_errors(checker, first, ref, target)
    for each in checker.worst:
        errors += each.errors
        if each.request:
            ref.remember(each.request, each.ref)
            target.remember(each.request, each.target)
    for variation in variations_to_try([ref, target]):
        base, other = ref.calls(variation)[1], target.calls(variation)[1]
        if len(base) == len(other):  # or else the usual inputs have told them apart
            found = checker.between(base, other, "target", "ref")
            errors += [replace(each, variation=variation) for each in found]
    outputs = without_unsteady_calls(context, checker.outputs(errors), ref, target)
    if outputs.least_top1 is not None and not checker.tally.rows and not outputs.problem:
        outputs = replace(outputs, problem="`tolerance` has top1, and no output holds scores")
    outputs = explained(context, outputs, ref, target)
    return replace(outputs, saved=_save_worst(context, outputs, checker.worst))


def _late_errors(
    checker: Checker, request: Request | None, ref: Answers, target: Answers
) -> list[OutputError]:
    """Those of the calls that the timed process made after its turns."""
    first = ref.calls(USUAL)[1]
    return [
        replace(each, call=call)
        for call, arrays in target.calls(USUAL).items()
        if call > 1
        for each in checker.errors(request, first, arrays)
        if each.side == "target"
    ]


def _check_in_turn(context: Context, checker: Checker, ref: Answers, target: Answers) -> None:
    """Put the stream's requests to one process of each side, for as long as the budget allows."""
    requests, schedule = _requests(context), context.schedule
    if schedule.has_time_for_a_pair():
        with contextlib.ExitStack() as stack:
            refs, targets = (
                stack.enter_context(contextlib.closing(s.in_turn(requests))) for s in (ref, target)
            )
            is_one_at_a_time = len(context.runners) == 2 and not schedule.is_paired
            sides = _spooled(refs, context) if is_one_at_a_time else refs, targets
            for request, ours, theirs in zip(requests, *sides, strict=False):
                checker.add(request, ours, theirs)
                context.on_progress(f"answers {checker.tally.requests:,} of {len(requests):,}")
                if not schedule.budget.allows():
                    break
    if (done := max(1, checker.tally.requests)) < len(requests) and requests[0].index is not None:
        checker.problem = f"--max-time let only {done:,} of {len(requests):,} requests be checked"


def _spooled(answers: Iterable[Arrays], context: Context) -> Iterator[Arrays]:
    """The same answers by way of the disk, so that their process ends before the other starts."""
    with tempfile.TemporaryDirectory(dir=context.runners[0].side.scratch) as folder:
        in_time = itertools.takewhile(lambda _: context.schedule.budget.allows(), answers)
        paths = [write_arrays(Path(folder, f"{n}.npz"), each) for n, each in enumerate(in_time)]
        yield from map(read_arrays, map(str, paths))


def _save_worst(context: Context, outputs: Outputs, worst: list[Answered]) -> dict[Role, str]:
    """Write both sides' outputs for the worst request, if there is something to see in them."""
    result = judge_outputs(outputs)
    shown = next((e for e in worst if e.request and e.request.label == result.worst_request), None)
    if shown is None and result.verdict in ("differ", "inconclusive"):
        shown = next(iter(worst), None)
    if shown is None or sum(a.nbytes for a in shown.ref.values()) > MAX_SAVED_MIB * 2**20:
        return {}
    files = {role: answers_file(f"{context.job.id}.{role}") for role in ROLES}
    for role, file in files.items():
        write_arrays(context.folder / file, getattr(shown, role))
    return files


CHECK = Pass(
    lambda context: len(context.job.builds) == 2 and _is_wanted(context),
    _check_outputs,
    "outputs were not checked",
    needs_no_build=True,
    takes_time=False,
)
STORE = Pass(
    lambda context: len(context.job.builds) == 1 and _is_wanted(context),
    _store_outputs,
    "outputs were not stored",
    takes_time=False,
)
