"""Runs a model on a variant of one side's build, for the passes that switch something on."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from compare.measure.passes.context import Context
from compare.measure.runners.inputs import Inputs
from compare.measure.runners.launchers import launcher_for
from compare.measure.runners.runner import Runner
from compare.measure.schedule.loading import briefly_run
from compare.records.jobs import Build

WRITING_S = 60  # for a process to write its summary or its trace, once the calls have ended


@contextlib.contextmanager
def variant_of(context: Context, runner: Runner, build: Build, log: Path) -> Iterator[Runner]:
    """Yield a runner of the same model on `build`, with its output going to `log`."""
    log.parent.mkdir(parents=True, exist_ok=True)
    log.write_bytes(b"")
    with tempfile.TemporaryDirectory(dir=runner.side.scratch) as folder:
        launcher = launcher_for(runner.role, build, context.job.settings, Path(folder))
        with contextlib.closing(launcher):
            yield context.workload.runner(launcher, log, Inputs(Path(folder)))


def run_to_the_end(runner: Runner) -> None:
    """Make a few calls, and let the process exit by itself."""
    with briefly_run(runner, fresh=True) as instance:
        instance.finish(WRITING_S)
