"""Finds the node at which the target's output goes wrong.

The target runs the model up to some node, and the ref runs the rest on that result. Only the
tensors at the cut are exposed, so every fusion before it still happens. The error is judged at the
model's own outputs, so a node that only inherits or magnifies an error is not blamed.
"""

import contextlib
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from compare.diagnose.cuts import outline
from compare.diagnose.cuts.outline import Op, Outline
from compare.diagnose.trials import CannotCut, Piece, Trials
from compare.hosts.process import SideFailed
from compare.measure.budget import Budget
from compare.models.arrays import Arrays
from compare.records.outputs import Culprit, OutputError
from compare.stats.distances import errors_between
from compare.stats.output_verdicts import ROUNDING
from compare.stats.search import Level, find_steps

MAX_STEPS = 40  # a search needs about ten, but some places cannot be cut


def fault_between(
    ref: Arrays, target: Arrays, tolerance: float, names: Collection[str] = ()
) -> OutputError | None:
    """Return the largest error past the tolerance, among the named outputs or else all."""
    errors = errors_between(ref, target, "target", "ref")
    errors = [each for each in errors if each.name in names] or errors
    worst = max(errors, key=lambda each: (bool(each.mismatch), each.error or 0), default=None)
    return worst if worst and (worst.mismatch or (worst.error or 0) > tolerance) else None


@dataclass
class CulpritSearch:
    trials: Trials
    tolerance: float  # for the model's outputs
    calls: int
    budget: Budget
    on_progress: Callable[[str], None]
    steps: int = 0

    def find(self, piece: Piece, output: str) -> tuple[Op, Culprit] | None:
        """Find the wrong node. Return None if no node is wrong, or the search cannot reach it."""
        with contextlib.suppress(CannotCut, SideFailed):
            if output in piece.outline.outputs:  # drop the other outputs, which may be random
                piece = self.trials.reduced(piece, outline.computing(piece.outline, [output]))
            if self._fault_in(piece, self.tolerance):
                return self._search(piece, self.tolerance)
        return None

    def _search(self, piece: Piece, tolerance: float) -> tuple[Op, Culprit] | None:
        nodes = piece.outline.nodes
        steps = find_steps(len(nodes) + 1, lambda count: self._level(piece, count, tolerance))
        before, count = steps[0]
        if self._is_spent() and count - before > 1:
            return None
        if before == 0 and self._alters_what_it_is_fed(piece, tolerance):
            return None
        node = nodes[count - 1]
        fault = self._fault_in(self.trials.cut(piece, nodes[:count]), 0.0, node.outputs)
        error = fault.error if fault else 0.0
        if error is not None and error <= ROUNDING:
            return node, Culprit(node.name, node.type, error)
        own_tolerance = tolerance if error is None else error / 2
        with contextlib.suppress(CannotCut, SideFailed):
            alone = self.trials.cut(piece, [node])
            if not self._fault_in(alone, own_tolerance):
                feeding = [op.name for op in nodes if set(op.outputs).intersection(node.reads)]
                return node, Culprit(node.name, node.type, error, fused_with=feeding)
            within = next(self.trials.opened(alone, node), None)
            is_within = within and within.outline.nodes and self._fault_in(within, own_tolerance)
            if within and is_within and (found := self._search(within, own_tolerance)):
                return found
        return node, Culprit(node.name, node.type, error)

    def _level(self, piece: Piece, count: int, tolerance: float) -> Level | None:
        """Return 1 if the target's first `count` nodes are enough to make the outputs wrong."""
        if self._is_spent():
            return None
        self.steps += 1
        self.on_progress(f"the wrong node, step {self.steps}")
        nodes, trials = piece.outline.nodes, self.trials
        head, tail = (outline.cut(piece.outline, each) for each in (nodes[:count], nodes[count:]))
        if not (head.outputs and tail.outputs):
            return None
        try:
            (good,) = trials.outputs("ref", replace(piece, outline=head))
            (bad,) = trials.outputs("target", replace(piece, outline=head), self.calls)
            if not fault_between(good, bad, 0.0):
                return Level(0)
            from_good = self._finished(piece, tail, good)
        except (CannotCut, SideFailed):
            return None
        try:
            return Level(
                bool(fault_between(from_good, self._finished(piece, tail, bad), tolerance))
            )
        except (CannotCut, SideFailed):  # the values are so wrong that the rest fails on them
            return Level(1)

    def _finished(self, piece: Piece, tail: Outline, so_far: Arrays) -> Arrays:
        """Return the model's outputs, with the ref running the rest of the model."""
        known = piece.feeds[0] | so_far
        if not known.keys() >= set(tail.inputs) - set(piece.outline.inputs):
            raise CannotCut
        early = {name: so_far[name] for name in piece.outline.outputs if name in so_far}
        return early | self.trials.outputs("ref", Piece(tail, [known]))[0]

    def _fault_in(
        self, piece: Piece, tolerance: float, names: Collection[str] = ()
    ) -> OutputError | None:
        (good,) = self.trials.outputs("ref", piece)
        (bad,) = self.trials.outputs("target", piece, self.calls)
        return fault_between(good, bad, tolerance, names)

    def _alters_what_it_is_fed(self, piece: Piece, tolerance: float) -> bool:
        """Whether even a model without nodes goes wrong, as with a fault in the Python binding."""
        inputs = piece.outline.inputs
        with contextlib.suppress(SideFailed):
            empty = replace(piece, outline=Outline(inputs, (), inputs))
            return bool(inputs and self._fault_in(empty, tolerance))
        return False

    def _is_spent(self) -> bool:
        return self.steps >= MAX_STEPS or not self.budget.allows()
