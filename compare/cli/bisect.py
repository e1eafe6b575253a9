"""compare-perf bisect"""

from typing import Any

import click

from compare.cli import options, printing
from compare.errors import Exit


@click.command(cls=options.Command)
@options.side(
    "--ref",
    metavar="GOOD",
    help="A pinned requirement, or a config with one. With --repo, a commit.",
)
@options.side("--target", metavar="BAD", help="The other end, likewise.")
@options.output_dir("A folder for bisect.json and every comparison.", required=True)
@options.of("bisect")
def command(ref: str, target: str, **given: Any) -> int:
    """\b
      compare-perf bisect --ref onnxruntime==1.19.2 --target onnxruntime==1.23.2 \\
          --models builtin:inception_v1 -o out
      compare-perf bisect --repo . --ref v1.4 --target main --build-cmd ./build.sh \\
          --config perf/build.yaml -o out

    Find the first bad release or commit, and show its node diff against the last good one.
    Exits 3 if the two ends show no regression.
    """
    from compare.builds.commits import Commits, Repository
    from compare.builds.releases import Releases
    from compare.config.builds import read_config
    from compare.report.commands import bisection
    from compare.workflows.bisect import Line, bisect
    from compare.workflows.run.request import make_request

    request, output_dir = make_request({}, **given), given["output_dir"]
    overrides, mode = request.options.overrides, request.settings.mode
    line: Line
    if request.options.repo:
        line = Commits(Repository(request.options, mode), ref, target)
        request = request.with_options(repo=None, models=())  # each commit's config has its models
    else:
        line = Releases(
            read_config(ref, "ref", overrides, mode), read_config(target, "target", overrides, mode)
        )
    arguments = {
        key: value for key, value in given.items() if key not in ("resume", "output_dir", "repo")
    }
    found, shown = bisect(line, request, output_dir, arguments, request.options.resume)
    folder = next((s.run for s in found.steps if s.first_bad == found.first_bad), "")
    printing.print_result(shown, output_dir / folder)
    printing.say("\n" + bisection.render(found))
    return Exit.OK if found.first_bad else Exit.NOT_MEASURED
