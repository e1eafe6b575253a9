"""Annotations for GitHub Actions."""

from collections import defaultdict

from compare.errors import Exit
from compare.records.results import Comparison
from compare.report import sentences, text

MOST = 10  # of a level in one step; GitHub drops the rest
LONGEST = 600


def annotations(comparison: Comparison, prefix: str = "") -> str:
    """`prefix` begins each title."""
    levels = defaultdict(list)
    if comparison.exit_code != Exit.OK:
        errors = [sentences.cause(b.error) for b in comparison.run.builds.values() if b.error]
        levels["error"].append(("compare-perf", [sentences.closing(comparison), *errors]))
    for model in comparison.models:
        guilty = sentences.blamed_nodes(model, 3)
        level = "error" if model.exit_code else "notice" if model.accepted else "warning"
        if model.exit_code or model.accepted or model.verdict == "inconclusive":
            levels[level].append(
                (
                    model.name,
                    [f"{model.name}: {sentences.outcome(model, comparison.main)}", *guilty],
                )
            )
    return "".join(
        f"::{level} title={_escaped(prefix + title).replace(':', '%3A').replace(',', '%2C')}::"
        + "%0A".join(map(_escaped, lines))
        + "\n"
        for level, found in levels.items()
        for title, lines in found[:MOST]
    )


def _escaped(words: str) -> str:
    return text.shortened(text.one_line(words), LONGEST).replace("%", "%25")
