"""Checks a generation's outputs: both sides are fed the same tokens, and compared at each step."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from compare.hosts.process import SideFailed
from compare.measure.outputs.check import OutputCheck
from compare.measure.outputs.checker import least_precise, tolerances_of
from compare.measure.outputs.noise import side_to_perturb
from compare.measure.outputs.saving import Archive
from compare.measure.outputs.sources import USUAL, Calls, LiveOutputs, OutputSource
from compare.measure.runners.runner import StartOptions
from compare.measure.runners.worker import Worker
from compare.measure.schedule.loading import started
from compare.measure.workloads.generate.runner import GeneratingRunner, generating
from compare.models.arrays import Arrays
from compare.models.decoders.prompts import spelt, tokens_of
from compare.records.jobs import Role
from compare.records.outputs import Outputs, Rounding, SavedOutputs
from compare.records.tokens import Tokens
from compare.stats.distances import distance
from compare.stats.token_verdicts import finding_of, judge_tokens
from compare.worker.messages import Files
from compare.worker.registry import KINDS

UNCACHED_STEPS = 3  # the worst steps that are run again without the cache


class TokenCheck(OutputCheck):
    """A side's outputs are numbered by step, and step 0 is the pass over the prompt."""

    def collect(self, workers: Sequence[Worker]) -> None:
        """Run every step, on seeded tokens or on the ref's own continuation of a text.

        The continuation of a seeded prompt soon repeats one token, which would hide a cache fault.
        """
        lead, row = self.runners[0].role, generating(workers)[0].runner.generation
        can_be_fed = all(
            KINDS[each.side.build.runtime].gives_logits and each.traits.takes_any_token
            for each in self.runners
        )
        steps: dict[Role, dict[int, Files]] = {role: each.files for role, each in self.live.items()}
        for step in range(row.new_tokens):
            for worker in sorted(generating(workers), key=lambda each: each.runner.role != lead):
                follows_the_lead = step and (row.text or not can_be_fed)
                token = steps[lead][step - 1]["token"] if follows_the_lead else None
                steps.setdefault(worker.runner.role, {})[step] = worker.call_step(step, token)
            # A side that runs after the other can go only as far as that side went.
            is_past_the_lead = len(workers) < len(steps) and step + 1 not in steps[lead]
            if is_past_the_lead or (step and not self.budget.allows()):
                break
        for runner in (worker.runner for worker in workers):
            self.live[runner.role] = LiveOutputs(runner, steps[runner.role], self.budget)

    def save(self, side: OutputSource, archive: Archive) -> SavedOutputs:
        steps = {step: archive.add(arrays) for step, arrays in side.calls(USUAL).items()}
        saved = SavedOutputs(archive.name, "", side.precision(), side.bits, {USUAL: steps}, {}, {})
        rounding = least_precise([side.bits], [side.precision()])
        again = {n: archive.add(each) for n, each in self._run_again(side, rounding).items()}
        saved = replace(saved, weights=side.weights(), missed=sorted(side.missed))
        return replace(saved, perturbed={USUAL: again}, rounding=rounding)

    def compare(self, ref: OutputSource, target: OutputSource) -> Outputs:
        precision = least_precise([ref.bits, target.bits], [ref.precision(), target.precision()])
        tokens, row = self._compared(ref.calls(USUAL), target.calls(USUAL)), self.model.generate
        assert row
        outputs = replace(tolerances_of(self.job), precision=precision, tokens=tokens)
        if (done := min(len(side.calls(USUAL)) for side in (ref, target))) < row.new_tokens:
            problem = f"--max-time let only {done:,} of {row.new_tokens:,} steps be checked"
            return replace(outputs, problem=problem)
        needs_logits = (outputs.max_kl, outputs.tolerance, outputs.min_cosine) != (None,) * 3
        if needs_logits and not (tokens.kl or tokens.mismatch):
            problem = "a side gives no logits, so `tolerance` can only be top1"
            return replace(outputs, problem=problem)
        if judge_tokens(outputs).verdict == "match":
            return outputs
        if finding_of(outputs).needs_noise:
            side, rounding = side_to_perturb(outputs, ref, target)
            again = self._run_again(side, rounding)
            own = self._compared(side.calls(USUAL), again) if again else None
            tokens = replace(tokens, own=own, is_unexamined=bool(side.missed))
        if tokens.kl and "target" in self.live:
            with contextlib.suppress(SideFailed):  # it may not have the memory for a longer prompt
                tokens = replace(tokens, kl_uncached=self._uncached(tokens, ref))
        return replace(outputs, tokens=tokens)

    def _run_again(self, side: OutputSource, rounding: Rounding) -> Calls:
        """Feed a side its own tokens again, on another seed and with any rounding noise."""
        live = next((each for each in self.live.values() if each is side), None)
        if live is None:
            return side.perturbed(USUAL, rounding)
        steps, runner = {}, cast(GeneratingRunner, live.runner)
        needed_s = runner.start_s + len(live.files) * (runner.inference_s or 0)
        if not self.budget.allows(needed_s):
            live.missed.add(USUAL)
            return {}
        is_rounded = rounding in ("quantised", "int8", "int4")
        path = live.perturbed_model(rounding) if is_rounded else None
        if is_rounded and not path:
            return {}
        with (
            contextlib.suppress(SideFailed),
            started({runner: StartOptions(seed=1, path=path)}, "alone") as processes,
        ):
            (worker,) = generating(processes.workers)
            for step, files in live.files.items():
                outputs = worker.call_step(step, files["fed"] if step else None)
                steps[step] = {name: np.load(file, mmap_mode="r") for name, file in outputs.items()}
        return steps if len(steps) == len(live.files) else {}

    def _compared(self, ref: Calls, target: Calls) -> Tokens:
        tops, distances, kl = [], [], []
        for ours, theirs in _fed_alike(ref, target):
            tops.append((ours["token"].item(), theirs["token"].item()))
            if "logits" in ours and "logits" in theirs:
                distances.append(found := distance(ours["logits"], theirs["logits"]))
                kl.append(0.0 if found.mismatch else divergence(ours["logits"], theirs["logits"]))
        changed = [step for step, (a, b) in enumerate(tops) if a != b]
        faults = [replace(e.mismatch, step=step) for step, e in enumerate(distances) if e.mismatch]
        return Tokens(
            steps=len(tops),
            changed=changed,
            parting=[spelt(token, self.model.path) for token in tops[changed[0]]]
            if changed
            else [],
            kl=[] if faults else kl,
            error=max((each.error for each in distances if each.error is not None), default=None),
            cosine=min(
                (each.cosine for each in distances if each.cosine is not None), default=None
            ),
            mismatch=next(iter(faults), None),
            is_constant=bool(distances) and not faults and all(e.error is None for e in distances),
        )

    def _uncached(self, tokens: Tokens, ref: OutputSource) -> dict[int, float]:
        """Return the worst steps' divergence where the target takes their tokens as one prompt."""
        target, steps = cast(GeneratingRunner, self.live["target"].runner), ref.calls(USUAL)
        if not self.budget.allows(target.start_s + UNCACHED_STEPS * target.prompt_s):
            return {}
        worst = sorted(range(1, tokens.steps), key=lambda step: -tokens.kl[step])[:UNCACHED_STEPS]
        fed = [np.array(steps[step]["fed"]) for step in range(1, max(worst, default=0) + 1)]
        prompt, found = tokens_of(target.generation)[0], {}
        with started({target: StartOptions()}, "alone") as processes:
            (worker,) = generating(processes.workers)
            for step in worst:
                worker.feed(target.files_for(np.concatenate([prompt, *fed[:step]])))
                logits = np.load(worker.call_step(0, None)["logits"])
                found[step] = divergence(steps[step]["logits"], logits)
        return found


def divergence(base: NDArray[Any], other: NDArray[Any]) -> float:
    """Return the KL divergence, in nats, between two steps' logits."""
    known = np.isfinite(base)
    if not known.any():
        return 0.0
    ours, theirs = (log_softmax(each[known].astype(np.float64)) for each in (base, other))
    return max(0.0, float(np.sum(np.exp(ours) * (ours - theirs))))


def _fed_alike(ref: Calls, target: Calls) -> Iterator[tuple[Arrays, Arrays]]:
    """Yield both sides' steps, until a stored side's own continuation leaves the other side's."""
    for ours, theirs in zip(ref.values(), target.values(), strict=False):
        if ours["fed"] != theirs["fed"]:
            return
        yield ours, theirs
