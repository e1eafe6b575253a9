"""A generation's turns. A lap is two passes over the prompt, and then all of the later steps."""

import math
import statistics
from collections.abc import Sequence

from compare.measure.budget import Budget
from compare.measure.runners.runner import Runner
from compare.measure.runners.worker import Worker
from compare.measure.schedule.growth import sample_memory
from compare.measure.schedule.pace import is_worth_slicing, slice_of
from compare.measure.schedule.turns import MAX_PROFILED_CALLS, MIN_ROUNDS, Turns, sliced_round
from compare.measure.workloads.generate.runner import GeneratingWorker, generating
from compare.records.jobs import Job
from compare.records.work import Work

MIN_PROMPTS = 6  # passes over the prompt, for each side
# A slow model gets fewer passes over the prompt, down to two, to stay within this time a side.
PROMPTS_LIMIT_S = 0.5
WARM_UP_STEPS = 3
# Tokens that take less than this are batched, since the switch would be most of their turn.
BATCHED_BELOW_S = 0.005
BATCHED_TURN_S = 0.01
MIN_TURNS_IN_A_LAP = 4
PROFILED_LAPS = 2

Workers = Sequence[GeneratingWorker]


class Laps(Turns):
    extra_s = 2 * Turns.extra_s  # there are two phases to make precise

    def __init__(self, job: Job, runners: Sequence[Runner], budget: Budget) -> None:
        super().__init__(job, runners, budget)
        self._can_slice: dict[Runner, bool] = {}

    def _take_rounds(self, workers: Sequence[Worker], work: Work) -> None:
        workers = generating(workers)
        # Growth shows only from one lap's end to the next, and each side's first process checks it.
        is_first = any(worker.runner not in self._can_slice for worker in workers)
        laps = 2 if is_first or self._growth.has_risen else 1
        self._warm_up(workers)
        self._two_prompt_rounds(workers)
        while self._has_time(workers) and _needs_more_prompts(workers):
            self._two_prompt_rounds(workers)
        self._later_steps(workers)
        while self._has_time(workers) and (
            len(workers[0].memory["memory_at"]) < laps
            or len(workers[0].turns) - len(workers[0].prompt_turns) < MIN_ROUNDS
            or self._needs_more_calls(workers, work.calls)
            or self._is_noisy(workers, "next_token", work)
        ):
            self._two_rounds(workers)
        # Extra passes over the prompt come last, since every lap above has added some too.
        while self._has_time(workers) and self._is_noisy(workers, "first_token", work):
            self._two_prompt_rounds(workers)
        if len(workers[0].memory["memory_at"]) > 1:
            self._follow_growth(workers)
        else:
            for worker in workers:
                worker.memory.clear()

    def _take_profiled_rounds(self, workers: Sequence[Worker]) -> None:
        workers = generating(workers)
        count = min(MAX_PROFILED_CALLS["latency"] // 2, workers[0].runner.generation.new_tokens - 1)
        for worker in workers:
            worker.warm_up(count)
        for _ in range(PROFILED_LAPS):
            for order in self._orders(workers):
                for worker in order:
                    worker.take_prompt()
            for order in self._orders(workers)[: math.ceil(workers[0].steps_left / count)]:
                for worker in order:
                    worker.take_steps(count)

    def _warm_up(self, workers: Workers) -> None:
        """Run a second pass, which still allocates. A side's first process also shows its pace."""
        for worker in workers:
            runner, prompt = worker.runner, worker.pass_prompt().series
            steps = worker.warm_up(WARM_UP_STEPS)["call_ms"]
            if runner not in self._can_slice:
                self._can_slice[runner] = is_worth_slicing(prompt, runner)
                runner.prompt_s, runner.inference_s = prompt["call_ms"][0] / 1000, min(steps) / 1000

    def _two_rounds(self, workers: Sequence[Worker]) -> None:
        """Run one more lap."""
        self._two_prompt_rounds(generating(workers))
        self._later_steps(generating(workers))

    def _has_time(self, workers: Sequence[Worker]) -> bool:
        """Whether one more lap fits in the budget."""
        runners = [each.runner for each in generating(workers)]
        steps_s = sum(each.generation.new_tokens * (each.inference_s or 0) for each in runners)
        return self._budget.allows(2 * sum(each.prompt_s for each in runners) + steps_s)

    def _two_prompt_rounds(self, workers: Workers) -> None:
        is_sliced = len(workers) == 2 and all(self._can_slice[each.runner] for each in workers)
        for order in self._orders(workers):
            if is_sliced:
                sliced_round(order, slice_of(min(each.runner.prompt_s for each in workers)))
            else:
                for worker in order:
                    worker.take_prompt()

    def _later_steps(self, workers: Workers) -> None:
        """Take turns through the rest of the sequence."""
        fastest_s = min(each.runner.inference_s or 0 for each in workers)
        count = 1 if fastest_s >= BATCHED_BELOW_S else math.ceil(BATCHED_TURN_S / fastest_s)
        count = min(count, math.ceil(workers[0].steps_left / MIN_TURNS_IN_A_LAP))
        while workers[0].steps_left:
            for order in self._orders(workers):
                for worker in order:
                    if worker.steps_left:
                        worker.take_steps(count)
            if not self._budget.allows():
                return
        sample_memory(workers)


def _needs_more_prompts(workers: Workers) -> bool:
    times = [turn["first_token_ms"][0] / 1000 for each in workers for turn in each.prompt_turns]
    done = len(workers[0].prompt_turns)
    return done < MIN_PROMPTS and (done + 2) * statistics.median(times) <= PROMPTS_LIMIT_S
