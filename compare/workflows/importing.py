"""Compares logs that vendors' tools have already written."""

import re
import statistics
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from compare import redaction
from compare.analysis.nodes.attribution import attribute
from compare.analysis.nodes.samples import add_times
from compare.analysis.suite import merged
from compare.config.files import MAX_LOG_MIB, NotText, read_text
from compare.config.secrets import register_inherited
from compare.errors import Error
from compare.models.finding import model_id
from compare.parsers import logs, node_times
from compare.parsers.google_benchmark import CRASH
from compare.parsers.parsed import Parsed, failed
from compare.records.jobs import ROLES, Build, Model, Role
from compare.records.metrics import blames_nodes, with_sums
from compare.records.options import Settings
from compare.records.rule import Rule
from compare.records.samples import FORMAT, Failure, Host, Node, Reading, Record, Run, StartedBuild
from compare.store.folder import RunFolder
from compare.store.ownership import COMPARISON
from compare.version import __version__

log = redaction.logger(__name__)

PREFIXES: dict[Role, str] = {"ref": r"ref[_-]", "target": r"targ(?:et)?[_-]"}
REPEAT = re.compile(r"(?:^|[/._-])run[._-]?\d+$", re.IGNORECASE)
LOG_SUFFIXES = (".log", ".out", ".err")
UNKNOWN_HOST = Host("", "", "not recorded in the logs", 0, 0)

Files = dict[str, dict[Role, list[Path]]]  # by model


@dataclass(frozen=True)
class Read:
    path: Path
    log: Parsed
    is_missing: bool = False  # only the other side has this log


Sides = dict[Role, list[Read]]
Runs = dict[Role, list[list[Read]]]  # each side's runs, and the benchmarks of each run


def import_logs(
    folder: Path | None,
    given: dict[Role, Sequence[Path]],
    settings: Settings,
    rule: Rule,
    output: Path | None,
) -> RunFolder:
    """Import the logs in `folder`, whose prefixes give their sides, or else the `given` paths."""
    RunFolder.refuse_if_taken(output, COMPARISON)
    register_inherited()
    files = _by_prefix(folder) if folder else _by_option(given)
    runs = {key: {r: _read_side(each) for r, each in paths.items()} for key, paths in files.items()}
    known = [each for sides in runs.values() for each in _all_of(sides) if each.log.format]
    if not (known and any(len(sides) == len(ROLES) for sides in runs.values())):
        raise Error(_nothing_to_compare(files, folder, bool(known)))
    suffixes = {*LOG_SUFFIXES, *(each.path.suffix.lower() for each in known)}
    models: dict[str, Sides] = {}
    for key, sides in runs.items():
        if any(_looks_like_a_log(each, suffixes) for each in _all_of(sides)):
            models |= dict(_benchmarks(key, _with_missing_side(sides)))
        else:
            log.info("Left out, since it is not a log: %s", _all_of(sides)[0].path)
    paired = sum(len(sides) == len(ROLES) for sides in models.values())
    records = [_record(name, sides) for name, sides in models.items()]
    builds = {role: _build(role, given.get(role, ()), list(models.values())) for role in ROLES}
    rule = rule.for_suite(paired)
    started = datetime.now(UTC).isoformat(timespec="seconds")
    ids = [record.id for record in records]
    with RunFolder.claimed(output, COMPARISON) as stored:
        stored.write_run(
            Run(FORMAT, __version__, started, UNKNOWN_HOST, settings, rule, builds, ids)
        )
        for record in records:
            stored.write_record(record, durable=False)
    return stored


def _by_prefix(folder: Path) -> Files:
    if not folder.is_dir():
        raise Error(f"{folder}: is not a folder; give single logs with --ref and --target")
    files: Files = defaultdict(lambda: defaultdict(list))
    for path in _files_in(folder):
        for role, prefix in PREFIXES.items():
            if re.match(prefix, path.name, re.IGNORECASE):
                files[_model_name(path, folder)][role].append(path)
    return files


def _by_option(given: dict[Role, Sequence[Path]]) -> Files:
    """Pair logs in folders by name. Logs that are given one by one are repeats of one model."""
    files: Files = defaultdict(lambda: defaultdict(list))
    loose = [path for paths in given.values() for path in paths if not path.is_dir()]
    for role, paths in given.items():
        for path in dict.fromkeys(paths):
            for each in _files_in(path) if path.is_dir() else ():
                files[_model_name(each, path)][role].append(each)
            if path in loose:
                files[_model_name(loose[0], loose[0].parent)][role].append(path)
    return files


def _files_in(folder: Path) -> list[Path]:
    return sorted(p for p in folder.rglob("*") if not (p.is_dir() or p.name.startswith(".")))


def _model_name(path: Path, folder: Path) -> str:
    stem = re.sub(f"^(?:{'|'.join(PREFIXES.values())})", "", path.stem, flags=re.IGNORECASE)
    return REPEAT.sub("", (path.parent.relative_to(folder) / stem).as_posix()) or "model"


def _all_of(runs: Runs) -> list[Read]:
    return [each for side in runs.values() for run in side for each in run]


def _looks_like_a_log(read: Read, suffixes: Collection[str]) -> bool:
    """Whether a file should hold a result. A program that crashed may have printed nothing."""
    is_a_crash = CRASH.search(read.log.error or "") and read.path.suffix.lower() != ".md"
    return bool(read.log.format or read.path.suffix.lower() in suffixes or is_a_crash)


def _with_missing_side(runs: Runs) -> Runs:
    """Give a side that has no log a failed run, so that the model is not taken as removed."""
    path, why = _all_of(runs)[0].path, "the {} has no log of that name; add one, or remove this"
    return {
        role: runs.get(role) or [[Read(path, failed("", why.format(role)), is_missing=True)]]
        for role in ROLES
    }


def _benchmarks(name: str, runs: Runs) -> Iterator[tuple[str, Sides]]:
    """Yield the logs as one model, or as one model per benchmark if they hold several."""
    sides = {role: [each for run in side for each in run] for role, side in runs.items()}
    read = _all_of(runs)
    is_one_test = len({each.log.facts.get("test") for each in read} - {None}) < 2
    if is_one_test and all(len({e.log.name for e in side} - {None}) < 2 for side in sides.values()):
        yield name, sides
        return
    rows = {
        row: {role: own for role, side in runs.items() if (own := _of_benchmark(row, side))}
        for row in dict.fromkeys(each.log.name for each in read if each.log.name)
    }
    yield from ((f"{name}:{row}", own) for row, own in rows.items())
    shown = {id(each) for own in rows.values() for side in own.values() for each in side}
    # a crash after the last benchmark
    if any(each.log.error and id(each) not in shown for each in read):
        ends = {role: [run[-1] for run in side] for role, side in runs.items()}
        yield f"{name}:(the end of the run)", ends


def _of_benchmark(row: str, runs: list[list[Read]]) -> list[Read]:
    """Return each run's result for one benchmark, or the run's error if it never got there."""
    return [
        each
        for run in runs
        for each in [e for e in run if e.log.name == row] or [e for e in run if not e.log.name]
    ]


def _read_side(paths: list[Path]) -> list[list[Read]]:
    """The runs in one side's logs of a model.

    A file in no known format is the other stream of a log of its name: net.err beside net.out.
    """
    texts = {path: _text(path) for path in paths}
    runs = {path: logs.parse_runs(text) for path, text in texts.items()}
    for path in [each for each in paths if not runs[each] and not each.suffix[1:].isdecimal()]:
        twins = (
            each for each in runs if runs[each] and each.with_suffix("") == path.with_suffix("")
        )
        if twin := next(twins, None):
            texts[twin] += "\n" + texts[path]
            runs[twin] = logs.parse_runs(texts[twin], runs[twin][0][0].format)
            del runs[path]
    read = []
    for path, found in runs.items():
        timed = [[Read(path, each) for each in run if each.is_timed] for run in found]
        end = redaction.tail(texts[path].strip(), 300)
        why = f"holds no result: {end or 'it is empty, or not text'}"
        read += [run for run in timed if run] or [[Read(path, failed("", why))]]
    return read


def _text(path: Path) -> str:
    try:
        return read_text(path, MAX_LOG_MIB)
    except NotText:
        return ""


def _nothing_to_compare(files: Files, folder: Path | None, any_known: bool) -> str:
    if files and not any_known:
        first = next(path for sides in files.values() for each in sides.values() for path in each)
        return f"{first}: is in no format that is known; give a log of {', '.join(logs.FORMATS)}"
    if folder:
        return f"{folder}: holds no pair of logs; name them ref_MODEL.log and targ_MODEL.log"
    return "no log of the ref has one of the same name in the target; give two files, or rename"


def _record(name: str, sides: Sides) -> Record:
    models = {role: Model(str(side[0].path.absolute())) for role, side in sides.items()}
    record = Record(model_id(name, {"model": name}), name, name, models, UNKNOWN_HOST, "sequential")
    if gap := next((each for side in sides.values() for each in side if each.is_missing), None):
        record.failures.append(Failure("both", "log", f"{gap.path.name}: {gap.log.error}"))
        return record
    for role, side in sides.items():
        if len(networks := {each.log.facts.get("model") for each in side} - {None}) > 1:
            raise Error(
                f"{side[0].path} and the {role}'s other logs are of {len(networks)} models, and "
                "would be taken for repeats; give each side as a folder"
            )
        record.failures += [
            Failure(role, "log", f"{each.path.name}: {each.log.error}")
            for each in side
            if each.log.error
        ][:1]
    if record.failures:
        return record
    for role, side in sides.items():
        record.readings[role] = [_reading(each.log) for each in side if each.log.metrics]
        record.effective[role] = merged(each.log.effective | each.log.timing for each in side)
        record.nodes[role] = _nodes([each.log for each in side if each.log.streams])
    record.notes += _unlike_timing(sides)
    is_timed = (
        any(blames_nodes(name) for r in each for name in r.metrics)
        for each in record.readings.values()
    )
    if all(record.nodes.values()) and not all(is_timed):
        record.notes.append("the logs hold only node times, so latency_avg is their sum")
        for role, nodes in record.nodes.items():
            sums = (sum(times) / 1000 for times in zip(*(node.us for node in nodes), strict=True))
            record.readings[role] = [Reading({"latency_avg": ms}) for ms in sums if ms]
    return record


def _unlike_timing(sides: Sides) -> list[str]:
    timings = [each.log.timing for side in sides.values() for each in side]
    ref, target = (merged(each.log.timing for each in sides.get(role, [])) for role in ROLES)
    changes = [
        f"{key.replace('_', ' ')} {ref[key]} -> {target[key]}"
        for key in ref
        if key in target and len({each[key] for each in timings if key in each}) > 1
    ]
    advice = "so a change need not be the builds'; run both with the same flags"
    return [f"the logs time different things ({', '.join(changes)}), {advice}"] if changes else []


def _reading(log: Parsed) -> Reading:
    return Reading(with_sums(log.metrics), calls=log.calls, resolution=log.resolution)


def _nodes(repeats: list[Parsed]) -> list[Node]:
    nodes: list[Node] = []
    for each in repeats:
        profile = node_times.from_streams(each.streams)
        if not nodes:
            attribute(profile, None)
            nodes = profile.nodes
        times = [statistics.fmean(us) for us in zip(*profile.turns[0], strict=True)]
        add_times(nodes, profile, times)
    return nodes


def _build(role: Role, given: Sequence[Path], models: list[Sides]) -> StartedBuild:
    read = [each.log for sides in models for each in sides.get(role, []) if each.log.format]
    facts = (
        {"format": e.format, "build": str(e.facts.get("build", ""))} for e in read if not e.error
    )
    said = merged({key: value for key, value in each.items() if value} for each in facts)
    build = Build(said.get("format", "logs"), given[0].absolute().stem if len(given) == 1 else role)
    return StartedBuild(build, said.get("build"))
