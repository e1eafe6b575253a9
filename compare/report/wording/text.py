"""Numbers as people read them, and users' text made harmless for each format."""

import re
from collections.abc import Sequence

# Controls, line separators, marks that reorder text, and what XML or UTF-8 cannot hold.
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_MARKDOWN = re.compile(r"[\\`*\[\]|~#!$]|(?<![^\W_])_|_(?![^\W_])")
# GitHub turns plain text into mentions and links. An empty comment prevents that invisibly.
_GITHUB_MAGIC = re.compile(r"(?<=@)(?=\w)|(?<=:)(?=//)|(?<=www)(?=\.)|(?<=#)(?=\d)")


def printable(text: str) -> str:
    """Return the text on one line, with control characters escaped."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def one_line(message: str) -> str:
    """Flatten a runtime's message, which often has several lines and its own colours."""
    return printable(" ".join(re.sub(r"\x1b\[[\d;]*m", "", message).split()))


def markdown(text: str) -> str:
    text = printable(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _GITHUB_MAGIC.sub("<!-- -->", _MARKDOWN.sub(r"\\\g<0>", text))


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]], right: range) -> str:
    """Format a table of escaped cells. The columns in `right` are right-aligned."""
    rule = ["--:" if column in right else "---" for column in range(len(header))]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])


def spreadsheet(text: str) -> str:
    """Escape a cell so that a spreadsheet will not run it as a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def width(text: str) -> int:
    if text.isascii():
        return len(text)
    from wcwidth import wcswidth  # its tables are slow to import

    return max(wcswidth(text), 0)


def shortened(text: str, limit: int) -> str:
    """Shorten text in the middle, since names differ at both ends."""
    keep = limit - 2
    short = text
    while width(short) > limit:
        short = f"{text[: keep // 3]}..{text[len(text) - (keep - keep // 3) :]}"
        keep -= 1
    return short


def names(values: Sequence[str], most: int = 3) -> str:
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(values[:most]) + more


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def change(ratio: float | None) -> str:
    if ratio is None:
        return "-"
    if ratio >= 10:
        return f"x{ratio:,.0f}"
    return f"{ratio - 1:+.0%}" if ratio >= 1.9995 else f"{ratio - 1:+.1%}".replace("-0.0", "+0.0")


def interval(low: float | None, high: float | None) -> str:
    return "-" if low is None or high is None else f"{change(low)} .. {change(high)}"


def signed(value: float) -> str:
    return f"+{figure(value)}" if value >= 0 else figure(value)


def figure(value: float) -> str:
    """Format a number with three significant digits and no exponent."""
    size = abs(value)
    return f"{value:,.{0 if size >= 99.95 or not size else 1 if size >= 9.995 else 2}f}"


def duration(ms: float, like: float | None = None, sign: bool = False) -> str:
    """Format a time in the unit that suits `like`, so that compared figures share a unit."""
    size = abs(ms if like is None else like)
    scale, unit = (1e-3, "s") if size >= 1000 else (1, "ms") if size >= 1 else (1e3, "us")
    return f"{signed(ms * scale) if sign else figure(ms * scale)} {unit}"


def amount(value: float, unit: str, like: float | None = None) -> str:
    if unit == "ms":
        return duration(value, like)
    return figure(value) + (unit.removeprefix("1") if unit.startswith("1/") else f" {unit}")


def share(value: float) -> str:
    """Write a share as a percentage. One changed class among thousands does not read as 100%."""
    return "100%" if value == 1 else f"{min(value, 0.999):.1%}"
