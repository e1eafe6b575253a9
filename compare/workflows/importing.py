"""Compares logs that vendors' tools have already written."""

import logging
import re
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from compare.analysis.nodes.samples import add_times, first_nodes
from compare.analysis.suite import merged
from compare.config.files import MAX_LOG_MIB, NotText, read_text
from compare.errors import Error
from compare.models.finding import model_id
from compare.parsers import logs, node_times
from compare.parsers.parsed import Parsed, failed
from compare.records.jobs import ROLES, Build, Model, Role, Settings
from compare.records.metrics import SPEED
from compare.records.rule import Rule
from compare.records.samples import FORMAT, Failure, Host, Node, Reading, Record, Run, StartedBuild
from compare.store.folder import RunFolder
from compare.version import __version__

log = logging.getLogger(__name__)

PREFIXES: dict[Role, str] = {"ref": r"ref[_-]", "target": r"targ(?:et)?[_-]"}
REPEAT = re.compile(r"(?:^|[/._-])run[._-]?\d+$", re.IGNORECASE)
UNKNOWN_HOST = Host("", "", "not recorded in the logs", 0, 0)

Files = dict[str, dict[Role, list[Path]]]  # by model


@dataclass(frozen=True)
class Read:
    path: Path
    log: Parsed


Sides = dict[Role, list[Read]]


def import_logs(
    folder: Path | None,
    given: dict[Role, Sequence[Path]],
    settings: Settings,
    rule: Rule,
    output: Path | None,
) -> RunFolder:
    """Either `folder`, whose logs are told apart by prefix, or each side's files and folders."""
    RunFolder.refuse_if_taken(output)
    files = _by_prefix(folder) if folder else _by_option(given)
    models = {
        name: sides for key, paths in files.items() for name, sides in _benchmarks(key, paths)
    }
    paired = sum(len(sides) == 2 for sides in models.values())
    if not paired:
        raise Error(_nothing_to_compare(files, folder, bool(models)))
    records = [_record(name, sides) for name, sides in models.items()]
    builds = {role: _build(role, given.get(role, ()), list(models.values())) for role in ROLES}
    rule = rule.for_suite(paired, has_one_look=True)
    started = datetime.now(UTC).isoformat(timespec="seconds")
    ids = [record.id for record in records]
    with RunFolder.claimed(output) as stored:
        for record in records:
            stored.write_record(record, durable=False)
        stored.write_run(
            Run(FORMAT, __version__, started, UNKNOWN_HOST, settings, rule, builds, ids)
        )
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
    """A folder's logs pair by name. Logs that are named one by one are repeats of one model."""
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
    return sorted(p for p in folder.rglob("*") if p.is_file() and not p.name.startswith("."))


def _model_name(path: Path, folder: Path) -> str:
    stem = re.sub(f"^(?:{'|'.join(PREFIXES.values())})", "", path.stem, flags=re.IGNORECASE)
    return REPEAT.sub("", (path.parent.relative_to(folder) / stem).as_posix()) or "model"


def _benchmarks(name: str, paths: dict[Role, list[Path]]) -> Iterator[tuple[str, Sides]]:
    """One model, or one for each benchmark where the logs hold several."""
    read = {role: [_read(path) for path in each] for role, each in paths.items()}
    files = [each for side in read.values() for each in side]
    if not any(each.log.format for file in files for each in file):
        log.info("Left out, as no log that is known: %s", files[0][0].path)
        return
    sides = {role: [each for file in side for each in file] for role, side in read.items()}
    if all(len({each.log.name for each in side} - {None}) < 2 for side in sides.values()):
        yield name, sides
        return
    for row in dict.fromkeys(each.log.name for file in files for each in file if each.log.name):
        # A log that failed as a whole names no benchmark, and fails them all.
        own = {
            r: [each for each in side if each.log.name in (row, None)] for r, side in sides.items()
        }
        yield f"{name}:{row}", {role: side for role, side in own.items() if side}


def _read(path: Path) -> list[Read]:
    try:
        text = read_text(path, MAX_LOG_MIB)
    except NotText:
        text = ""
    unknown = failed("", f"holds no result: {text[-300:].strip() or 'it is empty, or not text'}")
    return [Read(path, each) for each in [e for e in logs.parse(text) if e.is_timed] or [unknown]]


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
        record.effective[role] = merged(each.log.effective for each in side)
        record.nodes[role] = _nodes([each.log for each in side if each.log.streams])
    is_timed = (
        any(m in r.metrics for r in each for m in SPEED) for each in record.readings.values()
    )
    if all(record.nodes.values()) and not all(is_timed):
        record.notes.append("the logs hold only node times, so latency_avg is their sum")
        for role, nodes in record.nodes.items():
            sums = (sum(times) / 1000 for times in zip(*(node.us for node in nodes), strict=True))
            record.readings[role] = [Reading({"latency_avg": ms}) for ms in sums if ms]
    return record


def _reading(log: Parsed) -> Reading:
    return Reading(log.metrics, calls=log.calls, resolution=log.resolution)


def _nodes(repeats: list[Parsed]) -> list[Node]:
    nodes: list[Node] = []
    for each in repeats:
        profile = node_times.from_streams(each.streams)
        nodes = nodes or first_nodes(profile, None)
        add_times(
            nodes,
            profile.nodes,
            [statistics.fmean(us) for us in zip(*profile.turns[0], strict=True)],
        )
    return nodes


def _build(role: Role, given: Sequence[Path], models: list[Sides]) -> StartedBuild:
    read = [each.log for sides in models for each in sides.get(role, []) if each.log.format]
    said = merged(
        {"format": e.format} | {"build": str(e.facts.get("build", ""))} for e in read if not e.error
    )
    build = Build(said.get("format", "logs"), given[0].absolute().stem if len(given) == 1 else role)
    return StartedBuild(build, said.get("build", "").removeprefix(" or ") or None)
