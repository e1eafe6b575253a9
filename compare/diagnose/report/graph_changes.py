"""What changed between two model files, and what that cost."""

from collections import Counter
from dataclasses import asdict
from typing import Any

from compare.diagnose.findings import GraphChange, Repro
from compare.records.metrics import headline_metrics
from compare.records.node_diffs import NodeGroup
from compare.report.wording import figures, output_lines, sentences, text
from compare.report.wording.text import markdown

MAX_ROWS = 300
MAX_DETAIL_LENGTH = 200
KINDS = ("added", "removed", "changed")


def summary(found: Repro) -> list[str]:
    lines = [_counts(found), *_costs(found)]
    return lines + [sentences.guilty_node(group) for group in found.model.guilty[:3]]


def report(found: Repro) -> str:
    changes = sorted(found.changes or [], key=lambda each: -_added_us(found, each))
    paths = [f"{role}: {side.path}" for role, side in found.model.record.models.items()]
    facts = [*paths, *sentences.build_facts(found.comparison), *_costs(found)]
    counts = Counter[tuple[str, str]]((each.op, each.kind) for each in changes)
    ops = dict.fromkeys(each.op for each in changes)
    by_operator = [[markdown(op), *(str(counts[op, kind]) for kind in KINDS)] for op in ops]
    header = ["change", "operator", "node", "what", "ref us", "target us"]
    rows = [_row(found, each) for each in changes[:MAX_ROWS]]
    parts = [
        f"# What changed in {markdown(found.model.name)}",
        markdown(_counts(found)),
        "\n".join(f"- {markdown(fact)}" for fact in facts),
    ]
    if changes:
        parts += [
            "## By operator",
            text.markdown_table(["operator", *KINDS], by_operator, range(1, 4)),
            "## By node",
            "By time added. A time is that of all the nodes that a runtime ran as one with it."
            if found.model.nodes
            else "The run has no node times; `--nodes all` takes them.",
            text.markdown_table(header, rows, range(4, 6)),
        ]
    if len(changes) > MAX_ROWS:
        parts.append(f"{len(changes) - MAX_ROWS:,} more are in repro.json.")
    return "\n\n".join(parts) + "\n"


def fields(found: Repro) -> list[dict[str, Any]]:
    groups = ((each, _group(found, each)) for each in found.changes or [])
    return [
        asdict(each) | {key: group and getattr(group, key) for key in ("ref_us", "target_us")}
        for each, group in groups
    ]


def _counts(found: Repro) -> str:
    parts = []
    for kind in KINDS:
        ops = Counter(each.op for each in found.changes or [] if each.kind == kind)
        listed = text.names([f"{count:,} {op}" for op, count in ops.most_common()])
        parts += [f"{text.counted(ops.total(), 'node')} {kind} ({listed})"] if ops else []
    changed = "; ".join(parts) or "their nodes and weights are the same"
    return f"The sides ran different files: {changed}."


def _costs(found: Repro) -> list[str]:
    model = found.model
    if model.error:
        return [sentences.failure(model)]
    names = dict.fromkeys([found.symptom, *headline_metrics()])
    costs = [
        f"{name}: {figures.before_and_after(name, result)}, {figures.change_with_interval(result)}"
        for name in names
        if (result := model.metrics.get(name))
    ]
    return [*costs, f"outputs: {output_lines.detail(model) or model.outputs.verdict}"]


def _group(found: Repro, change: GraphChange) -> NodeGroup | None:
    groups = found.model.nodes.groups if found.model.nodes else []
    name = change.target or change.ref
    return next((group for group in groups if name in group.sources), None)


def _added_us(found: Repro, change: GraphChange) -> float:
    group = _group(found, change)
    return group.added_us if group else 0.0


def _row(found: Repro, change: GraphChange) -> list[str]:
    group = _group(found, change)
    name = " -> ".join(dict.fromkeys(filter(None, [change.ref, change.target])))
    words = [change.op, name, text.shortened(change.detail, MAX_DETAIL_LENGTH)]
    times = list(map(text.figure, (group.ref_us, group.target_us))) if group else ["", ""]
    return [change.kind, *map(markdown, words), *times]
