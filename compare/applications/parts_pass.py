"""Times the parts of a function, in processes of their own, so that no timed call is watched."""

import math
from collections.abc import Mapping, Sequence

from compare.analysis.parts import judge_parts
from compare.applications.inner_models import named_alike
from compare.measure.disturbance import undisturbed
from compare.measure.effort import effort_for
from compare.measure.passes.context import Context, Pass
from compare.measure.passes.profile import STEPS_APART, speed_changed
from compare.measure.readings import change_by_round
from compare.measure.runners.runner import StartOptions
from compare.measure.schedule.loading import started
from compare.records.jobs import Role
from compare.records.rule import MIN_PAIRS
from compare.records.samples import Part, rounded
from compare.records.series import Series
from compare.worker.messages import PART_CALLS, PART_MS

MAX_PAIRS = 8
TIMED_S = 0.1  # in each process
MAX_ROUNDS = 48
# Where the whole has not changed, a part is followed up only if it moved by this much of the whole.
LARGE_SHARE = 0.1


def _is_wanted(context: Context) -> bool:
    has_models = any(runner.effective for runner in context.runners)
    is_asked_for = (
        context.job.settings.nodes != "none" and effort_for(context.job.rule).explains_speed
    )
    return not context.workload.runs_one_graph and has_models and is_asked_for


def _time_parts(context: Context) -> None:
    if context.judged:
        context.workload.narrow_profile(context.record, context.judged)
    for index in range(MAX_PAIRS):
        context.on_progress(f"parts {index + 1}")
        _add_pair(context, _watched_turns(context, index), index)
        if not (_needs_more(context, index + 1) and context.schedule.has_time_for_pairs(1)):
            return


def _needs_more(context: Context, pairs: int) -> bool:
    if context.judged is None or context.record.method == "stored":
        return pairs < MIN_PAIRS
    parts = judge_parts(context.record, context.judged.rule)
    whole_ms, has_changed = sum(part.ref_ms for part in parts), speed_changed(context)
    is_open = any(
        part.verdict == "inconclusive" and abs(part.added_ms) > LARGE_SHARE * whole_ms
        for part in parts
    )
    if pairs < MIN_PAIRS:
        return has_changed or is_open or pairs > 1
    return has_changed and not any(part.verdict in ("regressed", "improved") for part in parts)


def _watched_turns(context: Context, index: int) -> dict[Role, list[Series]]:
    focus = context.workload.focus(context.record, context.judged)
    options = StartOptions(
        seed=index, first_step=1 + index * STEPS_APART, focus=focus, times_parts=True
    )
    turns: dict[Role, list[Series]] = {}
    for group in context.schedule.groups(index):
        with started(dict.fromkeys(group, options), "together") as processes:
            first = processes.workers[0]
            while first.timed_s < TIMED_S and len(first.turns) < MAX_ROUNDS:
                context.schedule.turns.take_profiled(processes)
            turns |= {worker.runner.role: worker.turns for worker in processes.workers}
    return turns


def _add_pair(context: Context, turns: dict[Role, list[Series]], index: int) -> None:
    parts = context.record.parts
    turns = {role: turns[role] for role in sorted(turns)}
    for role in turns:
        known = [part.name for side in parts.values() for part in side]
        turns[role] = _renamed(turns[role], list(dict.fromkeys(known)))
        own = parts.setdefault(role, [])
        new = [name for name in _names(turns[role]) if name not in {part.name for part in own}]
        own += [Part(name, [0.0] * index, [0.0] * index) for name in new]
    is_paired = context.schedule.is_paired
    if is_paired:
        turns["ref"], turns["target"] = undisturbed(turns["ref"], turns["target"])
    for role, own_turns in turns.items():
        for part in parts[role]:
            ms = _per_request(own_turns, PART_MS + part.name)
            if is_paired and role == "target":
                ms = _paired_ms(turns, PART_MS + part.name) or ms
            part.ms.append(rounded(ms))
            part.calls.append(rounded(_per_request(own_turns, PART_CALLS + part.name)))


def _names(turns: Sequence[Series]) -> list[str]:
    return [key.removeprefix(PART_MS) for key in turns[-1] if key.startswith(PART_MS)]


def _renamed(turns: list[Series], known: list[str]) -> list[Series]:
    names = named_alike(known, _names(turns))
    keys = {
        kind + own: kind + name for name, own in names.items() for kind in (PART_MS, PART_CALLS)
    }
    return [{keys.get(key, key): values for key, values in turn.items()} for turn in turns]


def _per_request(turns: Sequence[Series], key: str) -> float:
    return sum(turn.get(key, [0])[0] for turn in turns) / sum(
        len(turn["call_ms"]) for turn in turns
    )


def _paired_ms(turns: Mapping[Role, Sequence[Series]], key: str) -> float | None:
    """Return the target's time by the rounds' ratios, which resist noise, if each has one."""
    if not all(turn.get(key, [0])[0] for side in turns.values() for turn in side):
        return None
    change = change_by_round(lambda turn: turn[key][0], turns["ref"], turns["target"]).change
    return _per_request(turns["ref"], key) * math.exp(change)


PASS = Pass("parts", _is_wanted, _time_parts, "the time in each of its models is not known")
