"""Runs the passes. The gated ones are listed here, and a job names the others."""

import pkgutil
from collections.abc import Iterable

from compare import redaction
from compare.errors import ends_the_run
from compare.hosts.process import SideFailed
from compare.measure.passes import node_count, outputs, placement
from compare.measure.passes.context import Context, Pass

log = redaction.logger(__name__)

GATED_PASSES = (placement.PASS, outputs.CHECK, outputs.STORE, node_count.GATED)


def run_gated_passes(context: Context) -> None:
    """Run the passes that feed a gate. A side that fails in one of them fails the model."""
    _run(GATED_PASSES, context, side_failures_count=True)


def run_evidence_passes(context: Context) -> None:
    """Run the job's other passes, which only explain a result."""
    _run(map(pkgutil.resolve_name, context.job.passes), context, side_failures_count=False)


def _run(passes: Iterable[Pass], context: Context, side_failures_count: bool) -> None:
    """Run the passes that the model calls for. One that fails leaves a note: the timing stands."""
    record = context.record
    for each in () if record.failures else passes:  # a stored side may have failed
        if not ((context.runners or each.needs_no_build) and each.is_wanted(context)):
            continue
        if each.takes_time and not context.schedule.has_time_for_pairs(1):
            record.notes.append(f"{each.if_it_fails}: --max-time left no time for it")
            continue
        context.on_progress(each.name)
        try:
            each.run(context)
        except Exception as error:  # a runtime's profile or log can be malformed in any way
            if ends_the_run(error) or (side_failures_count and isinstance(error, SideFailed)):
                raise
            log.debug("The %s pass failed", each.name, exc_info=True)
            record.failed_passes.append(each.name)
            record.notes.append(f"{each.if_it_fails}: {str(error) or repr(error)}")
