"""Reads and writes a run's folder. Every file is replaced whole, or not at all."""

import contextlib
import itertools
import os
import re
import tarfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field, TypeAdapter, ValidationError
from pydantic_core import from_json, to_json

from compare.errors import Error, Stopped, is_disk_full, without_passwords
from compare.records.jobs import Build
from compare.records.samples import FORMAT, Record, Run, StartedBuild
from compare.store import migration

SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|(^|_)KEY($|_)", re.IGNORECASE)
HIDDEN = "(hidden)"
FILE_NAME = r"\w[\w.-]*"
_RUN, _RECORD = TypeAdapter(Run), TypeAdapter(Record)
Stored = TypeVar("Stored", Run, Record)


class _Target(BaseModel):
    name: str
    folder: str = Field(pattern=rf"^{FILE_NAME}$")


class _Overview(BaseModel):
    targets: list[_Target]


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def holds_a_run(self) -> bool:
        return (self.path / "run.json").exists()

    @property
    def holds_an_overview(self) -> bool:
        """Whether it has several targets' runs, in a subfolder each."""
        return (self.path / "overview.json").exists()

    @classmethod
    def refuse_if_taken(cls, path: Path | None) -> None:
        if path and (cls(path).holds_a_run or cls(path).holds_an_overview):
            raise Error(
                f"{path}: already holds a run; choose another folder with -o, or --resume it"
            )

    @classmethod
    @contextlib.contextmanager
    def locked(cls, path: Path | None) -> Iterator["RunFolder"]:
        """`path`, or a new folder under reports/, kept from any other run."""
        with contextlib.ExitStack() as stack:
            with writing(path or Path("reports")):
                folder = cls(path or _new_default_folder())
                folder.path.mkdir(parents=True, exist_ok=True)
                try:
                    stack.enter_context(FileLock(folder.path / ".lock", timeout=0))
                except Timeout:
                    raise Error(
                        f"{path}: is in use by another run; wait for it, or choose another"
                    ) from None
            yield folder

    @classmethod
    @contextlib.contextmanager
    def claimed(cls, path: Path | None, may_hold_a_run: bool = False) -> Iterator["RunFolder"]:
        """A locked folder that is ready for samples."""
        with cls.locked(path) as folder:
            if not may_hold_a_run:
                cls.refuse_if_taken(path)
            if folder.holds_an_overview:
                raise Error(f"{path}: holds several targets; give them all, or choose another")
            if not folder.holds_a_run and any(folder.path.glob("samples/*.json")):
                raise Error(f"{path}: holds samples but no run.json; restore it, or choose another")
            with writing(folder.path):
                (folder.path / "samples").mkdir(exist_ok=True)
                (folder.path / "logs").mkdir(exist_ok=True)
            yield folder

    def write_run(self, run: Run) -> None:
        self.write("run.json", _json(_RUN.dump_python(without_secrets(run)), 1), durable=True)

    def require_run(self) -> None:
        if not self.holds_a_run:
            raise Stopped(f"{self.path}: was deleted during the run, with its samples; run again")

    def write_record(self, record: Record, durable: bool = True) -> None:
        models = {r: replace(m, path=without_passwords(m.path)) for r, m in record.models.items()}
        content = _json(_RECORD.dump_python(replace(record, models=models), exclude_none=True))
        self.write(f"samples/{record.id}.json", content, durable)

    def record_path(self, model_id: str) -> Path:
        return self.path / "samples" / f"{model_id}.json"

    def has_record(self, model_id: str) -> bool:
        return self.record_path(model_id).exists()

    def drop_record(self, model_id: str) -> None:
        with writing(self.record_path(model_id)):
            self.record_path(model_id).unlink(missing_ok=True)

    def begin_attempt(self, model_id: str) -> int:
        """Returns how many attempts at the model were begun before, and never ended."""
        deaths = self.deaths(model_id)
        self.write(f".running-{model_id}", "x" * (deaths + 1), durable=True)
        return deaths

    def deaths(self, model_id: str) -> int:
        mark = self.path / f".running-{model_id}"
        return mark.stat().st_size if mark.exists() else 0

    def end_attempt(self, model_id: str) -> None:
        (self.path / f".running-{model_id}").unlink(missing_ok=True)

    def write(self, name: str, content: str | bytes, durable: bool = False) -> None:
        """`durable` files survive a power cut; the rest can be made again from those."""
        path = self.path / name
        partial = path.with_name(f".{path.name}.partial")
        data = content if isinstance(content, bytes) else content.encode(errors="backslashreplace")
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with partial.open("wb") as file:
                    file.write(data)
                    if durable:
                        file.flush()
                        os.fsync(file.fileno())
                partial.replace(path)
                if durable:
                    _flush_folder(path.parent)
            finally:
                partial.unlink(missing_ok=True)

    def write_all(self, files: dict[str, bytes]) -> None:
        for name, content in files.items():
            self.write(name, content)

    def archive_captures(self, path: Path, subfolders: Sequence[str] = ("",)) -> None:
        compression = {".tar": "w", ".xz": "w:xz", ".bz2": "w:bz2"}.get(path.suffix.lower(), "w:gz")
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with tarfile.open(path, compression) as archive:  # type: ignore[call-overload]
                for captures in (Path(each, "captures") for each in subfolders):
                    (self.path / captures).mkdir(parents=True, exist_ok=True)
                    archive.add(self.path / captures, captures)

    def read_run(self) -> Run:
        path = self.path / "run.json"
        if self.holds_an_overview:
            raise Error(f"{self.path}: holds several targets; give the subfolder of one")
        if not path.is_file():
            raise Error(f"{self.path}: holds no run.json; give the folder of a run")
        run = _read(_RUN, migration.RUN_MIGRATIONS, path, "restore it, or measure again")
        if not all(re.fullmatch(FILE_NAME, each) for each in run.model_ids):
            raise Error(f"{path}: is damaged (a model's id is no file name); restore it")
        return run

    def read_targets(self) -> dict[str, str]:
        """An overview's subfolders, each with its target's name."""
        path = self.path / "overview.json"
        try:
            listed = _Overview.model_validate_json(path.read_bytes())
        except ValidationError:
            raise Error(f"{path}: is damaged; run the same command with --resume") from None
        return {each.folder: each.name for each in listed.targets}

    def read_records(self, run: Run, skip_damaged: bool = False) -> Iterator[Record]:
        for model_id in filter(self.has_record, run.model_ids):
            path = self.record_path(model_id)
            next_step = "delete it to report on the other models, or --resume"
            try:
                record = _read(_RECORD, migration.RECORD_MIGRATIONS, path, next_step)
            except Error:
                if skip_damaged:
                    continue
                raise
            yield replace(record, id=model_id)


def answers_file(name: str) -> str:
    """Where in a run's folder outputs are kept. `name` is a model's id, with any side after it."""
    return f"outputs/{name}.npz"


def _json(data: object, indent: int | None = None) -> bytes:
    return to_json(data, indent=indent, inf_nan_mode="strings")  # JSON has no such numbers


def _read(
    adapter: TypeAdapter[Stored],
    migrations: dict[int, migration.Migration],
    path: Path,
    next_step: str,
) -> Stored:
    """Read a file of any format so far."""
    try:
        data = from_json(path.read_bytes())
        if (found := migration.format_of(data)) > FORMAT:
            raise Error(f"{path}: has format {found}, from a later compare-perf; upgrade")
        return adapter.validate_python(migration.migrated(data, migrations))
    except OSError as error:
        raise Error(f"{path}: {error.strerror}; {next_step}") from None
    except ValidationError as error:
        problem = error.errors()[0]
        cause = " ".join([".".join(map(str, problem["loc"])), problem["msg"]]).strip()
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
        cause = f"{type(error).__name__}: {error}"  # no JSON, or none that a migration can follow
    raise Error(f"{path}: is damaged ({cause}); {next_step}")


@contextlib.contextmanager
def stopping_if_full(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if not is_disk_full(error):
            raise
        raise Stopped(
            f"{error.filename or path}: cannot write: {error.strerror}. Finished models are "
            "saved; make room, and add --resume"
        ) from None


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        with stopping_if_full(path):
            yield
    except OSError as error:
        raise Error(f"{path}: cannot write: {error.strerror}; choose another place") from None


def _flush_folder(path: Path) -> None:
    """A rename is on disk only once its folder is. Some systems cannot open one."""
    with contextlib.suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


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


def without_secrets(run: Run) -> Run:
    """A run's folder gets published as a CI artifact."""
    return replace(run, builds={role: _without_secrets(each) for role, each in run.builds.items()})


def _without_secrets(build: StartedBuild) -> StartedBuild:
    config = build.config
    trace = config.trace and replace(config.trace, env=_hidden(config.trace.env))
    packages = list(map(without_passwords, config.packages))
    name, env = without_passwords(config.name), _hidden(config.env)
    return replace(
        build, config=replace(config, name=name, env=env, packages=packages, trace=trace)
    )


def _hidden(env: dict[str, str]) -> dict[str, str]:
    return {key: HIDDEN if SECRET_NAME.search(key) else value for key, value in env.items()}
