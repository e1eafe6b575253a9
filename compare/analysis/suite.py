"""The whole comparison, as a function of the records and a rule."""

from collections import Counter
from collections.abc import Iterable, Sequence

from compare.analysis import accepting
from compare.analysis.model import judge_model
from compare.analysis.nodes.totals import shared_causes
from compare.errors import Exit
from compare.records.jobs import ROLES, Role
from compare.records.metrics import METRICS, SPEED
from compare.records.results import Comparison, Difference, MetricResult, ModelResult
from compare.records.rule import Rule
from compare.records.samples import Record, Run
from compare.report import figures
from compare.stats.verdicts import geomean

WORST_FIRST = ["regressed", "failed", "inconclusive", "unchanged", "improved"]
WORST_FIRST += ["fixed", "added", "removed", "skipped"]
EXIT_PRECEDENCE = [Exit.REGRESSED, Exit.NOT_MEASURED, Exit.SUSPECT, Exit.OK]


def compare(run: Run, records: Iterable[Record], rule: Rule) -> Comparison:
    models = sorted((judge_model(record, rule) for record in records), key=_rank)
    mains = Counter(model.main for model in models if model.main)
    main = mains.most_common(1)[0][0] if mains else rule.main
    for model in models:
        if model.main and model.main != main:
            change = figures.change(model.metrics[model.main])
            model.notes.append(f"judged by {model.main}, which changed by {change}")
    geomeans = _geomeans(models, rule)
    # A side that failed read nothing back, which would look like a difference.
    read_back = [m.record.effective for m in models if len(m.record.effective) == len(ROLES)]
    effective = {role: merged(each[role] for each in read_back) for role in ROLES}
    unattempted = len(run.model_ids) - len(models)
    codes = {model.exit_code for model in models} | _geomean_codes(models, rule, main)
    absent = sorted(set(range(1, run.shards + 1)) - set(run.shards_held)) if run.is_merged else []
    if run.builds["target"].error:
        codes.add(Exit.REGRESSED)
    idle_gates = _idle_gates(rule, models)
    is_idle = bool(idle_gates) and set(rule.named_gates) <= {*idle_gates, "geomean"}
    if run.builds["ref"].error or unattempted or absent or is_idle:
        codes.add(Exit.NOT_MEASURED)
    exit_code = min(codes | {Exit.OK}, key=EXIT_PRECEDENCE.index)
    differences = _differences(run, effective)
    causes, notes = shared_causes(models), [*_stored_notes(run, rule), *_notes(run)]
    notes += [f"--gate {name}: no model gave it, so it checked nothing" for name in idle_gates]
    if run.stopped:
        notes.append(f"stopped early: {run.stopped}")
    if absent:
        notes.append(f"shards missing, of {run.shards}: {', '.join(map(str, absent))}")
    notes += accepting.remarks(rule, models, len(run.shards_held) == run.shards and not unattempted)
    return Comparison(
        run,
        rule,
        models,
        geomeans,
        effective,
        differences,
        causes,
        notes,
        unattempted,
        exit_code,
        main,
        idle_gates,
    )


def _idle_gates(rule: Rule, models: Sequence[ModelResult]) -> list[str]:
    """The gates that the user named, and that none of the measured models yielded."""
    measured = [model for model in models if model.metrics]
    yielded = {"geomean", *(name for model in measured for name in model.metrics)}
    if any(model.outputs.verdict != "not checked" for model in measured):
        yielded.add("outputs")
    if any(model.main in SPEED for model in measured):  # another has stood in for it
        yielded.add(rule.main)
    return [name for name in rule.named_gates if measured and name not in yielded]


def _rank(model: ModelResult) -> tuple[int, float, str]:
    slowdown = 1.0
    if model.main:
        slowdown = (model.metrics[model.main].ratio or 1.0) ** METRICS[model.main].sign
    return WORST_FIRST.index(model.verdict), -slowdown, model.name


def _geomeans(models: Sequence[ModelResult], rule: Rule) -> dict[str, MetricResult]:
    return {
        name: result
        for name in METRICS
        if (result := geomean(name, [m.metrics[name] for m in models if name in m.metrics], rule))
    }


def _geomean_codes(models: Sequence[ModelResult], suite_rule: Rule, main: str) -> set[Exit]:
    rule = suite_rule.for_model({}, measured=[main])
    geomeans = _geomeans([model for model in models if not model.accepted], rule)
    gated = [each for name, each in geomeans.items() if {name, "geomean"} <= set(rule.gates)]
    return {
        Exit.REGRESSED if each.verdict == "regressed" else Exit.SUSPECT if each.suspect else Exit.OK
        for each in gated
    }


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
        settings |= {key: value for key, value in effective[role].items() if key in shared}
        settings |= {f"options.{k}": v for k, v in build.options.items() if k.lower() not in shared}
        settings |= {f"env.{key}": value for key, value in build.env.items()}
        sides.append({key: str(value) for key, value in settings.items() if value is not None})
    ref, target = sides
    return [
        Difference(key, ref.get(key, "unset"), target.get(key, "unset"))
        for key in ref | target
        if ref.get(key) != target.get(key) and not any(b.error for b in run.builds.values())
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
