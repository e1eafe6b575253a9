"""Shrinks a model for as long as it keeps its symptom."""

import contextlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from compare import redaction
from compare.diagnose.cuts import outline
from compare.diagnose.cuts.outline import Op, Outline
from compare.diagnose.symptoms import Symptom, Unclear
from compare.diagnose.trials import CannotCut, Piece
from compare.measure.budget import Budget
from compare.report.wording.text import counted
from compare.stats.search import minimise

log = redaction.logger(__name__)

WIDENINGS = (0, 1, 2, 4, 8)


class Shrinker:
    """Shrinks a model. `anchors` are the names of nodes of which a cut must keep one."""

    def __init__(self, symptom: Symptom, budget: Budget, anchors: Collection[str] = ()) -> None:
        self._symptom, self._budget, self._anchors = symptom, budget, set(anchors)
        self._trials = symptom.trials
        self.shown: list[Piece] = []  # each smaller than the one before
        self.ran_out_of_time = False

    def start_around(self, whole: Piece, suspects: Collection[str]) -> bool:
        """Try these nodes alone, and then with ever more neighbours, which a fusion may need."""
        nodes = [op for op in whole.outline.nodes if _holds(op, suspects)]
        cuts = (tuple(outline.with_neighbours(whole.outline, nodes, n)) for n in WIDENINGS)
        return any(self._keeps(whole, each) for each in dict.fromkeys(cuts) if each)

    def start_from(self, whole: Piece) -> bool:
        return self._accepts(lambda: whole)

    def shrink(self, likeliest: Sequence[str] = ()) -> None:
        """Remove nodes until no more can go. The `likeliest` nodes are tried last."""
        ranks = {name: rank for rank, name in enumerate(likeliest)}
        while True:
            nodes = sorted(self.shown[-1].outline.nodes, key=lambda op: ranks.get(op.name, 1e9))
            minimise(nodes, lambda rest: self._keeps(self.shown[-1], rest))
            if not self._opens_a_body():
                break
        self._thin_the_bodies()

    def _keeps(self, piece: Piece, nodes: Collection[Op]) -> bool:
        is_anchored = not self._anchors or any(_holds(op, self._anchors) for op in nodes)
        return is_anchored and self._accepts(lambda: self._trials.cut(piece, nodes))

    def _opens_a_body(self) -> bool:
        """Try replacing an If with one branch, or a Loop with one iteration."""
        piece = self.shown[-1]
        for node in (op for op in piece.outline.nodes if op.bodies):
            with contextlib.suppress(CannotCut):
                for opened in self._trials.opened(piece, node):
                    if self._is_anchored(opened.outline) and self.start_from(opened):
                        return True
        return False

    def _thin_the_bodies(self) -> None:
        """Remove nodes from the bodies that have to stay."""
        piece = self.shown[-1]
        inner = piece.outline.inner_nodes

        def will_do(rest: list[Op]) -> bool:
            smaller = outline.bypassed(piece.outline, set(inner) - set(rest))
            if size_of(smaller) == size_of(self.shown[-1].outline):
                return True
            return self._is_anchored(smaller) and self.start_from(replace(piece, outline=smaller))

        minimise(inner, will_do)

    def _is_anchored(self, smaller: Outline) -> bool:
        return not self._anchors or any(_holds(op, self._anchors) for op in smaller.ops)

    def _accepts(self, make: Callable[[], Piece]) -> bool:
        if self.shown and not self._budget.allows():
            self.ran_out_of_time = True
            return False
        try:
            piece = make()
            with self._trials.written(piece) as model:
                is_shown = self._symptom.seen_in(model) is not None
        except (CannotCut, Unclear) as error:
            log.debug("A cut says nothing: %r", error)
            return False
        size = counted(size_of(piece.outline), "node")
        log.info("A cut of %s %s", size, "shows it" if is_shown else "does not show it")
        if is_shown:
            self.shown.append(piece)
        return is_shown


def size_of(graph: Outline) -> int:
    return len(graph.nodes) + len(graph.inner_nodes)


def _holds(op: Op, names: Collection[str]) -> bool:
    return any(each.name in names for each in outline.nested(op))
