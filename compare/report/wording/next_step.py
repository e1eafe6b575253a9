"""The one thing to do about a model that fails the run."""

import re
import shlex
from typing import NamedTuple

from compare.errors import Exit
from compare.records.checks import LIMIT
from compare.records.metrics import METRICS
from compare.records.results import Comparison, ModelResult
from compare.report.wording import text
from compare.worker.registry import REPRO_RUNTIMES

RUN_FOLDER = "."  # reports refer to their own folder this way, since it may be moved
PLAIN_NAME = re.compile(r"\w[\w.+/=-]{0,39}", re.ASCII)


class Step(NamedTuple):
    words: str
    command: str = ""

    def __str__(self) -> str:
        return f"{self.words} {self.command}".strip()


def _has_a_graph_to_cut(comparison: Comparison, model: ModelResult) -> bool:
    if not model.record.models["target"].is_function:
        return all(each.config.runtime in REPRO_RUNTIMES for each in comparison.run.builds.values())
    if model.guilty_parts:
        return any(part.is_a_model for part in model.guilty_parts)
    return bool(model.record.effective)  # only its models have settings


def _are_two_functions(model: ModelResult) -> bool:
    return len({each.function for each in model.record.models.values()}) > 1


def next_step(
    comparison: Comparison, model: ModelResult, folder: str, has_own_name: bool
) -> Step | None:
    """Return the next step, or None if the model passes or its error already gives one."""
    if model.exit_code in (Exit.OK, Exit.NOT_MEASURED):
        return None
    builds, lead = comparison.run.builds.values(), "next:"
    if folder == RUN_FOLDER:
        lead = "next, in the run's folder:"
    if not comparison.run.host.cpus:  # they are imported logs
        is_unproven = model.exit_code == Exit.SUSPECT
        step = "import more logs of each side" if is_unproven else "compare the two builds live"
        return Step(f"next: {step}")
    if any(each.stored_on for each in builds):
        return Step("next: compare the two builds live, which can prove it and find the cause")
    if model.exit_code == Exit.SUSPECT:
        return Step(
            "next: run it again with more --max-pairs or --max-time, or on a quieter machine"
        )
    is_of_the_build = all(
        name in METRICS and (METRICS[name].is_of_the_build or METRICS[name].is_exact)
        for name in model.because
    )
    if all(name.endswith(LIMIT) for name in model.because) and not model.error:
        return Step("next: run the target as --ref with `--sweep auto`, for settings within it")
    is_of_buffers = model.because == ["outputs"] and model.outputs.is_by_buffers
    can_be_cut = model.error or not (is_of_the_build or is_of_buffers)
    if can_be_cut and _has_a_graph_to_cut(comparison, model):
        name = model.name if has_own_name and PLAIN_NAME.fullmatch(model.name) else model.id
        place = f"./{folder}" if folder.startswith("-") else folder
        command = ["compare-perf", "repro", place, name, "-o", f"repro-{model.id}"]
        return Step(lead, text.printable(shlex.join(command)))
    if model.error:
        return Step(
            lead, text.printable(shlex.join(["less", f"{folder}/logs/{model.id}.target.log"]))
        )
    if model.is_slower:
        return Step("next: run it again with --debug native, for the function to blame")
    if _are_two_functions(model):
        return None
    return Step("next: run `compare-perf bisect` on these builds, for the change that brought it")
