"""Per-node diffs: a .md and a .csv per model, and nodes.txt for the run."""

from compare.records.jobs import ROLES
from compare.records.node_diffs import NodeDiff, NodeGroup, Total
from compare.records.results import Comparison, ModelResult
from compare.records.samples import Primitive, Record
from compare.report.formats import tables
from compare.report.wording import figures, functions, sentences, text
from compare.report.wording.parts import changed, overview
from compare.report.wording.text import markdown


def nodes_file(model: ModelResult | Record, suffix: str = "md") -> str:
    return f"nodes/{model.id}.{suffix}"


def render_markdown(comparison: Comparison, model: ModelResult, diff: NodeDiff) -> str:
    builds = comparison.run.builds
    sides = [
        f"- {role}: {markdown(builds[role].config.name)} "
        f"({markdown(sentences.build_line(comparison, role))})"
        for role in ROLES
    ]
    for name in diff.phases if diff.phases and not model.parts else [comparison.main]:
        if result := model.metrics.get(name):
            sides.append(f"- {name}: {figures.change_with_interval(result)}, {result.verdict}")
    sides += [f"- {markdown(words)}" for words in (*changed(model), overview(model)) if words]
    if sizes := model.record.profiled_sizes:
        name = markdown(model.record.size_name)
        sides.append(f"- profiled where {name} is {sizes[0]:,} to {sizes[1]:,}, which is slower")
    phases = diff.phases or {"": diff}
    parts = [
        f"# {markdown(model.name)}: where the time went",
        "\n".join(sides),
        markdown(sentences.explained(diff)),
        *(table for phase, each in phases.items() for table in _sums(each, phase)),
        _primitives(diff),
        _streams(diff),
        f"## Native functions\n\n{functions.markdown_table(model.functions)}"
        if model.functions
        else "",
        *(_nodes(each, phase) for phase, each in phases.items()),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _sums(diff: NodeDiff, phase: str) -> list[str]:
    of = phase and f", in {phase}"
    return [
        _totals(f"By outcome{of}", "nodes that are", diff.by_outcome),
        _totals(f"By operator{of}", "operator", diff.by_operator),
        _totals(f"By kernel change{of}", "ref -> target", diff.by_kernel_change),
    ]


def _nodes(diff: NodeDiff, phase: str) -> str:
    header = ["operator", "source nodes", "ref us", "target us", "added us", "change"]
    header += ["95% interval", "share", "verdict", "cause", "ref kernel", "target kernel"]
    header += ["ref nodes", "target nodes"]
    parts = [
        f"## Nodes{phase and f', in {phase}'}",
        "By time added. Times are per inference, from a separate profiled pass; `share` is of "
        "the model's own change.",
        text.markdown_table(header, [_row(group) for group in diff.groups], range(2, 8)),
    ]
    return "\n\n".join(parts)


def _totals(title: str, label: str, totals: list[Total]) -> str:
    header = [markdown(label), "count", "ref us", "target us", "added us", "share"]
    rows = [
        [markdown(total.label), str(total.groups), *_times(total), _share(total.share)]
        for total in totals
    ]
    return _section(title, header, rows, range(1, 6))


def _primitives(diff: NodeDiff) -> str:
    """Tabulate what `--debug` logged for each regressed node, with a row for each side."""
    header = ["node", "side", "implementation", "layouts", "problem", "attributes"]
    rows = []
    for group in diff.guilty:
        for role, nodes in group.debugged.items():
            for node in nodes:
                found = node.primitive or Primitive("", "", "", "")
                cells = [found.implementation, found.layouts, found.problem, found.attributes]
                cells += [", ".join(map(text.figure, node.summary_us))]
                rows.append([markdown(sentences.node_name(group)), role, *map(markdown, cells)])
    if any(row[-1] for row in rows):
        return _section("Primitives", [*header, "summary us, by stream"], rows, range(6, 7))
    return _section("Primitives", header, [row[:-1] for row in rows], range(0))


def _streams(diff: NodeDiff) -> str:
    rows = [
        [
            markdown(sentences.node_title(group)),
            *(", ".join(map(text.figure, group.stream_us.get(role, []))) for role in ROLES),
        ]
        for group in diff.groups
        if group.stream_us and group.verdict in ("regressed", "improved")
    ]
    return _section("Changed nodes, by stream", ["node", "ref us", "target us"], rows, range(1, 3))


def _section(title: str, header: list[str], rows: list[list[str]], right: range) -> str:
    return f"## {title}\n\n{text.markdown_table(header, rows, right)}" if rows else ""


def _times(row: NodeGroup | Total) -> list[str]:
    return [text.figure(row.ref_us), text.figure(row.target_us), text.signed(row.added_us)]


def _share(share: float | None) -> str:
    return "-" if share is None else f"{share:z.1%}"


def _row(group: NodeGroup) -> list[str]:
    both = group.ref and group.target
    return [
        markdown(group.label),
        markdown(group.pattern or text.names(group.sources, 8)),
        *_times(group),
        text.change(group.target_us / group.ref_us if both else None),
        text.interval(group.low, group.high),
        _share(group.share),
        f"**{group.verdict}**" if group.verdict == "regressed" else group.verdict,
        group.cause or "",
        markdown(group.ref_kernel),
        markdown(group.target_kernel),
        markdown(text.names(group.ref, 1 if group.pattern else 8)),
        markdown(text.names(group.target, 1 if group.pattern else 8)),
    ]


def render_csv(diff: NodeDiff) -> str:
    return tables.to_csv([_csv_row(group) for group in diff.groups])


def _csv_row(group: NodeGroup) -> dict[str, object]:
    both = group.ref and group.target
    streams = {
        f"{role}_stream{index}_us": us
        for role, times in group.stream_us.items()
        for index, us in enumerate(times)
    }
    return {
        "op": group.op,
        "sources": ", ".join(group.sources),
        "ref": ", ".join(group.ref),
        "target": ", ".join(group.target),
        "ref_us": group.ref_us,
        "target_us": group.target_us,
        "added_us": group.added_us,
        "ratio": group.target_us / group.ref_us if both else None,
        "low": group.low,
        "high": group.high,
        "share": group.share,
        "verdict": group.verdict,
        "cause": group.cause,
        "evidence": group.evidence,
        "ref_kernel": group.ref_kernel,
        "target_kernel": group.target_kernel,
        **streams,
        **({"phase": group.phase} if group.phase else {}),
        "repeats": group.repeats,
    }


def render_text(comparison: Comparison) -> str:
    """nodes.txt: for each regressed model, its regressed nodes as the target names them."""
    lines = []
    for model in comparison.models:
        if model.verdict == "regressed" and model.nodes and model.is_slower:
            lines += [f"{model.record.source}:", "STREAM0:"]
            lines += dict.fromkeys(name for group in model.guilty for name in group.target)
            lines.append("")
    return "".join(text.printable(line) + "\n" for line in lines)
