"""Why a group of nodes changed, from what the runtimes say of it."""

import re
from collections.abc import Iterable
from dataclasses import replace

from compare.analysis.nodes.attribution import converts
from compare.analysis.nodes.matching import Group
from compare.records.samples import Node

KERNEL_TYPE = re.compile(r"_(b?f\d+|[iu]\d+)$", re.IGNORECASE)


def cause(group: Group, subgraphs: Group) -> tuple[str, str]:
    """Return the first cause that applies, and the evidence for it."""
    ref, target = group["ref"], group["target"]
    # If one side does not show a node of the model, its provider compiled it into a subgraph.
    is_own = any(node.sources for node in ref + target)
    if is_own and (
        evidence := _change(ref or subgraphs["ref"], target or subgraphs["target"], "provider")
    ):
        return "moved device", evidence
    if ref and target:
        if evidence := _change(ref, target, "provider"):
            return "moved device", evidence
        ref_work, target_work = _work(ref), _work(target)
        if ref_work and target_work and len(ref_work) != len(target_work):
            lost = len(target_work) > len(ref_work)
            ops = (" + ".join(node.op for node in side) for side in (ref_work, target_work))
            return "fusion lost" if lost else "fusion gained", " -> ".join(ops)
    if len(_conversions(target)) > len(_conversions(ref)):
        added = _conversions(target)[-1]
        return "conversion added", " to ".join(filter(None, [added.op, added.layout]))
    if not ref or not target:
        return "new" if target else "gone", ""
    before, after = (list(map(_as_computed, _work(side) or side)) for side in (ref, target))
    if evidence := _change(before, after, "precision"):
        return "precision changed", evidence
    if evidence := _change(ref, target, "kernel") or _change(ref, target, "layout"):
        return "kernel changed", evidence
    if evidence := _change(_work(ref), _work(target), "precision"):
        return "precision changed", f"weights {evidence}"
    return "same kernel", ""


def listed(values: Iterable[str]) -> str:
    return " + ".join(dict.fromkeys(filter(None, values)))


def _change(ref: list[Node], target: list[Node], field: str) -> str:
    before, after = ([getattr(node, field) for node in side] for side in (ref, target))
    # A side that does not report this field is no evidence of a change.
    if not (any(before) and any(after)) or set(before) == set(after):
        return ""
    return f"{listed(before)} -> {listed(after)}"


def _as_computed(node: Node) -> Node:
    """Take a node's type from its kernel's name. OpenVINO's own figure may be its weights' type."""
    suffix = KERNEL_TYPE.search(node.kernel)
    return replace(node, precision=suffix[1].lower()) if suffix and node.precision else node


def _conversions(nodes: list[Node]) -> list[Node]:
    return [node for node in nodes if converts(node)]


def _work(nodes: list[Node]) -> list[Node]:
    return [node for node in nodes if not converts(node)]
