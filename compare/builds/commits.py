"""Lists the commits between two revisions, and builds each once in its own checkout."""

import contextlib
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from compare import redaction
from compare.builds.contents import command_checksum
from compare.builds.launch import run_shell
from compare.config.builds import Config, read_config
from compare.config.cache import cache_folder, make_once
from compare.config.model_lists import Entry, is_address, read_entries
from compare.config.secrets import register_keys
from compare.errors import Error
from compare.hosts.cleanup import run_to_end, scratch_folder
from compare.records.metrics import Mode

log = redaction.logger(__name__)


COMPILER_VARIABLES = ("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CMAKE_ARGS")


class Commits:
    """A range of commits. `config` runs a built commit; without it, `overrides` or a wheel does."""

    def __init__(
        self,
        repo: Path,
        ends: Sequence[str],
        command: str,
        config: Path | None,
        overrides: Sequence[str],
        models: Sequence[str],
        mode: Mode,
    ) -> None:
        self._repo = Path(_git(repo, "rev-parse", "--show-toplevel"))
        self._command, self._overrides, self._mode = command, overrides, mode
        self._recipe = _recipe(self._repo, command)
        self._config, self._models = config and config.resolve(), models
        first, last = (
            _git(repo, "rev-parse", "--verify", "--end-of-options", f"{end}^{{commit}}")
            for end in ends
        )
        walk = ["log", "--format=%H %s", "--no-show-signature"]
        later = _git(
            repo, *walk, "--first-parent", "--ancestry-path", "--reverse", f"{first}..{last}"
        )
        if not later:
            raise Error(
                f"{ends[1]} does not descend from {ends[0]}; give the older commit as --ref"
            )
        lines = [_git(repo, *walk, "-1", first), *later.split("\n")]
        self.titles = {line.partition(" ")[0]: line.partition(" ")[2] for line in lines}
        self.labels = list(self.titles)

    def config(self, label: str) -> Config:
        """Build the commit if needed, and return its config. Relative paths are in its checkout."""
        checkout = self._built(label)
        source: Path | dict[str, str] = self._config or {}
        if self._config and self._config.is_relative_to(self._repo):
            source = checkout / self._config.relative_to(self._repo)
            source.parent.mkdir(parents=True, exist_ok=True)
            source.unlink(missing_ok=True)  # it may be a link that leads out of the checkout
            shutil.copyfile(self._config, source)  # an old commit may lack the config
        wheels = sorted(checkout.glob("dist/*.whl"))
        with contextlib.chdir(checkout):
            if not source and len(wheels) == 1:
                source = wheels[0]
            config = read_config(source, "target", self._overrides, self._mode)
        entries = [entry for item in self._models for entry in self._entries(item, checkout)]
        build = replace(config.build, name=label[:10], revision=label)
        return replace(config, build=build, models=entries or config.models)

    def _entries(self, item: str, checkout: Path) -> list[Entry]:
        """Read a --models item, preferring the commit's own copy of a file in the repository."""
        base, path = Path.cwd(), Path(item).absolute()
        if not is_address(item) and path.is_relative_to(self._repo):
            base, item = self._repo, path.relative_to(self._repo).as_posix()
        return read_entries([item], checkout if (checkout / item).exists() else base, "--models")

    def _built(self, commit: str) -> Path:
        checkout = cache_folder(f"commits/{self._recipe}") / commit
        ready = checkout / ".git/built"
        make_once(checkout, ready.exists, lambda: self._build(commit, checkout, ready))
        return checkout

    def _build(self, commit: str, checkout: Path, ready: Path) -> None:
        log.info("Building %s (once): %s", commit[:10], self.titles[commit])
        shutil.rmtree(checkout, ignore_errors=True)
        # Use a shared clone, since `git worktree` would write to the user's repository.
        _git(self._repo, "clone", "--quiet", "--shared", "--no-checkout", ".", str(checkout))
        with contextlib.suppress(Error):  # for submodules and LFS
            origin = _git(self._repo, "remote", "get-url", "origin")
            _git(checkout, "remote", "set-url", "origin", origin)
        _git(checkout, "checkout", "--quiet", "--detach", commit)
        try:
            failure = run_shell(self._command, str(checkout), dict(os.environ), None)
        finally:
            _git(checkout, "remote", "remove", "origin")  # its address may hold a token
        if failure:
            raise Error(f"--build-cmd, in {checkout}, {failure}")
        ready.touch()


def _recipe(repo: Path, command: str) -> str:
    """Hash what goes into a build apart from its commit: the command, and what the command uses."""
    register_keys({"extra_cmd": command})
    names = sorted({*re.findall(r"\$\{?(\w+)", command), *COMPILER_VARIABLES} - {"PWD", "PATH"})
    with scratch_folder() as empty:  # a relative path is the commit's own file
        outside = command_checksum(command, str(empty))
    parts = [str(repo), command, outside, [os.environ.get(name) for name in names]]
    return outside + redaction.digest("--build-cmd", repr(parts))


def _git(folder: Path, *arguments: str) -> str:
    try:
        done = run_to_end(["git", "-C", str(folder), *arguments])
    except FileNotFoundError:
        raise Error("git is not on PATH; install it") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()
        raise Error(
            f"{folder}: git {' '.join(arguments)}: {said}; check --repo, --ref and --target"
        )
    return done.stdout.decode(errors="replace").strip()
