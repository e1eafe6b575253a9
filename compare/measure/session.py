"""One host's started builds, which measure one model at a time and clean up after it."""

import contextlib
import errno
import os
import sys
import traceback
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from compare.builds.launch import run_shell
from compare.builds.session_entries import refuse_unknown_entries
from compare.errors import Error, ends_the_run
from compare.hosts import cleanup, info
from compare.hosts.lock import Paused, host_lock, pauses
from compare.measure.blame import is_healthy
from compare.measure.guessing import guessed_as, with_better_guess
from compare.measure.model import failed_record, measure_model, new_record
from compare.measure.passes.context import OnProgress
from compare.measure.runners.launchers import launcher_for
from compare.parsers.error_text import cause_of
from compare.records.jobs import Build, Job, Role
from compare.records.options import Settings
from compare.records.rule import MIN_PAIRS
from compare.records.samples import DEVICE_DIED, OFF_DEVICE, Failure, Record

DISK_FULL = os.strerror(errno.ENOSPC)


class Session:
    """Starts the builds when made. A build that does not start has an `error` in `started`.

    `options` are names from ONNX Runtime's options, which one of the builds has to know.
    """

    def __init__(
        self, builds: Mapping[Role, Build], settings: Settings, options: Collection[str] = ()
    ) -> None:
        check_cpus(builds)
        self._has_read_builds = False  # some model has read the builds' own metrics
        self._last_good: Job | None = None  # the latest job that no side failed
        with contextlib.ExitStack() as stack:
            stack.enter_context(cleanup.watched())
            self.folder = stack.enter_context(cleanup.scratch_folder())
            logs = self.folder / "logs"
            logs.mkdir()
            self.launchers = {}
            for role, build in builds.items():  # all import at once, before any is waited for
                self.launchers[role] = launcher_for(role, build, settings, self.folder)
                stack.callback(self.launchers[role].close)
                self.launchers[role].begin(logs / f"start.{role}.log")
            self.started = {role: each.probe() for role, each in self.launchers.items()}
            refuse_unknown_entries(options, self.started.values())
            self.close = stack.pop_all().close

    @property
    def files(self) -> dict[str, bytes]:
        """The builds' start-up logs, by name within a run's folder."""
        return contents(self.folder, "logs")

    def require_started(self) -> None:
        """Raise Error if a build that has run before does not start."""
        for role, build in self.started.items():
            if build.error:
                raise Error(f"the {role} no longer starts: {cause_of(build.error)}; restore it")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextlib.contextmanager
    def with_target(self, build: Build, settings: Settings) -> Iterator[None]:
        """Temporarily run the target with other settings. Raise Error if it cannot start."""
        usual = self.launchers["target"]
        with contextlib.ExitStack() as stack:
            if replace(build, options={}) == replace(usual.build, options={}):
                stack.callback(setattr, usual, "build", usual.build)
                usual.build = build  # options are sent to each worker, so no restart is needed
            else:
                other = launcher_for("target", build, settings, self.folder)
                stack.callback(other.close)
                other.begin(self.folder / "logs" / "start.other.log")
                if error := other.probe().error:
                    raise Error(error)
                stack.callback(self.launchers.__setitem__, "target", usual)
                self.launchers["target"] = other
            yield

    def measure(
        self,
        job: Job,
        folder: Path | None = None,
        on_progress: OnProgress = lambda _: None,
        stored: Record | None = None,
    ) -> Record:
        """Measure one model. Logs and captures go under `folder`, or are dropped at the close."""
        if lacking := info.lacking_for(job):
            return replace(new_record(job), skipped="requires", lacking=lacking)
        folder = folder or self.folder
        (folder / "logs").mkdir(exist_ok=True)
        with host_lock(job.own_builds) as is_alone, cleanup.ended_afterwards():
            if stored and stored.models:  # the live side gets the shapes that the stored side had
                job = guessed_as(job, next(iter(stored.models.values())))
            record = self._unpaused(job, folder, on_progress, stored)
            if better := with_better_guess(job, record, self.launchers):
                job, record = better, self._unpaused(better, folder, on_progress, stored)
            self._check_the_ref(job, record)
        if not is_alone:
            record.notes.append("another run may have been measuring on this host at the same time")
        if any(DISK_FULL in failure.message for failure in record.failures):
            raise OSError(errno.ENOSPC, DISK_FULL, str(self.folder.parent))
        if record.failures and (symptom := self._health_problem(job.settings)):
            first = record.failures[0]
            message = f"{symptom}, after the {first.side} failed at {first.stage}: {first.message}"
            record.failures = [Failure("both", DEVICE_DIED, message)]
        self._has_read_builds |= record.count >= MIN_PAIRS and not record.failures
        record.measured_at = datetime.now(UTC).isoformat(timespec="microseconds")
        return record

    def _check_the_ref(self, job: Job, record: Record) -> None:
        """Do not let a broken ref make a model count as fixed."""
        if not record.failures and record.count:
            self._last_good = job
        for index, failure in enumerate(record.failures):
            is_claimed = failure.side == "ref" and failure.is_caused_by_model
            ref = self.launchers.get("ref") if is_claimed and failure.stage != OFF_DEVICE else None
            if ref and not is_healthy(job, self._last_good, ref):
                record.failures[index] = replace(failure, is_caused_by_model=False)
                record.notes.append("the ref fails other models too, so its build is broken")

    def _unpaused(
        self,
        job: Job,
        folder: Path,
        on_progress: OnProgress,
        stored: Record | None,
    ) -> Record:
        """Measure the model, and start over after Ctrl-Z, which would have inflated its times."""
        while True:
            try:
                with contextlib.suppress(Paused), pauses(on_progress) as checked:
                    reads_builds = not self._has_read_builds
                    return measure_model(job, self.launchers, folder, reads_builds, checked, stored)
            except Exception as error:  # an unexpected error must fail only this model
                if ends_the_run(error):
                    raise
                return _broken_record(job, error, folder)

    def _health_problem(self, settings: Settings) -> str | None:
        for role, launcher in self.launchers.items():
            if command := launcher.build.health_cmd:
                folder, env = launcher.build.health_cmd_dir, launcher.launch.env
                if failure := run_shell(command, folder, env, settings.timeout_s):
                    return f"the {role}'s health_cmd {failure}"
        return None


def contents(folder: Path, below: str = "") -> dict[str, bytes]:
    files = (path for path in (folder / below).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def _broken_record(job: Job, error: Exception, folder: Path) -> Record:
    """Return the record of a model on which the harness itself failed."""
    message = str(error)
    if not isinstance(error, Error | OSError):
        name = f"logs/{job.id}.harness.log"
        with contextlib.suppress(OSError):
            (folder / name).write_text(traceback.format_exc(), errors="backslashreplace")
        message = f"compare-perf met {error!r}, which is a bug of ours; please report {name}"
    return failed_record(job, message, "harness")


def check_cpus(builds: Mapping[Role, Build]) -> None:
    for role, build in builds.items():
        if build.cpus and sys.platform == "darwin":
            raise Error(f"{role}: macOS has no affinity; remove `cpus`")
        if missing := sorted(set(build.cpus or ()) - info.usable_cpus()):
            usable = ",".join(map(str, sorted(info.usable_cpus())))
            raise Error(f"{role}: cpus: there is no CPU {missing[0]} here; choose from {usable}")
