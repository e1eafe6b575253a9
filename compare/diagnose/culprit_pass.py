"""Names the node at which outputs that differ go wrong."""

import tempfile
from dataclasses import replace
from pathlib import Path

from compare.analysis.model import judge_outputs
from compare.diagnose.culprit import CulpritSearch
from compare.diagnose.cuts.opening import open_source
from compare.diagnose.trials import Trials, feeds_behind
from compare.measure.passes.context import Context, Pass
from compare.measure.runners.worker import WorkerRunner
from compare.stats.output_verdicts import min_fault, worst_fault


def _is_wanted(context: Context) -> bool:
    can_cut = [runner.loads_the_file for runner in context.runners]
    if can_cut != [True, True] or context.record.files or not context.workload.calls_stand_alone:
        return False
    outputs = context.record.outputs
    return judge_outputs(outputs).verdict == "differ" and bool(worst_fault(outputs))


def _find_culprit(context: Context) -> None:
    ref, outputs = context.runners[0], context.record.outputs
    fault = worst_fault(outputs)
    assert isinstance(ref, WorkerRunner) and outputs and fault
    budget = context.schedule.budget
    with tempfile.TemporaryDirectory(dir=ref.side.scratch) as folder:
        source = open_source(ref.side.model.path, spill_to=Path(folder))
        if source is None:
            return
        trials = Trials(context.job, context.launchers, source, Path(folder))
        tolerance = min_fault(fault, outputs)
        search = CulpritSearch(trials, tolerance, fault.call, budget, context.on_progress)
        for feed in feeds_behind(ref, fault.request, fault.variation):
            if found := search.find(trials.whole([feed]), fault.name):
                context.record.outputs = replace(outputs, culprit=found[1])
                return
    why = "no part of the model shows it" if budget.allows() else "--max-time left no time for it"
    context.record.notes.append(f"{PASS.if_it_fails}: {why}")


PASS = Pass(
    "the wrong node", _is_wanted, _find_culprit, "the wrong output was not traced to a node"
)
