"""How a bisection ends, in the terminal."""

import re

from compare.records.bisection import Bisection, Step
from compare.report.formats.screen import wrapped
from compare.report.wording import text

SYMPTOMS = {"start": "does not start", "failure": "fails", "outputs": "changes the outputs of"}


def short(label: str) -> str:
    return label[:10] if re.fullmatch("[0-9a-f]{40,}", label) else label


def render(found: Bisection) -> str:
    if not (found.last_good and found.first_bad):
        ends = f"{short(found.target)} against {short(found.ref)}"
        return f"There is nothing to bisect: {ends} shows no proven regression.\n"
    what = SYMPTOMS.get(found.symptom or "") or f"has {found.symptom} {_change(found)} in"
    lines = wrapped(
        f"against {short(found.ref)}, {short(found.target)} {what} {found.model or ''}",
        "ends       ",
    )
    for label, reason in found.skipped.items():
        lines += wrapped(f"{short(label)}: {reason}", "skipped    ", 2)
    if found.several_steps:
        steps = "; ".join(map(_step, found.steps))
        if len(found.steps) == 1:
            steps += ". The rest came in steps too small to single out"
        lines += wrapped(f"the change came in several steps: {steps}", "note       ")
    if not any(step.confirmed for step in found.steps):
        lines += wrapped(
            "measured against each other, these two show no proven change", "note       "
        )
    for title, label in (("last good  ", found.last_good), ("first bad  ", found.first_bad)):
        lines += wrapped(f"{label}  {found.titles.get(label, '')}", title, 2)
    if found.untested:
        others = text.names([short(label) for label in found.untested], 10)
        lines += wrapped(f"or any in the range before it that was skipped: {others}", " " * 11)
    return "\n".join(lines) + "\n"


def _step(step: Step) -> str:
    return f"{short(step.first_bad)} {_change(step)}"


def _change(found: Bisection | Step) -> str:
    return text.change(found.ratio) if found.difference is None else text.signed(found.difference)
