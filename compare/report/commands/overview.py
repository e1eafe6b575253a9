"""One table of several targets: for the terminal, a pull request, a page, and programs."""

import itertools
import json
import statistics
from collections.abc import Iterator
from typing import Any, NamedTuple

from colorama import Style

from compare.analysis.ranking import speed_of
from compare.records.metrics import METRICS
from compare.records.overview import Column, Overview, OverviewRow
from compare.records.results import Comparison, MetricResult, ModelResult
from compare.report.formats import json_report, markdown
from compare.report.formats.screen import (
    COLOURS,
    GAP,
    INDENT,
    MIN_NAME_WIDTH,
    Cell,
    Screen,
    closing_colour,
    width,
    wrapped,
)
from compare.report.formats.templating import fill
from compare.report.wording import advice, closing, figures, sentences, text
from compare.report.wording.views import view_of

FORMAT = 1
MAX_NAME_LENGTH = 120
MAX_KEY_LENGTH = 12
MAX_LINE_LENGTH = 500
MAX_CODE_LINES = 16
# Of a GitHub comment's 65,536.
HEAD_BYTES = 20_000
TABLE_BYTES = 40_000


class Entry(NamedTuple):
    """What a cell of the table says."""

    words: str
    verdict: str = ""
    detail: str = ""  # the page shows it below the words


def render_all(overview: Overview) -> Iterator[tuple[str, str]]:
    yield "overview.json", to_json(overview)
    yield "overview.md", render_markdown(overview)
    yield "overview.html", _html(overview)


def render_terminal(overview: Overview, folder: str, colour: bool) -> str:
    screen, header = Screen(colour), list(map(_short, _header(overview)))
    closings = [
        line
        for column, label in zip(overview.columns, header[2:], strict=True)
        if column.stage != "trial" and (column.exit_code or not overview.advice)
        for line in screen.paragraph(
            f"{label}: {_closing(column)}", style=closing_colour(column.exit_code), rest=INDENT
        )
    ]
    said = advice.recommendation(overview)
    sections = [
        [line for role, words in _builds(overview) for line in wrapped(words, f"{role:<8}")],
        _table(screen, header, _body(overview)),
        screen.paragraph(_legend(overview), style=Style.DIM),
        closings,
        screen.paragraph(said.words, style=Style.BRIGHT) if said else [],
        *(
            [f"{title}:", *(f"{INDENT}{text.printable(line)}".rstrip() for line in lines)]
            for title, lines in _snippets(said)
        ),
        [f"The overview, and a full report a target, are in {text.printable(folder)}"],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def _table(screen: Screen, header: list[str], body: list[list[Entry]]) -> list[str]:
    """Give each target a column, or a row if the columns would not fit."""
    table = [list(map(Entry, header)), *body]
    widths = [max(text.width(each.words) for each in column) for column in zip(*table, strict=True)]
    if min(widths[0], MIN_NAME_WIDTH) + sum(len(GAP) + each for each in widths[1:]) > width():
        table = [list(column) for column in zip(*table, strict=True)]
        table[0][0] = Entry("target")
    labels = [_short(each.words) for each in table[0]]
    rows = [[Cell(each.words, COLOURS.get(each.verdict, "")) for each in row] for row in table[1:]]
    return screen.table(labels, rows, range(len(labels)), spare=range(len(labels) - 2, 0, -1))


def _snippets(said: advice.Recommendation | None) -> list[tuple[str, tuple[str, ...]]]:
    parts = [("As a config", said.config), ("As code", said.code)] if said else []
    return [(title, lines) for title, lines in parts if lines]


def render_markdown(overview: Overview) -> str:
    def escaped(words: str) -> str:
        return text.markdown(text.shortened(text.one_line(words), MAX_LINE_LENGTH))

    facts = [f"{column.name}: {_closing(column)}" for column in _named(overview)]
    facts += [f"{role}: {words}" for role, words in _builds(overview)]
    header = [escaped(_short(label)) for label in _header(overview)]
    rows = [[escaped(_short(each.words)) for each in row] for row in _body(overview)]
    lines = text.markdown_table(header, rows, range(1, len(header))).split("\n")
    kept = markdown.within(TABLE_BYTES, lines)
    said = advice.recommendation(overview)
    parts = [
        f"## {_headline(overview)}",
        escaped(said.words) if said else "",
        *(
            f"{title}:\n\n"
            + "\n".join(f"{INDENT}{_short(line)}" for line in lines[:MAX_CODE_LINES])
            for title, lines in _snippets(said)
        ),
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
        advice=(said := advice.recommendation(overview)),
        snippets=_snippets(said),
        builds=_builds(overview),
        header=_header(overview),
        links=[column.comparison and column.folder for column in overview.columns],
        rows=list(itertools.zip_longest((row.id for row in overview.rows), _body(overview))),
        legend=_legend(overview),
    )


def to_json(overview: Overview) -> str:
    targets = [
        {
            "name": column.name,
            "folder": column.folder,
            "exit_code": int(column.exit_code),
            "is_trial": column.stage == "trial",
            "geomean": json_report.geomean_fields(means or {}),
        }
        for column, means in itertools.zip_longest(overview.columns, overview.geomeans)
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
    whole = {
        "format": FORMAT,
        "exit_code": int(overview.exit_code),
        "best": None if overview.best is None else overview.columns[overview.best].name,
        "recommendation": _recommendation_fields(overview),
    }
    return json.dumps(whole | {"targets": targets, "models": models}, indent=1) + "\n"


def _recommendation_fields(overview: Overview) -> dict[str, Any] | None:
    said = advice.recommendation(overview)
    if not (overview.advice and said):
        return None
    winner = overview.advice.winner
    gain = speed_of(winner) if winner else None
    return {
        "summary": said.words,
        "target": winner and winner.name,
        "folder": winner and winner.folder,
        "metric": overview.comparisons[0].main,
        **{key: json_report.number(getattr(gain, key, None)) for key in ("ratio", "low", "high")},
        "config": "\n".join(said.config),
        "code": "\n".join(said.code),
    }


def _named(overview: Overview) -> list[Column]:
    return [column for column in overview.columns if column.stage != "trial"]


def _headline(overview: Overview) -> str:
    named = (each.comparison for each in _named(overview) if each.exit_code == overview.exit_code)
    worst = next(filter(None, named), None)
    return closing.headline(worst) if worst else closing.HEADLINES.get(overview.exit_code, "Sweep")


def _builds(overview: Overview) -> list[tuple[str, str]]:
    first = overview.comparisons[0]
    ref = f"{first.run.builds['ref'].config.name}: {sentences.build_line(first, 'ref')}"
    targets = [
        ("target", f"{column.name}: {sentences.build_line(column.comparison, 'target')}")
        for column in overview.columns
        if column.comparison and not (overview.advice and _is_the_refs_version(column.comparison))
    ]
    return [("ref", ref), *targets]


def _is_the_refs_version(comparison: Comparison) -> bool:
    return len({(each.version, each.fingerprint) for each in comparison.run.builds.values()}) == 1


def _closing(column: Column) -> str:
    if column.stage == "trial":
        return "A brief trial, which only ranks it."
    return closing.summary(column.comparison) if column.comparison else "Not attempted."


def _legend(overview: Overview) -> str:
    legend = view_of(overview.comparisons[0]).overview_legend()
    has_trials = len(_named(overview)) < len(overview.columns)
    return legend + " A trial is brief, and proves nothing." * has_trials


def _header(overview: Overview) -> list[str]:
    """Return the header, without a long key that every target's name begins with."""
    names = [column.name for column in overview.columns]
    key = names[0].partition("=")[0] + "="
    if len(key) > MAX_KEY_LENGTH and all(name.startswith(key) for name in names):
        names = [name.removeprefix(key) for name in names]
    return ["model", "ref", *names]


def _body(overview: Overview) -> list[list[Entry]]:
    rows = [[Entry(row.name), _ref(row), *_results(row)] for row in overview.rows]
    first = overview.comparisons[0]
    means = [each.get(first.main) for each in overview.geomeans]
    if len(rows) < 2 or not any(means) or first.rule.purpose != "performance":
        return rows
    count = max(each.count for each in means if each)
    cells = [_geomean(overview, at, mean) for at, mean in enumerate(means)]
    return [*rows, [Entry("geomean" + f" of {count:,}" * (count < len(rows))), Entry(""), *cells]]


def _geomean(overview: Overview, at: int, mean: MetricResult | None) -> Entry:
    """Show a target's geomean, and anything that a good one must not hide."""
    entry, models = _change(mean), [m for row in overview.rows if (m := row.results[at])]
    failed = sum(model.verdict in ("failed", "removed") for model in models)
    differing = sum(model.outputs.verdict == "differ" for model in models)
    faults = [f"{failed:,} failed"] * bool(failed) + [f"{differing:,} differ"] * bool(differing)
    if faults:
        return Entry(f"{entry.words}, {', '.join(faults)}", "failed", entry.detail)
    if overview.columns[at].stage == "trial":
        entry = Entry(figures.change(mean))
    is_marked = at == overview.best and entry.verdict != "regressed"
    return entry._replace(words=entry.words + " best" * is_marked)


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
        return Entry(model.verdict, model.verdict, _failure(model))
    detail = _change(model.metrics[model.main]).detail
    if model.because == ["outputs"]:
        return Entry(f"outputs {model.outputs.verdict}", model.verdict)
    missed = [f"{b.metric} past its limit" for b in model.bounds if b.is_past(b.target)]
    if model.rule and model.rule.stage == "trial" and model.outputs.verdict != "differ":
        return Entry(", ".join([f"{figures.change(model.metrics[model.main])} trial", *missed]))
    words = [_change(model.metrics[model.main]).words]
    if model.main not in model.because:
        words += [n + figures.mark(model.metrics[n]) for n in model.because if n in model.metrics]
    if "outputs" in model.because:
        words.append(f"outputs {model.outputs.verdict}")
    if model.accepted:
        words.append("accepted")
    return Entry(", ".join([" ".join(words), *missed]), model.verdict, detail)


def _failure(model: ModelResult) -> str:
    return _short(sentences.failure(model)) if model.error else ""


def _change(result: MetricResult | None) -> Entry:
    if result is None:
        return Entry("-")
    interval = figures.interval(result) if result.low else ""
    return Entry(figures.change(result) + figures.mark(result), result.verdict, interval)


def _short(words: str) -> str:
    return text.shortened(text.printable(words), MAX_NAME_LENGTH)
