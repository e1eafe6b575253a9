"""The selftest's models, in a form that the build reads."""

import json
import os
from collections.abc import Collection
from pathlib import Path
from typing import Literal

from compare.builtin import catalog
from compare.errors import Error
from compare.hosts.cleanup import run_to_end
from compare.hosts.process import LAUNCH
from compare.measure.session import Session

Recipe = tuple[Literal["chain", "dense"], int]  # a model of `builtin`, and its size


def make_models(recipes: Collection[Recipe], session: Session) -> dict[Recipe, Path]:
    launcher = session.launchers["ref"]
    if launcher.build.runtime != "torch":
        return {(kind, size): getattr(catalog, kind)(size) for kind, size in recipes}
    paths = {(kind, size): session.folder / f"{kind}{size}.pt2" for kind, size in recipes}
    lines = "".join(json.dumps([str(path), *recipe]) + "\n" for recipe, path in paths.items())
    command = [launcher.launch.python, str(LAUNCH), "torch_models", str(os.getpid())]
    done = run_to_end(command, lines.encode(), launcher.launch.env)
    if done.returncode:
        last_output = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise Error(f"{launcher.build.name} cannot export the selftest's models: {last_output}")
    return paths
