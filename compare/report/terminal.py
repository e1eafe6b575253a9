"""The report on stdout. Words and marks carry the verdicts; colour only repeats them."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from colorama import Fore, Style

from compare.errors import Exit
from compare.records.jobs import ROLES
from compare.records.metrics import METRICS
from compare.records.results import Comparison, MetricResult, ModelResult, NodeGroup
from compare.report import answers, figures, operators, sentences, text

WIDTH = 100
TOP_NODES, TOP_GAINS = 3, 2
MODELS_WITH_NODES = 20  # past this many, the reader wants the shared cause and not each list
INDENT = "    "
COLOURS = {
    "regressed": Fore.RED,
    "failed": Fore.RED,
    "improved": Fore.GREEN,
    "fixed": Fore.GREEN,
    "inconclusive": Fore.YELLOW,
}
SHORT_LABELS = {"throughput": "tput", "first_token": "first", "next_token": "next"}
MARKS = {"!": "regressed", "*": "improved", "?": "undecided, past its threshold"}


@dataclass(frozen=True)
class Cell:
    text: str
    style: str = ""


class Terminal:
    def __init__(self, colour: bool) -> None:
        self.colour = colour

    def paint(self, words: str, style: str) -> str:
        return f"{style}{words}{Style.RESET_ALL}" if self.colour and style and words else words

    def table(self, rows: Sequence[Sequence[Cell]], left: Sequence[int]) -> list[str]:
        widths = [max(text.width(cell.text) for cell in col) for col in zip(*rows, strict=True)]
        lines = []
        for row in rows:
            cells = []
            for column, cell in enumerate(row):
                gap = " " * (widths[column] - text.width(cell.text))
                painted = self.paint(cell.text, cell.style)
                cells.append(painted + gap if column in left else gap + painted)
            lines.append("  ".join(cells).rstrip())
        return lines


def wrapped(words: str, first: str = "", most: int = 6) -> list[str]:
    words = text.printable(words)
    return textwrap.wrap(
        words,
        max(WIDTH // 2, WIDTH - max(0, text.width(first + words) - len(first + words))),
        initial_indent=first,
        subsequent_indent=" " * len(first),
        max_lines=most,
        break_on_hyphens=False,
    )


def render(comparison: Comparison, folder: str, colour: bool) -> str:
    terminal = Terminal(colour)
    sections = [_builds(comparison, terminal)]
    if comparison.shown:
        table = _answers if comparison.rule.is_about_answers else _models
        sections.append(table(comparison, terminal))
    sections += [_operators(comparison, terminal)]
    sections += [[line for words in operators.summary(comparison) for line in wrapped(words)]]
    causes = sentences.shared_causes(comparison)
    sections.append([line for cause in causes for line in wrapped(cause, "cause   ")])
    calls = wrapped(sentences.calls(comparison))
    sections.append([terminal.paint(line, Style.DIM) for line in calls])
    style = closing_colour(comparison.exit_code)
    closing = [terminal.paint(line, style) for line in wrapped(sentences.closing(comparison))]
    sections.append([*closing, f"The full report is in {text.printable(folder)}"])
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def closing_colour(exit_code: Exit) -> str:
    return {Exit.OK: Fore.GREEN, Exit.REGRESSED: Fore.RED}.get(exit_code, Fore.YELLOW)


def _builds(comparison: Comparison, terminal: Terminal) -> list[str]:
    builds, lines = comparison.run.builds, []
    names = {role: text.shortened(text.printable(builds[role].config.name), 30) for role in ROLES}
    for role in ROLES:
        gap = " " * (max(map(text.width, names.values())) - text.width(names[role]))
        lines += wrapped(sentences.build_line(comparison, role), f"{role:<8}{names[role]}{gap}  ")
        if error := builds[role].error:
            reason = wrapped(f"does not start: {sentences.cause(error)}", " " * 8, 12)
            lines += [terminal.paint(line, Fore.RED) for line in reason]
    lines += wrapped(sentences.differences(comparison), "differ  ", 12)
    return lines + [line for note in comparison.notes for line in wrapped(note, "note    ")]


def _models(comparison: Comparison, terminal: Terminal) -> list[str]:
    main = comparison.main
    others = sentences.other_metrics(comparison)
    labels = ["model", "ref", "target", main, "95% interval"]
    labels += [SHORT_LABELS.get(name, name) + " " for name in others]
    rows = [[Cell(label, Style.BRIGHT) for label in [*labels, "verdict"]]]
    for model in comparison.shown:
        verdict = Cell(model.verdict, _colour(model))
        rows.append([Cell(model.name), *_figures(model.metrics, main, others), verdict])
    if mean := comparison.geomean.get(main):
        label = Cell(f"geomean of {mean.count:,}", Style.BRIGHT)
        verdict = Cell(mean.verdict, COLOURS.get(mean.verdict, ""))
        rows.append([label, *_figures(comparison.geomean, main, others), verdict])
    lines = _with_details(comparison, rows, terminal)
    used = {cell.text[-1:] for row in rows[1:] for cell in row[1:-1]}
    legend = "   ".join(f"{mark} {meaning}" for mark, meaning in MARKS.items() if mark in used)
    return [*lines, terminal.paint(legend, Style.DIM)] if legend else lines


def _answers(comparison: Comparison, terminal: Terminal) -> list[str]:
    rows = [[Cell(label, Style.BRIGHT) for label in answers.HEADER]]
    for model in comparison.shown:
        *cells, verdict = answers.row(model)
        rows.append([*map(Cell, cells), Cell(verdict, _colour(model))])
    return _with_details(comparison, rows, terminal)


def _operators(comparison: Comparison, terminal: Terminal) -> list[str]:
    if not (rows := operators.rows(comparison)):
        return []
    cells = [[Cell(label, Style.BRIGHT) for label in operators.HEADER]]
    for (*words, verdict), worst, _ in rows:
        cells.append(
            [*(Cell(text.printable(each)) for each in words), Cell(verdict, _colour(worst))]
        )
    header, *table = terminal.table(cells, left=(0, 2, len(operators.HEADER) - 1))
    lines = [header]
    for line, row in zip(table, rows, strict=True):
        lines += [line, *(each for fact in row.facts for each in wrapped(fact, INDENT, most=2))]
    return lines


def _colour(model: ModelResult) -> str:
    return Fore.YELLOW if model.accepted else COLOURS.get(model.verdict, "")


def _with_details(comparison: Comparison, rows: list[list[Cell]], terminal: Terminal) -> list[str]:
    """Lay out a header, a row for each model with its details below, and any further rows."""
    rest = sum(2 + max(len(row[column].text) for row in rows) for column in range(1, len(rows[0])))
    for row in rows:
        name = text.shortened(text.printable(row[0].text), max(WIDTH - rest, 14))
        row[0] = Cell(name, row[0].style)
    header, *table = terminal.table(rows, left=(0, len(rows[0]) - 1))
    lines = [header]
    for rank, model in enumerate(comparison.shown):
        lines += [table[rank], *_details(comparison, model, terminal, rank < MODELS_WITH_NODES)]
    return lines + table[len(comparison.shown) :]


def _figures(metrics: dict[str, MetricResult], main: str, others: list[str]) -> list[Cell]:
    result, blank = metrics.get(main), Cell("- " if metrics else "")
    changes = [_change(metrics[name]) if name in metrics else blank for name in others]
    if result is None:
        return [*[Cell("")] * 4, *changes]
    unit = METRICS[main].unit
    return [
        Cell(text.amount(result.ref, unit)),
        Cell(text.amount(result.target, unit, like=result.ref)),
        _change(result),
        Cell(figures.interval(result)),
        *changes,
    ]


def mark_of(result: MetricResult) -> str:
    return (
        "?" if result.leans_worse else {"regressed": "!", "improved": "*"}.get(result.verdict, "")
    )


def _change(result: MetricResult) -> Cell:
    mark = mark_of(result)
    return Cell(figures.change(result) + (mark or " "), COLOURS[result.verdict] if mark else "")


def _details(
    comparison: Comparison, model: ModelResult, terminal: Terminal, with_nodes: bool
) -> list[str]:
    lines = []
    if model.error:
        lines += wrapped(sentences.failure(model), INDENT)
    diff = model.nodes if model.is_slower and with_nodes else None
    if model.verdict == "regressed" and diff:
        lines += _guilty_nodes(model.guilty, sentences.offsets(model), terminal)
    elif model.exit_code and diff and diff.groups and not diff.is_too_fine:
        top = sentences.guilty_node(diff.groups[0])
        lines += wrapped(f"most time added, unconfirmed: {top}", INDENT)
    for words in sentences.beyond_the_table(comparison, model):
        lines += wrapped(words, INDENT)
    notes = [line for note in model.notes for line in wrapped(text.one_line(note), INDENT)]
    return lines + [terminal.paint(line, Style.DIM) for line in notes]


def _guilty_nodes(guilty: list[NodeGroup], gains: list[NodeGroup], terminal: Terminal) -> list[str]:
    shown, rows = [*guilty[:TOP_NODES], *gains[:TOP_GAINS]], []
    for group in shown:
        like = max(group.ref_us, group.target_us) / 1000
        ref, target = (text.duration(us / 1000, like) for us in (group.ref_us, group.target_us))
        share = sentences.node_share(group)
        label = text.printable(sentences.node_title(group))
        label = text.shortened(label, 44 if group.phase else 32)
        rows.append(
            [Cell(label), Cell(ref), Cell("->"), Cell(target, COLOURS[group.verdict]), Cell(share)]
        )
    lines = []
    plain = Terminal(colour=False).table(rows, left=(0,))
    for line, bare, group in zip(terminal.table(rows, left=(0,)), plain, shown, strict=True):
        cause = text.printable(sentences.node_cause(group))
        if len(INDENT) + text.width(bare) + 2 + text.width(cause) <= WIDTH:
            lines.append(f"{INDENT}{line}  {cause}")
        else:
            lines += [INDENT + line, *wrapped(cause, INDENT * 2, 2)]
    for rest, how in ((guilty[TOP_NODES:], "more"), (gains[TOP_GAINS:], "more that gained")):
        if len({group.phase for group in rest}) > 1:  # their times do not add up
            lines.append(f"{INDENT}and {len(rest):,} {how}")
        elif rest:
            added = text.duration(sum(group.added_us for group in rest) / 1000, sign=True)
            lines.append(f"{INDENT}and {len(rest):,} {how}, {added} in all")
    return lines
