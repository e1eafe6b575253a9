"""What a command does differently in GitHub Actions."""

import os
import secrets
from typing import TYPE_CHECKING

from compare import redaction

if TYPE_CHECKING:
    from compare.records.overview import Overview
    from compare.records.results import Comparison

log = redaction.logger(__name__)

SUMMARY_BYTES = 2**20  # past this, GitHub drops a step's whole summary
_RESUME = secrets.token_hex(16)


def is_active() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def stop_commands() -> str:
    """Disable workflow commands, so that the runner takes no model's name for a command."""
    return f"::stop-commands::{_RESUME}\n"


def resume_commands() -> str:
    return f"::{_RESUME}::\n"


def summarise(result: "Comparison | Overview") -> str:
    """Append to the step's summary, and return the annotations to print."""
    from compare.records.overview import Overview
    from compare.report.commands import overview
    from compare.report.formats import markdown
    from compare.report.formats.github import annotations

    if not isinstance(result, Overview):
        _append_to_summary(markdown.render(result))
        return annotations(result)
    _append_to_summary(overview.render_markdown(result))
    named = (each for each in result.columns if each.stage != "trial")
    return "".join(annotations(c.comparison, f"{c.name}: ") for c in named if c.comparison)


def _append_to_summary(report: str) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        summary = report.encode() + b"\n"
        try:
            with open(path, "ab") as file:
                if file.tell() + len(summary) <= SUMMARY_BYTES:
                    file.write(summary)
        except OSError as error:  # the verdict stands without it
            log.warning("Cannot write the step summary %s: %s", path, error.strerror)
