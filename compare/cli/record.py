"""compare-perf record -o DIR -- COMMAND..."""

import sys
from pathlib import Path

import click

from compare.cli import options, printing
from compare.errors import Exit


@click.command(cls=options.Command)
@options.output_dir("A new or empty folder for the models and their requests.", required=True)
@click.argument("program", nargs=-1, required=True, metavar="-- COMMAND...")
def command(output_dir: Path, program: tuple[str, ...]) -> int:
    """\b
      compare-perf record -o traffic -- python app.py
      compare-perf --ref onnxruntime==1.21.0 --target onnxruntime==1.32.0 --models traffic

    Run a Python program unchanged, and save the ONNX Runtime and OpenVINO models that it uses,
    with their settings and a sample of their requests. Ctrl-C keeps what was recorded. Exits as
    the program does, or with 3 if that succeeds and nothing was recorded.
    """
    from compare.applications.record import record
    from compare.report.commands.recording import render

    exit_code, recording = record(program, output_dir)
    printing.say(render(recording, str(output_dir)), sys.stderr)
    is_empty = not any(model.can_be_replayed for model in recording.models)
    return exit_code or (Exit.NOT_MEASURED if is_empty else Exit.OK)


command.allow_interspersed_args = False  # the program's own options are not ours
