"""compare-perf import"""

from pathlib import Path
from typing import Any

import click

from compare.cli import options, printing
from compare.cli.options import PATH, option
from compare.records.options import WHAT


@click.command(cls=options.Command)
@click.argument("folder", type=PATH, required=False)
@option(
    WHAT,
    "--ref",
    type=PATH,
    multiple=True,
    metavar="LOG",
    help="A log of the ref, or a folder of them. Repeat it for repeats of the same benchmark.",
)
@option(
    WHAT,
    "--target",
    type=PATH,
    multiple=True,
    metavar="LOG",
    help="The target's, likewise. Logs in folders are paired by name.",
)
@options.of("import")
def command(
    folder: Path | None, ref: tuple[Path, ...], target: tuple[Path, ...], **given: Any
) -> int:
    """\b
      compare-perf import --ref old1.log --ref old2.log --target new1.log --target new2.log
      compare-perf import logs/

    Compare logs of benchmark_app, onnxruntime_perf_test, iree-benchmark-module, trtexec and
    others. In FOLDER, ref_NAME is paired with targ_NAME, and NAME_run1, NAME_run2... are repeats.
    """
    from compare.config.options import read_options
    from compare.config.rule import make_rule
    from compare.workflows.importing import import_logs
    from compare.workflows.report import conclude

    if (ref or target) if folder else not (ref and target):
        raise click.UsageError("Give either FOLDER, or both --ref and --target.")
    chosen, settings = read_options(given)
    rule = make_rule(settings, chosen)
    run = import_logs(folder, {"ref": ref, "target": target}, settings, rule, chosen.output_dir)
    return printing.show(conclude(run), run.path)
