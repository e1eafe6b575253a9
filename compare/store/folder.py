"""Reads and writes a run's folder. Every file is replaced whole, or not at all."""

import contextlib
import itertools
import json
import os
import re
import tarfile
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from compare.errors import Error
from compare.records.jobs import Build
from compare.records.samples import FORMAT, Record, Run, StartedBuild

SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|(^|_)KEY($|_)", re.IGNORECASE)
HIDDEN = "(hidden)"
_RUN, _RECORD = TypeAdapter(Run), TypeAdapter(Record)
Stored = TypeVar("Stored", Run, Record)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @staticmethod
    def refuse_if_taken(path: Path | None) -> None:
        if path and (path / "run.json").exists():
            raise Error(f"{path}: already holds a run; choose another folder with -o")

    @classmethod
    def create(cls, path: Path | None) -> "RunFolder":
        """An empty place for a run: `path`, or a new folder under reports/."""
        cls.refuse_if_taken(path)
        with _writing(path or Path("reports")):
            folder = cls(path or _new_default_folder())
            (folder.path / "samples").mkdir(parents=True, exist_ok=True)
            (folder.path / "logs").mkdir(exist_ok=True)
        return folder

    def write_run(self, run: Run) -> None:
        builds = {role: _without_secrets(build) for role, build in run.builds.items()}
        self.write("run.json", _RUN.dump_json(replace(run, builds=builds), indent=1), durable=True)

    def write_record(self, record: Record) -> None:
        data = _RECORD.dump_json(record, exclude_none=True)
        self.write(f"samples/{record.id}.json", data, durable=True)

    def write(self, name: str, content: str | bytes, durable: bool = False) -> None:
        """`durable` files survive a power cut; the rest can be made again from those."""
        path = self.path / name
        partial = path.with_name(f".{path.name}.partial")
        data = content if isinstance(content, bytes) else content.encode(errors="backslashreplace")
        with _writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with partial.open("wb") as file:
                    file.write(data)
                    if durable:
                        file.flush()
                        os.fsync(file.fileno())
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)

    def archive_captures(self, path: Path) -> None:
        (self.path / "captures").mkdir(exist_ok=True)
        compression = {".tar": "w", ".xz": "w:xz", ".bz2": "w:bz2"}.get(path.suffix.lower(), "w:gz")
        with _writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with tarfile.open(path, compression) as archive:  # type: ignore[call-overload]
                archive.add(self.path / "captures", "captures")

    def read_run(self) -> Run:
        path = self.path / "run.json"
        if not path.is_file():
            raise Error(f"{self.path}: holds no run.json; give the folder of a run")
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):  # _read says what
            if (found := json.loads(path.read_bytes())["format"]) > FORMAT:
                raise Error(f"{path}: has format {found}, from a later compare-perf; upgrade")
        run = _read(_RUN, path, "restore it, or measure again")
        if not all(re.fullmatch(r"\w[\w.-]*", each) for each in run.model_ids):
            raise Error(f"{path}: is damaged (a model's id is no file name); restore it")
        return run

    def read_records(self, run: Run) -> Iterator[Record]:
        for model_id in run.model_ids:
            path = self.path / "samples" / f"{model_id}.json"
            if path.exists():
                record = _read(_RECORD, path, "delete it to report on the other models")
                yield replace(record, id=model_id)


def _read(adapter: TypeAdapter[Stored], path: Path, next_step: str) -> Stored:
    try:
        return adapter.validate_json(path.read_bytes())
    except OSError as error:
        raise Error(f"{path}: {error.strerror}; {next_step}") from None
    except ValidationError as error:
        problem = error.errors()[0]
        cause = " ".join([".".join(map(str, problem["loc"])), problem["msg"]]).strip()
        raise Error(f"{path}: is damaged ({cause}); {next_step}") from None


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Error(f"{path}: cannot write: {error.strerror}; make room, or use -o") from None


def _new_default_folder() -> Path:
    stamp = datetime.now().strftime("%Y-%m-%d_%H%M%S")
    for number in itertools.count(1):
        path = Path("reports", stamp if number == 1 else f"{stamp}_{number}")
        with contextlib.suppress(FileExistsError):
            path.mkdir(parents=True)
            return path
        if not path.exists():
            break
    raise FileExistsError(17, "reports is not a folder")


def usable_again(build: Build) -> Build:
    """A stored build. Its hidden variables now come from the environment."""
    return replace(build, env={key: value for key, value in build.env.items() if value != HIDDEN})


def _without_secrets(build: StartedBuild) -> StartedBuild:
    """A run's folder gets published as a CI artifact."""
    config = build.config
    trace = config.trace and replace(config.trace, env=_hidden(config.trace.env))
    packages = [re.sub(r"://[^/@\s]+@", "://", item) for item in config.packages]
    return replace(
        build, config=replace(config, env=_hidden(config.env), packages=packages, trace=trace)
    )


def _hidden(env: dict[str, str]) -> dict[str, str]:
    return {key: HIDDEN if SECRET_NAME.search(key) else value for key, value in env.items()}
