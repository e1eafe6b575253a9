"""Reads and writes a run's folder. Every file is replaced whole, or not at all."""

import contextlib
import io
import itertools
import json
import os
import re
import tarfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import BinaryIO, TypeVar

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from compare.errors import Error, Stopped, is_disk_full
from compare.records.samples import FORMAT, Record, Run
from compare.store import migration
from compare.store.concealing import concealed_record, concealed_run, copy_masked
from compare.store.ownership import (
    Layout,
    only_captures,
    refuse_foreign_archive,
    refuse_foreign_files,
)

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
    def refuse_if_taken(
        cls, path: Path | None, layout: Layout, may_hold_a_run: bool = False
    ) -> None:
        """Raise Error if the folder holds an earlier run, or a file that `layout` would replace."""
        refuse_foreign_files(path, layout)
        if path and not may_hold_a_run and (cls(path).holds_a_run or cls(path).holds_an_overview):
            raise Error(
                f"{path}: already holds a run; choose another folder with -o, or --resume it"
            )

    @classmethod
    @contextlib.contextmanager
    def locked(cls, path: Path | None) -> Iterator["RunFolder"]:
        """Lock `path`, or a new folder under reports/, against other runs."""
        with contextlib.ExitStack() as stack:
            with writing(path or Path("reports")):
                folder = cls(path or _new_default_folder())
                folder.path.mkdir(parents=True, exist_ok=True)
                try:
                    stack.enter_context(FileLock(folder.path / ".compare-perf.lock", timeout=0))
                except Timeout:
                    raise Error(
                        f"{path}: is in use by another run; wait for it, or choose another"
                    ) from None
            yield folder

    @classmethod
    @contextlib.contextmanager
    def claimed(
        cls, path: Path | None, layout: Layout, may_hold_a_run: bool = False
    ) -> Iterator["RunFolder"]:
        """Lock a folder, check that it is free to use, and create its subfolders."""
        with cls.locked(path) as folder:
            cls.refuse_if_taken(path, layout, may_hold_a_run)
            if folder.holds_an_overview:
                raise Error(f"{path}: holds several targets; give them all, or choose another")
            with writing(folder.path):
                (folder.path / "samples").mkdir(exist_ok=True)
                (folder.path / "logs").mkdir(exist_ok=True)
            yield folder

    def write_run(self, run: Run) -> None:
        self.write("run.json", _json(_RUN.dump_python(concealed_run(run)), 1), durable=True)

    def require_run(self) -> None:
        if not self.holds_a_run:
            raise Stopped(f"{self.path}: was deleted during the run, with its samples; run again")

    def write_record(self, record: Record, durable: bool = True) -> None:
        content = _json(_RECORD.dump_python(concealed_record(record), exclude_none=True))
        self.write(f"samples/{record.id}.json", content, durable)

    def record_path(self, model_id: str) -> Path:
        return self.path / "samples" / f"{model_id}.json"

    def has_record(self, model_id: str) -> bool:
        return self.record_path(model_id).exists()

    def drop_record(self, model_id: str) -> None:
        with writing(self.record_path(model_id)):
            self.record_path(model_id).unlink(missing_ok=True)

    def begin_attempt(self, model_id: str) -> int:
        """Record an attempt at a model. Return the number of earlier attempts that never ended."""
        deaths = self.deaths(model_id)
        self.write(f".running-{model_id}", "x" * (deaths + 1), durable=True)
        return deaths

    def deaths(self, model_id: str) -> int:
        mark = self.path / f".running-{model_id}"
        return mark.stat().st_size if mark.exists() else 0

    def end_attempt(self, model_id: str) -> None:
        (self.path / f".running-{model_id}").unlink(missing_ok=True)

    def write(self, name: str, content: str | bytes, durable: bool = False) -> None:
        """Write one file atomically. A `durable` file also survives a power cut."""
        data = content if isinstance(content, bytes) else content.encode(errors="backslashreplace")
        with _replacing(self.path / name, durable) as file:
            file.write(data)

    def write_all(self, files: dict[str, bytes]) -> None:
        """Store logs and captures that a build's processes wrote, with secrets masked."""
        for name, content in files.items():
            with _replacing(self.path / name) as file:
                copy_masked(name, io.BytesIO(content), file)

    def copy_from(self, folder: Path) -> None:
        """Store every file below `folder` in the same way."""
        for path in filter(Path.is_file, folder.rglob("*")):
            with (
                path.open("rb") as source,
                _replacing(self.path / path.relative_to(folder)) as file,
            ):
                copy_masked(path.name, source, file)

    def archive_captures(self, path: Path, subfolders: Sequence[str] = ("",)) -> None:
        mode = {".tar": "w", ".xz": "w:xz", ".bz2": "w:bz2"}.get(path.suffix.lower(), "w:gz")
        refuse_foreign_archive(path)
        with (
            _replacing(path) as file,
            tarfile.open(path.name, mode, file) as archive,  # type: ignore[call-overload]
        ):
            for captures in (Path(each, "captures") for each in subfolders):
                (self.path / captures).mkdir(parents=True, exist_ok=True)
                archive.add(self.path / captures, captures, filter=only_captures)

    def read_run(self) -> Run:
        """Read run.json. Any secret that an older release stored in it is concealed."""
        return concealed_run(self.read_run_as_stored())

    def read_run_as_stored(self) -> Run:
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
        """Return an overview's subfolders, each with its target's name."""
        path = self.path / "overview.json"
        try:
            listed = _Overview.model_validate(json.loads(path.read_bytes()))
        except ValueError:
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
            yield concealed_record(replace(record, id=model_id))


def outputs_file(name: str) -> str:
    """Return the path of saved outputs in a run's folder. `name` is a model's id, or id.side."""
    return f"outputs/{name}.npz"


def _json(data: object, indent: int | None = None) -> bytes:
    """Write JSON in ASCII, whose escapes can also hold a file name that is not UTF-8."""
    separators = None if indent else (",", ":")
    text = json.dumps(data, indent=indent, separators=separators)
    # JSON has no infinity or NaN, so those become strings, which pydantic reads as numbers again.
    return json.dumps(
        json.loads(text, parse_constant=str), indent=indent, separators=separators
    ).encode()


def _read(
    adapter: TypeAdapter[Stored],
    migrations: dict[int, migration.Migration],
    path: Path,
    next_step: str,
) -> Stored:
    """Read a file of any format so far."""
    try:
        data = json.loads(path.read_bytes())
        if (found := migration.format_of(data)) > FORMAT:
            raise Error(f"{path}: has format {found}, from a later compare-perf; upgrade")
        return adapter.validate_python(migration.migrated(data, migrations))
    except OSError as error:
        raise Error(f"{path}: {error.strerror}; {next_step}") from None
    except ValidationError as error:
        problem = error.errors()[0]
        cause = " ".join([".".join(map(str, problem["loc"])), problem["msg"]]).strip()
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        # invalid JSON, or JSON that a migration cannot read
        cause = f"{type(error).__name__}: {error}"
    raise Error(f"{path}: is damaged ({cause}); {next_step}")


@contextlib.contextmanager
def _replacing(path: Path, durable: bool = False) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` once it is whole."""
    partial = path.with_name(f".{path.name}.partial")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            partial.replace(path)
            if durable:
                _flush_folder(path.parent)
        finally:
            partial.unlink(missing_ok=True)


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
    """Flush a folder, which makes a rename in it durable. Some systems cannot open a folder."""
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
