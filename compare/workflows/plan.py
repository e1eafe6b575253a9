"""From what the user asked for to a list of jobs. What is wrong is refused here, early."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from compare.config.builds import BuildSource, Config, read_config
from compare.config.files import local_path
from compare.config.model_lists import MODEL_SUFFIXES, Entry, read_entries
from compare.config.rule import for_suite, split_commas
from compare.errors import Error
from compare.measure.host import usable_cpus
from compare.models import fetch, finding
from compare.models.finding import Found
from compare.models.graphs import read_graph
from compare.models.inputs import check_names, read_arrays
from compare.records.jobs import ROLES, Build, InputRule, Job, Model, Role, Rule, Settings
from compare.stats.stopping import LOOKS, looks


@dataclass(frozen=True)
class Request:
    ref: BuildSource
    target: BuildSource
    settings: Settings
    rule: Rule
    models: Sequence[object] = ()
    name_filter: str | Sequence[str] = ()
    overrides: Sequence[str] = field(default=())


@dataclass(frozen=True)
class Plan:
    builds: dict[Role, Build]
    settings: Settings
    rule: Rule
    jobs: list[Job]


def make_plan(request: Request) -> Plan:
    settings = request.settings
    sources = {"ref": request.ref, "target": request.target}
    configs = {r: read_config(sources[r], r, request.overrides, settings.mode) for r in ROLES}
    builds = {role: config.build for role, config in configs.items()}
    _check_cpus(builds)
    found = _find_models(request, configs)
    everything = found["target"] | found["ref"]
    ordered = {key: everything[key] for key in found["ref"] | found["target"]}
    names = finding.names(ordered)
    chosen = _choose(ordered, names, builds, split_commas(request.name_filter))
    for role in ROLES:
        for key in filter(found[role].__contains__, chosen):
            finding.require_file(found[role][key])
    paired = sum(key in found["ref"] and key in found["target"] for key in chosen)
    rule = for_suite(request.rule, paired)
    rule = replace(rule, looks=max(len(LOOKS), len(looks(settings.max_pairs))))
    files: dict[str, str] = {}
    jobs = []
    for key in chosen:
        models = {role: _model(found[role][key], files) for role in ROLES if key in found[role]}
        jobs.append(Job(key, names[key], ordered[key].source, models, builds, settings, rule))
    return Plan(builds, settings, rule, jobs)


def _check_cpus(builds: dict[Role, Build]) -> None:
    for role, build in builds.items():
        if missing := sorted(set(build.cpus or ()) - usable_cpus()):
            usable = ",".join(map(str, sorted(usable_cpus())))
            raise Error(f"{role}: cpus: there is no CPU {missing[0]} here; choose from {usable}")


def _find_models(request: Request, configs: dict[Role, Config]) -> dict[Role, dict[str, Found]]:
    items = [os.fspath(item) if isinstance(item, os.PathLike) else item for item in request.models]
    given = read_entries(items, Path.cwd(), "--models") if items else None
    # A folder gives only what both runtimes read.
    readable = [MODEL_SUFFIXES[config.build.runtime] for config in configs.values()]
    suffixes = [suffix for suffix in readable[0] if suffix in readable[1]]
    shared: list[Entry] = configs["ref"].models or configs["target"].models or []
    return {
        role: finding.find(
            (config.models or shared) if given is None else given, config.models_dir, suffixes
        )
        for role, config in configs.items()
    }


def _choose(
    models: dict[str, Found], names: dict[str, str], builds: dict[Role, Build], words: list[str]
) -> list[str]:
    if not models:
        raise Error("no models to run; give --models, or list them under `models` in a config")
    devices = [build.device for build in builds.values()]

    def is_wanted(key: str) -> bool:
        texts = [each.casefold() for each in (names[key], models[key].source, *devices)]
        return any(word.casefold() in text for word in words for text in texts)

    chosen = [key for key in models if not words or is_wanted(key)]
    if not chosen:
        raise Error(f"-f {','.join(words)} matches none of the {len(models)} models; widen it")
    return chosen


def _model(found: Found, files: dict[str, str]) -> Model:
    """`files` remembers each location's local file, since both sides usually share it."""
    keys, base = found.entry.keys, found.entry.base
    if found.location not in files:
        files[found.location] = fetch.local_file(found.location)
    inputs: str | dict[str, InputRule] | None = None
    if isinstance(keys.inputs, str):
        inputs = str(local_path(keys.inputs, base))
    elif keys.inputs:
        inputs = {name: InputRule(rule.range, rule.value) for name, rule in keys.inputs.items()}
    expected = keys.expected and str(local_path(keys.expected, base))
    model = Model(files[found.location], keys.shapes or {}, inputs, expected, keys.tolerance)
    try:
        for path in (inputs, expected):
            if isinstance(path, str):
                read_arrays(path)
        if (model.shapes or inputs) and (graph := read_graph(model.path)):
            check_names(model, graph.inputs)
    except Error as error:
        raise Error(f"{found.entry.origin}: {found.stem}: {error}") from None
    return model
