"""Cuts the guilty nodes out of a model, and checks that the cut still shows the regression."""

import logging
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from compare.analysis.model import judge_model
from compare.config.model_lists import is_address
from compare.errors import Error, suggest
from compare.hosts.process import SideFailed
from compare.measure.runners.inputs import Inputs
from compare.measure.runners.launchers import Launchers, runners_for
from compare.measure.runners.runner import StartOptions
from compare.measure.runners.worker import workers_among
from compare.measure.schedule.loading import started
from compare.measure.session import Session
from compare.models import cutting, fetch
from compare.models.graphs import read_graph
from compare.models.stream import Stream
from compare.records.graphs import Graph
from compare.records.jobs import ROLES, Job, Role
from compare.records.results import Comparison, ModelResult, NodeGroup, Repro
from compare.report import repro as render
from compare.report.text import counted
from compare.store.folder import RunFolder, usable_again
from compare.worker.messages import WriteCode
from compare.workflows.report import judge

log = logging.getLogger(__name__)

RUNTIMES = ("onnxruntime", "openvino")  # those whose adapters can write a script
MOST_GROUPS = 3
ENOUGH = 0.8  # of the guilty nodes' added time
WIDENINGS = (0, 1, 2, 4, 8)
MAX_PAIRS = 16


def repro(run: Path, model_name: str, node: str | None, output: Path) -> Repro:
    """Files are written to `output` only if a cut shows the regression."""
    if output.exists() and not (output.is_dir() and not any(output.iterdir())):
        raise Error(f"{output}: is not an empty folder; choose another with -o")
    comparison = judge(RunFolder(run))
    model = _find_model(comparison, model_name)
    for role, side in comparison.run.builds.items():
        if side.config.runtime not in RUNTIMES or side.stored_on:
            raise Error(
                f"a repro needs {' or '.join(RUNTIMES)} live on both sides, and the {role} is "
                "not; compare the model that way first"
            )
    groups = _choose_groups(model, node)
    job = _job(comparison, model)
    graph = read_graph(job.models["target"].path)
    if graph is None:
        raise Error(f"{model.name}: only ONNX models and OpenVINO IR can be cut; convert it first")
    with Session(job.builds, job.settings) as session:
        launchers, scratch = session.launchers, session.folder
        for role, build in session.started.items():
            if build.error:
                raise Error(f"the {role} no longer starts: {build.error}; restore it")
        for names in _cuts(graph, groups):
            folder = Path(tempfile.mkdtemp(dir=scratch))
            cut = _cut(job, launchers, names, scratch, folder)
            result = judge_model(session.measure(cut), cut.rule)
            log.info("A cut of %s: %s", counted(len(names), "node"), result.verdict)
            ops = {each.name: each.op for each in graph.nodes if each.name in names}
            now = replace(comparison, run=replace(comparison.run, builds=session.started))
            found = Repro(now, model, groups, ops, result, Path(cut.models["ref"].path).name)
            if result.verdict == "regressed":
                _write(found, _scripts(cut, launchers, scratch), folder, RunFolder(output))
                break
    return found


def _find_model(comparison: Comparison, name: str) -> ModelResult:
    for model in comparison.models:
        if name in (model.id, model.name, model.record.source):
            return model
    hint = suggest(name, [model.name for model in comparison.models])
    raise Error(f"the run has no model '{name}'; {hint}")


def _choose_groups(model: ModelResult, node: str | None) -> list[NodeGroup]:
    if model.nodes is None:
        raise Error(f"{model.name}: has no node diff; run it again with --nodes all")
    if node:
        known = {name: g for g in model.nodes.groups for name in [*g.ref, *g.target, *g.sources]}
        if node not in known:
            raise Error(f"{model.name}: has no node '{node}'; {suggest(node, known)}")
        return [known[node]]
    guilty, chosen = [group for group in model.nodes.guilty if group.sources], []
    for group in guilty[:MOST_GROUPS]:
        chosen.append(group)
        if sum(g.added_us for g in chosen) >= ENOUGH * sum(g.added_us for g in guilty):
            break
    if not chosen:
        raise Error(f"{model.name}: none of its own nodes was blamed; give the NODE to cut")
    return chosen


def _job(comparison: Comparison, model: ModelResult) -> Job:
    """Both builds on the target's file, judged on speed alone."""
    record, run = model.record, comparison.run
    whole = record.models["target"]
    if not Path(whole.path).exists():
        if not is_address(record.source):
            raise Error(f"{whole.path}: is gone; put the model back, or run again")
        whole = replace(whole, path=fetch.local_file(record.source))
    if whole.is_stream:  # one request of a size that was profiled
        whole = next(Stream(whole).from_step(0, record.profiled_sizes)).applied_to(whole)
    whole = replace(whole, digests={})  # the cuts are other files
    builds = {role: usable_again(run.builds[role].config) for role in ROLES}
    settings = replace(run.settings, nodes="none", debug=(), max_pairs=MAX_PAIRS)
    rule = comparison.rule.narrowed_to(comparison.rule.main).for_suite(len(WIDENINGS))
    return Job("repro", "repro", "repro", dict.fromkeys(ROLES, whole), builds, settings, rule)


def _cuts(graph: Graph, groups: list[NodeGroup]) -> list[list[str]]:
    """Ever wider, since a layout or a fusion can depend on the neighbours."""
    sources = [name for group in groups for name in group.sources]
    cuts = [tuple(cutting.with_neighbours(graph, sources, steps)) for steps in WIDENINGS]
    if not cuts[0]:
        raise Error("that node is one that the runtime inserted; give one of the model's own")
    return [list(cut) for cut in dict.fromkeys(cuts)]


def _cut(job: Job, launchers: Launchers, names: list[str], scratch: Path, folder: Path) -> Job:
    """The job of measuring `names` alone, on the tensors that reach them in the whole model."""
    whole = job.models["target"]
    with tempfile.TemporaryDirectory(dir=scratch) as own:
        probe = replace(whole, path=cutting.probe(whole.path, names, Path(own)))
        probing = replace(job, models=dict.fromkeys(ROLES, probe))
        ref, _ = runners_for(probing, launchers, scratch, Inputs(Path(own)))
        try:
            with started({ref: StartOptions(saves_outputs=True)}, "alone") as instances:
                tensors = list(workers_among(instances)[0].outputs[1].values())
        except SideFailed as failed:
            raise Error(f"the ref cannot compute the cut's inputs: {failed}") from None
        path = cutting.cut(whole.path, names, tensors, folder)
    small = replace(whole, path=path, inputs=str(folder / "inputs.npz"), shapes={}, expected=None)
    return replace(job, models=dict.fromkeys(ROLES, small))


def _scripts(job: Job, launchers: Launchers, scratch: Path) -> dict[Role, list[str]]:
    runners = runners_for(job, launchers, scratch, Inputs(scratch))
    with started(dict.fromkeys(runners, StartOptions()), "together") as instances:
        workers = workers_among(instances)
        return {each.runner.role: each.ask("load", WriteCode()).lines for each in workers}


def _write(found: Repro, code: dict[Role, list[str]], files: Path, output: RunFolder) -> None:
    output.write("repro.py", render.script(found, code))
    output.write("report.md", render.bug_report(found))
    shutil.copytree(files, output.path, dirs_exist_ok=True, copy_function=shutil.copyfile)
