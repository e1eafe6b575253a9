"""Checks outputs that are tensors, against the other side's and against `expected`."""

import contextlib
import itertools
import tempfile
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from compare.hosts.cleanup import scratch_folder
from compare.hosts.process import SideFailed
from compare.measure.outputs.check import OutputCheck
from compare.measure.outputs.checker import Checker, RequestOutputs, least_precise
from compare.measure.outputs.noise import examined
from compare.measure.outputs.saving import MAX_SAVED_MIB, Archive
from compare.measure.outputs.scoring import Scorer
from compare.measure.outputs.sources import USUAL, LiveOutputs, OutputSource, stored_case
from compare.measure.runners.worker import Worker
from compare.measure.schedule.pace import SLOW_S
from compare.models.arrays import Arrays, read_arrays, write_arrays
from compare.models.values import VARIATIONS
from compare.records.jobs import ROLES, Role
from compare.records.outputs import BufferUse, OutputError, Outputs, SavedOutputs
from compare.records.requests import Request
from compare.stats.output_verdicts import MATCHING, judge_tensors
from compare.store.folder import outputs_file

LATE_CALLS = 2  # after the turns, and in a row, so that a fault in every other call shows too


class TensorCheck(OutputCheck):
    source_class = LiveOutputs

    def requests(self) -> list[Request]:
        """List the requests to check besides the usual inputs."""
        return []

    def first_request(self) -> Request | None:
        """Return the request that the usual inputs belong to, where requests vary."""
        return None

    def collect(self, workers: Sequence[Worker]) -> None:
        for worker in workers:
            runner = worker.runner
            calls = 1 if (runner.inference_s or 0) >= SLOW_S else LATE_CALLS
            for _ in range(calls):
                worker.call("inference", saves_outputs=True)
            self.live[runner.role] = self.source_class(runner, worker.outputs, self.budget)
            self.live[runner.role].buffers = worker.check_buffers(1 + calls)

    def save(self, side: OutputSource, archive: Archive) -> SavedOutputs:
        cases = [USUAL, *_variations_to_try([side])]
        calls = {c: {n: archive.add(arrays) for n, arrays in side.calls(c).items()} for c in cases}
        if requests := self.requests():
            with contextlib.closing(side.in_turn(requests)) as each_requests:
                for request, outputs in zip(requests, each_requests, strict=True):
                    calls[stored_case(request)] = {1: archive.add(outputs)}
        rounding = least_precise([side.bits], [side.precision()])
        return SavedOutputs(
            file=archive.name,
            inputs_digest=side.inputs_digest,
            precision=side.precision(),
            bits=side.bits,
            calls=calls,
            unoptimised={case: archive.add(side.unoptimised(case)) for case in cases},
            scatter={case: side.scatter(case) for case in cases},
            perturbed={
                case: {n: archive.add(each) for n, each in side.perturbed(case, rounding).items()}
                for case in cases
            },
            rounding=rounding,
            failures={case: str(failed) for case, failed in side.failures.items()},
            missed=sorted(side.missed),
            buffers=side.buffers,
            weights=side.weights(),
        )

    def compare(self, ref: OutputSource, target: OutputSource) -> Outputs:
        with scratch_folder() as folder:
            scorer = Scorer(self.job, self.model, self.runners, folder)
            outputs = scorer.added_to(self._compare(ref, target, scorer))
        if ref.buffers and target.buffers and not ref.buffers == target.buffers == BufferUse():
            return replace(outputs, buffers={"ref": ref.buffers, "target": target.buffers})
        return outputs

    def _compare(self, ref: OutputSource, target: OutputSource, scorer: Scorer) -> Outputs:
        inputs = self.runners[0].side.inputs.described if self.runners else self.record.inputs
        checker = Checker(self.job, [runner.role for runner in self.runners], [ref, target], inputs)
        if requests := self.requests():
            with contextlib.closing(self._in_turn(requests, ref, target)) as each_request:
                for outputs_of_one in each_request:
                    checker.add(*outputs_of_one)
                    scorer.add(*outputs_of_one)
            if (done := max(1, checker.tally.requests)) < len(requests):
                problem = f"--max-time let only {done:,} of {len(requests):,} requests be checked"
                checker.problem = problem
        first = self.first_request()
        if not checker.tally.requests:
            for taker in (checker, scorer):
                taker.add(first, ref.calls(USUAL)[1], target.calls(USUAL)[1])
        errors = _late_errors(checker, first, ref, target)
        for worst in checker.worst:
            errors += worst.errors
            if worst.request:
                ref.remember(worst.request, worst.ref)
                target.remember(worst.request, worst.target)
        for variation in _variations_to_try([ref, target]):
            base, other = ref.calls(variation)[1], target.calls(variation)[1]
            if len(base) == len(other):  # otherwise the usual inputs have shown the difference
                found = checker.between(base, other, "target", "ref")
                errors += [replace(each, variation=variation) for each in found]
        if (ref.missed | target.missed) & VARIATIONS.keys() and not checker.problem:
            checker.problem = (
                "an output proves little, and --max-time left no time for other inputs"
            )
        outputs = checker.outputs(errors)
        if outputs.min_top1 is not None and not checker.tally.rows and not outputs.problem:
            outputs = replace(outputs, problem="`tolerance` has top1, and no output holds scores")
        outputs = examined(self.job, outputs, ref, target)
        return replace(outputs, saved=self._save_worst(outputs, checker.worst))

    def _in_turn(
        self, requests: list[Request], ref: OutputSource, target: OutputSource
    ) -> Generator[tuple[Request, Arrays, Arrays], None, None]:
        """Give the requests to one process of each side, for as long as the budget allows."""
        if not self.schedule.has_time_for_pairs(1):
            return
        with (
            contextlib.closing(ref.in_turn(requests)) as refs,
            contextlib.closing(target.in_turn(requests)) as targets,
        ):
            is_one_at_a_time = len(self.runners) == 2 and not self.schedule.is_paired
            sides = self._spooled(refs) if is_one_at_a_time else refs, targets
            for done, each in enumerate(zip(requests, *sides, strict=False), 1):
                yield each
                self.on_progress(f"outputs {done:,} of {len(requests):,}")
                if not self.budget.allows():
                    break

    def _spooled(self, outputs: Iterable[Arrays]) -> Iterator[Arrays]:
        """Pass outputs through the disk, so that their process ends before the other one starts."""
        with tempfile.TemporaryDirectory(dir=self.runners[0].side.scratch) as folder:
            in_time = itertools.takewhile(lambda _: self.budget.allows(), outputs)
            paths = [write_arrays(Path(folder, f"{n}.npz"), each) for n, each in enumerate(in_time)]
            yield from map(read_arrays, map(str, paths))

    def _save_worst(self, outputs: Outputs, worst: list[RequestOutputs]) -> dict[Role, str]:
        """Write both sides' outputs for the worst request, if there is something to see in them."""
        result = judge_tensors(outputs)
        named = (
            each for each in worst if each.request and each.request.label == result.worst_request
        )
        shown = next(named, None)
        if shown is None and result.status not in (*MATCHING, "partly constant"):
            shown = next(iter(worst), None)
        if shown is None or sum(a.nbytes for a in shown.ref.values()) > MAX_SAVED_MIB * 2**20:
            return {}
        files = {role: outputs_file(f"{self.job.id}.{role}") for role in ROLES}
        for role, file in files.items():
            write_arrays(self.folder / file, getattr(shown, role))
        return files


def _variations_to_try(sides: Sequence[OutputSource]) -> list[str]:
    """List the variations, up to the first one after which no output is left unproven."""
    tried: list[str] = []
    unproven = set.union(*(side.unproven() for side in sides))
    for variation in VARIATIONS:
        if not unproven:
            break
        if all(side.calls(variation) for side in sides):
            tried.append(variation)
            unproven &= set.union(*(side.unproven(variation) for side in sides))
        elif sides[0].calls(variation) and (failed := sides[-1].failures.get(variation)):
            message = f"on other inputs ({variation}), which the ref runs: {failed}"
            raise SideFailed(failed.side, "inference", message, failed.kind)
    return tried


def _late_errors(
    checker: Checker, request: Request | None, ref: OutputSource, target: OutputSource
) -> list[OutputError]:
    """Return the errors of the calls that the timed process made after its turns."""
    first = ref.calls(USUAL)[1]
    return [
        replace(each, call=call)
        for call, arrays in target.calls(USUAL).items()
        if call > 1
        for each in checker.errors(request, first, arrays)
        if each.side == "target"
    ]
