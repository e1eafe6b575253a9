"""Tables and paragraphs that fit the terminal's width, with no name or figure cut in two."""

import re
import shutil
import textwrap
from collections.abc import Container, Sequence
from dataclasses import dataclass

from colorama import Fore, Style

from compare.errors import Exit
from compare.report.wording import text

# The usual width is for a pipe or a file.
USUAL_WIDTH = 100
MIN_WIDTH = 40
MIN_NAME_WIDTH = 16
MAX_NAME_LENGTH = 240
INDENT, GAP = "    ", "  "
COLOURS = {
    "regressed": Fore.RED,
    "failed": Fore.RED,
    "improved": Fore.GREEN,
    "fixed": Fore.GREEN,
    "inconclusive": Fore.YELLOW,
}
# Spaces inside a figure or a range, where a line must not break.
_WITHIN_A_FIGURE = re.compile(
    r"(?<=\d) (?=(?:[mu]?s|MiB)\b)|(?<=[\d%sB]) (?=\.\. |-> )|(?<= \.\.) |(?<= ->) (?=\d)"
)
_UNBROKEN = "\0"  # a placeholder that printable text cannot contain


@dataclass(frozen=True)
class Cell:
    text: str
    style: str = ""


def width() -> int:
    return max(MIN_WIDTH, shutil.get_terminal_size((USUAL_WIDTH, 24)).columns)


def closing_colour(exit_code: Exit) -> str:
    return {Exit.OK: Fore.GREEN, Exit.REGRESSED: Fore.RED}.get(exit_code, Fore.YELLOW)


def wrapped(words: str, first: str = "", most: int = 12, rest: str | None = None) -> list[str]:
    """Wrap text. The first line begins with `first`, and the others with `rest` or spaces."""
    words = _WITHIN_A_FIGURE.sub(_UNBROKEN, text.printable(words))
    wide = text.width(first + words.replace(_UNBROKEN, " ")) - len(first + words)
    lines = textwrap.wrap(
        words,
        max(width() // 2, width() - max(0, wide)),
        initial_indent=first,
        subsequent_indent=" " * len(first) if rest is None else rest,
        max_lines=most,
        break_on_hyphens=False,
    )
    return [line.replace(_UNBROKEN, " ") for line in lines]


class Screen:
    def __init__(self, colour: bool) -> None:
        self.colour = colour

    def paint(self, words: str, style: str) -> str:
        return f"{style}{words}{Style.RESET_ALL}" if self.colour and style and words else words

    def paragraph(
        self, words: str, first: str = "", style: str = "", rest: str | None = None
    ) -> list[str]:
        return [self.paint(line, style) for line in wrapped(words, first, rest=rest)]

    def table(
        self,
        header: Sequence[str],
        rows: Sequence[Sequence[Cell]],
        left: Container[int],
        spare: Sequence[int] | None = None,
    ) -> list[str]:
        """Return the header, and a string for each row, which has several lines if it is too wide.

        A long name then goes above its figures. The `spare` columns move below the row, in order,
        until the rest fit. By default, every column but the first and the last is spare.
        """
        cells = [[Cell(label, Style.BRIGHT) for label in header], *rows]
        cells = [[Cell(text.printable(c.text), c.style) for c in row] for row in cells]
        widths = [max(text.width(cell.text) for cell in col) for col in zip(*cells, strict=True)]
        # The last column's reasons, in parentheses, do not count towards its width.
        widths[-1] = max(text.width(row[-1].text.partition(" (")[0]) for row in cells)
        kept = list(range(1, len(header)))
        moving = list(range(len(header) - 2, 0, -1) if spare is None else spare)

        def room() -> int:
            return width() - sum(len(GAP) + widths[column] for column in kept)

        while moving and room() < min(widths[0], MIN_NAME_WIDTH):
            kept.remove(moving.pop(0))
        names = (text.width(row[0].text) for row in cells)
        widths[0] = max((each for each in names if each <= room()), default=0)
        moved = [column for column in range(1, len(header)) if column not in kept]
        return [
            "\n".join(
                self._line(row, [0, *kept], widths, left)
                + (_below(header, row, moved) if number else [])
            )
            for number, row in enumerate(cells)
        ]

    def _line(
        self, row: Sequence[Cell], columns: list[int], widths: list[int], left: Container[int]
    ) -> list[str]:
        above = []
        if text.width(row[0].text) > widths[0]:
            above = self.paragraph(text.shortened(row[0].text, MAX_NAME_LENGTH), style=row[0].style)
            row = [Cell(""), *row[1:]]
        parts, below = [], []
        before = sum(widths[column] + len(GAP) for column in columns[:-1])
        if before + text.width(row[-1].text) > width() and " (" in row[-1].text:
            below = self.paragraph(row[-1].text, INDENT, row[-1].style)
            row = [*row[:-1], Cell(row[-1].text.partition(" (")[0], row[-1].style)]
        for column in columns:
            gap = " " * (widths[column] - text.width(row[column].text))
            painted = self.paint(row[column].text, row[column].style)
            parts.append(painted + gap if column in left else gap + painted)
        return [*above, GAP.join(parts).rstrip(), *below]


def _below(header: Sequence[str], row: Sequence[Cell], columns: list[int]) -> list[str]:
    cells = ((header[column].strip(), row[column].text.strip()) for column in columns)
    return wrapped(
        ", ".join(f"{label} {words}" for label, words in cells if words.strip("-")), INDENT
    )
