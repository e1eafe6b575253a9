"""Asks the vendors' tools for a GPU's architecture, as compilers name it."""

import contextlib
import re
import subprocess
from collections.abc import Mapping

TIMEOUT_S = 30


def nvidia_architecture(device: str, env: Mapping[str, str]) -> str | None:
    """Return a name such as sm_90. `device` is a number among the visible GPUs, a UUID or empty."""
    visible = [each for each in env.get("CUDA_VISIBLE_DEVICES", "").split(",") if each]
    if (device or "0").isdecimal() and int(device or 0) < len(visible):
        device = visible[int(device or 0)]
    query = ["--query-gpu=compute_cap", "--format=csv,noheader", "--id", device or "0"]
    match = re.search(r"^(\d+)\.(\d)\s*$", _output(["nvidia-smi", *query], env), re.MULTILINE)
    return match and f"sm_{match[1]}{match[2]}"


def amd_architecture(env: Mapping[str, str]) -> str | None:
    """Return a name such as gfx942, if all of this host's GPUs have the same."""
    names = set(re.findall(r"^\s*Name:\s+(gfx\w+)", _output(["rocminfo"], env), re.MULTILINE))
    return names.pop() if len(names) == 1 else None


def _output(command: list[str], env: Mapping[str, str]) -> str:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        return subprocess.check_output(command, env=env, text=True, timeout=TIMEOUT_S)
    return ""
