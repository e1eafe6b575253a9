"""Builds each commit of a repository once, in its own checkout."""

import contextlib
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from compare import redaction
from compare.builds.contents import command_checksum
from compare.builds.launch import run_shell
from compare.config.build_folders import find_build
from compare.config.builds import BuildSource, Config, as_text, overridden_keys, read_config
from compare.config.cache import cache_folder, make_once
from compare.config.model_lists import Entry, is_address, read_entries
from compare.config.schema import split_function
from compare.config.secrets import register_keys
from compare.errors import Error
from compare.hosts.cleanup import run_to_end, scratch_folder
from compare.records.jobs import Role
from compare.records.metrics import Mode
from compare.records.options import Options

log = redaction.logger(__name__)

READY = ".git/built"
COMPILER_VARIABLES = ("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CMAKE_ARGS")


class Repository:
    """Builds commits, and reads the config that runs each. `options` has `repo` and `build_cmd`."""

    def __init__(self, options: Options, mode: Mode) -> None:
        assert options.repo and options.build_cmd
        self._repo = Path(_git(options.repo, "rev-parse", "--show-toplevel"))
        self._options, self._command, self._mode = options, options.build_cmd, mode
        self._recipe = _recipe(self._repo, self._command)
        self._config = options.config and options.config.resolve()
        if self._config and not self._config.is_file():
            raise Error(f"--config {options.config}: no such file; check the path")

    def commit_of(self, revision: str) -> str:
        return _git(
            self._repo, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}"
        )

    def titles(self, *selection: str) -> dict[str, str]:
        """Return the subject of each commit that these arguments of `git log` select."""
        lines = _git(self._repo, "log", "--format=%H %s", "--no-show-signature", *selection, "--")
        return {
            line.partition(" ")[0]: line.partition(" ")[2] for line in lines.split("\n") if line
        }

    def has_changes(self, *paths: str) -> bool:
        """Whether tracked files differ from the commit that is checked out."""
        return bool(_git(self._repo, "--no-optional-locks", "status", "-suno", "--", *paths))

    def is_built(self, commit: str) -> bool:
        return (self._checkout(commit) / READY).exists()

    def config(self, commit: str, role: Role, name: str, is_own: bool = False) -> Config:
        """Build a commit if needed, and return its config. Relative paths are in its checkout.

        With `is_own`, the commit's own version of `--config` is used, unless that is being edited.
        """
        checkout = self._checkout(commit)
        make_once(checkout, lambda: self.is_built(commit), lambda: self._build(commit, checkout))
        overrides = [f"name={name}", f"revision={commit}", *self._options.overrides]
        with contextlib.chdir(checkout):
            source = self._config_file(commit, is_own) or self._built_in(checkout, role)
            config = read_config(source, role, overrides, self._mode)
        entries = [each for item in self._options.models for each in self._entries(item, checkout)]
        config = replace(config, models=entries or config.models)
        if self._recipe not in repr(config):  # every path in the checkout holds the recipe
            raise Error(
                f"nothing that --build-cmd built in {checkout} would be run; put the file of "
                "--config in the repository, or name the build with --set bin_folder=DIR"
            )
        return config

    def _config_file(self, commit: str, is_own: bool) -> Path | None:
        if not (self._config and self._config.is_relative_to(self._repo)):
            return self._config
        name, checkout = self._config.relative_to(self._repo).as_posix(), self._checkout(commit)
        path = checkout / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)  # it may be a link that leads out of the checkout
        if is_own and not self.has_changes(name) and _git(checkout, "ls-tree", commit, "--", name):
            _git(checkout, "checkout", "--quiet", commit, "--", name)
        else:  # an old commit may lack the config
            shutil.copyfile(self._config, path)
        return path

    def _built_in(self, checkout: Path, role: Role) -> BuildSource:
        """Return the wheel or the build folder that the command left, unless `--set` names one."""
        wheels, given = sorted(checkout.glob("dist/*.whl")), self._options.overrides
        if len(wheels) == 1:
            return wheels[0]
        if overridden_keys(given, role).keys() & {"bin_folder", "command", "packages"}:
            return {}
        return checkout if find_build(checkout, has_own_python=True) else {}

    def _entries(self, item: Any, checkout: Path) -> list[Entry]:
        """Read a --models item, preferring the commit's own copy of a file in the repository."""
        base, item = Path.cwd(), as_text(item)
        if isinstance(item, str) and not is_address(item):
            if (path := Path(item).absolute()).is_relative_to(self._repo):
                base, item = self._repo, path.relative_to(self._repo).as_posix()
            base = (
                checkout
                if (checkout / split_function(item)[0]).exists() and not os.path.isabs(item)
                else base
            )
        return read_entries([item], base, "--models")

    def _checkout(self, commit: str) -> Path:
        return cache_folder(f"commits/{self._recipe}") / commit

    def _build(self, commit: str, checkout: Path) -> None:
        log.info("Building %s (once): %s", commit[:10], self.titles("-1", commit)[commit])
        shutil.rmtree(checkout, ignore_errors=True)
        # Use a shared clone, since `git worktree` would write to the user's repository.
        _git(self._repo, "clone", "--quiet", "--shared", "--no-checkout", ".", str(checkout))
        # The clone of a shallow repository borrows nothing, and holds only its branches.
        _git(checkout, "fetch", "--quiet", "--update-shallow", "origin", commit)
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
        (checkout / READY).touch()


class Commits:
    """The first parents from one revision to a later one."""

    def __init__(self, repository: Repository, good: str, bad: str) -> None:
        self._repository = repository
        first, last = map(repository.commit_of, (good, bad))
        later = repository.titles(
            "--first-parent", "--ancestry-path", "--reverse", f"{first}..{last}"
        )
        if not later:
            raise Error(f"{bad} does not descend from {good}; give the older commit as --ref")
        self.titles = repository.titles("-1", first) | later
        self.labels = list(self.titles)

    def config(self, label: str) -> Config:
        return self._repository.config(label, "target", label[:10])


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
