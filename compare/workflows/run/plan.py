"""From what the user asked for to a list of jobs. What is wrong is refused here, early."""

from dataclasses import dataclass, replace
from pathlib import Path

from compare.config.builds import Config, as_text, read_config, refuse_idle_keys
from compare.config.files import local_path
from compare.config.model_lists import MODEL_SUFFIXES, Entry, is_address, read_entries
from compare.config.rule import thresholds
from compare.errors import Error
from compare.hosts import info
from compare.models import fetch, finding
from compare.models.checking import Missing, check_model
from compare.models.finding import Found
from compare.records.jobs import Build, InputRule, Job, Model, Role
from compare.records.rule import Rule
from compare.workflows.run.baseline import Stored, open_stored
from compare.workflows.run.request import RunRequest


@dataclass(frozen=True)
class Listed:
    name: str
    source: str
    origin: str
    sides: dict[Role, Model]


@dataclass(frozen=True)
class Plan:
    """The jobs of a run. Until `with_files`, a model's path may be an address, or not exist."""

    configs: dict[Role, Config]  # of the builds to start; any other side is in `stored`
    stored: dict[Role, Stored]
    rule: Rule
    jobs: list[Job]
    origins: dict[str, str]  # by id, where each model was written
    is_local: bool

    @property
    def builds(self) -> dict[Role, Build]:
        return {role: config.build for role, config in self.configs.items()}


def make_plan(request: RunRequest) -> Plan:
    settings, configs, stored = request.settings, {}, {}
    for role, source in request.builds.items():
        if isinstance(source, Config):
            configs[role] = source
        elif len(request.builds) == 2 and (side := open_stored(source, role, settings.mode)):
            stored[role] = side
        else:
            configs[role] = read_config(source, role, request.overrides, settings.mode)
    builds = {
        r: configs[r].build if r in configs else stored[r].build.config for r in request.builds
    }
    listed = _list_models(request, configs, stored)
    if not listed:
        raise Error("no models to run; give --models, or list them under `models` in a config")
    chosen = {key: m for key, m in listed.items() if request.choice.wants(_texts(m, builds))}
    if not chosen:
        raise Error(
            f"-f, --include and --exclude leave none of the {len(listed)} models; widen them"
        )
    # Counted before sharding, so that a model is judged alike in a shard and in the whole.
    compared = sum(len(model.sides) == 2 for model in chosen.values())
    rule = request.rule.for_suite(compared, has_one_look=bool(stored))
    jobs = [
        Job(key, model.name, model.source, model.sides, builds, settings, rule)
        for key, model in chosen.items()
        if request.choice.is_own(key)
    ]
    return Plan(
        configs,
        stored,
        rule,
        jobs,
        {key: model.origin for key, model in chosen.items()},
        not request.scheduler,
    )


def with_files(plan: Plan, jobs: list[Job], download: bool = True) -> list[Job]:
    """The jobs with their models fetched and checked."""
    checked = [_with_files(plan, job, download) for job in jobs]
    errors = [error for _, error in checked if error]
    if errors and len(errors) == len(plan.origins):  # it is the wrong folder altogether
        raise errors[0]
    return [job for job, _ in checked]


def _with_files(plan: Plan, job: Job, download: bool) -> tuple[Job, Error | None]:
    """Fetch and check one job's files. One that only one side's `models_dir` lacks stops nothing.

    The model is then new if that side is the ref, and otherwise fails when it is loaded.
    """
    models, excused = dict(job.models), None
    last: tuple[Model, Model] | None = None
    for role, model in job.models.items():
        if (
            role in plan.stored
            or (plan.is_local and info.lacks(model.requires))
            or (is_address(model.path) and not download)
        ):
            continue
        try:
            if not (last and last[0] == model):  # both sides usually share it
                last = model, _fetched(model)
            models[role] = last[1]
        except Error as error:
            refusal = Error(f"{plan.origins[job.id]}: {job.name}: {error}")
            is_one_sided = isinstance(error, Missing) and plan.configs[role].models_dir
            if excused or not is_one_sided or len(job.models) < 2:
                raise refusal from None
            excused = refusal
            if role == "ref":
                del models[role]
    return replace(job, models=models), excused


def _fetched(model: Model) -> Model:
    local = replace(model, path=fetch.local_file(model.path))
    check_model(local)
    return local


def _texts(model: Listed, builds: dict[Role, Build]) -> list[str]:
    devices = [each.device or builds[role].device for role, each in model.sides.items()]
    return [model.name, model.source, *devices, *(t for m in model.sides.values() for t in m.tags)]


def _list_models(
    request: RunRequest, configs: dict[Role, Config], stored: dict[Role, Stored]
) -> dict[str, Listed]:
    found = _find_models(request, configs)
    first: dict[str, Found] = {}
    for side in found.values():
        first |= {key: each for key, each in side.items() if key not in first}
    listed = {}
    for key, name in finding.names(first).items():
        sides = {r: _model(s[key], configs[r].build, request) for r, s in found.items() if key in s}
        listed[key] = Listed(name, first[key].source, first[key].entry.origin, sides)
    for role, earlier in stored.items():
        origin = str(request.builds[role])
        for key, record in earlier.records.items():
            if key in listed or not (request.models and configs):
                sides = listed.setdefault(key, Listed(record.name, record.source, origin, {})).sides
                sides[role] = model = record.models[role]
                if not first:  # a build that lists no models runs those that were stored
                    path = record.source if is_address(record.source) else model.path
                    sides |= dict.fromkeys(configs, replace(model, path=path))
    return listed


def _find_models(request: RunRequest, configs: dict[Role, Config]) -> dict[Role, dict[str, Found]]:
    items = [as_text(item) for item in request.models]
    given = read_entries(items, Path.cwd(), "--models") if items else None
    # A folder gives only what both runtimes read.
    readable = [MODEL_SUFFIXES[config.build.runtime] for config in configs.values()]
    suffixes = [s for each in readable[:1] for s in each if s in readable[-1]]
    shared: list[Entry] = next((config.models for config in configs.values() if config.models), [])
    return {
        role: finding.find(
            (config.models or shared) if given is None else given, config.models_dir, suffixes
        )
        for role, config in configs.items()
    }


def _model(found: Found, build: Build, request: RunRequest) -> Model:
    keys, base, origin = found.entry.keys, found.entry.base, found.entry.origin
    refuse_idle_keys(build.runtime, keys.model_fields_set, origin)
    inputs: str | dict[str, InputRule] | None = None
    if isinstance(keys.inputs, str):
        inputs = str(local_path(keys.inputs, base))
    elif keys.inputs:
        inputs = {name: InputRule(rule.range, rule.value) for name, rule in keys.inputs.items()}
    return Model(
        path=found.location,
        shapes=keys.shapes or {},
        inputs=inputs,
        expected=keys.expected and str(local_path(keys.expected, base)),
        tolerance=keys.tolerance,
        function=keys.function,
        thresholds=thresholds(keys.threshold or (), f"{origin}: threshold"),
        tags=keys.tags or [],
        requires=[] if request.ignore_requires else keys.requires or [],
        device=keys.device,
        threads=keys.threads,
        options=keys.options or {},
        extra_options=keys.extra_options,
    )
