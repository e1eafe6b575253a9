"""The releases between two builds that differ in one package's version."""

from collections.abc import Sequence
from dataclasses import asdict, replace

from packaging.requirements import Requirement
from packaging.version import Version

from compare.builds.environments import PINNED, next_release
from compare.config.builds import Config
from compare.errors import Error
from compare.identity import LABELS
from compare.records.jobs import Build


class Releases:
    def __init__(self, ref: Config, target: Config) -> None:
        self._template = replace(target, models=target.models or ref.models)
        old, new = _pins(ref.build.packages), _pins(target.build.packages)
        # Several packages may change, if they share a version, as IREE's compiler and runtime do.
        self._moving = [name for name in new if old.get(name, new[name]) != new[name]]
        ends = {(old[name], new[name]) for name in self._moving}
        if len(ends) != 1:
            raise Error(
                "--ref and --target must pin one package to two versions, as in "
                "onnxruntime==1.19.2; for commits, add --repo and --build-cmd"
            )
        low, high = ends.pop()
        same, own = (_settings(build) for build in (self.config(low).build, ref.build))
        if others := [key for key in own if own[key] != same[key]]:
            raise Error(
                f"--ref and --target also differ in {', '.join(others)}; make those the same"
            )
        flags = [item for item in target.build.packages if item[0] == "-" and item[1] != "r"]
        oldest, newest = sorted((low, high), key=Version)
        self.labels = [oldest]
        python = target.build.python
        while found := next_release(self._moving[0], self.labels[-1], newest, flags, python):
            self.labels.append(found)
        self.labels = [*self.labels, newest][:: 1 if low == oldest else -1]
        self.titles: dict[str, str] = {}

    def config(self, label: str) -> Config:
        build = self._template.build
        packages = [
            f"{item.partition('==')[0]}=={label}" if _pins([item]).keys() & self._moving else item
            for item in build.packages
        ]
        return replace(
            self._template, build=replace(build, name=label, revision=None, packages=packages)
        )


def _pins(packages: Sequence[str]) -> dict[str, str]:
    pinned = filter(PINNED.fullmatch, packages)
    return {Requirement(item).name.lower(): item.partition("==")[2].strip() for item in pinned}


def _settings(build: Build) -> dict[str, object]:
    fields = asdict(build) | {"packages": sorted(item.replace(" ", "") for item in build.packages)}
    return {k: v for k, v in fields.items() if k not in (*LABELS, "revision") and "_dir" not in k}
