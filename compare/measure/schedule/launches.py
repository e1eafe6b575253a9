"""Measures pairs of a tool's launches, in alternating slices wherever that is sound.

The first pair settles that. If it is not, the model's launches alternate whole.
"""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from compare.hosts.process import SideFailed
from compare.hosts.threads import CAN_SEE_WAITS
from compare.measure.budget import Budget
from compare.measure.readings import Observed
from compare.measure.runners.runner import Runner, StartOptions
from compare.measure.runners.tool import ToolLaunch, ToolRunner
from compare.measure.schedule import stretching
from compare.measure.schedule.loading import BRIEF_CALLS, started
from compare.measure.schedule.pairs import Schedule
from compare.measure.schedule.slicing import Rhythm, Sliced, in_rhythm
from compare.measure.schedule.stretching import CALL_FIGURES, LOAD_FIGURES, SLICE_S, SPOILT
from compare.measure.schedule.turns import Turns
from compare.records.jobs import Role
from compare.records.metrics import times_calls, with_sums
from compare.records.rule import MIN_PAIRS, Rule
from compare.records.work import Work

Sides = dict[Role, Observed]

# In a shorter time, the slice that its timing begins in would matter more than the machine's noise.
MIN_TIMED_S = 0.08
TIMED_S = (0.6, 1.0)  # the least and the most that a vendor's tool is asked to time
MIN_TRIAL_SLICES = 8
TRIES = 2  # the first launch may wait for the disk, or be too short because its pace is not known


class _Unsliceable(Exception):
    """Slices would not give true figures. The message says why."""


def can_be_sliced(runners: Sequence[Runner], rule: Rule) -> bool:
    """Whether both sides run one tool on the CPU, and no check needs whole launches."""
    builds = [runner.side.build for runner in runners if isinstance(runner, ToolRunner)]
    is_one_tool = len(builds) == 2 and builds[0].runtime == builds[1].runtime
    is_on_the_cpu = all(build.is_on_the_cpu for build in builds)
    needs_whole = {*rule.named_gates} & {*SPOILT} or any(map(times_calls, rule.bounds))
    return CAN_SEE_WAITS and is_one_tool and is_on_the_cpu and not needs_whole


class LaunchSchedule(Schedule):
    def __init__(self, runners: Sequence[Runner], turns: Turns, budget: Budget) -> None:
        super().__init__(runners, turns, "paired", budget)
        self._rhythm = Rhythm(SLICE_S)
        self._timed_s = TIMED_S[0]
        self._unstretched: set[str] = set()
        self._is_users_own = any(
            isinstance(runner, ToolRunner) and runner.tool.is_users_own for runner in runners
        )

    def _feasible(self, work: Work) -> Work:
        if not self.is_paired:
            return super()._feasible(work)
        return work | Work(fresh=True, loading="sliced", timed=work.loading != "alone")

    def _observe(self, index: int, work: Work) -> Sides:
        if not self.is_paired:
            return super()._observe(index, work)
        if index == 0:
            return self._first_of_a_command(work) if self._is_users_own else self._first(work)
        sides = self._sliced(index, work) if work.timed else {}
        if work.loading == "alone":
            with self._launches(index) as launches:
                for role, loads in _loads(launches).items():
                    side = sides.get(role, Observed({}))
                    sides[role] = replace(side, values=side.values | loads)
        return sides

    def _first(self, work: Work) -> Sides:
        """Measure the first pair of a vendor's tool, which is known to print means."""
        for tries_left in reversed(range(TRIES)):
            try:
                return self._sliced(0, work, is_first=True)
            except _Unsliceable as reason:
                if not (tries_left and self.budget.allows(self.budget.spent_s)):
                    self._give_up(reason)
                    break
        return super()._observe(0, self._feasible(work))

    def _first_of_a_command(self, work: Work) -> Sides:
        """Measure the first pair of a user's program, after a trial of how it takes to slices."""
        with self._launches(0) as whole:
            for launch in whole:
                launch.take_turn(None)
            sides = {launch.runner.role: launch.observed() for launch in whole}
        try:
            self._try_slices(whole)
            return self._sliced(0, work, is_first=True)
        except _Unsliceable as reason:
            self._give_up(reason)
            return sides

    def _try_slices(self, whole: Sequence[ToolLaunch]) -> None:
        """Find which of a program's figures slices stretch, and the rhythm that suits them."""
        _refuse_outside_work(whole)
        if shared := sorted(set.intersection(*(set(each.ended.written) for each in whole))):
            raise _Unsliceable(f"both sides write to {shared[0]}")
        call_s = [each.runner.inference_s or _token_s(each) for each in whole]
        rhythm = stretching.trial_rhythm(call_s)
        min_s = max(MIN_TIMED_S, MIN_TRIAL_SLICES * rhythm.slice_s)
        if not all(call_s):
            raise _Unsliceable("its output has no time of a call")
        _refuse_brief(whole, min_s)
        pair_s = sum(each.ended.wall_ms for each in whole) / 1000
        if not self.budget.allows((rhythm.rests + MIN_PAIRS) * pair_s):
            raise _Unsliceable("--max-time has no room for a trial of slices")
        with self._launches(0) as tried:
            try:
                self._run(tried, None, rhythm, is_first=True)
            except SideFailed as failed:
                raise _Unsliceable(f"the {failed.side} fails beside the other side") from None
        _refuse_brief(tried, min_s)  # a first launch may be long only for filling a cache
        before, after = ([e.runner.tool.with_means(e.log) for e in each] for each in (whole, tried))
        found = stretching.left_alone(before, after, rhythm.slice_s)
        if found is None:
            raise _Unsliceable("freezing does not slow its calls as it slows work on the CPU")
        self._unstretched = found
        has_a_median = found.intersection(CALL_FIGURES)
        self._rhythm = Rhythm(rhythm.slice_s if has_a_median else min(rhythm.slice_s, SLICE_S))

    def _sliced(self, index: int, work: Work, is_first: bool = False) -> Sides:
        sides = {}
        with self._launches(index) as launches:
            count = self.turns.launch_size(work, self._timed_s)
            share, run_s = self._run(launches, count, self._rhythm, is_first)
            for launch in launches:
                means = launch.runner.tool.with_means(launch.log)
                log = stretching.true_figures(means, share, self._rhythm.slice_s, self._unstretched)
                seen = launch.observed_as(log, 1000 * run_s[launch])
                values = {name: v for name, v in seen.values.items() if name not in SPOILT}
                sides[launch.runner.role] = replace(seen, values=values, was_sliced=True)
        if is_first:
            _refuse_outside_work(launches)
        if is_first and not self._is_users_own:
            timed_s = min(_timed_s(launch, share) for launch in launches)
            # A launch that is costly to start should time more calls, and then fewer will do.
            start_s = min(run_s.values()) - timed_s
            self._timed_s = min(max(start_s, TIMED_S[0]), TIMED_S[1])
            self._rhythm = stretching.rhythm_for(max(timed_s, self._timed_s))
        return sides

    def _run(
        self, launches: Sequence[ToolLaunch], count: int | None, rhythm: Rhythm, is_first: bool
    ) -> tuple[float, dict[ToolLaunch, float]]:
        """Run launches in slices. Return their share of the time, and the seconds that each ran."""
        shares, run_s = [], dict.fromkeys(launches, 0.0)
        for commands in zip(*(launch.commands(count) for launch in launches), strict=True):
            with contextlib.ExitStack() as stack:
                programs = {
                    each: Sliced(stack.enter_context(each.running(command)), each.runner.deadline_s)
                    for each, command in zip(launches, commands, strict=True)
                }
                share = in_rhythm(list(programs.values()), rhythm, stops_at_waits=is_first)
                if share is None:
                    waiting = min(launches, key=lambda each: programs[each].wait_left_s)
                    _let_finish(programs.values())
                    raise _Unsliceable(f"the {waiting.runner.role}'s program sleeps or waits")
                for launch, program in programs.items():
                    assert program.ended
                    launch.add(program.ended)
                    run_s[launch] += program.run_s
                shares.append(share)
        return sum(shares) / len(shares), run_s

    @contextlib.contextmanager
    def _launches(self, index: int) -> Iterator[list[ToolLaunch]]:
        (runners,) = self.groups(index)
        with started(dict.fromkeys(runners, StartOptions()), "alone") as processes:
            yield processes.launches

    def _give_up(self, reason: _Unsliceable) -> None:
        self.method = "sequential"
        self.notes.append(f"whole launches alternated, which is noisier than slices: {reason}")


def _loads(launches: Sequence[ToolLaunch]) -> dict[Role, dict[str, float]]:
    """Run brief launches whole, one after the other, for the times of their loads."""
    found = {}
    for launch in launches:
        launch.take_turn(BRIEF_CALLS)
        figures = with_sums(launch.log.metrics)
        found[launch.runner.role] = {n: figures[n] for n in LOAD_FIGURES if n in figures}
    return found


def _token_s(launch: ToolLaunch) -> float:
    return launch.log.metrics.get("next_token", 0) / 1000


def _let_finish(programs: Collection[Sliced]) -> None:
    """Let programs end by themselves, since a kill could leave a lock or half a file behind."""
    for program in programs:
        program.pending.process.thaw()
    for program in programs:
        if not program.ended:
            program.pending.wait(program.deadline_s)


def _refuse_outside_work(launches: Sequence[ToolLaunch]) -> None:
    for launch in launches:
        whose = f"the {launch.runner.role}'s program"
        if launch.runner.runs_it_elsewhere:
            raise _Unsliceable(f"{whose} runs the model elsewhere")
        if launch.ended.outside:
            raise _Unsliceable(f"{whose} uses {launch.ended.outside[0]}, which cannot be frozen")


def _refuse_brief(launches: Sequence[ToolLaunch], min_s: float) -> None:
    for launch in launches:
        if launch.ended.used["cpu_ms"] < 1000 * min_s:
            raise _Unsliceable(
                f"the {launch.runner.role}'s program computes for under {min_s:.2g} s"
            )


def _timed_s(launch: ToolLaunch, share: float) -> float:
    """Return the true time of a sliced launch's timed calls, unless slices cannot measure it."""
    timed_ms, role = launch.runner.tool.timed_ms(launch.log), launch.runner.role
    if timed_ms > launch.ended.wall_ms:
        raise _Unsliceable(f"the {role}'s times are not those of its own process")
    if share * timed_ms / 1000 < MIN_TIMED_S:
        raise _Unsliceable(f"the {role}'s timed calls are over too soon")
    return share * timed_ms / 1000
