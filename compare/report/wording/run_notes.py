"""The notes on a run as a whole. Users' text is not escaped yet."""

from collections.abc import Iterator
from pathlib import PurePath

from compare.records.checks import LIMIT
from compare.records.jobs import ROLES
from compare.records.results import Comparison
from compare.records.samples import Record, Run

MAX_UNPAIRED = 3


def run_notes(comparison: Comparison) -> list[str]:
    run = comparison.run
    has_two_models = any(_are_two(each.record) for each in comparison.models)
    return [
        *_stored(run, comparison.rule.drift),
        *_installations(run, has_two_models),
        *_crowded(comparison),
        *_gaps(comparison),
        *_unpaired(comparison),
        *_acceptances(comparison),
    ]


def _stored(run: Run, drift: float) -> Iterator[str]:
    stored = [f"the {r} was stored at {b.stored_at}" for r, b in run.builds.items() if b.stored_on]
    if not stored:
        return
    yield (
        f"{' and '.join(stored)}. The machine may have drifted since, so every time's interval is "
        f"wider by {drift * 100:g}% (--drift) and by its own spread"
    )
    for role, build in run.builds.items():
        if build.outdated:
            yield (
                f"the {role} was stored by an older release, whose {' and '.join(build.outdated)} "
                "cannot be compared with today's; measure it again"
            )
    ref, target = (run.builds[role].stored_on or run.host for role in ROLES)
    if (ref.name, ref.cpu, ref.cpus) != (target.name, target.cpu, target.cpus):
        hosts = (f"{host.name} ({host.cpu}, {host.cpus} CPUs)" for host in (ref, target))
        yield "warning: the hosts differ, and so may their speed: " + " against ".join(hosts)


def _are_two(record: Record) -> bool:
    return bool(record.files) or len({each.function for each in record.models.values()}) > 1


def _installations(run: Run, has_two_models: bool) -> Iterator[str]:
    ref, target = run.builds["ref"], run.builds["target"]
    files = [build.libraries or [build.imported_from or ""] for build in (ref, target)]
    places = [(b.config.python, b.config.bin_folder, b.config.packages) for b in (ref, target)]
    is_elsewhere = ref.stored_on or target.stored_on or ref.config.command
    if files[0] == files[1] and ref.imported_from and not is_elsewhere:
        if places[0] != places[1]:
            file = files[0][0]
            yield f"both sides load the same file, {file}, though their configs name two builds"
        elif not has_two_models:
            yield "both sides are the same installation of the runtime"
    for role in (role for role, build in run.builds.items() if build.is_unchecked):
        yield f"the source of the {role}'s packages was out of reach, so an earlier copy was used"
    if run.settings.jobs > 1:
        yield f"{run.settings.jobs} models ran at a time, and shared caches and memory bandwidth"


def _crowded(comparison: Comparison) -> Iterator[str]:
    """Point out a side that runs more threads than its host has CPUs for."""
    found: dict[str, list[str]] = {}
    for role, build in comparison.run.builds.items():
        for record in (model.record for model in comparison.models if role in model.record.models):
            own, host = build.config.for_model(record.models[role]), build.stored_on or record.host
            threads = record.effective.get(role, {}).get("threads", "")
            cpus = min(len(own.cpus or ()) or host.cpus, host.quota or host.cpus)
            if own.is_on_the_cpu and threads.isdecimal() and int(threads) > max(1, cpus):
                whose = "" if own.threads else " by the runtime's own default"
                limit = "a container's quota is" if cpus == host.quota else "it may use"
                words = f"{threads} threads{whose}, and {limit} {cpus:g} CPU{'s' * (cpus != 1)}"
                step = f"--set threads={max(1, int(cpus))} fits them"
                found.setdefault(f"{words}; {step}", []).append(role)
                break
    for words, roles in found.items():
        yield f"{'each side' if len(roles) > 1 else f'the {roles[0]}'} runs {words}"


def _gaps(comparison: Comparison) -> Iterator[str]:
    run = comparison.run
    for check in comparison.gaps("idle gate"):
        option = "--limit" if check.name.endswith(LIMIT) else "--gate"
        yield f"{option} {check.name.removesuffix(LIMIT)}: no model gave it, so it checked nothing"
    if run.stopped:
        yield f"stopped early: {run.stopped}"
    if shards := comparison.gaps("shard missing"):
        yield f"shards missing, of {run.shards}: {', '.join(each.subject for each in shards)}"


def _unpaired(comparison: Comparison) -> Iterator[str]:
    """Point out files of one name that each side lists for itself."""
    removed, added = (
        {PurePath(each.record.source).name for each in comparison.models if each.verdict == verdict}
        for verdict in ("removed", "added")
    )
    for name in sorted(removed & added)[:MAX_UNPAIRED]:
        yield f"each side has its own {name}, and the two were not compared; give both one `name`"


def _acceptances(comparison: Comparison) -> Iterator[str]:
    for entry, why in comparison.idle_acceptances:
        words = {
            "expired": f"expired on {entry.expired_on}",
            "unused": "is unused",
            "unmatched": "is unused: no model has that name",
        }
        yield f"the --accept entry for {entry.model} ({entry.metric}) {words[why]}"
