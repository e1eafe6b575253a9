"""The workload of one request after another: the user's files or texts, or sizes from a range."""

import itertools
import statistics
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from compare.analysis.model import Judged
from compare.analysis.sizes import band, by_size
from compare.errors import Error
from compare.measure.effort import effort_for
from compare.measure.outputs.sources import OutputSource
from compare.measure.outputs.tensors import TensorCheck
from compare.measure.readings import Observed, joined
from compare.measure.runners.forkserver import ForkServer
from compare.measure.runners.runner import Processes, Runner, Side, StartOptions
from compare.measure.runners.worker import Worker, WorkerRunner
from compare.measure.schedule.growth import Growth
from compare.measure.schedule.turns import Turns
from compare.measure.workloads.base import Workload
from compare.measure.workloads.slow_requests import far_slower
from compare.models import tokenising
from compare.models.checking import with_inputs_checked
from compare.models.fetch import Companions
from compare.models.stream import Focus, Stream
from compare.records import series
from compare.records.jobs import ROLES, Build, Job, Model, Role
from compare.records.metrics import SLOW_REQUESTS
from compare.records.outputs import Outputs
from compare.records.requests import Request
from compare.records.rule import MIN_PAIRS
from compare.records.samples import Pair, Record, SlowRequest, rounded
from compare.records.series import Series
from compare.records.work import Work
from compare.worker import messages
from compare.worker.registry import KINDS
from compare.worker.system import shared_clock

QUARTER = 0.25  # the share of the sizes behind `latency_small`, and behind `latency_large`
CHECKED_SIZES = 12  # of a range, whose outputs are compared
MAX_STORED_SIZES = 128  # in a pair


class StreamRunner(WorkerRunner):
    def __init__(self, side: Side, server: ForkServer, helper: Runner | None) -> None:
        super().__init__(side, server, helper)
        self.stream = Stream(side.model)
        self.first_request = self.stream.at(0)
        self.slow_requests: list[Request] = []  # every later pair times these too

    def new_worker(self, options: StartOptions) -> Worker:
        return StreamWorker(self, options)


class StreamWorker(Worker):
    """Where sizes vary, it adds the series `size`, `small_ms` and `large_ms` to each turn."""

    runner: StreamRunner

    def __init__(self, runner: StreamRunner, options: StartOptions) -> None:
        self._requests = runner.stream.from_step(options.first_step, options.focus)
        super().__init__(runner, options)

    def time_slow_requests(self) -> None:
        if requests := self.runner.slow_requests:
            times = [self.call("inference", False, request) for request in requests]
            self.values[SLOW_REQUESTS] = statistics.fmean(times)

    def take_turn(self, count: int | None) -> None:
        start, before_s = shared_clock(), self.feeding_s  # we make its files too
        super().take_turn(count)
        self.feeding_s = before_s + shared_clock() - start - self.turns[-1]["wall_ms"][0] / 1000

    def other_inputs(self) -> list[messages.Files]:
        return self.runner.files_of([self.runner.stream.at(step) for step in (0, 1)])

    def turn_command(self, count: int) -> messages.TakeTurn:
        inputs = self.runner.files_of(list(itertools.islice(self._requests, count)))
        return messages.TakeTurn(count, self.calls, inputs)

    def derived_series(self, call_ms: Sequence[float]) -> Series:
        derived, stream = super().derived_series(call_ms), self.runner.stream
        if not stream.size_name:
            return derived
        warm_ms = derived["warm_call_ms"]
        sizes = [request.size for request in self.runner.last_requests[-len(warm_ms) :]]
        ranked = list(zip(map(stream.rank, sizes), warm_ms, strict=True))
        by_size: Series = {
            "size": sizes,
            "small_ms": [ms for rank, ms in ranked if rank <= QUARTER],
            "large_ms": [ms for rank, ms in ranked if rank >= 1 - QUARTER],
        }
        return {**derived, **{name: values for name, values in by_size.items() if values}}

    def observed(self) -> Observed:
        observed, resident = super().observed(), self.memory.get("resident_mib")
        if not (resident and self.runner.stream.size_name):
            return observed
        return replace(observed, grown_mib=rounded(resident[-1] - resident[0]))


class StreamGrowth(Growth):
    """New shapes fill both sides' caches for a long time, so only a difference is followed."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._false_leads = 0  # pairs that ran on, and found that the sides grow alike
        self._differences = 0  # pairs that ended with the sides' growth apart

    def follow(
        self, workers: Sequence[Worker], run_more: Callable[[], None], has_time: Callable[[], bool]
    ) -> None:
        # Without an arena, memory jumps from request to request, and nearly every pair would run
        # on. Stop once the false leads are so many that the estimate trims the other pairs away.
        if self._false_leads >= MIN_PAIRS * (1 + self._differences):
            for worker in workers:
                worker.memory.clear()
            return
        calls = workers[0].calls
        super().follow(workers, run_more, has_time)
        if len(workers) == 2:
            is_apart = self._differ(workers, series.lasting_growth)
            self._differences += is_apart
            self._false_leads += workers[0].calls > calls and not is_apart

    def _is_rising(self, workers: Sequence[Worker]) -> bool:
        if len(workers) < 2:
            return super()._is_rising(workers)
        return self._differ(workers, series.recent_rise)

    def _rose_alike(self, workers: Sequence[Worker]) -> bool:
        return False  # the next pair runs other requests


class StreamTurns(Turns):
    usual_calls = 24  # enough to meet every twentieth part of the sizes
    min_calls = 6  # enough to meet every quarter of them
    max_calls_in_a_turn = 32  # each call has a file, which may take longer to make than to run
    growth_class = StreamGrowth

    def take(self, processes: Processes, work: Work, earlier: Sequence[Observed]) -> None:
        """Give a side that runs second the turns that the first had, and so the same requests."""
        # These come first, since a request may be slow only when a process first meets it.
        for worker in processes.workers:
            cast(StreamWorker, worker).time_slow_requests()
        if not earlier:
            super().take(processes, work, earlier)
            return
        (worker,) = processes.workers
        self._pace.warm_up([worker])
        for turn in earlier[0].turns:
            worker.take_turn(len(turn["call_ms"]))
            if worker.calls in earlier[0].memory["memory_at"]:
                worker.sample_memory()

    def make_pair(self, sides: Mapping[Role, Observed], work: Work) -> Pair:
        """Add each side's median call at each size. Both sides ran the same requests."""
        ref, target = joined(sides["ref"].turns), joined(sides["target"].turns)
        calls = defaultdict(list)
        if "size" in ref:
            times = zip(ref["warm_call_ms"], target["warm_call_ms"], strict=True)
            for size, both_ms in zip(ref["size"], times, strict=True):
                calls[int(size)].append(both_ms)
        sizes = sorted(list(calls)[:MAX_STORED_SIZES])
        medians = [(size, *map(rounded, np.median(calls[size], axis=0))) for size in sizes]
        return replace(super().make_pair(sides, work), by_size=medians)  # type: ignore[arg-type]

    def _call_ms(self, worker: Worker) -> float:
        """Return the mean time of a call, since the shortest only shows the smallest request."""
        return 1000 * worker.timed_s / worker.calls


class StreamCheck(TensorCheck):
    def requests(self) -> list[Request]:
        return Stream(self.model).to_check(CHECKED_SIZES)

    def first_request(self) -> Request | None:
        return Stream(self.model).at(0)

    def compare(self, ref: OutputSource, target: OutputSource) -> Outputs:
        outputs = super().compare(ref, target)
        if len(self.live) == len(ROLES) and effort_for(self.job.rule).refines_readings:
            self._find_slow_requests()
        return outputs

    def _find_slow_requests(self) -> None:
        """Have the later pairs time the requests that were far slower, unless that was a pause."""
        ref, target = (self.live[role].request_ms for role in ROLES)
        threshold = self.job.model_rule().threshold("throughput")
        slow = far_slower(ref, target, threshold)
        if slow and self.schedule.has_time_for_pairs(1):
            for side in self.live.values():
                deque(side.in_turn(slow), maxlen=0)
            slow = [each for each in far_slower(ref, target, threshold) if each in slow]
        self.record.slow_requests = [
            SlowRequest(each.label, rounded(ref[each]), rounded(target[each])) for each in slow
        ]
        for runner in self.runners:
            cast(StreamRunner, runner).slow_requests = slow


class StreamWorkload(Workload):
    worker_runner = StreamRunner
    turns = StreamTurns
    output_check = StreamCheck

    @classmethod
    def companions(cls, model: Model) -> Companions:
        return tokenising.files_to_fetch if model.has_lines else super().companions(model)

    @classmethod
    def with_files_checked(cls, model: Model) -> Model:
        if model.has_lines:
            model = tokenising.with_tokenizer(model)
        if not model.ranges:
            return super().with_files_checked(model)
        if isinstance(model.inputs, str):
            raise Error(
                "`inputs` fixes the shapes, so a range would do nothing; remove one of them"
            )
        return with_inputs_checked(model, [end.applied_to(model) for end in Stream(model).ends()])

    @classmethod
    def settled(
        cls, sides: Mapping[Role, Model], builds: Mapping[Role, Build]
    ) -> dict[Role, Model]:
        for runtime in (build.runtime for build in builds.values() if KINDS[build.runtime].is_tool):
            raise Error(
                f"{runtime} is a tool, which runs one fixed request; give one shape or one file, "
                "or use the runtime itself"
            )
        has_texts = any(model.has_lines and not model.is_function for model in sides.values())
        return tokenising.with_one_tokenizer(sides) if has_texts else dict(sides)

    def narrow_profile(self, record: Record, judged: Judged) -> None:
        sizes = by_size(record, judged.metrics, judged.rule)
        if sizes and sizes.slower and not judged.has_only_slow_requests:
            record.profiled_sizes = sizes.slower.least, sizes.slower.most

    def focus(self, record: Record, judged: Judged | None) -> Focus:
        if judged and judged.has_only_slow_requests:
            return [each.label for each in record.slow_requests]
        return record.profiled_sizes

    def unprofiled_ms(self, record: Record, role: Role) -> float | None:
        if not record.profiled_sizes:
            return None
        slower = band(record.pairs, *record.profiled_sizes)
        return slower.ref_ms * (slower.ratio if role == "target" else 1)

    def annotate(self, record: Record, runners: Sequence[Runner]) -> None:
        super().annotate(record, runners)
        record.size_name = max(Stream(model).size_name for model in self.job.models.values())


WORKLOAD = StreamWorkload
