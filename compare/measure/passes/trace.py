"""`--debug trace`: one more run a side, for the runtime's own trace or an instrumented build's."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from compare.config.commands import split_command
from compare.errors import Error
from compare.hosts.process import SideFailed
from compare.measure.passes.context import Context, Pass
from compare.measure.passes.profile import profile_once
from compare.measure.passes.variant import WRITING_S, run_to_the_end, variant_of
from compare.measure.runners.programs import Programs
from compare.measure.runners.runner import Runner
from compare.records.jobs import Trace

OWN_END_S = 2  # a capture program still running this long after the model is interrupted


def _trace_each_side(context: Context) -> None:
    for runner in context.runners:
        try:
            if trace := runner.side.build.trace:
                _run_instrumented(context, runner, trace)
            else:
                profile_once(
                    context, [runner], "trace", False, context.workload.focus(context.record, None)
                )
        except (SideFailed, Error) as error:  # the other side's trace may still be useful
            context.record.notes.append(f"--debug trace failed on the {runner.role}: {error}")


def _run_instrumented(context: Context, runner: Runner, trace: Trace) -> None:
    build = context.job.builds[runner.role]
    build = replace(
        build, bin_folder=trace.bin_folder or build.bin_folder, env=build.env | trace.env
    )
    file = (context.captures / f"{runner.role}.trace").absolute()
    with variant_of(context, runner, build, Path(f"{file}.log")) as traced:
        traced.prepare()  # or the capture would attach to the compiler
        programs = Programs(runner.role, replace(build, cpus=None), traced.side.launch)
        with _capturing(programs, trace, file):
            run_to_the_end(traced)
    written = [path for path in file.parent.glob(f"{file.name}*") if path.suffix != ".log"]
    if trace.command and not written:
        raise Error(f"the capture program wrote no {file.name}; see {file.name}.capture.log")


@contextlib.contextmanager
def _capturing(programs: Programs, trace: Trace, file: Path) -> Iterator[None]:
    """Run a capture program beside the model, as Tracy's needs."""
    if not trace.command:
        yield
        return
    command = [word.replace("{file}", str(file)) for word in split_command(trace.command)]
    ending = programs.start("trace", command, Path(f"{file}.capture.log"))
    try:
        yield
        if ending.poll(OWN_END_S) is None:
            ending.process.interrupt()
            ending.wait(WRITING_S)
    finally:
        ending.process.close()


PASS = Pass(
    "trace",
    lambda context: "trace" in context.job.settings.debug,
    _trace_each_side,
    "--debug trace failed",
)
