"""Measures one model's processes, a pair at a time, each with the work that is asked of it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from compare.hosts.threads import CAN_SEE_WAITS
from compare.measure.budget import Budget
from compare.measure.readings import Observed, make_pair, make_reading
from compare.measure.runners.runner import Instance, Runner, StartOptions
from compare.measure.runners.worker import Worker, workers_among
from compare.measure.schedule.loading import SharedLoads, may_load_together, started
from compare.measure.schedule.pace import SLOW_S
from compare.measure.schedule.turns import Turns
from compare.measure.workloads.generate.laps import Laps
from compare.measure.workloads.generate.runner import GeneratingWorker, generating_among
from compare.records.jobs import Job, Role
from compare.records.samples import Method, Pair, Reading
from compare.records.work import Work
from compare.worker.messages import Files
from compare.worker.registry import KINDS

LATE_CALLS = 2  # in a row, so that a fault in every other call shows too
FEWEST_CALLS = 3  # one to warm up, and two rounds


class Schedule:
    def __init__(self, job: Job, runners: Sequence[Runner], method: Method, budget: Budget) -> None:
        self.runners, self.is_paired, self.budget = runners, method == "paired", budget
        self.turns = (Laps if job.generates else Turns)(job, runners, budget)
        self.loads: SharedLoads | None = None  # where other rows of its decoder share them
        self._next_step = 1  # each pair goes on where the last one left the stream
        self._checks_outputs = all(model.check_outputs for model in job.models.values())
        # Of the first pair, by the number of the call that gave them: the first, and late ones.
        # A generation's are by step.
        self.outputs: dict[Role, dict[int, Files]] = {}

    def pair(self, index: int, work: Work, precision: float) -> Pair:
        """Measure one process of each side, with `work` or more."""
        work = self._feasible(work)
        sides = self._observe(index, work, precision)
        return make_pair(sides, _as_done(work, sides.values()))

    def reading(self, index: int, work: Work) -> Reading:
        """Measure one process of the only side."""
        work = self._feasible(work)
        (observed,) = self._observe(index, work, precision=0.0).values()
        return make_reading(observed, _as_done(work, [observed]) | Work(calls=observed.calls))

    def has_time_for_a_pair(self) -> bool:
        """Whether the budget has room for a process of each side, with a few calls."""
        needed = (each.start_s + FEWEST_CALLS * (each.inference_s or 0) for each in self.runners)
        return self.budget.allows(sum(needed))

    def groups(self, index: int) -> list[Sequence[Runner]]:
        """The sides that are alive at one time. Going first is worth 1%, so that alternates."""
        order = self.runners[::-1] if index % 2 else self.runners
        return [order] if self.is_paired else [[runner] for runner in order]

    def _feasible(self, work: Work) -> Work:
        """The least work that covers `work`, and that these sides can do."""
        if not (self.is_paired and all(runner.can_fork for runner in self.runners)):
            work |= Work(fresh=True)
        cannot_slice = work.loading == "sliced" and not CAN_SEE_WAITS
        if cannot_slice or not (self.is_paired and may_load_together(self.runners)):
            work |= Work(loading="alone")
        if not all(runner.can_freeze for runner in self.runners):  # a tool always times itself
            work |= Work(timed=True)
        return work

    def _observe(self, index: int, work: Work, precision: float) -> dict[Role, Observed]:
        saves_outputs = index == 0 and all(runner.can_answer for runner in self.runners)
        # One seed for every pair would repeat the luck of its draws in each.
        options = StartOptions(
            work.fresh,
            saves_outputs and self._checks_outputs,
            seed=index,
            first_step=self._next_step,
        )
        found: dict[Role, Observed] = {}
        for group in self.groups(index):
            start = self.loads.started if self.loads else started
            with start(dict.fromkeys(group, options), work.loading) as instances:
                if work.timed:
                    self._take_turns(instances, work, precision, earlier=list(found.values()))
                found |= {each.runner.role: each.observed() for each in instances}
                if options.saves_outputs and (generating := generating_among(instances)):
                    self._keep_words(generating)
                elif options.saves_outputs:
                    self._keep_outputs(workers_among(instances))
        self._next_step += max(each.calls for each in found.values())
        if index == 0:  # compiling happens once
            for runner in self.runners:
                once = found[runner.role].values | runner.prepare().metrics
                found[runner.role] = replace(found[runner.role], values=once)
        return found

    def _take_turns(
        self, instances: list[Instance], work: Work, precision: float, earlier: list[Observed]
    ) -> None:
        if earlier and instances[0].runner.stream:
            self.turns.repeat(workers_among(instances)[0], like=earlier[0])
        else:
            self.turns.take(instances, work.calls, precision)

    def _keep_outputs(self, workers: Sequence[Worker]) -> None:
        for worker in workers:
            is_slow = (worker.runner.inference_s or 0) >= SLOW_S
            for _ in range(1 if is_slow else LATE_CALLS):
                worker.answer("inference", saves_outputs=True)
            self.outputs[worker.runner.role] = worker.outputs

    def _keep_words(self, workers: Sequence[GeneratingWorker]) -> None:
        """Answer every step, on seeded tokens or on the ref's own continuation.

        That of a seeded prompt soon repeats one token, which would hide a fault in the cache.
        """
        row, lead = workers[0].runner.generation, self.runners[0].role
        has_logits = all(KINDS[each.side.build.runtime].gives_logits for each in self.runners)
        for step in range(row.new_tokens):
            for worker in sorted(workers, key=lambda each: each.runner.role != lead):
                answers = self.outputs.setdefault(worker.runner.role, {})
                is_led = step and (row.text or not has_logits)
                token = self.outputs[lead][step - 1]["token"] if is_led else None
                answers[step] = worker.answer_step(step, token)
            is_past_the_lead = step + 1 not in self.outputs[lead] and len(workers) < len(
                self.outputs
            )
            if is_past_the_lead or (step and not self.budget.allows()):
                break


def _as_done(work: Work, sides: Iterable[Observed]) -> Work:
    """The work, with fewer calls if the budget ended it early. A tool may not count them."""
    return replace(work, calls=min([work.calls, *(each.calls for each in sides if each.turns)]))
