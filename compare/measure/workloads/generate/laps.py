"""A generation's turns. A lap is a few passes over the prompt, and then the later steps."""

import math
import statistics
from collections.abc import Sequence

from compare.measure.budget import Budget
from compare.measure.runners.runner import Instance, Runner
from compare.measure.runners.worker import Worker
from compare.measure.schedule.growth import watch_memory
from compare.measure.schedule.pace import is_worth_slicing, slice_of
from compare.measure.schedule.turns import EXTRA_S, LEAST_ROUNDS, MOST_PROFILED, Turns, sliced_round
from compare.measure.workloads.generate.runner import GeneratingWorker, generating_among
from compare.records.jobs import Job

LEAST_PROMPTS, PROMPTS_WITHIN_S = 6, 0.5  # a side; the first gives way to the second, down to two
WARM_STEPS = 3
TOKEN_ALONE_S, TURN_S = 0.005, 0.01  # quicker tokens than the first share a turn of the second
LEAST_TURNS_A_LAP = 4
PROFILED_LAPS = 2

Workers = Sequence[GeneratingWorker]


class Laps(Turns):
    extra_s = 2 * EXTRA_S  # for two phases

    def __init__(self, job: Job, runners: Sequence[Runner], budget: Budget) -> None:
        super().__init__(job, runners, budget)
        self._can_slice: dict[Runner, bool] = {}

    def take(self, instances: list[Instance], least_calls: int, precision: float) -> None:
        if not (workers := generating_among(instances)):
            super().take(instances, least_calls, precision)
            return
        # Growth shows from one lap's end to the next's. A first process looks for it.
        is_first = any(worker.runner not in self._can_slice for worker in workers)
        laps = 2 if is_first or self._growth.has_risen else 1
        self._warm_up(workers)
        self._two_prompt_rounds(workers)
        while self._has_time(workers) and _owes_prompts(workers):
            self._two_prompt_rounds(workers)
        self._later_steps(workers)
        while self._has_time(workers) and (
            len(workers[0].memory["memory_at"]) < laps
            or len(workers[0].turns) - len(workers[0].prompt_turns) < LEAST_ROUNDS
            or self._owes_calls(workers, least_calls)
            or self._is_noisy(workers, "next_token", precision)
        ):
            self._two_rounds(workers)
        # These come last: every lap adds to the prompt's passes, but they add nothing to the steps.
        while self._has_time(workers) and self._is_noisy(workers, "first_token", precision):
            self._two_prompt_rounds(workers)
        if len(workers[0].memory["memory_at"]) > 1:
            self._run_on(workers)
        else:
            for worker in workers:
                worker.memory.clear()

    def take_profiled(self, instances: list[Instance]) -> None:
        workers = generating_among(instances)
        count = min(MOST_PROFILED["latency"] // 2, workers[0].runner.generation.new_tokens - 1)
        for worker in workers:
            worker.warm_up(count)
        for _ in range(PROFILED_LAPS):
            for order in self._orders(workers):
                for worker in order:
                    worker.take_prompt()
            for order in self._orders(workers)[: math.ceil(workers[0].steps_left / count)]:
                for worker in order:
                    worker.take_turn(count)

    def _warm_up(self, workers: Workers) -> None:
        """A process's second pass still allocates. A side's first process also shows its pace."""
        for worker in workers:
            runner, prompt = worker.runner, worker.pass_prompt().series
            steps = worker.warm_up(WARM_STEPS)["call_ms"]
            if runner not in self._can_slice:
                self._can_slice[runner] = is_worth_slicing(prompt, runner)
                runner.prompt_s, runner.inference_s = prompt["call_ms"][0] / 1000, min(steps) / 1000

    def _two_rounds(self, workers: Sequence[Worker]) -> None:
        """One more lap."""
        self._two_prompt_rounds(generating_among(workers))
        self._later_steps(generating_among(workers))

    def _has_time(self, workers: Sequence[Worker]) -> bool:
        return self._budget.allows(_lap_s(generating_among(workers)))

    def _two_prompt_rounds(self, workers: Workers) -> None:
        is_sliced = len(workers) == 2 and all(self._can_slice[each.runner] for each in workers)
        for order in self._orders(workers):
            if is_sliced:
                sliced_round(order, slice_of(min(each.runner.prompt_s for each in workers)))
            else:
                for worker in order:
                    worker.take_prompt()

    def _later_steps(self, workers: Workers) -> None:
        """Token by token, unless a token is so quick that the switch would be most of it."""
        fastest_s = min(each.runner.inference_s or 0 for each in workers)
        count = 1 if fastest_s >= TOKEN_ALONE_S else math.ceil(TURN_S / fastest_s)
        count = min(count, math.ceil(workers[0].steps_left / LEAST_TURNS_A_LAP))
        while workers[0].steps_left:
            for order in self._orders(workers):
                for worker in order:
                    if worker.steps_left:
                        worker.take_turn(count)
            if not self._budget.allows():
                return
        watch_memory(workers)


def _owes_prompts(workers: Workers) -> bool:
    times = [turn["first_token_ms"][0] / 1000 for each in workers for turn in each.prompt_turns]
    done = len(workers[0].prompt_turns)
    return done < LEAST_PROMPTS and (done + 2) * statistics.median(times) <= PROMPTS_WITHIN_S


def _lap_s(workers: Workers) -> float:
    runners = (each.runner for each in workers)
    return sum(2 * r.prompt_s + r.generation.new_tokens * (r.inference_s or 0) for r in runners)
