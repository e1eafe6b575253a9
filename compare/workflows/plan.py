"""From what the user asked for to a list of jobs. What is wrong is refused here, early."""

from dataclasses import dataclass, replace
from pathlib import Path

from compare.config.builds import Config, as_text, read_config, refuse_idle_keys
from compare.config.files import local_path
from compare.config.model_lists import MODEL_SUFFIXES, Entry, read_entries
from compare.config.rule import for_suite, split_commas
from compare.errors import Error
from compare.measure.host import usable_cpus
from compare.models import fetch, finding
from compare.models.finding import Found
from compare.models.graphs import read_graph
from compare.models.inputs import check_names, read_arrays
from compare.records.jobs import Build, InputRule, Job, Model, Role, Rule, Settings
from compare.stats.stopping import LOOKS, looks
from compare.workflows.request import Request
from compare.workflows.stored import Stored, open_stored


@dataclass(frozen=True)
class Plan:
    builds: dict[Role, Build]  # those to start; any other side is in `stored`
    stored: dict[Role, Stored]
    settings: Settings
    rule: Rule
    jobs: list[Job]


@dataclass(frozen=True)
class Listed:
    """A model on the sides that have it. One that has been `Found` is not fetched yet."""

    name: str
    source: str
    sides: dict[Role, Found | Model]


def make_plan(request: Request) -> Plan:
    settings, configs, stored = request.settings, {}, {}
    for role, source in request.builds.items():
        if len(request.builds) == 2 and (side := open_stored(source, role, settings.mode)):
            stored[role] = side
        else:
            configs[role] = read_config(source, role, request.overrides, settings.mode)
    builds = {role: config.build for role, config in configs.items()}
    _check_cpus(builds)
    everyone = {r: builds.get(r) or stored[r].build.config for r in request.builds}
    listed = _list_models(request, configs, stored)
    chosen = _choose(listed, everyone, split_commas(request.name_filter))
    for model in chosen.values():
        for role, found in model.sides.items():
            if isinstance(found, Found):
                refuse_idle_keys(
                    builds[role].runtime, found.entry.keys.model_fields_set, found.entry.origin
                )
                finding.require_file(found)
    rule = for_suite(request.rule, sum(len(model.sides) == 2 for model in chosen.values()))
    rule = replace(rule, looks=1 if stored else max(len(LOOKS), len(looks(settings.max_pairs))))
    files: dict[str, str] = {}
    jobs = []
    for key, model in chosen.items():
        models = {
            r: _model(m, files) if isinstance(m, Found) else m for r, m in model.sides.items()
        }
        jobs.append(Job(key, model.name, model.source, models, everyone, settings, rule))
    return Plan(builds, stored, settings, rule, jobs)


def _list_models(
    request: Request, configs: dict[Role, Config], stored: dict[Role, Stored]
) -> dict[str, Listed]:
    found = _find_models(request, configs)
    first: dict[str, Found] = {}
    for side in found.values():
        first |= {key: each for key, each in side.items() if key not in first}
    listed = {
        key: Listed(name, first[key].source, {r: s[key] for r, s in found.items() if key in s})
        for key, name in finding.names(first).items()
    }
    for role, earlier in stored.items():
        for key, record in earlier.records.items():
            if key in listed or not (request.models and configs):
                sides = listed.setdefault(key, Listed(record.name, record.source, {})).sides
                # A build that lists no models runs those that were stored.
                sides |= dict.fromkeys([role, *(() if first else configs)], record.models[role])
    return listed


def _check_cpus(builds: dict[Role, Build]) -> None:
    for role, build in builds.items():
        if missing := sorted(set(build.cpus or ()) - usable_cpus()):
            usable = ",".join(map(str, sorted(usable_cpus())))
            raise Error(f"{role}: cpus: there is no CPU {missing[0]} here; choose from {usable}")


def _find_models(request: Request, configs: dict[Role, Config]) -> dict[Role, dict[str, Found]]:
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


def _choose(
    models: dict[str, Listed], builds: dict[Role, Build], words: list[str]
) -> dict[str, Listed]:
    if not models:
        raise Error("no models to run; give --models, or list them under `models` in a config")
    devices = [build.device for build in builds.values()]

    def is_wanted(key: str) -> bool:
        texts = [each.casefold() for each in (models[key].name, models[key].source, *devices)]
        return any(word.casefold() in text for word in words for text in texts)

    chosen = {key: models[key] for key in models if not words or is_wanted(key)}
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
    model = Model(
        files[found.location], keys.shapes or {}, inputs, expected, keys.tolerance, keys.function
    )
    try:
        for path in (inputs, expected):
            if isinstance(path, str):
                read_arrays(path)
        if (model.shapes or inputs) and (graph := read_graph(model.path)):
            check_names(model, graph.inputs)
    except Error as error:
        raise Error(f"{found.entry.origin}: {found.stem}: {error}") from None
    return model
