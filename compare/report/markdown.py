"""report.md, for a pull request: the verdict first, details folded, and never too long to post."""

from collections.abc import Iterable, Sequence

from compare.records.jobs import ROLES
from compare.records.metrics import METRICS
from compare.records.results import Comparison, MetricResult, ModelResult
from compare.report import answers, figures, operators, sentences, text
from compare.report.text import markdown

# A GitHub comment holds 65,536 characters. These are bytes for each part, and add up to less.
HEAD, ATTENTION, OPERATORS, DETAILS, REST = 10_000, 15_000, 7_000, 18_000, 12_000
LONGEST_NAME, LONGEST_SENTENCE = 80, 500
TOP_NODES = 5
NEEDS_ATTENTION = ("regressed", "failed", "inconclusive")


def render(comparison: Comparison) -> str:
    attention = [model for model in comparison.shown if model.verdict in NEEDS_ATTENTION]
    rest = [model for model in comparison.shown if model.verdict not in NEEDS_ATTENTION]
    details = [section for model in comparison.shown if (section := _details(comparison, model))]
    parts = [
        f"## {sentences.headline(comparison)}",
        *within(HEAD, _head(comparison)),
        _table(comparison, attention, ATTENTION),
        _operators(comparison),
        _folded("Why", _with_remainder(details, DETAILS, "\n\n")),
        _folded(f"{text.counted(len(rest), 'other model')}", _table(comparison, rest, REST)),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _sentence(words: str) -> str:
    return markdown(text.shortened(text.one_line(words), LONGEST_SENTENCE))


def _name(name: str) -> str:
    return markdown(text.shortened(name, LONGEST_NAME))


def _head(comparison: Comparison) -> list[str]:
    facts = []
    for role in ROLES:
        build = comparison.run.builds[role]
        facts.append(f"{role}: {build.config.name} ({sentences.build_line(comparison, role)})")
        if build.error:
            facts.append(f"the {role} does not start: {sentences.cause(build.error)}")
    facts += [f"differ: {words}" for words in [sentences.differences(comparison)] if words]
    if means := sentences.geomeans(comparison):
        facts.append(means)
    facts += [
        *operators.summary(comparison),
        *sentences.shared_causes(comparison),
        *comparison.notes,
    ]
    if calls := sentences.calls(comparison):
        facts.append(calls)
    listed = within(HEAD // 2, (f"- {_sentence(fact)}" for fact in facts))
    return [_sentence(sentences.closing(comparison)), "\n".join(listed)]


def _table(comparison: Comparison, models: Sequence[ModelResult], budget: int) -> str:
    if not models:
        return ""
    main, others = comparison.main, sentences.other_metrics(comparison)
    header = ["model", "ref", "target", main, "95% interval", *others, "verdict"]
    rows = [_row(model, main, others) for model in models[: budget // 40]]
    if comparison.rule.is_about_answers:
        header = answers.HEADER
        rows = [[_name(model.name), *answers.row(model)[1:]] for model in models[: budget // 20]]
    lines = text.markdown_table(header, rows, range(1, len(header) - 1)).split("\n")
    kept = within(budget, lines)
    return "\n".join(kept) + _remainder(len(models) + 2 - len(kept))


def _operators(comparison: Comparison) -> str:
    rows = [
        [*map(_name, row.cells), _sentence("; ".join(row.facts))]
        for row in operators.rows(comparison)
    ]
    lines = text.markdown_table([*operators.HEADER, "why"], rows, range(3, 5)).split("\n")
    return _with_remainder(lines, OPERATORS, "\n") if rows else ""


def _row(model: ModelResult, main: str, others: list[str]) -> list[str]:
    cells = [""] * 4
    if result := model.metrics.get(main):
        cells = [
            *(text.amount(v, METRICS[main].unit, result.ref) for v in (result.ref, result.target)),
            _change(result),
            figures.interval(result),
        ]
    cells += [_change(model.metrics.get(name)) if model.metrics else "" for name in others]
    verdict = sentences.verdict(model, main)
    return [_name(model.name), *cells, f"**{verdict}**" if model.exit_code else verdict]


def _change(result: MetricResult | None) -> str:
    change = figures.change(result)
    return f"**{change}**" if result and result.verdict == "regressed" else change


def _details(comparison: Comparison, model: ModelResult) -> str:
    facts = [sentences.failure(model)] if model.error else []
    facts += sentences.beyond_the_table(comparison, model)
    if model.verdict not in (*NEEDS_ATTENTION, "fixed") and not (facts or model.ungated):
        return ""
    facts += sentences.blamed_nodes(model, TOP_NODES)
    facts += model.notes
    listed = "\n".join(f"- {_sentence(fact)}" for fact in facts[: 3 * TOP_NODES])
    return f"#### {_name(model.name)}\n\n{listed}" if facts else ""


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>" if body else ""


def within(budget: int, pieces: Iterable[str]) -> list[str]:
    """The first pieces, as many as fit in that many bytes."""
    kept = []
    for piece in pieces:
        budget -= len(piece.encode()) + 2
        if budget < 0:
            break
        kept.append(piece)
    return kept


def _with_remainder(pieces: list[str], budget: int, between: str) -> str:
    kept = within(budget, pieces)
    return between.join(kept) + _remainder(len(pieces) - len(kept))


def _remainder(count: int) -> str:
    return f"\n\n{count:,} more are in report.html." if count else ""
