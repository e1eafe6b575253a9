"""The data from which report.html's script draws a model's details."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from compare.records.jobs import ROLES
from compare.records.metrics import METRICS, phases
from compare.records.node_diffs import NodeDiff, NodeGroup, Total
from compare.records.results import BySize, FunctionChange, ModelResult
from compare.report.formats.nodes import nodes_file
from compare.report.wording import functions, sentences, text
from compare.report.wording.description import Description, Row

BARS = 8
MAX_LABEL_LENGTH = 300
MAX_FACT_LENGTH = 600
MAX_NODES = 150_000  # per page; past that, each model keeps only the nodes that moved most


class _Words:
    """Stores each distinct text once, since nodes repeat the same kernels, causes and names."""

    def __init__(self) -> None:
        self.places: dict[str, int] = {}

    def place(self, words: str) -> int:
        return self.places.setdefault(words, len(self.places))

    def listed(self) -> list[str]:
        return [_short(words, MAX_LABEL_LENGTH) for words in self.places]


def details(said: Description) -> dict[str, Any]:
    words, diffs = _Words(), [row.model.nodes for row in said.rows if row.model and row.model.nodes]
    is_large = sum(len(diff.groups) for diff in diffs) > MAX_NODES
    max_nodes = max(BARS, MAX_NODES // len(diffs)) if is_large else MAX_NODES
    models = [_model(said, row, row.model, words, max_nodes) for row in said.rows if row.model]
    return {"models": models, "words": words.listed()}


def _model(
    said: Description, row: Row, model: ModelResult, words: _Words, max_nodes: int
) -> dict[str, Any]:
    shown = [name for name in phases() if name in model.metrics] or [model.main or said.columns[0]]
    diffs = (model.nodes.phases or {"": model.nodes}) if model.nodes else {}
    facts = [fact.words for fact in row.facts]
    facts += [sentences.explained(model.nodes)] if model.nodes else []
    if model.metrics:
        count = text.counted(model.record.count, "pair" if model.record.pairs else "reading")
        calls = f", {model.calls.total:,} calls a side" if model.calls else ""
        facts.append(f"{count}{calls}, {model.record.method}")
    return {
        "id": model.id,
        "facts": [_short(fact, MAX_FACT_LENGTH) for fact in facts if fact],
        "step": row.step,
        "files": [[label, quote(path)] for label, path in _files(model, said)],
        "samples": [[name, METRICS[name].unit, *_samples(model, name)] for name in shown],
        "nodes": [
            [phase, len(diff.groups), *_diff(diff, words, max_nodes)]
            for phase, diff in diffs.items()
        ],
        "functions": _function_bars(model.functions),
        "sizes": model.sizes and _sizes(model.sizes),
    }


def _files(model: ModelResult, said: Description) -> list[tuple[str, str]]:
    files = [("samples", f"samples/{model.id}.json")]
    if model.nodes:
        files += [
            ("the node diff as Markdown", nodes_file(model)),
            ("as CSV", nodes_file(model, "csv")),
        ]
    if model.record.outputs:
        files += [
            (f"the {role}'s outputs", path) for role, path in model.record.outputs.saved.items()
        ]
    run = said.comparison.run
    for failure in model.record.failures if run.host.cpus and not run.is_merged else ():
        if failure.side != "both" and not run.builds[failure.side].stored_on:
            files.append((f"the {failure.side}'s log", f"logs/{model.id}.{failure.side}.log"))
    return files


def _diff(diff: NodeDiff, words: _Words, max_nodes: int) -> list[object]:
    """Return the nodes, and their sums by operator and by kernel change."""
    sums = {"operator": diff.by_operator, "kernel change": diff.by_kernel_change}
    totals = [[label, [_total(each, words) for each in own[:BARS]]] for label, own in sums.items()]
    return [[_node(each, words) for each in _kept(diff, max_nodes)], totals]


def _total(total: Total, words: _Words) -> list[object]:
    times = _rounded(total.ref_us), _rounded(total.target_us)
    return [words.place(total.label), *times, _share(total.share)]


def _share(share: float | None) -> str:
    return "" if share is None else f"{share:z.0%}"


def _kept(diff: NodeDiff, most: int) -> Sequence[NodeGroup]:
    if len(diff.groups) <= most:
        return diff.groups
    ranked = sorted(diff.groups, key=lambda g: (g.verdict != "regressed", -abs(g.added_us)))
    return sorted(ranked[:most], key=lambda group: -group.added_us)


def _node(group: NodeGroup, words: _Words) -> list[float]:
    change = text.change(group.target_us / group.ref_us if group.ref_us and group.target else None)
    if group.low is not None:
        change += f" ({text.interval(group.low, group.high)})"
    texts = [sentences.node_title(group), sentences.node_cause(group), group.verdict, change]
    texts += [_share(group.share), group.ref_kernel, group.target_kernel]
    return [_rounded(group.ref_us), _rounded(group.target_us), *map(words.place, texts)]


def _samples(model: ModelResult, name: str) -> list[object]:
    """Return each side's readings, and whether they are pairs."""
    sides = (model.record.readings_of(role) for role in ROLES)
    refs, targets = ([_rounded(r.metrics[name]) for r in s if name in r.metrics] for s in sides)
    return [refs, targets, bool(model.record.pairs) and len(refs) == len(targets)]


def _sizes(sizes: BySize) -> dict[str, Any]:
    return {
        "name": _short(sizes.name, MAX_LABEL_LENGTH),
        "bands": [[each.least, each.most, _rounded(each.ratio)] for each in sizes.bands],
        "slower": sizes.slower and [sizes.slower.least, sizes.slower.most],
    }


def _function_bars(changes: list[FunctionChange]) -> list[list[object]]:
    """Choose the functions to plot: those that changed, and then those that take longest."""
    ranked = sorted(changes, key=lambda e: (not e.change, -max(e.ref_us, e.target_us)))[:BARS]
    return [
        [
            _short(functions.label(each.function), MAX_LABEL_LENGTH),
            _rounded(each.ref_us),
            _rounded(each.target_us),
            each.change or "",
        ]
        for each in changes
        if each in ranked
    ]


def _short(words: str, limit: int) -> str:
    return text.shortened(text.one_line(words), limit)


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")
