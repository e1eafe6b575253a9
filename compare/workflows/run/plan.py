"""Turns a request into a list of jobs, and refuses a bad request early."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from compare.builds import session_entries
from compare.config.added_packages import added_packages
from compare.config.builds import BuildSource, Config, read_config
from compare.config.short_forms import model_configs, readers_of
from compare.errors import Error
from compare.executors.lanes import cores_by_lane
from compare.hosts import info
from compare.identity import suite_digest
from compare.records.jobs import ROLES, Build, Job, Role
from compare.records.rule import Rule
from compare.report.wording import text
from compare.workflows.passes import EVIDENCE_PASSES
from compare.workflows.run.baseline import Stored, open_stored
from compare.workflows.run.commits import with_commits_built
from compare.workflows.run.listing import Listed, list_models
from compare.workflows.run.request import RunRequest
from compare.workflows.run.runtimes import with_runtimes_settled


@dataclass(frozen=True)
class Plan:
    """The jobs of a run. Until `with_files`, a model's path may be an address, or not exist."""

    configs: dict[Role, Config]  # the builds to start; any other side is in `stored`
    stored: dict[Role, Stored]
    rule: Rule
    jobs: list[Job]
    origins: dict[str, str]  # by id, where each model was written
    is_local: bool
    common_shapes: list[str]  # the keys of `--shape`, each for the models that have it
    suite: str | None  # the hash of the whole list, where the jobs are one shard of it
    unmatched_filters: tuple[str, ...]

    @property
    def builds(self) -> dict[Role, Build]:
        return {role: config.build for role, config in self.configs.items()}

    @property
    def max_threads(self) -> int:
        """The largest number of threads or streams that any model is set to use."""
        builds = [build for job in self.jobs for build in job.own_builds]
        return max([1, *(max(each.threads or 1, each.streams or 1) for each in builds)])

    @property
    def onnxruntime_options(self) -> list[str]:
        """The option names given to ONNX Runtime that it accepts without checking."""
        names: set[str] = set()
        for role, build in self.builds.items():
            if build.runtime in session_entries.RUNTIMES:
                own = (job.models[role].options for job in self.jobs if role in job.models)
                names.update(*map(session_entries.unchecked_names, [build.options, *own]))
        return sorted(names)


def make_plan(request: RunRequest) -> Plan:
    request, settings = with_commits_built(request), request.settings
    configs, stored = read_sides(request)
    builds = {
        r: configs[r].build if r in configs else stored[r].build.config for r in request.builds
    }
    listed, stored = list_models(request, configs, stored)
    if not listed:
        raise Error("no models to run; give --models, or list them under `models` in a config")
    chosen = {key: m for key, m in listed.items() if request.choice.wants(_texts(m, builds))}
    if not chosen:
        raise Error(
            f"-f, --include and --exclude leave none of the {len(listed)} models; widen them"
        )
    if not any(side.build.error for side in stored.values()):
        _refuse_if_nothing_would_run(chosen.values(), request)
    # Counted before sharding, so that a model is judged alike in a shard and in the whole.
    compared = sum(len(model.sides) == 2 for model in chosen.values())
    rule = request.rule.for_suite(compared)
    jobs = [
        Job(
            key,
            model.name,
            model.source,
            model.sides,
            builds,
            settings,
            rule,
            model.notes,
            () if rule.stage == "trial" else EVIDENCE_PASSES,
            model.path_name,
        )
        for key, model in chosen.items()
        if request.choice.is_own(key)
    ]
    plan = Plan(
        configs,
        stored,
        rule,
        jobs,
        {key: model.origin for key, model in chosen.items()},
        not request.options.scheduler,
        list({**request.model_keys.get("shapes", [{}])[0], **request.target_shapes}),
        suite_digest({k: m.sides for k, m in chosen.items()})
        if request.choice.shards > 1
        else None,
        request.choice.unmatched([text for m in listed.values() for text in _texts(m, builds)]),
    )
    if settings.jobs > 1:
        _refuse_jobs_that_do_not_fit(plan, settings.jobs)
    return plan


def read_sides(request: RunRequest) -> tuple[dict[Role, Config], dict[Role, Stored]]:
    """Return the configs of the builds to start, and the sides that are stored."""
    mode, configs, stored = request.settings.mode, {}, {}
    sources = build_sources(list(request.builds.values()), request.options.models)
    for role, source in zip(request.builds, sources, strict=True):
        if isinstance(source, Config):
            configs[role] = source
        elif len(request.builds) == 2 and (side := open_stored(source, role, mode)):
            stored[role] = side
        else:
            configs[role] = read_config(source, role, request.options.overrides, mode)
    if added := added_packages(request.options.with_packages):
        configs = {
            role: replace(config, build=replace(config.build, added_packages=added))
            for role, config in configs.items()
        }
    return with_runtimes_settled(request, configs, stored), stored


def build_sources(
    given: Sequence[BuildSource | Config], models: Sequence[object]
) -> Sequence[BuildSource | Config]:
    """Return the builds. If both sides are model files, make a config for each."""
    texts = [os.fspath(each) for each in given if isinstance(each, str | os.PathLike)]
    if len(texts) < len(given) or not all(map(readers_of, texts)):
        return given
    if models:
        raise Error(f"{texts[0]}: is a model, and so --models has no place; remove one of them")
    return model_configs(texts)


def _refuse_if_nothing_would_run(chosen: Collection[Listed], request: RunRequest) -> None:
    """Raise Error if the whole suite would compare nothing. A single shard may be empty."""
    shared = [model for model in chosen if len(model.sides) == len(request.builds)]
    if not shared:
        ref, target = (
            text.names([model.source for model in chosen if role in model.sides]) or "none"
            for role in ROLES
        )
        raise Error(
            f"no model is on both sides, so nothing would be compared: the ref has {ref}, and the "
            f"target has {target}. To compare two files, give both the same `name`"
        )
    lacking = [info.lacks(r for m in model.sides.values() for r in m.requires) for model in shared]
    if all(lacking) and not request.options.scheduler:
        names = text.names(list(dict.fromkeys(name for each in lacking for name in each)))
        raise Error(
            f"every model would be skipped, since this host lacks {names}; check the spelling in "
            "`requires`, or add --ignore-requires"
        )


def _refuse_jobs_that_do_not_fit(plan: Plan, count: int) -> None:
    live = ((role, model) for job in plan.jobs for role, model in job.models.items())
    for build in (plan.builds[role].for_model(m) for role, m in live if role in plan.configs):
        if not build.is_on_the_cpu:
            raise Error(
                f"--jobs {count}: they would share the device {build.device}; remove --jobs"
            )
    if plan.is_local:
        cores_by_lane(plan.builds, count, plan.max_threads)


def _texts(model: Listed, builds: dict[Role, Build]) -> list[str]:
    devices = [each.device or builds[role].device for role, each in model.sides.items()]
    return [model.name, model.source, *devices, *(t for m in model.sides.values() for t in m.tags)]
