"""Works out the interpreter and the environment variables that a build's processes start with."""

import contextlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from compare import redaction, telemetry
from compare.config.build_folders import PYTHON_FOLDERS
from compare.config.secrets import register_variables
from compare.errors import Error
from compare.hosts import cleanup
from compare.records.jobs import Build
from compare.redaction import tail

log = redaction.logger(__name__)

LIBRARY_PATH = {"darwin": "DYLD_LIBRARY_PATH", "win32": "PATH"}.get(sys.platform, "LD_LIBRARY_PATH")
# A shell sets these variables for any command.
SHELLS_OWN = ("_", "SHLVL", "PWD", "OLDPWD", "PS1", "LC_CTYPE", cleanup.VARIABLE)
DUMP_ENVIRONMENT = "import json, os, sys; open(sys.argv[1], 'w').write(json.dumps({**os.environ}))"


@dataclass(frozen=True)
class Launch:
    python: str
    env: dict[str, str]
    exported: frozenset[str] = frozenset()  # the names of the variables that `extra_cmd` set
    is_unchecked: bool = False  # its environment's source could not be reached

    def with_bytecode_in(self, folder: Path) -> "Launch":
        """Return this launch with its own .pyc folder, for an installation without .pyc files.

        Compiling in every process would add to its start-up time and its memory.
        """
        env = {key: value for key, value in self.env.items() if key != "PYTHONDONTWRITEBYTECODE"}
        return replace(self, env=env | {"PYTHONPYCACHEPREFIX": str(folder)})


def prepare(build: Build, timeout_s: float) -> Launch:
    python, is_unchecked, exported = build.python, False, {}
    if build.packages:
        from compare.builds.added import beside_its_packages
        from compare.builds.environments import environment_for

        importer = ["onnx"] if build.runtime.startswith("iree") else []  # IREE's importer needs it
        packages = beside_its_packages(build)
        python, is_unchecked = environment_for(packages, build.python, ["numpy", *importer])
    env = dict(os.environ)
    if python:  # our own paths would shadow that environment's packages
        env.pop("PYTHONPATH", None)
        env.pop("PYTHONHOME", None)
    if build.extra_cmd:
        before, env = env, _after_command(build, env, timeout_s)
        env = {name: value for name, value in env.items() if name not in build.unset_env}
        env |= {name: before[name] for name in build.unset_env if name in before}
        exported = {k: v for k, v in env.items() if v != before.get(k) and k not in SHELLS_OWN}
        register_variables(exported)
        activated = shutil.which("python", path=env.get("PATH"))
        if activated != shutil.which("python", path=before.get("PATH")):
            python = python or activated
    if build.added_packages and not build.packages:
        from compare.builds.added import on_top_of

        python, is_unchecked = on_top_of(python, build) or (python, False)
    env |= build.env
    if build.bin_folder:
        folder = Path(build.bin_folder)
        _prepend(env, "PYTHONPATH", *(folder / below for below in PYTHON_FOLDERS))
        _prepend(env, LIBRARY_PATH, folder, folder / "lib")
        _prepend(env, "PATH", folder)
        _prepend(env, "OPENVINO_LIB_PATHS", folder)  # OpenVINO's bindings need this on Windows
    env |= telemetry.CHILD_SWITCHES
    return Launch(python or sys.executable, env, frozenset(exported), is_unchecked)


def _prepend(env: dict[str, str], name: str, *folders: Path) -> None:
    parts = [str(folder) for folder in folders if folder.is_dir()] + [env.get(name, "")]
    env[name] = os.pathsep.join(filter(None, parts))


def _after_command(build: Build, env: dict[str, str], timeout_s: float) -> dict[str, str]:
    """Run `extra_cmd`, and return the environment that it leaves."""
    log.debug("$ %s", build.extra_cmd)
    with tempfile.TemporaryDirectory() as folder:
        dump = Path(folder, "env.json")
        save = [sys.executable, "-I", "-c", DUMP_ENVIRONMENT, str(dump)]
        script = (
            f'{build.extra_cmd}\nstatus=$?; [ "$status" = 0 ] || exit "$status"\n{shlex.join(save)}'
        )
        if os.name == "nt":
            script = f"{build.extra_cmd} && {subprocess.list2cmdline(save)}"
        failure = run_shell(script, build.extra_cmd_dir, env, timeout_s)
        if failure or not dump.exists():
            raise Error(
                f"{build.name}: extra_cmd {failure or 'left the shell'}\n"
                f"Try it in a shell, in {build.extra_cmd_dir}."
            )
        return json.loads(dump.read_text())


def run_shell(
    script: str, folder: str | None, env: dict[str, str], timeout_s: float | None
) -> str | None:
    """Run a user's shell command. Return None, or how it failed with the end of its output."""
    shell = None if os.name == "nt" else shutil.which("bash")  # `source` is not in every sh
    # Write to a file, since the command's background jobs would hold a pipe open.
    with (
        tempfile.TemporaryFile() as output,
        cleanup.dying_with_us(env) as marked,
        psutil.Popen(
            script,
            shell=True,
            executable=shell,
            cwd=folder,
            env=marked,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        ) as process,
    ):
        try:
            status = process.wait(timeout_s)
            how = f"exited with status {int(status)}" if status else None
        except psutil.TimeoutExpired:
            how = "did not end in time"
        finally:
            with contextlib.suppress(psutil.Error):
                for each in [*process.children(recursive=True), process]:
                    each.kill()
        output.seek(max(0, output.seek(0, os.SEEK_END) - 2**16))
        words = tail(output.read().decode(errors="replace").strip(), 2000)
        return how and f"{how}: {words}".removesuffix(": ")
