"""Compares what two generations answered at each step; or stores it."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from compare.errors import ends_the_run
from compare.hosts.process import SideFailed
from compare.measure.outputs.checker import least_precise, terms_of
from compare.measure.outputs.sources import USUAL, keeping
from compare.measure.outputs.tensors import can_be_checked
from compare.measure.passes.context import Context, Pass
from compare.measure.runners.runner import Runner, StartOptions
from compare.measure.schedule.loading import started
from compare.measure.workloads.generate.runner import GeneratingRunner, generating_among
from compare.models.arrays import Arrays
from compare.models.decoders.prompts import spelt, tokens_of
from compare.models.graphs import read_graph
from compare.records.jobs import ROLES, Role
from compare.records.outputs import Outputs, Precision, SavedAnswers
from compare.records.tokens import Words
from compare.stats.distances import distance, divergence
from compare.stats.token_verdicts import judge_words
from compare.store.folder import answers_file
from compare.worker.messages import Files

UNCACHED_STEPS = 3


class _Side:
    """One side's answers by step, from the files of its first process or from its store."""

    def __init__(self, context: Context, role: Role) -> None:
        self.runner = next((each for each in context.runners if each.role == role), None)
        self._files = context.schedule.outputs.get(role)
        self._saved = context.record.answers.get(role)
        self.steps = len(self._saved.calls[USUAL] if self._saved else self._files or {})

    def at(self, step: int) -> Arrays:
        if self._saved is None:
            return _loaded((self._files or {})[step])
        with np.load(self._saved.file) as arrays:
            return {name: arrays[member] for name, member in self._saved.calls[USUAL][step].items()}

    def precision(self) -> tuple[int, Precision]:
        """The runtime's bits, and the graph's own."""
        if self._saved:
            return self._saved.bits, self._saved.precision
        assert self.runner
        graph = read_graph(self.runner.side.model.path)
        return self.runner.traits.bits, graph.precision if graph else "unknown"


def _store_words(context: Context) -> None:
    side, file = _Side(context, "ref"), answers_file(context.job.id)
    with keeping(context.folder / file) as keeper:
        steps = {step: keeper.keep(side.at(step)) for step in range(side.steps)}
    bits, precision = side.precision()
    context.record.answers["ref"] = SavedAnswers(file, "", precision, bits, {USUAL: steps}, {}, {})


def _check_words(context: Context) -> None:
    record, (ref, target) = context.record, (_Side(context, role) for role in ROLES)
    record.answers = {}
    if not (ref.steps and target.steps):
        record.notes.append("outputs were not checked: a side was stored without them")
        return
    try:
        record.outputs = _compared(context, ref, target)
    except Exception as error:  # unlike other evidence, this is missed by the exit code
        if ends_the_run(error):
            raise
        problem = f"the outputs could not be compared: {str(error) or repr(error)}"
        record.outputs = Outputs([], problem=problem)


def _compared(context: Context, ref: _Side, target: _Side) -> Outputs:
    sides = ref.precision(), target.precision()
    bits, graphs = [bits for bits, _ in sides], [graph for _, graph in sides]
    words, row = _words(context, ref, target), context.job.models["ref"].generate
    assert row
    outputs = replace(terms_of(context.job), precision=least_precise(bits, graphs), words=words)
    asks_for_logits = (outputs.most_kl, outputs.tolerance, outputs.least_cosine) != (None,) * 3
    if (done := min(ref.steps, target.steps)) < row.new_tokens:
        problem = f"--max-time let only {done:,} of {row.new_tokens:,} steps be checked"
        return replace(outputs, problem=problem)
    if asks_for_logits and not (words.kl or words.mismatch):
        return replace(outputs, problem="a side gives no logits, so `tolerance` can only be top1")
    if words.kl and judge_words(outputs).verdict in ("inconclusive", "differ") and target.runner:
        with contextlib.suppress(SideFailed):  # it may not have the memory for a longer prompt
            words = replace(words, kl_uncached=_uncached(context, words, ref, target.runner))
    return replace(outputs, words=words)


def _fed_alike(ref: _Side, target: _Side) -> Iterator[tuple[Arrays, Arrays]]:
    """Both sides' steps, until a stored side's own continuation leaves the other's."""
    for step in range(min(ref.steps, target.steps)):
        ours, theirs = ref.at(step), target.at(step)
        if ours["fed"] != theirs["fed"]:
            return
        yield ours, theirs


def _words(context: Context, ref: _Side, target: _Side) -> Words:
    tops, distances, kl = [], [], []
    for ours, theirs in _fed_alike(ref, target):
        tops.append((ours["token"].item(), theirs["token"].item()))
        if "logits" in ours and "logits" in theirs:
            distances.append(found := distance(ours["logits"], theirs["logits"]))
            kl.append(0.0 if found.mismatch else divergence(ours["logits"], theirs["logits"]))
    changed = [step for step, (a, b) in enumerate(tops) if a != b]
    faults = [f"at token {n:,}, {e.mismatch}" for n, e in enumerate(distances, 1) if e.mismatch]
    path = context.job.models[context.runners[0].role if context.runners else "ref"].path
    return Words(
        steps=len(tops),
        changed=changed,
        parting=[spelt(token, path) for token in tops[changed[0]]] if changed else [],
        kl=[] if faults else kl,
        error=max((each.error for each in distances if each.error is not None), default=None),
        cosine=min((each.cosine for each in distances if each.cosine is not None), default=None),
        mismatch=next(iter(faults), None),
        is_constant=bool(distances) and not faults and all(e.error is None for e in distances),
    )


def _uncached(context: Context, words: Words, ref: _Side, target: Runner) -> dict[int, float]:
    """The worst later steps' divergence, where the target takes their tokens as one prompt."""
    assert isinstance(target, GeneratingRunner)
    if not context.schedule.budget.allows(target.start_s + UNCACHED_STEPS * target.prompt_s):
        return {}
    worst = sorted(range(1, words.steps), key=lambda step: -words.kl[step])[:UNCACHED_STEPS]
    fed = [ref.at(step)["fed"] for step in range(1, max(worst, default=0) + 1)]
    prompt, found = tokens_of(target.generation)[0], {}
    with started({target: StartOptions()}, "alone") as instances:
        (worker,) = generating_among(instances)
        for step in worst:
            worker.feed(target.files_for(np.concatenate([prompt, *fed[:step]])))
            logits = _loaded(worker.answer_step(0, None))["logits"]
            found[step] = divergence(ref.at(step)["logits"], logits)
    return found


def _loaded(files: Files) -> Arrays:
    return {name: np.load(path) for name, path in files.items()}


def _is_wanted(context: Context, sides: int) -> bool:
    return len(context.job.builds) == sides and context.job.generates and can_be_checked(context)


CHECK = Pass(
    lambda context: _is_wanted(context, sides=2),
    _check_words,
    "outputs were not checked",
    needs_no_build=True,
    takes_time=False,
)
STORE = Pass(
    lambda context: _is_wanted(context, sides=1),
    _store_words,
    "outputs were not stored",
    takes_time=False,
)
