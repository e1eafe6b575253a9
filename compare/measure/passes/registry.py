"""Every pass, in the order that they run."""

from collections.abc import Mapping

from compare import redaction
from compare.diagnose import culprit_pass
from compare.errors import ends_the_run
from compare.hosts.process import SideFailed
from compare.measure.outputs import tensors
from compare.measure.passes import call_cost, debug, files, placement, profile, trace
from compare.measure.passes.context import Context, Pass
from compare.measure.workloads.generate import tokens
from compare.native import sampling_pass

log = redaction.logger(__name__)

# These feed a gate. They run after the first pair, and a side that fails in one fails the model.
GATED_PASSES: dict[str, Pass] = {
    "placement": placement.PASS,
    "outputs": tensors.CHECK,
    "storing outputs": tensors.STORE,
    "words": tokens.CHECK,
    "storing words": tokens.STORE,
}
PASSES: dict[str, Pass] = {
    "files": files.PASS,
    "the wrong node": culprit_pass.PASS,
    "call cost": call_cost.CALL,
    "nodes": profile.PASS,
    "profiler cost": call_cost.PROFILER,
    "onednn": debug.ONEDNN,
    "cpudbg": debug.CPUDBG,
    "native": sampling_pass.PASS,
    "trace": trace.PASS,
}


def run_passes(passes: Mapping[str, Pass], context: Context) -> None:
    """Run the passes that the model calls for. One that fails leaves a note: the timing stands."""
    for name, each in passes.items():
        if not ((context.runners or each.needs_no_build) and each.is_wanted(context)):
            continue
        if each.takes_time and not context.schedule.has_time_for_a_pair():
            context.record.notes.append(f"{each.if_it_fails}: --max-time left no time for it")
            continue
        context.on_progress(name)
        try:
            each.run(context)
        except Exception as error:  # a runtime's profile or log can be malformed in any way
            if ends_the_run(error) or (passes is GATED_PASSES and isinstance(error, SideFailed)):
                raise
            log.debug("The %s pass failed", name, exc_info=True)
            context.record.notes.append(f"{each.if_it_fails}: {str(error) or repr(error)}")
