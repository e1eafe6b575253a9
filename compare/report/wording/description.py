"""Everything that is said of a comparison. Every format lays this out, and adds no facts.

Users' text is not escaped yet.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, NamedTuple

from compare.errors import Exit
from compare.records.jobs import ROLES
from compare.records.metrics import EXECUTED_NODES, LIBRARY_SIZE, METRICS, MODES, headline_metrics
from compare.records.node_diffs import NodeGroup
from compare.records.results import PASSING, Comparison, MetricResult, ModelResult
from compare.report.wording import (
    caveats,
    closing,
    figures,
    functions,
    operators,
    output_lines,
    parts,
    sentences,
    text,
    unchecked,
)
from compare.report.wording.next_step import RUN_FOLDER, Step, next_step
from compare.report.wording.run_notes import run_notes
from compare.report.wording.views import PerformanceView, view_of

MAX_NODES = 3
MINOR_SHARE = 0.05  # of a change; the terminal leaves out further nodes that make less
ABSOLUTE = ("load", "rss")


class Fact(NamedTuple):
    """One sentence on a model. A `cause` says why the model fails."""

    kind: Literal["cause", "node", "evidence", "figures", "note"]
    words: str
    is_routine: bool = False  # the terminal leaves it out, unless `-v` is given


class Change(NamedTuple):
    """A table's cell. Its words end with its mark."""

    words: str
    result: MetricResult | None


@dataclass(frozen=True)
class Row:
    """A model, or the geomean."""

    name: str
    kind: str  # its bare verdict
    verdict: str  # with its reasons
    changes: list[Change]  # one for each of the description's columns
    facts: list[Fact]
    step: Step | None = None
    model: ModelResult | None = None

    @property
    def notes(self) -> list[str]:
        return [fact.words for fact in self.facts if fact.kind == "note"]

    @property
    def needs_attention(self) -> bool:
        model = self.model
        if model is None:
            return False
        is_open = model.verdict in ("regressed", "failed", "inconclusive")
        return is_open or bool(model.ungated) or model.outputs.verdict in ("differ", "inconclusive")

    @property
    def said(self) -> list[str]:
        """Its facts and its next step, a line each."""
        steps = [str(self.step)] if self.step else []
        return [*(text.one_line(fact.words) for fact in self.facts), *steps]


@dataclass(frozen=True)
class Description:
    comparison: Comparison
    view: PerformanceView
    notes: list[str]
    headline: str
    closing: str
    setting: list[tuple[str, str]]  # what was compared and how, each with a label
    findings: list[tuple[str, str]]  # labelled findings about the suite as a whole
    columns: list[str]  # metrics, the main one first
    rows: list[Row]  # worst first
    geomean: Row | None
    legend: str
    routine: set[str]  # the sentences of `setting` and `findings` that the terminal leaves to `-v`

    @property
    def shown(self) -> list[Row]:
        """The rows of a short report, without skipped models and operator cases."""
        ids = {model.id for model in self.comparison.shown}
        return [row for row in self.rows if row.model and row.model.id in ids]

    def outcome(self, row: Row) -> str:
        """Describe a row in one sentence, for a format that has no table."""
        changes = [
            f"{name} {each.words}"
            + (
                f" ({figures.interval(each.result)})"
                if each.result.low and figures.mark(each.result) != "~"
                else ""
            )
            for name, each in zip(self.columns, row.changes, strict=True)
            if each.result
        ]
        return ": ".join(filter(None, [row.verdict, ", ".join(changes)]))

    @property
    def run_facts(self) -> list[str]:
        """The facts about the run, including the geomean, for a format without its row."""
        mean = [(self.geomean.name, self.outcome(self.geomean))] if self.geomean else []
        facts = [*self.setting, *mean, *self.findings]
        return [text.one_line(f"{label}: {words}") for label, words in facts]


def describe(comparison: Comparison, folder: str = RUN_FOLDER) -> Description:
    main, view, notes = comparison.main, view_of(comparison), run_notes(comparison)
    others = [name for name in headline_metrics() if name != main and name in comparison.geomean]
    columns, names = [main, *others], Counter(model.name for model in comparison.models)
    rows = [
        Row(
            model.name,
            model.verdict,
            sentences.verdict(model, main),
            _changes(model.metrics, columns),
            _facts(view, model, columns),
            next_step(comparison, model, folder, has_own_name=names[model.name] == 1),
            model,
        )
        for model in comparison.models
    ]
    geomean = _geomean(view, columns)
    cells = [each for row in [*rows, *filter(None, [geomean])] for each in row.changes]
    findings = [("cases", words) for words in operators.summary(comparison)]
    findings += [("total", words) for words in parts.total_time(comparison)]
    findings += [("cause", words) for words in sentences.shared_causes(comparison)]
    findings += [("waived", words) for words in unchecked.waivers(comparison)]
    findings += [("calls", words) for words in [view.calls()] if words]
    setting = [*_setting(comparison), *(("note", note) for note in notes)]
    return Description(
        comparison,
        view,
        notes,
        closing.headline(comparison),
        closing.summary(comparison),
        setting,
        findings,
        columns,
        rows,
        geomean,
        figures.legend({figures.mark(each.result) for each in cells if each.result}),
        {
            view.calls(),
            *(
                words
                for label, words in setting
                if label == "size" and not _sizes_differ(comparison)
            ),
        },
    )


def _library_size(comparison: Comparison) -> MetricResult | None:
    sizes = (m.metrics[LIBRARY_SIZE] for m in comparison.models if LIBRARY_SIZE in m.metrics)
    return next(sizes, None)


def _sizes_differ(comparison: Comparison) -> bool:
    return bool((size := _library_size(comparison)) and size.ref != size.target)


def _setting(comparison: Comparison) -> list[tuple[str, str]]:
    facts: list[tuple[str, str]] = []
    for role in ROLES:
        build = comparison.run.builds[role]
        facts.append((role, f"{build.config.name}: {sentences.build_line(comparison, role)}"))
        if build.error:
            facts.append(("error", f"the {role} does not start: {sentences.cause(build.error)}"))
    facts += [("differ", words) for words in [sentences.differences(comparison)] if words]
    if (size := _library_size(comparison)) and size.ref != size.target:
        change = f"{figures.before_and_after(LIBRARY_SIZE, size)}, {figures.change(size)}"
        facts.append(("size", f"libraries {change}"))
    elif size:
        facts.append(("size", f"libraries {text.amount(size.ref, 'MiB')} on both sides"))
    rule, measured = comparison.rule, {name for m in comparison.models for name in m.metrics}
    gates = dict.fromkeys([*rule.gates, *(name for m in comparison.models for name in m.gates)])
    limits = [
        figures.limits(name, rule.threshold(name)) if name in measured else name
        for name in gates
        if name in measured or name in ("outputs", "geomean")
    ]
    limits += [
        f"{name} at {'most' if METRICS[name].sign > 0 else 'least'} "
        + text.amount(bound, METRICS[name].unit)
        for name, bound in rule.bounds.items()
    ]
    facts += [("gates", ", ".join(limits))] if measured else []
    return facts


def _changes(metrics: dict[str, MetricResult], columns: list[str]) -> list[Change]:
    missing = Change("-" if metrics else "", None)
    return [
        Change(figures.marked_change(name, metrics[name]), metrics[name])
        if name in metrics
        else missing
        for name in columns
    ]


def _geomean(view: PerformanceView, columns: list[str]) -> Row | None:
    comparison = view.comparison
    mean = view.geomean(comparison)
    if mean is None or mean.count < 2:
        return None
    is_belied = mean.verdict in PASSING and comparison.exit_code == Exit.REGRESSED
    verdict = f"{mean.verdict} ({comparison.main} only)" if is_belied else mean.verdict
    if mean.verdict == "regressed" and not comparison.exit_code:
        verdict += (
            " (accepted)" if any(m.acceptances for m in comparison.models) else " (not gated)"
        )
    changes = _changes(comparison.geomean, columns)
    return Row(f"geomean of {mean.count:,}", mean.verdict, verdict, changes, [])


def _facts(view: PerformanceView, model: ModelResult, columns: list[str]) -> list[Fact]:
    facts = [Fact("cause", sentences.failure(model))] if model.error else []
    facts += [Fact("cause", words) for words in unchecked.of_model(model)]
    covered = [name for name in model.metrics if _needs_a_line(view, model, name, columns)]
    for name in covered:
        result = model.metrics[name]
        words = f"{figures.before_and_after(name, result)}, {figures.change_with_interval(result)}"
        kind: Literal["cause", "evidence"] = (
            "cause" if result.verdict == "regressed" else "evidence"
        )
        facts.append(Fact(kind, f"{name}: {words}, {result.verdict}"))
    facts += [
        Fact("cause" if each.state == "failed" else "evidence", figures.against_its_bound(each))
        for each in model.bounds
        if each.count
    ]
    facts += [Fact("node", words) for words in parts.changed(model)] + _nodes(model)
    measures, files = view.output_lines(model), output_lines.saved_files(model)
    outputs = list(measures)
    if outputs and model.outputs.verdict == "differ":
        facts.append(Fact("cause", outputs.pop(0)))
    evidence = [
        *filter(None, [parts.overview(model)]),
        *functions.sentences(model.functions),
        *_files(model),
        *_slower_sizes(model),
        *outputs,
    ]
    facts += [Fact("evidence", words) for words in evidence]
    facts += [Fact("evidence", words, model.outputs.verdict == "match") for words in files]
    facts += [Fact("evidence", words) for words in view.on_thresholds(model)]
    if model.ungated and model.verdict not in PASSING:  # a passing model has a note on them
        words = f"worse, and not gated without --gate +{','.join(model.ungated)}"
        facts.append(Fact("evidence", words, is_routine=bool(model.exit_code)))
    if words := _figures(model, [*covered, "outputs"] if measures else covered):
        count = None if EXECUTED_NODES in covered else model.metrics.get(EXECUTED_NODES)
        facts.append(Fact("figures", words, is_routine=not count or count.ref == count.target))
    undecided = view.undecided(model)
    notes = caveats.model_notes(model, view.comparison.main, undecided)
    # The table has the main metric's interval, which is all that is open in a model that passes.
    is_in_the_table = not model.exit_code and model.because == columns[:1]
    return facts + [Fact("note", note, is_in_the_table and note == undecided) for note in notes]


def _needs_a_line(view: PerformanceView, model: ModelResult, name: str, columns: list[str]) -> bool:
    """Whether a metric matters here, beyond what a table's row says of it."""
    return name != view.comparison.main and (
        (name in view.comparison.rule.named_gates and name not in columns)
        or (model.verdict == "regressed" and name in model.because and name not in MODES)
        or (bool(model.record.files) and name in ABSOLUTE)  # the user is choosing between two files
        or name in view.extra_metrics(model)
    )


def _nodes(model: ModelResult) -> list[Fact]:
    diff = model.nodes if model.is_slower else None
    if diff is None:
        return []
    if model.verdict != "regressed":
        if not (model.exit_code and diff.groups) or diff.is_too_fine:
            return []
        worst = sentences.guilty_node(diff.groups[0])
        return [Fact("node", f"most time added, unconfirmed: {worst}")]
    facts = []
    for groups, most, prefix, more in (
        (model.guilty, MAX_NODES, "", "more"),
        (sentences.offsets(model), MAX_NODES - 1, "offset by ", "more that gained"),
    ):
        facts += [
            Fact("node", prefix + sentences.guilty_node(group), rank > 0 and _are_minor([group]))
            for rank, group in enumerate(groups[:most])
        ]
        if rest := groups[most:]:
            added = text.duration(sum(group.added_us for group in rest) / 1000, sign=True)
            # times in different phases cannot be added
            is_one_phase = len({group.phase for group in rest}) == 1
            words = f"and {len(rest):,} {more}" + (f", {added} in all" if is_one_phase else "")
            facts.append(Fact("node", words, _are_minor(rest)))
    return facts


def _are_minor(groups: list[NodeGroup]) -> bool:
    return sum(1 if each.share is None else abs(each.share) for each in groups) < MINOR_SHARE


def _files(model: ModelResult) -> list[str]:
    files = [
        f"{each.name} ({each.precision}, {text.amount(each.mib, 'MiB')})"
        for each in model.record.files.values()
    ]
    return [f"files: {' -> '.join(files)}"] if files else []


def _slower_sizes(model: ModelResult) -> list[str]:
    if not (model.sizes and (slower := model.sizes.slower)):
        return []
    sizes = " to ".join(dict.fromkeys(f"{size:,}" for size in (slower.least, slower.most)))
    return [
        f"only some sizes are slower: {text.change(slower.ratio)} where {model.sizes.name} is "
        f"{sizes}, and {text.change(model.sizes.rest_ratio)} for the rest"
    ]


def _figures(model: ModelResult, covered: Collection[str]) -> str:
    """Give load, memory, nodes and the outputs' verdict, less what another fact covers."""
    said = [
        f"{name} {figures.before_and_after(name, model.metrics[name])}"
        for name in ABSOLUTE
        if name in model.metrics and name not in covered
    ]
    if EXECUTED_NODES in model.metrics and EXECUTED_NODES not in covered:
        said.append(figures.before_and_after(EXECUTED_NODES, model.metrics[EXECUTED_NODES]))
    if model.metrics and "outputs" not in covered:
        said.append(f"outputs {output_lines.verdict(model)}")
    return ", ".join(said)
