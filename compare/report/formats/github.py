"""Annotations for GitHub Actions."""

from collections import defaultdict

from compare.errors import Exit
from compare.records.results import Comparison
from compare.report.wording import text
from compare.report.wording.description import describe

MAX_ANNOTATIONS = 10  # annotations per level in one step; GitHub drops the rest
MAX_LENGTH = 600


def annotations(comparison: Comparison, prefix: str = "") -> str:
    """Return the workflow commands for the annotations. `prefix` begins each title."""
    levels, said = defaultdict(list), describe(comparison)
    if comparison.exit_code != Exit.OK:
        levels["error"].append(("compare-perf", [said.closing, *said.run_facts]))
    for row in (each for each in said.rows if each.needs_attention):
        assert row.model
        level = "error" if row.model.exit_code else "notice" if row.model.accepted else "warning"
        levels[level].append((row.name, [f"{row.name}: {said.outcome(row)}", *row.said]))
    return "".join(
        f"::{level} title={_escaped(prefix + title).replace(':', '%3A').replace(',', '%2C')}::"
        + "%0A".join(map(_escaped, lines))
        + "\n"
        for level, found in levels.items()
        for title, lines in found[:MAX_ANNOTATIONS]
    )


def _escaped(words: str) -> str:
    return text.shortened(text.one_line(words), MAX_LENGTH).replace("%", "%25")
