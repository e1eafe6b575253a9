"""The whole comparison, as a function of the records and a rule."""

from collections.abc import Iterable, Sequence
from pathlib import PurePath

from compare.analysis import accepting
from compare.analysis.exit_code import exit_code, gaps, geomeans, main_metric
from compare.analysis.model import judge_model
from compare.analysis.nodes.totals import shared_causes
from compare.identity import Value, changed_keys
from compare.records.jobs import ROLES, Role
from compare.records.metrics import METRICS, PHASES
from compare.records.results import Comparison, Difference, Gaps, ModelResult
from compare.records.rule import Rule
from compare.records.samples import Record, Run
from compare.report.wording import figures

WORST_FIRST = ["regressed", "failed", "inconclusive", "unchanged", "improved"]
WORST_FIRST += ["fixed", "added", "removed", "skipped"]


def compare(run: Run, records: Iterable[Record], rule: Rule) -> Comparison:
    models = sorted((judge_model(record, rule) for record in records), key=_rank)
    main = main_metric(models, rule)
    for model in models:
        if model.main and model.main != main and model.main not in PHASES:  # those have lines
            change = figures.change(model.metrics[model.main])
            model.notes.append(f"judged by {model.main}, which changed by {change}")
    # A side that failed read nothing back, which would look like a difference.
    read_back = [m.record.effective for m in models if len(m.record.effective) == len(ROLES)]
    effective = {role: merged(each[role] for each in read_back) for role in ROLES}
    missing = gaps(run, rule, models)
    is_whole = len(run.shards_held) == run.shards and not missing.unattempted
    notes = [
        *_stored_notes(run, rule),
        *_notes(run),
        *_unchecked_notes(run),
        *_jobs_notes(run),
        *_gap_notes(run, missing),
        *_unpaired_notes(models),
        *accepting.remarks(rule, models, is_whole),
    ]
    return Comparison(
        run=run,
        rule=rule,
        models=models,
        geomean=geomeans(models, rule),
        effective=effective,
        differences=_differences(run, effective),
        causes=shared_causes(models),
        notes=notes,
        gaps=missing,
        exit_code=exit_code(run, rule, models),
        main=main,
    )


def _unchecked_notes(run: Run) -> list[str]:
    return [
        f"the source of the {role}'s packages could not be reached, so an earlier copy was used"
        for role, build in run.builds.items()
        if build.is_unchecked
    ]


def _jobs_notes(run: Run) -> list[str]:
    if run.settings.jobs == 1:
        return []
    return [f"{run.settings.jobs} models ran at a time, and shared caches and memory bandwidth"]


def _gap_notes(run: Run, missing: Gaps) -> list[str]:
    notes = [f"--gate {n}: no model gave it, so it checked nothing" for n in missing.idle_gates]
    if run.stopped:
        notes.append(f"stopped early: {run.stopped}")
    if missing.missing_shards:
        numbers = ", ".join(map(str, missing.missing_shards))
        notes.append(f"shards missing, of {run.shards}: {numbers}")
    return notes


def _unpaired_notes(models: Sequence[ModelResult]) -> list[str]:
    """Point out files of one name that each side lists for itself."""
    removed, added = (
        {PurePath(model.record.source).name for model in models if model.verdict == verdict}
        for verdict in ("removed", "added")
    )
    return [
        f"each side has its own {name}, and the two were not compared; give both one `name`"
        for name in sorted(removed & added)[:3]
    ]


def _rank(model: ModelResult) -> tuple[int, float, str]:
    slowdown = 1.0
    if model.main:
        slowdown = (model.metrics[model.main].ratio or 1.0) ** METRICS[model.main].sign
    return WORST_FIRST.index(model.verdict), -slowdown, model.name


def merged(read_back: Iterable[dict[str, str]]) -> dict[str, str]:
    """Each setting, with every value that some model had."""
    values: dict[str, set[str]] = {}
    for settings in read_back:
        for key, value in settings.items():
            values.setdefault(key, set()).add(value)
    return {key: " or ".join(sorted(each)) for key, each in values.items()}


def _differences(run: Run, effective: dict[Role, dict[str, str]]) -> list[Difference]:
    # Two runtimes have few settings in common.
    shared = (effective["ref"].keys() & effective["target"].keys()) - {"version"}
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
        settings |= {name: started.packages.get(name) for name in _packages_to_compare(run)}
        hashes = build.hidden or {}
        sides.append(
            {k: Value(str(v), hashes.get(k, "")) for k, v in settings.items() if v is not None}
        )
    ref, target = sides
    return [
        Difference(key, *(side[key].text if key in side else "unset" for side in sides))
        for key in changed_keys(ref, target)
        if not any(build.error for build in run.builds.values())
    ]


def _packages_to_compare(run: Run) -> list[str]:
    """List both sides' packages, less the runtime where each build's line has its version."""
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


def _notes(run: Run) -> list[str]:
    ref, target = run.builds["ref"], run.builds["target"]
    files = [build.libraries or [build.imported_from or ""] for build in (ref, target)]
    is_elsewhere = ref.stored_on or target.stored_on or ref.config.command
    if files[0] != files[1] or not ref.imported_from or is_elsewhere:
        return []
    places = [(b.config.python, b.config.bin_folder, b.config.packages) for b in (ref, target)]
    if places[0] == places[1]:
        return ["both sides are the same installation of the runtime"]
    return [f"both sides load the same file, {files[0][0]}, though their configs name two builds"]


def _stored_notes(run: Run, rule: Rule) -> list[str]:
    stored = [f"the {r} was stored at {b.stored_at}" for r, b in run.builds.items() if b.stored_on]
    if not stored:
        return []
    notes = [
        f"{' and '.join(stored)}. The machine may have drifted since, so every time's interval is "
        f"wider by {rule.drift * 100:g}% (--drift) and by its own spread"
    ]
    notes += [
        f"the {role} was stored by an older release, whose {' and '.join(build.outdated)} cannot "
        "be compared with today's; measure it again"
        for role, build in run.builds.items()
        if build.outdated
    ]
    ref, target = (run.builds[role].stored_on or run.host for role in ROLES)
    if (ref.name, ref.cpu, ref.cpus) != (target.name, target.cpu, target.cpus):
        hosts = (f"{host.name} ({host.cpu}, {host.cpus} CPUs)" for host in (ref, target))
        notes.append(
            "warning: the hosts differ, and so may their speed: " + " against ".join(hosts)
        )
    return notes
