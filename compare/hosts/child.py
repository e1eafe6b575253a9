"""Calls a function in a short-lived process, to keep a model's weights out of our memory."""

import importlib
import os
import pickle
import sys
from pathlib import Path
from typing import Any

from compare import telemetry
from compare.errors import Error
from compare.hosts.cleanup import run_to_end

_PROGRAM = (
    "import sys; sys.path.append(sys.argv[1]); from compare.hosts.child import serve; serve()"
)


def call(module: str, function: str, *arguments: Any) -> Any:
    """Call `compare.MODULE.FUNCTION(*arguments)` in a child. Raise Error if it fails."""
    done = run_to_end(
        [sys.executable, "-P", "-c", _PROGRAM, str(Path(__file__).parents[2])],
        stdin=pickle.dumps((module, function, arguments)),
        env=telemetry.CHILD_SWITCHES,
    )
    if done.returncode:
        last_output = done.stderr.decode(errors="replace").strip().splitlines()[-1:]
        raise Error(last_output[0] if last_output else f"exit status {done.returncode}")
    return pickle.loads(done.stdout)


def serve() -> None:
    reply = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    module, function, arguments = pickle.load(sys.stdin.buffer)
    try:
        result = getattr(importlib.import_module(f"compare.{module}"), function)(*arguments)
    except Error as error:
        sys.exit(str(error))
    with reply:
        pickle.dump(result, reply)
