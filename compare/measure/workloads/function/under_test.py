"""Checks that a function uses what is being compared. Otherwise it would pass without looking."""

from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from compare.builds.installed import requirement_lines, requirements_in
from compare.records.jobs import Build, Job, Role
from compare.worker.messages import FunctionUsed
from compare.worker.registry import KINDS


class UnderTest(NamedTuple):
    """What a function has to use on one side."""

    packages: list[str]  # any one of them will do
    runtime: str | None = None  # it has to import this
    folder: str | None = None  # it has to import something from here
    configured: str | None = None  # it has to load a model with this runtime, which has settings

    def unused(self, used: FunctionUsed) -> str | None:
        """Say what the function did not use, by the end of its first call."""
        missing = None
        if self.packages and not used.packages:
            missing = " or ".join(self.packages)
        elif self.runtime and self.runtime not in used.modules:
            missing = self.runtime
        elif self.folder and not any(Path(f).is_relative_to(self.folder) for f in used.local_files):
            missing = f"anything from {self.folder}"
        if missing:
            return (
                f"the function did not import {missing}, so this build would not be tested; "
                "compare builds of a package that it uses"
            )
        if self.configured and self.configured not in used.runtimes:
            return (
                f"the function loaded no {self.configured} model in Python, so the sides' "
                "different settings would do nothing; pass them to the function in `env`"
            )
        return None


def under_test(job: Job, role: Role) -> UnderTest:
    builds = {r: job.builds[r].for_model(model) for r, model in job.models.items()}
    build = builds[role]
    others = [other for r, other in builds.items() if r != role]
    lines = list(requirement_lines(build.packages))
    shared = {line for other in others for line in requirement_lines(other.packages)}
    named = requirements_in([line for line in lines if line not in shared] or lines)
    packages = sorted({str(canonicalize_name(wanted.name)) for wanted, _ in named})
    if build.runtime == "python":
        return UnderTest(packages, folder=build.bin_folder)
    runtime = KINDS[build.runtime].engine_of or build.runtime
    has_own_place = not packages and bool(build.bin_folder or build.python)
    are_set_apart = any(_settings(other) != _settings(build) for other in others)
    return UnderTest(
        packages, runtime if has_own_place else None, None, runtime if are_set_apart else None
    )


def _settings(build: Build) -> tuple[object, ...]:
    return build.options, build.precision, build.device
