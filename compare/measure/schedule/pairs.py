"""Measures one model's processes a pair at a time, each with the work that is asked of it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from compare.hosts.threads import CAN_SEE_WAITS
from compare.measure.budget import Budget
from compare.measure.readings import Observed, make_reading
from compare.measure.runners.runner import Runner, StartOptions
from compare.measure.runners.worker import Worker
from compare.measure.schedule.loading import may_load_together, started
from compare.measure.schedule.turns import Turns
from compare.records.jobs import Role
from compare.records.samples import Method, Pair, Reading
from compare.records.work import Work

Collector = Callable[[Sequence[Worker]], None]

MIN_CALLS_IN_A_PAIR = 3  # one call to warm up, and two rounds


class Schedule:
    """`collect_outputs` is given the first workers after their turns, if outputs are checked."""

    def __init__(
        self,
        runners: Sequence[Runner],
        turns: Turns,
        method: Method,
        budget: Budget,
        collect_outputs: Collector | None = None,
    ) -> None:
        self.runners, self.turns, self.budget = runners, turns, budget
        self.method = method
        self.notes: list[str] = []
        self._collect_outputs = collect_outputs
        self._next_step = 1  # each pair goes on with the workload where the last pair left it

    @property
    def is_paired(self) -> bool:
        return self.method == "paired"

    def pair(self, index: int, work: Work) -> Pair:
        """Measure one process of each side, with `work` or more."""
        sides = self._with_compile(index, self._observe(index, self._feasible(work)))
        # Ask again what is feasible, since the first pair may have changed the method.
        return self.turns.make_pair(sides, _as_done(self._feasible(work), sides.values()))

    def reading(self, index: int, work: Work) -> Reading:
        """Measure one process of the only side."""
        work = self._feasible(work)
        (observed,) = self._with_compile(index, self._observe(index, work)).values()
        return make_reading(observed, _as_done(work, [observed]) | Work(calls=observed.calls))

    def has_time_for_pairs(self, count: int) -> bool:
        """Whether the budget has room for that many processes of each side, with a few calls."""
        needed = (r.start_s + MIN_CALLS_IN_A_PAIR * r.call_s for r in self.runners)
        return self.budget.allows(count * sum(needed))

    def groups(self, index: int) -> list[Sequence[Runner]]:
        """Group the sides that are alive together.

        The order alternates, as going first is worth 1%.
        """
        order = self.runners[::-1] if index % 2 else self.runners
        return [order] if self.is_paired else [[runner] for runner in order]

    def _feasible(self, work: Work) -> Work:
        """Return the least work that covers `work`, and that these sides can do."""
        if not (self.is_paired and all(runner.can_fork for runner in self.runners)):
            work |= Work(fresh=True)
        cannot_slice = work.loading == "sliced" and not CAN_SEE_WAITS
        if cannot_slice or not (self.is_paired and may_load_together(self.runners)):
            work |= Work(loading="alone")
        if not all(runner.can_freeze for runner in self.runners):  # a tool always times itself
            work |= Work(timed=True)
        return work

    def _observe(self, index: int, work: Work) -> dict[Role, Observed]:
        collect_outputs = self._collect_outputs if index == 0 else None
        # Vary the seed, so that one unusual random draw does not bias every pair.
        options = StartOptions(
            work.fresh, bool(collect_outputs), seed=index, is_paced=True, first_step=self._next_step
        )
        found: dict[Role, Observed] = {}
        for group in self.groups(index):
            with started(dict.fromkeys(group, options), work.loading) as processes:
                if work.timed:
                    self.turns.take(processes, work, earlier=list(found.values()))
                seen = {each.runner: each.observed() for each in processes.all}
                found |= {runner.role: seen[runner] for runner in group}
                if collect_outputs:
                    collect_outputs(processes.workers)
        self._next_step += max(each.calls for each in found.values())
        return found

    def _with_compile(self, index: int, found: dict[Role, Observed]) -> dict[Role, Observed]:
        for runner in self.runners if index == 0 else ():  # a model is compiled only once
            values = found[runner.role].values | runner.prepare().metrics
            found[runner.role] = replace(found[runner.role], values=values)
        return found


def _as_done(work: Work, sides: Collection[Observed]) -> Work:
    """Lower the work's calls if the budget ended it early. A tool may not count its calls."""
    calls = min([work.calls, *(each.calls for each in sides if each.turns)])
    return replace(work, calls=calls, unsliced=not any(each.was_sliced for each in sides))
