"""Runs the check of the outputs, or stores them for a build that is measured alone."""

from compare.measure.passes.context import Pass
from compare.records.checks import STORING_OUTPUTS

CHECK = Pass(
    "outputs",
    is_wanted=lambda context: context.outputs.is_on and len(context.job.builds) == 2,
    run=lambda c: c.outputs.check(c.record, c.folder, c.schedule, c.on_progress),
    if_it_fails="outputs were not checked",
    needs_no_build=True,
    takes_time=False,
)
STORE = Pass(
    STORING_OUTPUTS,
    is_wanted=lambda context: context.outputs.is_on and len(context.job.builds) == 1,
    run=lambda context: context.outputs.store(context.record, context.folder),
    if_it_fails="outputs were not stored",
    takes_time=False,
)
