"""One table of several targets: for the terminal, a pull request, a page, and programs."""

import json
import statistics
from collections.abc import Iterator
from typing import NamedTuple

from colorama import Style

from compare.errors import Exit
from compare.records.metrics import METRICS
from compare.records.overview import Column, Overview, OverviewRow
from compare.records.results import MetricResult, ModelResult
from compare.report.formats import json_report, markdown
from compare.report.formats.screen import COLOURS, INDENT, Cell, Screen, closing_colour, wrapped
from compare.report.formats.templating import fill
from compare.report.wording import closing, figures, sentences, text
from compare.report.wording.views import view_of

FORMAT = 1
MAX_NAME_LENGTH = 120
MAX_KEY_LENGTH = 12
MAX_LINE_LENGTH = 500
# Of a GitHub comment's 65,536.
HEAD_BYTES = 20_000
TABLE_BYTES = 40_000


class Entry(NamedTuple):
    """What a cell of the table says."""

    words: str
    verdict: str = ""
    detail: str = ""


def render_all(overview: Overview) -> Iterator[tuple[str, str]]:
    yield "overview.json", to_json(overview)
    yield "overview.md", render_markdown(overview)
    yield "overview.html", _html(overview)


def render_terminal(overview: Overview, folder: str, colour: bool) -> str:
    screen, header = Screen(colour), list(map(_short, _header(overview)))
    rows = [[Cell(e.words, COLOURS.get(e.verdict, "")) for e in r] for r in _body(overview)]
    closings = [
        line
        for column, label in zip(overview.columns, header[2:], strict=True)
        for line in screen.paragraph(
            f"{label}: {_closing(column)}", style=closing_colour(column.exit_code), rest=INDENT
        )
    ]
    sections = [
        [line for role, words in _builds(overview) for line in wrapped(words, f"{role:<8}")],
        screen.table(header, rows, range(len(header)), spare=range(len(header) - 1, 1, -1)),
        screen.paragraph(_legend(overview), style=Style.DIM),
        [*closings, f"The overview, and a full report a target, are in {text.printable(folder)}"],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections) + "\n"


def render_markdown(overview: Overview) -> str:
    def escaped(words: str) -> str:
        return text.markdown(text.shortened(text.one_line(words), MAX_LINE_LENGTH))

    facts = [f"{column.name}: {_closing(column)}" for column in overview.columns]
    facts += [f"{role}: {words}" for role, words in _builds(overview)]
    header = [escaped(_short(label)) for label in _header(overview)]
    rows = [[escaped(_short(each.words)) for each in row] for row in _body(overview)]
    lines = text.markdown_table(header, rows, range(1, len(header))).split("\n")
    kept = markdown.within(TABLE_BYTES, lines)
    parts = [
        f"## {_headline(overview)}",
        "\n".join(markdown.within(HEAD_BYTES, (f"- {escaped(fact)}" for fact in facts))),
        "\n".join(kept),
        f"{len(lines) - len(kept):,} more are in overview.html." if kept != lines else "",
        escaped(_legend(overview)),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _html(overview: Overview) -> str:
    return fill(
        "overview.html",
        headline=_headline(overview),
        columns=[(column, _closing(column)) for column in overview.columns],
        builds=_builds(overview),
        header=_header(overview),
        rows=_body(overview),
        legend=_legend(overview),
    )


def to_json(overview: Overview) -> str:
    targets = [
        {
            "name": column.name,
            "folder": column.folder,
            "exit_code": int(column.exit_code),
            "geomean": json_report.geomean_fields(column.comparison) if column.comparison else {},
        }
        for column in overview.columns
    ]
    models = [
        {
            "id": row.id,
            "name": row.name,
            "verdicts": [each and each.verdict for each in row.results],
            "best": None if row.best is None else overview.columns[row.best].name,
        }
        for row in overview.rows
    ]
    whole = {"format": FORMAT, "exit_code": int(overview.exit_code)}
    return json.dumps(whole | {"targets": targets, "models": models}, indent=1) + "\n"


def _headline(overview: Overview) -> str:
    worst = [each for each in overview.comparisons if each.exit_code == overview.exit_code]
    return closing.headline(worst[0]) if worst else closing.HEADLINES[Exit.NOT_MEASURED]


def _builds(overview: Overview) -> list[tuple[str, str]]:
    first = overview.comparisons[0]
    ref = f"{first.run.builds['ref'].config.name}: {sentences.build_line(first, 'ref')}"
    targets = [
        ("target", f"{column.name}: {sentences.build_line(column.comparison, 'target')}")
        for column in overview.columns
        if column.comparison
    ]
    return [("ref", ref), *targets]


def _closing(column: Column) -> str:
    return closing.summary(column.comparison) if column.comparison else "Not attempted."


def _legend(overview: Overview) -> str:
    return view_of(overview.comparisons[0]).overview_legend()


def _header(overview: Overview) -> list[str]:
    """Return the header, without a long key that every target's name begins with."""
    names = [column.name for column in overview.columns]
    key = names[0].partition("=")[0] + "="
    if len(key) > MAX_KEY_LENGTH and all(name.startswith(key) for name in names):
        names = [name.removeprefix(key) for name in names]
    return ["model", "ref", *names]


def _body(overview: Overview) -> list[list[Entry]]:
    rows = [[Entry(row.name), _ref(row), *_results(row)] for row in overview.rows]
    view = view_of(overview.comparisons[0])
    means = [view.geomean(c.comparison) if c.comparison else None for c in overview.columns]
    if len(rows) < 2 or not any(means):
        return rows
    return [*rows, [Entry("geomean"), Entry(""), *map(_change, means)]]


def _results(row: OverviewRow) -> Iterator[Entry]:
    for at, entry in enumerate(map(_result, row.results)):
        yield entry._replace(words=f"{entry.words} best") if at == row.best else entry


def _ref(row: OverviewRow) -> Entry:
    """Show the median of the ref's readings, since the ref ran once beside each target."""
    measured = [each for each in row.results if each and each.main]
    if not (measured and (main := measured[0].main)):
        return Entry("")
    value = statistics.median(each.metrics[main].ref for each in measured if main in each.metrics)
    return Entry(text.amount(value, METRICS[main].unit))


def _result(model: ModelResult | None) -> Entry:
    """Show the main metric's change, and any other gate that the verdict rests on."""
    if model is None:
        return Entry("-")
    if model.error or not model.main:
        return Entry(model.verdict, model.verdict, sentences.outcome(model, ""))
    detail = sentences.outcome(model, model.main)
    if model.because == ["outputs"]:
        return Entry(f"outputs {model.outputs.verdict}", model.verdict, detail)
    words = [_change(model.metrics[model.main]).words]
    if model.main not in model.because:
        words += [n + figures.mark(model.metrics[n]) for n in model.because if n in model.metrics]
    if "outputs" in model.because:
        words.append(f"outputs {model.outputs.verdict}")
    if model.accepted:
        words.append("accepted")
    return Entry(" ".join(words), model.verdict, detail)


def _change(result: MetricResult | None) -> Entry:
    if result is None:
        return Entry("-")
    return Entry(
        figures.change(result) + figures.mark(result), result.verdict, figures.interval(result)
    )


def _short(words: str) -> str:
    return text.shortened(text.printable(words), MAX_NAME_LENGTH)
