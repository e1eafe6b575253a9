"""`repro`: diagnoses one model of a run, and writes what a bug report needs."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from compare.config import secrets
from compare.config.files import expand_variables
from compare.config.model_lists import is_address
from compare.config.restoring import restored_build, restored_model
from compare.config.secrets import flattened, map_keys, map_strings, value_digest
from compare.diagnose.cuts.changes import changes_between
from compare.diagnose.cuts.opening import open_source
from compare.diagnose.cuts.outline import nested
from compare.diagnose.diagnoser import Diagnoser
from compare.diagnose.environment import environments
from compare.diagnose.findings import ConfigKeys, Repro
from compare.diagnose.inside_functions import model_behind
from compare.diagnose.report import bug_report as render
from compare.errors import Error, suggest
from compare.hosts.cleanup import scratch_folder
from compare.measure.budget import Budget
from compare.measure.session import Session
from compare.measure.workloads.base import workload_class
from compare.models.digests import changed_files
from compare.models.fetch import Fetcher
from compare.records.checks import LIMIT
from compare.records.jobs import ROLES, Build, Job, Model, Role
from compare.records.metrics import is_exact, phases, times_calls
from compare.records.results import Comparison, ModelResult
from compare.records.samples import Failure
from compare.redaction import masked
from compare.stats.output_verdicts import worst_fault
from compare.store.concealing import concealed_run
from compare.store.folder import RunFolder, writing
from compare.worker.registry import REPRO_RUNTIMES
from compare.workflows.passes import EVIDENCE_PASSES
from compare.workflows.report import judge

FIRST_SYMPTOMS = ("outputs", "load", "rss", "rss_growth")  # after a failure, and before speed
MAX_GROUPS = 3
ENOUGH = 0.8  # start from the nodes that make this fraction of the added time

Builds = dict[Role, Build]


def repro(
    run: Path,
    model_name: str,
    node: str | None,
    output: Path,
    max_time_s: float,
    overrides: Sequence[str] = (),
) -> Repro:
    """Run a repro. Files are written to `output` only if something shows the symptom."""
    budget = Budget(max_time_s)
    if output.exists() and not (output.is_dir() and not any(output.iterdir())):
        raise Error(f"{output}: is not an empty folder; choose another with -o")
    comparison = judge(RunFolder(run))
    model = _find_model(comparison, model_name)
    if len(model.record.models) < len(ROLES) or model.record.reason_skipped:
        raise Error(f"{model.name}: was {model.verdict}, and so not compared; choose another model")
    stored = RunFolder(run).read_run_as_stored()
    for role in (role for role, side in stored.builds.items() if side.stored_on):
        if node or not _has_two_files(model) or model.record.models[role].is_function:
            raise _needs_live_builds(role)

    def builds() -> Builds:
        mode = stored.settings.mode
        return {r: restored_build(b.config, r, overrides, mode) for r, b in stored.builds.items()}

    if not model.record.models["target"].is_function:
        return _diagnose(comparison, model, builds, node, output, budget)
    found = Repro(comparison, model, _symptom(model, node))
    sides = {role: _on_disk(model, role) for role in ROLES}
    with scratch_folder() as folder:
        job = _job(found, sides, builds())
        inner, own_builds = model_behind(job, model, found.symptom, node, folder, budget)
        return _diagnose(comparison, inner, lambda: own_builds, node, output, budget)


def _diagnose(
    comparison: Comparison,
    model: ModelResult,
    builds: Callable[[], Builds],
    node: str | None,
    output: Path,
    budget: Budget,
) -> Repro:
    """Diagnose a model that is a graph. Its builds are restored only if they have to run."""
    if _has_two_files(model) and not node:
        found = _what_changed(comparison, model)
        _write(found, output)
        return found
    found = Repro(comparison, model, _symptom(model, node))
    job = _on_the_targets_file(found, builds())
    suspects = _named(model, job, node) if node else _blamed(found)
    with Session(job.builds, job.settings) as session:
        session.require_started()
        started = concealed_run(replace(comparison.run, builds=session.started))
        found.comparison = replace(comparison, run=started)
        found.environments = environments(session)
        folder = Diagnoser(session, job, found, budget).follow(suspects, must_keep=bool(node))
        _conceal(found)
        if folder:
            _write(found, output)
            with writing(output):
                shutil.copytree(
                    folder, output, symlinks=True, dirs_exist_ok=True, copy_function=shutil.copyfile
                )
    return found


def _find_model(comparison: Comparison, name: str) -> ModelResult:
    for model in comparison.models:
        if name in model.record.known_as:
            return model
    hint = suggest(name, [model.name for model in comparison.models])
    raise Error(f"the run has no model '{name}'; {hint}")


def _has_two_files(model: ModelResult) -> bool:
    sides = model.record.models.values()
    return len({side.digests.get("path") or side.path for side in sides}) > 1


def _what_changed(comparison: Comparison, model: ModelResult) -> Repro:
    sources = []
    for role in ROLES:
        path = _on_disk(model, role).path
        if (source := open_source(path)) is None:
            raise Error(f"{path}: only ONNX models and OpenVINO IR can be compared node by node")
        sources.append(source)
    symptom = next(iter(_symptoms(model)), model.main or "failure")
    return Repro(comparison, model, symptom, changes=changes_between(*sources))


def _symptoms(model: ModelResult) -> list[str]:
    """List the model's symptoms, most serious first. Ungated ones count only if it passes."""
    if model.error:
        return ["failure"] if model.error.side == "target" else []
    failed = model.because if model.verdict == "regressed" else []
    gated = [name for name in failed if not (is_exact(name) or name.endswith(LIMIT))]
    ungated = [*model.ungated, *(["outputs"] if model.outputs.verdict == "differ" else [])]
    order = [*FIRST_SYMPTOMS, model.main, *phases()]
    return sorted(gated or ungated, key=lambda name: order.index(name) if name in order else 99)


def _symptom(model: ModelResult, node: str | None) -> str:
    symptoms = _symptoms(model)
    if node:  # a node is usually named for its time
        symptoms.sort(key=lambda name: not times_calls(name))
    outputs = model.record.outputs
    if model.outputs.is_by_score and "outputs" in symptoms and not worst_fault(outputs):
        symptoms.remove("outputs")
        if not symptoms:
            raise Error(
                f"{model.name}: its score fell, but no output is off by more than rounding, so no "
                "node is wrong; raise the `tolerance` of the score, or keep the ref"
            )
    if model.outputs.is_by_buffers and symptoms == ["outputs"]:
        raise Error(
            f"{model.name}: its outputs' values are right, so no node is wrong; "
            "`compare-perf bisect` finds the change"
        )
    if symptoms := [n for n in symptoms if not (n == "outputs" and model.outputs.is_by_buffers)]:
        return symptoms[0]
    if model.error:
        raise Error(f"{model.name}: its failure is not the target's alone; see the run's logs")
    if not (model.main and (node or (model.nodes and model.nodes.guilty))):
        raise Error(f"{model.name}: nothing is wrong with it in this run; give a NODE to cut")
    return model.main


def _named(model: ModelResult, job: Job, node: str) -> list[str]:
    """Resolve a node's name, which may be the runtime's, to nodes of the user's model."""
    groups = model.nodes.groups if model.nodes else []
    known = {name: g.sources for g in groups for name in [*g.ref, *g.target, *g.sources]}
    if node not in known and (source := open_source(job.models["target"].path)):
        own = (each.name for op in source.outline.nodes for each in nested(op))
        known = {name: [name] for name in own} | known
    if node not in known:
        raise Error(f"{model.name}: has no node '{node}'; {suggest(node, known)}")
    if not known[node]:
        raise Error("that node is one that the runtime inserted; give one of the model's own")
    return [node] if node in known[node] else known[node]


def _blamed(found: Repro) -> list[str]:
    nodes = found.model.nodes if times_calls(found.symptom) else None
    nodes = nodes.phases.get(found.symptom, nodes) if nodes else None
    guilty = [group for group in nodes.guilty if group.sources] if nodes else []
    chosen = []
    for group in guilty[:MAX_GROUPS]:
        chosen.append(group)
        if sum(g.added_us for g in chosen) >= ENOUGH * sum(g.added_us for g in guilty):
            break
    return [name for group in chosen for name in group.sources]


def _on_disk(model: ModelResult, role: Role) -> Model:
    """Return one side's model as it ran, which is fetched again if it is no longer cached."""
    side, source = restored_model(model.record.models[role], model.name), model.record.source
    if not Path(side.path).exists():
        if not is_address(source):
            raise Error(f"{side.path}: is gone; put the model back, or run again")
        address = expand_variables(source, model.name)
        side = replace(
            side, path=Fetcher().local_file(address, workload_class(side).companions(side))
        )
    if changed := changed_files([side]):
        raise Error(f"{changed[0]}: has changed since the run; put it back, or run again")
    return side


def _needs_live_builds(role: Role) -> Error:
    return Error(
        f"a repro needs {' or '.join(REPRO_RUNTIMES)} live on both sides, and the {role} is not; "
        "compare the model that way first"
    )


def _on_the_targets_file(found: Repro, builds: Builds) -> Job:
    """Make a job that runs both builds on the target's file."""
    for role in (role for role, build in builds.items() if build.runtime not in REPRO_RUNTIMES):
        raise _needs_live_builds(role)
    sides = {r: restored_model(m, found.model.name) for r, m in found.model.record.models.items()}
    # A model's own settings go into its builds, where a cure can change them.
    builds = {role: build.for_model(sides[role]) for role, build in builds.items()}
    whole = _on_disk(found.model, "target")
    whole = replace(whole, device=None, threads=None, options={}, custom_ops=[], digests={})
    return _job(found, dict.fromkeys(ROLES, whole), builds)


def _job(found: Repro, models: dict[Role, Model], builds: Builds) -> Job:
    """Make a job that is gated on the symptom, and on speed and outputs too."""
    rule = found.comparison.rule
    sampled = [name for name in rule.gates if not is_exact(name)]
    gates = dict.fromkeys([*sampled, rule.main, "outputs", found.symptom])
    gates.pop("failure", None)
    rule = replace(rule.narrowed_to("outputs"), gates=tuple(gates)).for_suite(1)
    settings = replace(found.comparison.run.settings, nodes="none", debug=())
    return Job("repro", "repro", "repro", models, builds, settings, rule, passes=EVIDENCE_PASSES)


def _conceal(found: Repro) -> None:
    """Mask the secrets in what the workers said, and in the settings that were tried."""

    def keys(changes: ConfigKeys) -> ConfigKeys:
        ref = dict(flattened(found.comparison.run.builds["ref"].config))
        hidden = found.comparison.run.builds["ref"].config.hidden or {}

        def shown(key: str, value: object) -> object:
            is_the_refs = key in hidden and value_digest(key, value) == hidden[key]
            is_variable = key.startswith("env.") and isinstance(value, str)
            if is_the_refs:
                return ref[key]
            return secrets.shown(key, str(value)) if is_variable else value

        return map_keys(changes, shown)

    found.notes, found.code = map_strings((found.notes, found.code), masked)
    found.tried = [(keys(changes), masked(outcome)) for changes, outcome in found.tried]
    if found.cure:
        code = list(map(masked, found.cure.code))
        found.cure = replace(found.cure, keys=keys(found.cure.keys), code=code)
    if found.cut and isinstance(failure := found.cut.evidence, Failure):
        found.cut = replace(found.cut, evidence=replace(failure, message=masked(failure.message)))


def _write(found: Repro, output: Path) -> None:
    for name, content in render.render_all(found):
        RunFolder(output).write(name, content)
