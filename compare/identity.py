"""The one definition of "the same build", "the same model" and "the same run".

Resuming, merging, stored sides, `--only-changed`, bisecting and a cluster's hosts all compare these
identities. A hidden value takes part through its hash.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, is_dataclass, replace
from pathlib import PurePath
from typing import Any, NamedTuple

from compare.config.secrets import concealed, flattened, shown, value_digest
from compare.records.jobs import ROLES, Build, Model, Role
from compare.records.metrics import METRICS, threshold_text
from compare.records.samples import SYSTEM_LIBRARIES, Run, StartedBuild
from compare.redaction import HIDDEN, masked


class Value(NamedTuple):
    """One part of an identity."""

    text: str
    digest: str = ""  # of the real value, where `text` does not show all of it


Identity = dict[str, Value]

# These keys cannot affect a result.
LABELS = ("name", "tags", "config_file", "health_cmd", "health_cmd_dir", "templates", "hidden")
FOUND_KEYS = ("guess", "keeps_values")  # measuring settles these, and alike each time
# These say where a build lies. What lies there is covered by the hashes of its files.
PLACES = ("python", "bin_folder", "extra_cmd_dir", "command_dir", "packages", "added_packages")
METHOD_OPTIONS = {
    "mode": "--mode",
    "method": "--method",
    "min_time_s": "--time",
    "min_iterations": "--iterations",
    "max_pairs": "--max-pairs",
    "max_time_s": "--max-time",
}


def changed_keys(before: Identity, now: Identity) -> list[str]:
    return [key for key in before | now if before.get(key) != now.get(key)]


def changes(before: Identity, now: Identity) -> list[str]:
    """Describe each part that differs, with both of its values where they may be shown."""
    described = []
    for key in changed_keys(before, now):
        old, new = (each[key].text if key in each else "unset" for each in (before, now))
        described.append(f"{key} {old} -> {new}" if old != new else f"{key} (its value is hidden)")
    return described


def of_config(config: Build | Model) -> Identity:
    """Return the keys that are set in a build's config or in a model's entry."""
    safe = concealed(config)  # type: ignore[type-var]
    return {
        key: Value(_as_text(value), (safe.hidden or {}).get(key, ""))
        for key, value in flattened(safe)
        if value not in (None, [], {}) and key not in (*LABELS, *FOUND_KEYS)
        if not key.startswith(("trace.", "unset_env"))  # the variables show what was unset
    }


def of_build(started: StartedBuild, is_same_host: bool = True) -> Identity:
    """Return all that can affect a build's results, wherever the build lies."""
    build = concealed_build(started)
    identity = {key: value for key, value in of_config(build.config).items() if key not in PLACES}
    identity |= {f"variable {name}": Value(value) for name, value in build.variables.items()}
    identity |= {f"package {name}": Value(version) for name, version in build.packages.items()}
    identity |= {f"files ({name})": Value(digest) for name, digest in build.files.items()}
    identity["files of the runtime"] = Value(build.fingerprint or "unset")
    identity["version"] = Value(build.version or "unset")
    if is_same_host:
        return identity | {"Python": Value(build.python or "unset")}
    # Each host has its own system and devices, and may compile a revision to other bytes.
    ignored = "files" if build.config.revision else f"files ({SYSTEM_LIBRARIES})"
    return {
        key: value
        for key, value in identity.items()
        if not key.startswith(ignored)
        and not (key.startswith("variable ") and key.endswith("_VISIBLE_DEVICES"))
    }


def of_model(model: Model) -> Identity:
    """Return a model's settings and the hashes of its files, wherever those files lie."""
    named = [item for item in model.custom_ops if item not in model.files.values()]
    model = replace(model, custom_ops=named) if model.digests else model
    return of_config(model) | {key: Value(digest) for key, digest in model.digests.items()}


def of_workload(model: Model) -> Identity:
    """Return what says which requests a model's calls get."""
    return of_model(model.with_only_its_requests())


def build_changes(before: StartedBuild, now: StartedBuild, is_same_host: bool) -> list[str]:
    """Describe how a build differs from an earlier one. One that did not start cannot differ."""
    if any(build.error and not build.imported_from for build in (before, now)):
        return []
    unrecorded = (*before.unrecorded, *now.unrecorded)
    old, new = (
        {
            key: v
            for key, v in of_build(build, is_same_host).items()
            if not key.startswith(unrecorded)
        }
        for build in (before, now)
    )
    return changes(old, new)


def run_changes(before: Run, now: Run, is_same_host: bool) -> list[str]:
    """Describe why the samples of two runs cannot be mixed. The list is empty if they can."""
    if before.builds.keys() != now.builds.keys():
        return ["one is a comparison, and the other a measurement"]
    old, new = (_of_method(run) for run in (before, now))
    for run, method in ((before, old), (now, new)):
        if before.rule.named_gates or now.rule.named_gates:  # the defaults grow with releases
            method["--gate"] = Value(",".join(run.rule.gates))
        if is_same_host and len(run.builds) == 1:  # unpaired times are only that machine's
            method["the host"] = Value(f"{run.host.cpu} ({run.host.cpus} CPUs)")
        for role, build in run.builds.items():
            if is_same_host and build.stored_at:  # each shard may have stored a side of its own
                method[f"the stored {role}"] = Value(build.stored_at)
    return changes(old, new) + [
        f"the {role}'s {change}"
        for role in before.builds
        for change in build_changes(before.builds[role], now.builds[role], is_same_host)
    ]


def side_differences(ref: StartedBuild, target: StartedBuild) -> list[str]:
    """Name what keeps two sides from being known as one build. Here their places count too."""
    places = set(PLACES)
    if ref.imported_from and ref.imported_from == target.imported_from:
        places.remove("packages")  # two copies of a requirements file give one environment
    ours, theirs = (
        of_build(side) | {k: v for k, v in of_config(side.config).items() if k in places}
        for side in (ref, target)
    )
    return changed_keys(ours, theirs)


def is_same_model(before: Mapping[Role, Model], now: Mapping[Role, Model]) -> bool:
    """Whether each side has the content and the settings that it had before."""
    return before.keys() == now.keys() and all(of_model(before[r]) == of_model(now[r]) for r in now)


def has_same_sides(models: Mapping[Role, Model]) -> bool:
    """Whether both sides' files were hashed, and have the same content and settings."""
    hashed = [of_model(each) for each in models.values() if each.digests]
    # What a function reads from beside its file is known only once it has run.
    are_apart = len({each.path for each in models.values() if each.is_function}) > 1
    return len(hashed) == len(ROLES) and hashed[0] == hashed[1] and not are_apart


def suite_digest(models: Mapping[str, Mapping[Role, Model]]) -> str:
    """Hash a list of models by ids and settings. A shard does not read the other shards' files."""

    def entry(model: Model) -> Identity:
        names = {k: Value(PurePath(path).name) for k, path in model.files.items()}
        return of_config(replace(model, digests={}, custom_ops=[])) | names | {"path": Value("")}

    return _digest({key: {r: entry(m) for r, m in sides.items()} for key, sides in models.items()})


def code_digest(build: StartedBuild) -> str | None:
    """Hash a build's code alone, which is what tells one night's build from the next."""
    files = {name: digest for name, digest in build.files.items() if name != SYSTEM_LIBRARIES}
    return _digest([build.version, sorted(files.values())]) if files else None


def concealed_build(build: StartedBuild) -> StartedBuild:
    """Return the form of a started build that is safe to store and to show."""
    if build.config.hidden is not None:
        return build

    def variable(name: str, value: str) -> str:
        safe = shown(f"env.{name}", value)
        return value if safe == value else f"{HIDDEN} {value_digest(name, value)}"

    return replace(
        build,
        config=concealed(build.config),
        variables={name: variable(name, value) for name, value in build.variables.items()},
        files={masked(name): digest for name, digest in build.files.items()},
        imported_from=build.imported_from and masked(build.imported_from),
        libraries=list(map(masked, build.libraries)),
        error=build.error and masked(build.error),
    )


def _of_method(run: Run) -> Identity:
    """Return the options that chose how to measure. Thresholds count, as they stop the sampling."""
    rule = run.rule
    method = {option: getattr(run.settings, field) for field, option in METHOD_OPTIONS.items()}
    if not all(each.config.threads for each in run.builds.values()):  # --jobs then sets the threads
        method["--jobs"] = run.settings.jobs
    method |= {f"--limit {name}": bound for name, bound in rule.bounds.items()}
    for name, metric in METRICS.items():
        has_own = name in rule.thresholds or not isinstance(metric.threshold, str)
        if has_own and not metric.is_exact:
            method[f"--threshold {name}"] = threshold_text(name, rule.threshold(name))
    return {option: Value(str(value)) for option, value in method.items() if value}


def _as_text(value: Any) -> str:
    """Write a value as text, in which a NaN equals itself."""
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True, default=_fields)


def _fields(value: Any) -> Any:
    return asdict(value) if is_dataclass(value) and not isinstance(value, type) else str(value)


def _digest(data: Any) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]
