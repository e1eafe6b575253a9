"""Finds what changed between two models' graphs."""

import difflib
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from compare.diagnose.cuts.outline import Op, nested
from compare.diagnose.cuts.source import Source
from compare.diagnose.findings import GraphChange


class _Node(NamedTuple):
    name: str
    op: str
    settings: dict[str, str]  # its attributes, and the types and shapes of its weights
    checksums: tuple[int, ...]  # of those weights


def changes_between(ref: Source, target: Source) -> list[GraphChange]:
    """List the nodes that were removed, added or changed. A rename alone is not a change."""
    changes = []
    for old, new in _paired(_nodes(ref), _nodes(target)):
        if old and new:
            if detail := _difference(old, new):
                changes.append(GraphChange("changed", new.op, old.name, new.name, detail))
        elif old:
            changes.append(GraphChange("removed", old.op, old.name, None))
        elif new:
            changes.append(GraphChange("added", new.op, None, new.name))
    return changes


def _nodes(source: Source) -> list[_Node]:
    whole = source.outline
    nodes = {*whole.nodes, *whole.inner_nodes}
    ops = [inner for op in whole.ops for inner in nested(op)]
    constants = {name: op for op in ops if op not in nodes for name in op.outputs}

    def weights_behind(op: Op) -> Iterator[tuple[str, int]]:
        for maker in (constants[name] for name in op.inputs if name in constants):
            weight = source.weight(maker)
            yield from [weight] if weight else weights_behind(maker)

    found = []
    for op in (op for op in ops if op in nodes):
        weights = list(weights_behind(op))
        settings = source.attributes(op)
        if weights:
            settings["weights"] = ", ".join(words for words, _ in weights)
        found.append(_Node(op.name, op.type, settings, tuple(check for _, check in weights)))
    return found


def _paired(olds: list[_Node], news: list[_Node]) -> Iterator[tuple[_Node | None, _Node | None]]:
    """Pair by content where that is unique, then by name, and then by the order of operators."""
    for key in (lambda node: repr(node[1:]), lambda node: repr(node[:2])):
        counts = [Counter(map(key, side)) for side in (olds, news)]
        unique = {key(node): node for node in news if all(n[key(node)] == 1 for n in counts)}
        yield from ((node, unique[key(node)]) for node in olds if key(node) in unique)
        olds, news = ([node for node in side if key(node) not in unique] for side in (olds, news))
    matcher = difflib.SequenceMatcher(None, [n.op for n in olds], [n.op for n in news], False)
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        old_part, new_part = olds[old_start:old_end], news[new_start:new_end]
        if tag == "equal":
            yield from zip(old_part, new_part, strict=True)
        else:
            yield from ((node, None) for node in old_part)
            yield from ((None, node) for node in new_part)


def _difference(old: _Node, new: _Node) -> str:
    parts = [
        f"{key} {old.settings.get(key, 'unset')} -> {new.settings.get(key, 'unset')}"
        for key in old.settings | new.settings
        if old.settings.get(key) != new.settings.get(key)
    ]
    if not parts and old.checksums != new.checksums:
        return "its weights have other values"
    return "; ".join(parts)
