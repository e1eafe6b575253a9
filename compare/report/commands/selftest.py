"""The selftest's result, for the terminal."""

import math
import platform

from colorama import Fore

from compare.records.selftest import Planted, Selftest
from compare.report.formats.screen import Cell, Screen, wrapped
from compare.version import __version__

OUTCOMES = {True: ("ok", Fore.GREEN), False: ("FAILED", Fore.RED), None: ("unknown", Fore.YELLOW)}


def render(result: Selftest, colour: bool) -> str:
    """Render the result without any host name or path, so that it can go in a bug report."""
    screen, host = Screen(colour), result.host
    lines = [*_trials(result, screen), ""] if result.planted else []
    for check in result.checks:
        word, style = OUTCOMES[check.holds]
        lines += screen.paragraph(f"{check.claim}: {check.evidence}", f"{word:<9}", style)
    setting = f"{result.build} on {result.device}; {host.cpu}, {host.cpus} CPUs, {host.system}"
    lines += wrapped(
        f"{setting}; compare-perf {__version__}, Python {platform.python_version()}", "tested   "
    )
    return "\n".join(lines) + "\n"


def _trials(result: Selftest, screen: Screen) -> list[str]:
    labels = ["planted", "threshold", "trials", "outcome", "undecided", "error (RMS)", "time each"]
    lines = wrapped(f"{result.build} against itself, on the {result.mode} of chains of MatMuls")
    lines += ["", *screen.table(labels, list(map(_row, result.planted)), left=(0, 3)), ""]
    lines += wrapped(f"The twin is the same build, with {', '.join(result.twin)}.")
    if math.isfinite(result.min_threshold):
        lines += wrapped(
            f"Pairs of processes scatter by {result.spread:.1%}. The smallest threshold that this "
            f"machine supports is about {result.min_threshold * 100:g}%."
        )
    else:
        lines.append("No trial got two pairs, so no threshold can be named.")
    return lines + [line for source in result.noise for line in wrapped(source, "noise: ")]


def _row(planted: Planted) -> list[Cell]:
    if planted.size:
        outcome, is_right = f"{planted.flagged} found", planted.flagged == planted.trials
    else:
        outcome, is_right = f"{planted.flagged} false alarms", planted.flagged == 0
    return [
        Cell(f"{planted.size:+.0%}" if planted.size else "twin" if planted.is_twin else "nothing"),
        Cell(f"{planted.threshold * 100:g}%"),
        Cell(str(planted.trials)),
        Cell(outcome, Fore.GREEN if is_right else Fore.RED),
        Cell(str(planted.undecided)),
        Cell(f"{planted.error * 100:.1f} points"),
        Cell(f"{planted.seconds:.1f} s"),
    ]
