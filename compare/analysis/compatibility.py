"""Whether two runs measured the same things in the same way, so that their samples can be mixed."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import PurePath
from typing import Any

from compare.records.jobs import ROLES, Model, Role
from compare.records.metrics import METRICS, threshold_text
from compare.records.samples import Run, StartedBuild

# Where a build lies, and what it is called, say nothing of its speed.
PLACES = ("name", "python", "bin_folder", "extra_cmd_dir", "command_dir", "health_cmd_dir")
UNTIMED = ("health_cmd", "trace")
METHOD = {
    "mode": "--mode",
    "method": "--method",
    "min_time_s": "--time",
    "min_iterations": "--iterations",
    "max_pairs": "--max-pairs",
    "max_time_s": "--max-time",
}


def changes(before: Run, now: Run, is_same_host: bool) -> list[str]:
    """What differs between two runs, in words."""
    if before.builds.keys() != now.builds.keys():
        return ["one is a comparison, and the other a measurement"]
    old, new = (_method(run) for run in (before, now))
    if before.rule.named_gates or now.rule.named_gates:  # the defaults grow with releases
        old["--gate"], new["--gate"] = (",".join(run.rule.gates) for run in (before, now))
    for role in before.builds:
        sides = before.builds[role], now.builds[role]
        have_started = all(side.imported_from or not side.error for side in sides)
        # Each host may compile one revision for itself, and not to the same bytes.
        by_files = is_same_host or not sides[0].config.revision
        if is_same_host:  # each shard may have stored a side of its own
            old[f"the stored {role}"], new[f"the stored {role}"] = (s.stored_at for s in sides)
        if have_started:
            old |= {f"the {role}'s {key}": v for key, v in _build(sides[0], by_files).items()}
            new |= {f"the {role}'s {key}": v for key, v in _build(sides[1], by_files).items()}
    return [
        f"{key} {old.get(key) or 'unset'} -> {new.get(key) or 'unset'}"
        for key in old | new
        if old.get(key) != new.get(key)
    ]


def is_same_model(before: Mapping[Role, Model], now: Mapping[Role, Model]) -> bool:
    """Whether the sides have the same content and settings, wherever their files lie."""
    return before.keys() == now.keys() and all(_model(before[r]) == _model(now[r]) for r in now)


def has_same_sides(models: Mapping[Role, Model]) -> bool:
    """Whether both sides' files were hashed, and have the same content and settings."""
    hashed = [_model(each) for each in models.values() if each.digests]
    return len(hashed) == len(ROLES) and len(set(hashed)) == 1


def build_differences(ref: StartedBuild, target: StartedBuild) -> list[str]:
    """The keys that keep two builds from being known as one. Here their places count."""
    ignored = ["name", "health_cmd_dir", *UNTIMED]
    if ref.imported_from and ref.imported_from == target.imported_from:
        ignored.append("packages")  # two copies of a requirements file give one environment
    ours, theirs = (
        asdict(each.config) | {"version": each.version, "files": each.fingerprint}
        for each in (ref, target)
    )
    return [key for key in ours if key not in ignored and ours[key] != theirs[key]]


def _model(model: Model) -> str:
    """As text, in which a NaN equals itself."""
    keys = asdict(model) | model.digests | {"tags": None}
    return json.dumps(keys, sort_keys=True)


def _method(run: Run) -> dict[str, Any]:
    """The options that chose how to measure. The rule is among them: it said when to stop."""
    rule = run.rule
    method = {option: getattr(run.settings, field) for field, option in METHOD.items()}
    if not all(each.config.threads for each in run.builds.values()):  # it sets their number
        method["--jobs"] = run.settings.jobs
    for name, metric in METRICS.items():
        if name in rule.thresholds or not isinstance(metric.threshold, str):
            method[f"--threshold {name}"] = threshold_text(name, rule.threshold(name))
    return method


def _build(build: StartedBuild, by_files: bool) -> dict[str, Any]:
    keys = {key: v for key, v in asdict(build.config).items() if key not in PLACES + UNTIMED}
    keys["packages"] = ", ".join(PurePath(item).name for item in keys["packages"])
    for name in ("options", "env"):
        keys |= {f"{name}.{key}": value for key, value in keys.pop(name).items()}
    return keys | {"version": build.version, "files": build.fingerprint if by_files else None}
