"""`record`: runs a program unchanged, and writes its models and requests as a list of models."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from compare import telemetry
from compare.applications.recordings import make_folders, read_recording
from compare.errors import Error
from compare.records.recordings import RECORDING, RecordedModel, Recording

SITE = Path(__file__).parents[1] / "worker" / "watch" / "site"
VARIABLE = "COMPARE_PERF_RECORD"  # as in that folder's sitecustomize.py
PRIVATE, PRIVATE_FILE = 0o700, 0o600
STOP_SIGNALS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]
FORWARD_AFTER_S = 0.5  # a signal to our whole group has reached the program, which may be ending


def record(command: Sequence[str], folder: Path) -> tuple[int, Recording]:
    """Return the program's exit code, and what was recorded. If that is nothing, leave no files."""
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise Error(f"{folder}: is not an empty folder; choose another with -o")
    if not shutil.which(command[0]):
        raise Error(f"{command[0]}: is no program on PATH; give a command, as in -- python app.py")
    is_new, folder = not folder.exists(), folder.absolute()
    folder.mkdir(PRIVATE, parents=True, exist_ok=True)
    folder.chmod(PRIVATE)
    (folder / ".gitignore").write_text("*\n")
    make_folders(staging := folder / ".recording")
    paths = filter(None, [str(SITE), os.environ.get("PYTHONPATH")])
    env = (
        os.environ
        | telemetry.SWITCHES
        | {VARIABLE: str(staging), "PYTHONPATH": os.pathsep.join(paths)}
    )
    with subprocess.Popen(command, env=env, close_fds=False) as program, _forwarding_to(program):
        status = program.wait()
        recording = read_recording(staging)
        _write_list(recording, folder)
        shutil.rmtree(staging, ignore_errors=True)
    if not (folder / RECORDING).exists():
        (folder / ".gitignore").unlink()
        if is_new:
            with contextlib.suppress(OSError):  # the program may have put something there
                folder.rmdir()
    return (status if status >= 0 else 128 - status), recording


@contextlib.contextmanager
def _forwarding_to(program: "subprocess.Popen[bytes]") -> Iterator[None]:
    """Outlive the signals that stop the program, and pass on those that it did not get itself."""

    def forward(number: int, _: object) -> None:
        if not (number == signal.SIGINT and _is_in_the_foreground()):
            timer = threading.Timer(FORWARD_AFTER_S, program.send_signal, [number])
            timer.daemon = True
            timer.start()

    numbers = [n for n in STOP_SIGNALS if signal.getsignal(n) != signal.SIG_IGN]
    before = {number: signal.signal(number, forward) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _is_in_the_foreground() -> bool:
    """Whether a terminal's Ctrl-C goes to our whole group."""
    if os.name == "nt":
        return True
    try:
        with open("/dev/tty", "rb") as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def _write_list(recording: Recording, folder: Path) -> None:
    """Move each model that can be replayed to its place, and list them, the slowest first."""
    entries, taken, moved = [], set[str](), dict[Path, Path]()

    def placed(file: Path, place: Path) -> str:
        if file.parent not in moved:  # several entries may share a file
            place.parent.mkdir(exist_ok=True)
            moved[file.parent] = file.parent.rename(place)
        return (moved[file.parent] / file.name).relative_to(folder).as_posix()

    for model in sorted(recording.models, key=lambda model: -model.seconds):
        if not (model.file and model.requests):
            continue
        model.name = _new_name(model, taken)
        (requests := folder / "requests" / model.name).mkdir(parents=True)
        for number, path in enumerate(model.requests, 1):
            path.rename(requests / f"{number}.npz")
        entry: dict[str, Any] = {
            "name": model.name,
            "path": placed(model.file, folder / "models" / model.name),
            "inputs": requests.relative_to(folder).as_posix(),
            "share": f"{100 * recording.share_of(model):.3f}".rstrip("0").rstrip(".") + "%",
            **model.settings,
        }
        if libraries := entry.get("custom_ops"):
            places = (folder / "libraries" / f"{model.name}-{n}" for n in range(len(libraries)))
            entry["custom_ops"] = list(map(placed, map(Path, libraries), places))
        entries.append(entry)
    if entries:
        yaml = YAML()
        yaml.width = 1000
        yaml.dump(entries, folder / RECORDING)
        for path in [*folder.glob("[!.]*"), *folder.glob("[!.]*/**/*"), folder / ".gitignore"]:
            path.chmod(PRIVATE if path.is_dir() else PRIVATE_FILE)  # it stays so when it is moved


def _new_name(model: RecordedModel, taken: set[str]) -> str:
    """Return a name that is safe as a folder's, and that no other has in any letter case."""
    stem = re.sub(r"[^\w.-]+", "_", model.name, flags=re.ASCII).strip("._-")[:80] or "model"
    names = [stem, *(f"{stem}-{number}" for number in range(2, len(taken) + 2))]
    name = next(each for each in names if each.lower() not in taken)
    taken.add(name.lower())
    return name
