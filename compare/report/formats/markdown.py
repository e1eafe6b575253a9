"""report.md, for a pull request: the verdict first, details folded, and never too long to post."""

from collections.abc import Iterable, Sequence

from compare.records.metrics import METRICS
from compare.records.results import Comparison
from compare.report.wording import figures, operators, text
from compare.report.wording.description import Change, Description, Row, describe
from compare.report.wording.text import markdown

# A GitHub comment holds 65,536 characters. These byte limits for each part add up to less.
HEAD = 10_000
ATTENTION = 13_000
OPERATORS = 7_000
DETAILS = 16_000
REST = 9_000
REST_DETAILS = 6_000
MAX_NAME_LENGTH = 200
MAX_SENTENCE_LENGTH = 500
MAX_CLOSING_LENGTH = 1500
MAX_FACTS = 20


def render(comparison: Comparison) -> str:
    said = describe(comparison)
    attention = [row for row in said.shown if row.needs_attention]
    rest = [row for row in said.shown if not row.needs_attention]
    facts = within(HEAD // 2, (f"- {_sentence(fact)}" for fact in said.run_facts))
    parts = [
        f"## {said.headline}",
        *within(HEAD // 2, [_sentence(said.closing, MAX_CLOSING_LENGTH)]),
        "\n".join(facts),
        _table(said, attention, ATTENTION),
        _operators(said),
        markdown(said.legend) if said.shown else "",
        _folded("Why", _details(attention, DETAILS)),
        _folded(
            text.counted(len(rest), "other model" if attention else "model"),
            "\n\n".join(filter(None, [_table(said, rest, REST), _details(rest, REST_DETAILS)])),
        ),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _sentence(words: str, longest: int = MAX_SENTENCE_LENGTH) -> str:
    return markdown(text.shortened(text.one_line(words), longest))


def _name(name: str) -> str:
    return markdown(text.shortened(name, MAX_NAME_LENGTH))


def _table(said: Description, rows: Sequence[Row], budget: int) -> str:
    if not rows:
        return ""
    main, *others = said.columns
    header = ["model", "ref", "target", main, "95% interval", *others, "verdict"]
    cells = [_row(row, main) for row in rows[: budget // 40]]
    if table := said.view.outputs_table([row.model for row in rows[: budget // 20] if row.model]):
        header, cells = table[0], [[_name(name), *rest] for name, *rest in table[1:]]
    lines = text.markdown_table(header, cells, range(1, len(header) - 1)).split("\n")
    kept = within(budget, lines)
    return "\n".join(kept) + _remainder(len(rows) + 2 - len(kept))


def _operators(said: Description) -> str:
    if not (rows := operators.rows(said.comparison)):
        return ""
    cells = [[*map(_name, row.cells), _sentence("; ".join(row.facts))] for row in rows]
    lines = text.markdown_table([*operators.HEADER, "why"], cells, range(3, 5)).split("\n")
    worst = next(row for row in said.rows if row.model is rows[0].worst)
    return "\n\n".join([_with_remainder(lines, OPERATORS, "\n"), *_step(worst)])


def _row(row: Row, main: str) -> list[str]:
    (change, *others), times, interval = map(_change, row.changes), ["", ""], ""
    if result := row.changes[0].result:
        times = [
            text.amount(v, METRICS[main].unit, result.ref) for v in (result.ref, result.target)
        ]
        interval = figures.interval(result)
    verdict = f"**{row.verdict}**" if row.model and row.model.exit_code else row.verdict
    return [_name(row.name), *times, change, interval, *others, verdict]


def _change(change: Change) -> str:
    is_red = change.result and change.result.verdict == "regressed"
    return f"**{markdown(change.words)}**" if is_red else markdown(change.words)


def _details(rows: Sequence[Row], budget: int) -> str:
    return _with_remainder([_section(row) for row in rows if row.facts], budget, "\n\n")


def _section(row: Row) -> str:
    lines = [*(_sentence(fact.words) for fact in row.facts[:MAX_FACTS]), *_step(row)]
    return f"#### {_name(row.name)}\n\n" + "\n".join(f"- {line}" for line in lines)


def _step(row: Row) -> list[str]:
    """Format the next step. Its command holds only a plain name or an id, so it is safe as code."""
    if row.step is None:
        return []
    return [markdown(row.step.words) + (f" `{row.step.command}`" if row.step.command else "")]


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>" if body else ""


def within(budget: int, pieces: Iterable[str]) -> list[str]:
    """Return the first pieces, as many as fit in `budget` bytes."""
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
