"""Every pass, in the order that they run."""

import logging

from compare.errors import ends_the_run
from compare.measure.passes import call_cost, debug, outputs, profile, trace
from compare.measure.passes.context import Context, Pass

log = logging.getLogger(__name__)

PASSES: dict[str, Pass] = {
    "outputs": outputs.CHECK,
    "storing outputs": outputs.STORE,
    "call cost": call_cost.PASS,
    "nodes": profile.PASS,
    "onednn": debug.ONEDNN,
    "cpudbg": debug.CPUDBG,
    "trace": trace.PASS,
}


def run_passes(context: Context) -> None:
    """Run the passes that the model calls for. One that fails leaves a note: the timing stands."""
    for name, each in PASSES.items():
        if not ((context.runners or each.needs_no_build) and each.is_wanted(context)):
            continue
        context.on_progress(name)
        try:
            each.run(context)
        except Exception as error:  # a runtime's profile or log can be malformed in any way
            if ends_the_run(error):
                raise
            log.debug("The %s pass failed", name, exc_info=True)
            context.record.notes.append(f"{each.if_it_fails}: {str(error) or repr(error)}")
