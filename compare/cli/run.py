"""compare-perf --ref A --target B"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from compare.cli import options, printing
from compare.cli.options import option
from compare.records.options import WHAT
from compare.version import __version__

if TYPE_CHECKING:
    from compare.workflows.run.request import RunRequest

EPILOG = """\b
Other commands, each with its own --help:
  report RUN...    Judge and render a stored run again, or merge shards.
  repro RUN MODEL  Shrink a model to the nodes that show its regression, and find a cure.
  selftest BUILD   Show what this machine can detect.
  measure BUILD    Measure one build alone, to compare with later.
  record           Save the models and requests that a Python program uses, to replay them.
  import           Compare logs that vendors' tools wrote.
  bisect           Find the first bad release or commit.
  history RUNS...  Show trends, steps and creep over many runs.

\b
Exit: 0 no regression found; 1 the target regressed or fails; 2 wrong usage;
3 something could not be measured; 4 undecided but suspect; 5 a bug of ours.
"""


@click.command(cls=options.Command, epilog=EPILOG)
@options.side(
    "--ref",
    metavar="BUILD",
    help="The build to compare against: a config file, a requirement, a wheel, a virtual "
    "environment, a source build's folder, or the folder that `measure` wrote. With --repo, a "
    "commit. Or a model, if --target is one too.",
)
@option(
    WHAT,
    "--target",
    multiple=True,
    metavar="BUILD",
    help="The build under test, likewise. Repeatable, for one table with a column each.",
)
@option(
    WHAT,
    "--sweep",
    multiple=True,
    metavar="KEY=A,B,C",
    help="A target for each value of a config key or a size, as in threads=1,2,4 or "
    "shapes.batch=1,4,16; or auto, for the settings that usually matter. Without --target, they "
    "are made from the ref. It ends with a recommendation. Repeatable, for every combination.",
)
@options.dry_run
@options.of("main")
@click.version_option(__version__, message="compare-perf %(version)s")
@click.argument("more_models", nargs=-1, metavar="")
def command(ref: str, target: tuple[str, ...], sweep: tuple[str, ...], **given: Any) -> int:
    """\b
      compare-perf --ref cfg_a.yaml --target cfg_b.yaml
      compare-perf --ref onnxruntime==1.20.0 --target onnxruntime==1.21.0 --models model.onnx
      compare-perf --ref old/bin/intel64/Release --target new/bin/intel64/Release --models list.txt
      compare-perf --ref model.onnx --target model_quantized.onnx --inputs requests/
      compare-perf --ref onnxruntime==1.21.0 --target onnxruntime==1.32.0 \\
          --with requirements.txt --models app.py:embed --inputs sentences.txt

    Benchmark every model on two builds of an inference runtime. Say what got slower, how sure
    that is, and which node is to blame.
    """
    targets = list(dict.fromkeys(target))
    if not (targets or sweep):
        raise click.UsageError("Missing option '--target'.")
    if sweep or len(targets) > 1:
        return _measure_several(ref, targets, sweep, **given)
    return measure_and_show({"ref": ref, "target": targets[0]}, **given)


def measure_and_show(builds: dict[Any, str], dry_run: bool, **given: Any) -> int:
    from compare.workflows.run.commits import unbuilt
    from compare.workflows.run.dry_run import dry_run as describe
    from compare.workflows.run.execute import run

    request = _request(builds, **given)
    if dry_run:
        printing.say(unbuilt(request, builds.values()) or describe(request))
        return 0
    result, folder = run(request)
    return printing.show(result, folder.path)


def _measure_several(
    ref: str, builds: list[str], sweep: tuple[str, ...], dry_run: bool, **given: Any
) -> int:
    from compare.workflows import overview
    from compare.workflows.run.commits import unbuilt
    from compare.workflows.run.targets import asks_for_auto, make_targets

    common = _request({"ref": ref}, **given)
    if dry_run and (waiting := unbuilt(common, [ref, *builds])):
        printing.say(waiting)
        return 0
    targets = make_targets(common, builds, sweep)
    choices = overview.choices_for(targets[0]) if asks_for_auto(sweep) else []
    if dry_run:
        printing.say(overview.check(common, targets, choices))
        return 0
    result, folder = overview.run(common, targets, choices)
    return printing.show(result, folder.path)


def _request(builds: dict[Any, str], more_models: tuple[str, ...], **given: Any) -> "RunRequest":
    from compare.models.requests import SUFFIXES
    from compare.workflows.run.request import make_request

    # A shell expands `--models *.onnx` and `--inputs *.npz` into several words.
    if given["inputs"]:
        inputs, models = ({Path(e).suffix.lower() for e in given[k]} for k in ("inputs", "models"))
        kinds = {*SUFFIXES, *(inputs - models)}
        given["inputs"] += tuple(word for word in more_models if Path(word).suffix.lower() in kinds)
        more_models = tuple(word for word in more_models if Path(word).suffix.lower() not in kinds)
    if more_models and not given["models"]:
        raise click.UsageError(
            f"Got unexpected argument {more_models[0]!r}; models go after --models."
        )
    given["models"] += more_models
    return make_request(builds, **given, progress=True)
