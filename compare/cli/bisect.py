"""compare-perf bisect"""

from pathlib import Path
from typing import Any

import click

from compare.cli import options, printing
from compare.cli.options import PATH, option
from compare.errors import Exit
from compare.records.options import WHAT


@click.command(cls=options.Command)
@options.side(
    "--ref",
    metavar="GOOD",
    help="A pinned requirement, or a config with one. With --repo, a commit.",
)
@options.side("--target", metavar="BAD", help="The other end, likewise.")
@option(WHAT, "--repo", type=PATH, metavar="DIR", help="The git repository. It is only read.")
@option(WHAT, "--build-cmd", metavar="CMD", help="Shell that builds a commit, in its own checkout.")
@option(
    WHAT,
    "--config",
    type=PATH,
    metavar="FILE",
    help="With --repo, the config that runs a built commit. Default: --set, and a wheel in dist/.",
)
@options.output_dir("A folder for bisect.json and every comparison.", required=True)
@options.of("bisect")
def command(
    ref: str,
    target: str,
    repo: Path | None,
    build_cmd: str | None,
    config: Path | None,
    verbose: bool,
    color: str,
    **given: Any,
) -> int:
    """\b
      compare-perf bisect --ref onnxruntime==1.19.2 --target onnxruntime==1.23.2 \\
          --models builtin:inception_v1 -o out
      compare-perf bisect --repo . --ref v1.4 --target main --build-cmd ./build.sh \\
          --config perf/build.yaml -o out

    Find the first bad release or commit, and show its node diff against the last good one.
    Exits 3 if the two ends show no regression.
    """
    from compare.builds.commits import Commits
    from compare.builds.releases import Releases
    from compare.config.builds import read_config
    from compare.report.commands import bisection
    from compare.report.formats import terminal
    from compare.workflows.bisect import Line, bisect
    from compare.workflows.run.request import make_request

    if bool(repo) != bool(build_cmd) or (config and not repo):
        raise click.UsageError("--repo and --build-cmd go together, and --config needs both.")
    printing.start_logging(verbose)
    models, overrides, output_dir = given["models"], given["overrides"], given["output_dir"]
    request = make_request({}, **given | {"models": () if repo else models})
    mode = request.settings.mode
    line: Line
    if repo and build_cmd:
        line = Commits(repo, (ref, target), build_cmd, config, overrides, models, mode)
    else:
        line = Releases(
            read_config(ref, "ref", overrides, mode), read_config(target, "target", overrides, mode)
        )
    arguments = {key: value for key, value in given.items() if key not in ("resume", "output_dir")}
    arguments |= {"build_cmd": build_cmd, "config": config}
    found, shown = bisect(line, request, output_dir, arguments, request.options.resume)
    folder = next((s.run for s in found.steps if s.first_bad == found.first_bad), "")
    printing.say(terminal.render(shown, str(output_dir / folder), printing.wants_colour(color)))
    printing.say("\n" + bisection.render(found))
    return Exit.OK if found.first_bad else Exit.NOT_MEASURED
