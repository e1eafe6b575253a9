"""All that is said of a comparison, once. Every format lays this out, and adds no fact of its own.

Users' text is not escaped yet.
"""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal, NamedTuple

from compare.errors import Exit
from compare.records.jobs import ROLES
from compare.records.metrics import CALL_TIMES, MODES, PHASES, headline_metrics
from compare.records.results import PASSING, Comparison, MetricResult, ModelResult
from compare.report.wording import (
    closing,
    figures,
    functions,
    operators,
    output_lines,
    sentences,
    text,
)
from compare.report.wording.next_step import RUN_FOLDER, Step, next_step

MOST_NODES = 3
ABSOLUTE = ("load", "rss")


class Fact(NamedTuple):
    """A `cause` says why a model is red, and `figures` are routine."""

    kind: Literal["cause", "node", "evidence", "figures", "note"]
    words: str


class Change(NamedTuple):
    """A table's cell. Its words end with its mark."""

    words: str
    result: MetricResult | None


@dataclass(frozen=True)
class Row:
    """A model, or the geomean."""

    name: str
    verdict: str  # with its reasons
    changes: list[Change]  # one for each of the description's columns
    facts: list[Fact]
    step: Step | None = None
    model: ModelResult | None = None

    @property
    def kind(self) -> str:
        return self.verdict.partition(" ")[0]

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
    headline: str
    closing: str
    setting: list[tuple[str, str]]  # what was compared and how, each with a label
    findings: list[tuple[str, str]]  # about the suite as a whole, likewise
    columns: list[str]  # metrics, the main one first
    rows: list[Row]  # worst first
    geomean: Row | None
    legend: str

    @property
    def shown(self) -> list[Row]:
        """The rows of a short report, less those that are only counted or share an operator's."""
        ids = {model.id for model in self.comparison.shown}
        return [row for row in self.rows if row.model and row.model.id in ids]

    def outcome(self, row: Row) -> str:
        """A row in one sentence, for a format that has no table."""
        changes = [
            f"{name} {each.words}"
            + (
                f" ({figures.interval(each.result)})"
                if each.result.low and "~" not in each.words
                else ""
            )
            for name, each in zip(self.columns, row.changes, strict=True)
            if each.result
        ]
        return ": ".join(filter(None, [row.verdict, ", ".join(changes)]))

    @property
    def run_facts(self) -> list[str]:
        """What is said of the run, for a format that has no row for the geomean."""
        mean = [(self.geomean.name, self.outcome(self.geomean))] if self.geomean else []
        facts = [*self.setting, *mean, *self.findings]
        return [text.one_line(f"{label}: {words}") for label, words in facts]


def describe(comparison: Comparison, folder: str = RUN_FOLDER) -> Description:
    main = comparison.main
    others = [name for name in headline_metrics() if name != main and name in comparison.geomean]
    columns, names = [main, *others], Counter(model.name for model in comparison.models)
    rows = [
        Row(
            model.name,
            sentences.verdict(model, main),
            _changes(model.metrics, columns),
            _facts(comparison, model, columns),
            next_step(comparison, model, folder, has_own_name=names[model.name] == 1),
            model,
        )
        for model in comparison.models
    ]
    geomean = _geomean(comparison, columns)
    cells = [each for row in [*rows, *filter(None, [geomean])] for each in row.changes]
    findings = [("cases", words) for words in operators.summary(comparison)]
    findings += [("cause", words) for words in sentences.shared_causes(comparison)]
    findings += [("calls", words) for words in [sentences.calls(comparison)] if words]
    return Description(
        comparison,
        closing.headline(comparison),
        closing.summary(comparison),
        _setting(comparison),
        findings,
        columns,
        rows,
        geomean,
        figures.legend({figures.mark(each.result) for each in cells if each.result}),
    )


def _setting(comparison: Comparison) -> list[tuple[str, str]]:
    facts: list[tuple[str, str]] = []
    for role in ROLES:
        build = comparison.run.builds[role]
        facts.append((role, f"{build.config.name}: {sentences.build_line(comparison, role)}"))
        if build.error:
            facts.append(("error", f"the {role} does not start: {sentences.cause(build.error)}"))
    facts += [("differ", words) for words in [sentences.differences(comparison)] if words]
    rule, measured = comparison.rule, {name for m in comparison.models for name in m.metrics}
    gates = dict.fromkeys([*rule.gates, *(name for m in comparison.models for name in m.gates)])
    limits = [
        figures.limits(name, rule.threshold(name)) if name in measured else name
        for name in gates
        if name in measured or name in ("outputs", "geomean")
    ]
    facts += [("gates", ", ".join(limits))] if measured else []
    return facts + [("note", note) for note in comparison.notes]


def _changes(metrics: dict[str, MetricResult], columns: list[str]) -> list[Change]:
    missing = Change("-" if metrics else "", None)
    return [
        Change(figures.marked_change(name, metrics[name]), metrics[name])
        if name in metrics
        else missing
        for name in columns
    ]


def _geomean(comparison: Comparison, columns: list[str]) -> Row | None:
    mean = comparison.geomean.get(comparison.main)
    if mean is None or mean.count < 2 or comparison.rule.is_about_answers:
        return None
    is_belied = mean.verdict in PASSING and comparison.exit_code == Exit.REGRESSED
    verdict = f"{mean.verdict} ({comparison.main} only)" if is_belied else mean.verdict
    return Row(f"geomean of {mean.count:,}", verdict, _changes(comparison.geomean, columns), [])


def _facts(comparison: Comparison, model: ModelResult, columns: list[str]) -> list[Fact]:
    is_about_answers = comparison.rule.is_about_answers
    facts = [Fact("cause", sentences.failure(model))] if model.error else []
    for name, result in model.metrics.items():
        if _needs_a_line(comparison, model, name, columns):
            words = (
                f"{figures.before_and_after(name, result)}, {figures.change_with_interval(result)}"
            )
            kind: Literal["cause", "evidence"] = (
                "cause" if result.verdict == "regressed" else "evidence"
            )
            facts.append(Fact(kind, f"{name}: {words}, {result.verdict}"))
    facts += [Fact("node", words) for words in _nodes(model)]
    outputs = output_lines.lines(model, is_in_the_table=is_about_answers)
    if outputs and model.outputs.verdict == "differ":
        facts.append(Fact("cause", outputs.pop(0)))
    evidence = [
        *functions.sentences(model.functions),
        *_files(model),
        *_slower_sizes(model),
        *outputs,
    ]
    if not is_about_answers:
        evidence += [*_floors(model), *_own_thresholds(comparison, model)]
    if model.ungated and model.verdict not in PASSING:  # or else each has a note
        evidence.append(f"worse, and not gated without --gate +{','.join(model.ungated)}")
    facts += [Fact("evidence", words) for words in evidence]
    facts += [Fact("figures", words) for words in [_figures(model, facts)] if words]
    return facts + [Fact("note", note) for note in model.notes]


def _needs_a_line(
    comparison: Comparison, model: ModelResult, name: str, columns: list[str]
) -> bool:
    """Whether a metric matters here, beyond what a table's row says of it."""
    rule = comparison.rule
    if name == comparison.main:
        return False
    return (
        (name in rule.named_gates and name not in columns)
        or (model.verdict == "regressed" and name in model.because and name not in MODES)
        or (bool(model.record.files) and name in ABSOLUTE)  # a choice between two files
        or (model.main in PHASES and not rule.is_about_answers and name in (*PHASES, "throughput"))
    )


def _nodes(model: ModelResult) -> list[str]:
    diff = model.nodes if model.is_slower else None
    if diff is None:
        return []
    if model.verdict != "regressed":
        is_telling = model.exit_code and diff.groups and not diff.is_too_fine
        return (
            [f"most time added, unconfirmed: {sentences.guilty_node(diff.groups[0])}"]
            if is_telling
            else []
        )
    lines = []
    for groups, most, prefix, more in (
        (model.guilty, MOST_NODES, "", "more"),
        (sentences.offsets(model), MOST_NODES - 1, "offset by ", "more that gained"),
    ):
        lines += [prefix + sentences.guilty_node(group) for group in groups[:most]]
        if rest := groups[most:]:
            added = text.duration(sum(group.added_us for group in rest) / 1000, sign=True)
            is_one_phase = len({group.phase for group in rest}) == 1  # or their times do not add up
            lines.append(
                f"and {len(rest):,} {more}" + (f", {added} in all" if is_one_phase else "")
            )
    return lines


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


def _floors(model: ModelResult) -> list[str]:
    """The run's gates name the other floors."""
    result = model.metrics.get(model.main or "")
    if not (result and model.main in CALL_TIMES and figures.mark(result) == "~"):
        return []
    return [f"{model.main} changed by less than 2 us a call, as two releases' Python bindings can"]


def _own_thresholds(comparison: Comparison, model: ModelResult) -> list[str]:
    own = [
        figures.limits(name, result.threshold)
        for name, result in model.metrics.items()
        if name in (*model.gates, model.main)
        and result.threshold != comparison.rule.threshold(name)
    ]
    return [f"its own thresholds: {', '.join(own)}"] if own else []


def _figures(model: ModelResult, said: list[Fact]) -> str:
    """Load and memory as amounts, and the outputs, where no other fact has them."""
    starts = {re.split("[ :]", fact.words)[0] for fact in said}
    parts = [
        f"{name} {figures.before_and_after(name, model.metrics[name])}"
        for name in ABSOLUTE
        if name in model.metrics and name not in starts
    ]
    if model.metrics and "outputs" not in starts:
        parts.append(f"outputs {output_lines.verdict(model)}")
    return ", ".join(parts)
