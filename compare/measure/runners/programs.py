"""Finds and runs a build's programs, without a shell, and takes their usage from the system."""

import os
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from compare import redaction
from compare.builds.launch import Launch
from compare.config.build_folders import PROGRAM_FOLDERS
from compare.hosts.cleanup import mark
from compare.hosts.process import Pending, Process, SideFailed, describe_status, last_output
from compare.records.jobs import Build, Role
from compare.worker.messages import ProgramEnded, RunProgram

log = redaction.logger(__name__)

MAX_OUTPUT_BYTES = 64 * 2**20  # only the end of the output is read, where the result is


@dataclass(frozen=True)
class Programs:
    role: Role
    build: Build
    launch: Launch

    def find(self, name: str) -> str | None:
        """Look for a program in `bin_folder`, then the build's environment, then PATH."""
        if "/" in name:
            return shutil.which(os.path.abspath(os.path.join(self.build.command_dir or ".", name)))
        tops = [Path(self.build.bin_folder)] if self.build.bin_folder else []
        folders = [top / below for top in tops for below in PROGRAM_FOLDERS]
        folders.append(Path(self.launch.python).parent)
        search = os.pathsep.join([*map(str, folders), self.launch.env.get("PATH", "")])
        found = shutil.which(name, path=search)
        # Prefer IREE's native program to its Python wrapper, which would add time and RSS.
        native = Path(found or "").parent.parent.glob(
            f"lib/*/site-packages/iree/_runtime_libs/{name}"
        )
        return found and str(next(native, found))

    def start(self, stage: str, command: list[str], output: Path) -> Pending[ProgramEnded]:
        program = self.find(command[0])
        if program is None:
            message = f"{command[0]} is not in bin_folder, the build's environment or PATH"
            raise SideFailed(self.role, stage, message)
        log.debug("$ %s  # %s", shlex.join([program, *command[1:]]), self.role)
        process = Process.start(
            self.role, [sys.executable, "-I", "-S"], "run_tool", output, dict(os.environ)
        )
        folder = self.build.command_dir or str(output.parent)
        arguments, env = [program, *command[1:]], self.launch.env | mark()
        return process.send(stage, RunProgram(arguments, env, folder, self.build.cpus))


def printed(output: Path) -> str:
    """Return what a program wrote to its output file."""
    with output.open("rb") as file:
        file.seek(max(0, output.stat().st_size - MAX_OUTPUT_BYTES))
        return file.read().decode(errors="replace")


def ending(status: int, output: Path, parsed_error: str | None = None) -> str:
    """Describe how a program ended, with the end of its output."""
    return f"{describe_status(status)}: {parsed_error or last_output(output)}".removesuffix(": ")
