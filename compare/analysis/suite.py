"""The whole comparison, as a function of the records and a rule."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from compare.analysis import accepting
from compare.analysis.model import judge_model
from compare.analysis.nodes.totals import shared_causes
from compare.analysis.run_checks import geomeans, main_metric, run_checks
from compare.analysis.total_time import total_time
from compare.identity import Value, changed_keys
from compare.records.jobs import ROLES, Role
from compare.records.metrics import LIBRARY_SIZE, METRICS
from compare.records.results import Comparison, Difference, ModelResult
from compare.records.rule import Rule
from compare.records.samples import Record, Run

WORST_FIRST = ["regressed", "failed", "inconclusive", "unchanged", "improved"]
WORST_FIRST += ["fixed", "added", "removed", "skipped"]


def compare(run: Run, records: Iterable[Record], rule: Rule) -> Comparison:
    records = _with_library_sizes(run, records)
    models = sorted((judge_model(record, rule) for record in records), key=_rank)
    main = main_metric(models, rule)
    # Skip models where a side failed, since its missing settings would look like differences.
    read_back = [m.record.effective for m in models if len(m.record.effective) == len(ROLES)]
    effective = {role: merged(each[role] for each in read_back) for role in ROLES}
    is_whole = len(run.shards_held) == run.shards and len(models) == len(run.model_ids)
    return Comparison(
        run=run,
        rule=rule,
        models=models,
        geomean=geomeans(models, rule),
        effective=effective,
        differences=_differences(run, effective),
        causes=shared_causes(models),
        idle_acceptances=list(accepting.idle_entries(rule, models, is_whole)),
        checks=run_checks(run, rule, models),
        main=main,
        total_time=total_time(models),
    )


def _with_library_sizes(run: Run, records: Iterable[Record]) -> Iterator[Record]:
    """Give the builds' sizes to the first measured model, so that one check stands for them."""
    sizes = {role: each.library_mib for role, each in run.builds.items() if each.library_mib}
    for record in records:
        if sizes and record.measured and not record.failures:
            record, sizes = replace(record, counts=record.counts | {LIBRARY_SIZE: sizes}), {}
        yield record


def _rank(model: ModelResult) -> tuple[int, float, str]:
    slowdown = 1.0
    if model.main:
        slowdown = (model.metrics[model.main].ratio or 1.0) ** METRICS[model.main].sign
    return WORST_FIRST.index(model.verdict), -slowdown, model.name


def merged(read_back: Iterable[dict[str, str]]) -> dict[str, str]:
    """Merge the settings of many models, listing every value that occurs."""
    values: dict[str, set[str]] = {}
    for settings in read_back:
        for key, value in settings.items():
            values.setdefault(key, set()).add(value)
    return {key: " or ".join(sorted(each)) for key, each in values.items()}


def _differences(run: Run, effective: dict[Role, dict[str, str]]) -> list[Difference]:
    """List the settings that differ. A read-back setting counts only if both sides report it."""
    shared = (effective["ref"].keys() & effective["target"].keys()) - {"version"}
    packages = _packages_to_compare(run)
    sides = []
    for role in ROLES:
        started, build = run.builds[role], run.builds[role].config
        settings = {"python": started.python, "cpus": build.cpus, "extra_cmd": build.extra_cmd}
        settings |= {"compile_options": build.compile_options, "extra_options": build.extra_options}
        settings |= {"provider_library": build.provider_library}
        settings |= {"custom_ops": ", ".join(build.custom_ops) or None}
        settings |= {key: value for key, value in effective[role].items() if key in shared}
        settings |= {f"options.{k}": v for k, v in build.options.items() if k.lower() not in shared}
        settings |= {f"env.{key}": value for key, value in build.env.items()}
        if not any(each.unrecorded for each in run.builds.values()):
            settings |= {f"env.{key}": value for key, value in started.variables.items()}
        settings |= {name: started.packages.get(name) for name in packages}
        hashes = build.hidden or {}
        sides.append(
            {k: Value(str(v), hashes.get(k, "")) for k, v in settings.items() if v is not None}
        )
    ref, target = sides
    # A full environment has dozens of packages that the other lacks, which must not hide the rest.
    one_sided = set(packages) & (ref.keys() ^ target.keys())
    return [
        Difference(key, *(side[key].text if key in side else "unset" for side in sides))
        for key in sorted(changed_keys(ref, target), key=lambda key: key in one_sided)
        if not any(build.error for build in run.builds.values())
    ]


def _packages_to_compare(run: Run) -> list[str]:
    """List both sides' packages, except the runtime itself, whose version is shown already."""
    builds = run.builds.values()
    if not all(build.packages for build in builds):
        return []
    return [
        name
        for name in sorted({name for build in builds for name in build.packages})
        if not all(
            name == build.config.runtime
            and build.packages.get(name) == (build.version or "").partition("-")[0]
            for build in builds
        )
    ]
