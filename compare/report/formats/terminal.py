"""The report on stdout. Words and marks carry the verdicts; colour only repeats them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from colorama import Fore, Style

from compare.records.metrics import METRICS
from compare.records.results import Comparison, ModelResult
from compare.report.formats.screen import COLOURS, INDENT, Cell, Screen, closing_colour, wrapped
from compare.report.wording import figures, operators, text
from compare.report.wording.description import Change, Description, Row, describe

LONG_SUITE = 20  # models; past this, only those that need attention have a row
MODELS_WITH_FACTS = 20  # past this many models, only each model's cause is listed
LABEL_WIDTH = 8


def render(comparison: Comparison, folder: str, colour: bool, verbose: bool = False) -> str:
    screen, said = Screen(colour), describe(comparison, folder)
    said = said if verbose else _in_brief(said)
    summary = screen.paragraph(said.closing, style=closing_colour(comparison.exit_code))
    sections = [
        _labelled(said.setting, screen),
        _models(said, screen),
        _operators(said, screen),
        _labelled(said.findings, screen),
        [*summary, f"The full report is in {text.printable(folder)}"],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def _in_brief(said: Description) -> Description:
    """Keep the answer, its cause and the next step."""
    kept = [at for at, name in enumerate(said.columns) if not (at and _only_mirrors(said, name))]

    def brief(row: Row) -> Row:
        facts = [fact for fact in row.facts if not fact.is_routine]
        return replace(row, changes=[row.changes[at] for at in kept], facts=facts)

    return replace(
        said,
        setting=[each for each in said.setting if each[1] not in said.routine],
        findings=[each for each in said.findings if each[1] not in said.routine],
        columns=[said.columns[at] for at in kept],
        rows=list(map(brief, said.rows)),
        geomean=said.geomean and brief(said.geomean),
    )


def _only_mirrors(said: Description, name: str) -> bool:
    """Whether a column is throughput, and has no mark that the typical call's time lacks."""
    if name != "throughput" or not METRICS[said.columns[0]].is_typical_call:
        return False
    pairs = (
        (row.changes[0].result, row.changes[said.columns.index(name)].result) for row in said.rows
    )
    return all(
        main and figures.mark(rate) in ("", figures.mark(main)) for main, rate in pairs if rate
    )


def _labelled(facts: Sequence[tuple[str, str]], screen: Screen) -> list[str]:
    styles = {"error": Fore.RED, "calls": Style.DIM}
    return [
        line
        for label, words in facts
        for line in screen.paragraph(words, f"{label:<{LABEL_WIDTH}}", styles.get(label, ""))
    ]


def _models(said: Description, screen: Screen) -> list[str]:
    rows, quiet = said.shown, list[Row]()
    if not rows:
        return []
    if len(rows) > LONG_SUITE:
        rows, quiet = (
            [r for r in rows if r.needs_attention],
            [r for r in rows if not r.needs_attention],
        )
    outputs = _outputs(said, rows, screen)
    header, *table = outputs or _changes(said, rows, screen)
    lines = [header]
    for rank, (line, row) in enumerate(zip(table, rows, strict=False)):
        lines += [line, *_facts(row, screen, is_brief=rank >= MODELS_WITH_FACTS)]
    if quiet:
        counts = Counter(row.kind for row in quiet).most_common()
        verdicts = ", ".join(f"{count:,} {verdict}" for verdict, count in counts)
        lines += wrapped(f"{len(quiet):,} need no attention, and are in report.html: {verdicts}")
    lines += table[len(rows) :]
    return lines if outputs else lines + screen.paragraph(said.legend, style=Style.DIM)


def _changes(said: Description, rows: list[Row], screen: Screen) -> list[str]:
    main, *others = said.columns
    header = ["model", "ref", "target", f"{main} ", "95% interval"]
    header += [*(f"{METRICS[name].label or name} " for name in others), "verdict"]
    cells = []
    for row in [*rows, *filter(None, [said.geomean])]:
        (change, *rest), times, interval = map(_change, row.changes), [Cell("")] * 2, ""
        if result := row.changes[0].result:
            amounts = (
                text.amount(v, METRICS[main].unit, result.ref) for v in (result.ref, result.target)
            )
            times, interval = list(map(Cell, amounts)), figures.interval(result)
        name = Cell(row.name, "" if row.model else Style.BRIGHT)
        cells.append([name, *times, change, Cell(interval), *rest, _verdict(row)])
    last = len(header) - 1
    return screen.table(header, cells, left=(0, last), spare=[*range(last - 1, 4, -1), 4, 2, 1])


def _outputs(said: Description, rows: list[Row], screen: Screen) -> list[str]:
    models = [row.model for row in rows if row.model]
    if not (table := said.view.outputs_table(models)):
        return []
    cells = [
        [*map(Cell, words[:-1]), Cell(words[-1], _colour(model))]
        for model, words in zip(models, table[1:], strict=True)
    ]
    return screen.table(table[0], cells, left=(0, len(table[0]) - 1))


def _operators(said: Description, screen: Screen) -> list[str]:
    if not (rows := operators.rows(said.comparison)):
        return []
    cells = [[*map(Cell, row.cells[:-1]), Cell(row.cells[-1], _colour(row.worst))] for row in rows]
    header, *table = screen.table(
        operators.HEADER, cells, left=(0, 2, len(operators.HEADER) - 1), spare=(3, 1, 2)
    )
    lines = [header]
    for line, row in zip(table, rows, strict=True):
        lines += [line, *(each for fact in row.facts for each in wrapped(fact, INDENT, most=2))]
    step = next(each.step for each in said.rows if each.model is rows[0].worst)
    return [*lines, str(step)] if step else lines


def _colour(model: ModelResult) -> str:
    return Fore.YELLOW if model.accepted else COLOURS.get(model.verdict, "")


def _verdict(row: Row) -> Cell:
    return Cell(row.verdict, _colour(row.model) if row.model else COLOURS.get(row.kind, ""))


def _change(change: Change) -> Cell:
    """Format a change, padded so that its digits line up with or without a mark."""
    mark = figures.mark(change.result) if change.result else ""
    style = COLOURS.get(change.result.verdict, Style.DIM) if change.result and mark else ""
    return Cell(change.words if mark else f"{change.words} ", style)


def _facts(row: Row, screen: Screen, is_brief: bool) -> list[str]:
    lines = []
    for kind, words, _ in row.facts:
        if kind == "cause" or not is_brief:
            style = Style.DIM if kind in ("figures", "note") else ""
            lines += screen.paragraph(text.one_line(words), INDENT, style, rest=INDENT + "  ")
    if row.step and not is_brief:  # a command is never wrapped, so that it can be copied
        lines += [INDENT + str(row.step)] if row.step.command else wrapped(str(row.step), INDENT)
    return lines
