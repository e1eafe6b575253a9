"""From the trials' rows to the tables and the plot in docs/."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import (
    applications,
    generation,
    operations_figures,
    operators,
    services,
    simulated,
    suites,
    tools,
    traffic,
)
from benchmarks.common import SPEED_SUITE
from benchmarks.faults import FAULTS
from benchmarks.peers import METHODS, PLANTED
from benchmarks.tables import out_of, rms, table
from compare.hosts.info import this_host

DOCS = Path(__file__).parents[1] / "docs"
CONDITIONS = {False: "quiet", True: "neighbour"}
TARGETS = {"": "one install", "disk": "twin on disk", "memory": "twin on tmpfs"}
SIZES = sorted(set(PLANTED))


def publish(done: list[dict[str, Any]], suite: str) -> None:
    rows = [
        {
            "kind": each["trial"]["kind"],
            "busy": each["trial"]["busy"],
            "trial": number,
            **each["trial"]["settings"],
            **row,
        }
        for number, each in enumerate(done)
        for row in each["rows"]
    ]
    kinds = {
        kind: pd.DataFrame([row for row in rows if row["kind"] == kind])
        for kind in {row["kind"] for row in rows}
    }
    host = this_host()
    credit = f"\n\n<sub>On {host.cpu}, {host.cpus} CPUs.</sub>"
    parts = {kind: TABLES[kind](frame) + credit for kind, frame in kinds.items()}
    print("\n\n".join(parts.values()))
    if suite != "quick":
        page = (DOCS / "benchmarks.md").read_text()
        for name, content in parts.items():
            marked = rf"(<!-- {name} -->\n).*?(<!-- end -->)"
            page = re.sub(marked, lambda m, c=content: f"{m[1]}{c}\n{m[2]}", page, flags=re.S)
        (DOCS / "benchmarks.md").write_text(page)
    if suite == "full" and "peer" in kinds:
        plot(kinds["peer"], DOCS / "peers.png")


def peers(frame: pd.DataFrame) -> str:
    rows = []
    for busy, condition in CONDITIONS.items():
        for method in METHODS:
            own = frame[(frame.busy == busy) & (frame.method == method)]
            if len(own):
                by_size = [own[own.planted == size] for size in SIZES]
                flagged = [f"{out_of(each.at_3)} ({int(each.own.sum())})" for each in by_size]
                error = rms(own.read - own.planted)
                rows.append([condition, method, *flagged, error, f"{own.s.mean():.1f} s"])
    return table("machine|method|false alarms|+2%|+5%|+10%|error, points|time", rows, words=2)


def identical(frame: pd.DataFrame) -> str:
    def row(own: pd.DataFrame) -> list[object]:
        codes = own.groupby("trial").exit_code.first()
        return [
            len(codes),
            *((codes == code).sum() for code in (1, 4)),
            out_of(own.verdict == "unchanged"),
            rms(own.read),
            f"{own.rss_mib.mean():+z.1f}",
            f"{own.pairs.mean():.1f}",
            f"{own.s.mean():.1f} s",
        ]

    frame = frame.fillna({"threads": 0, "twin": ""})
    rows = [
        [runtime, TARGETS[twin], *row(own)]
        for (runtime, twin), own in frame.groupby(["runtime", "twin"])
    ]
    rows += [["both", CONDITIONS[busy], *row(own)] for busy, own in frame.groupby("busy")]
    header = "runtime|trials|runs|exit 1|exit 4|unchanged|error, points|RSS change, MiB|pairs|time"
    return table(header, [*rows, ["both", "all", *row(frame)]], words=2)


def growth(frame: pd.DataFrame) -> str:
    return (
        f"Each built-in network, and MiniLM in float and quantised, against itself on both "
        f"runtimes: `rss_growth` is `unchanged` in {out_of(frame.verdict == 'unchanged')}. The "
        f"largest reading is {frame[['ref', 'target']].max().max():.1f} MiB per 1,000 calls."
    )


def faults(frame: pd.DataFrame) -> str:
    rows = [
        [
            *(
                name,
                f"`{FAULTS[name].options}`" if FAULTS[name].options else "",
                FAULTS[name].metric,
            ),
            *(out_of(own.found), out_of(own.passed)),
            *(f"{own.pairs.mean():.0f}", f"{own.s.mean():.0f} s"),
        ]
        for name, own in frame.groupby("name", sort=False)
    ]
    return table("planted|options|gate|found|exit 0|pairs|time", rows, words=3)


def planted(frame: pd.DataFrame) -> str:
    rows = [
        [
            *(runtime, mode, f"+{size:.0f}%"),
            out_of(own.main == "regressed"),
            out_of((own.read - size).abs() <= 1.5),
            *(
                f"{own.read.mean():+.1f}%",
                f"{own.pairs.median():.0f} ({own.pairs.max()})",
                f"{own.s.mean():.0f} s",
            ),
        ]
        for (size, runtime, mode), own in frame.groupby(["size", "runtime", "mode"])
    ]
    return table(
        "runtime|mode|planted|found|within 1.5 points|mean reading|pairs: median (most)|time",
        rows,
        2,
    )


def one_percent(frame: pd.DataFrame) -> str:
    parts = [
        *frame.groupby(["size", "runtime"]),
        *(((s, "both"), own) for s, own in frame.groupby("size")),
    ]
    rows = [
        [
            *(f"+{size}%" if size else "nothing", runtime),
            *(out_of(own.verdict == each) for each in ("regressed", "unchanged")),
            *(f"{own.read.mean():+z.1f}%", f"{own.pairs.median():.0f}", f"{own.s.median():.1f} s"),
        ]
        for (size, runtime), own in sorted(parts, key=lambda part: part[0][0])
    ]
    return table(
        "planted|runtime|regressed|unchanged|mean reading|median pairs|median time", rows, 2
    )


def speed(frame: pd.DataFrame) -> str:
    rows = [
        [
            CONDITIONS[run.busy],
            *(f"{run.ours_s:.0f} s", f"{run.peer_s:.0f} s", f"{run.ours_s / run.peer_s:.2f}"),
            "" if pd.isna(run.jobs_s) else f"{run.jobs_s:.0f} s ({run.ours_s / run.jobs_s:.2f})",
            f"{run.unchanged:.0f}/{len(SPEED_SUITE)}",
            *(rms(run.ours_read), rms(run.peer_read)),
        ]
        for run in frame.sort_values("busy", kind="stable").itertuples()
    ]
    header = "machine|compare-perf|benchmark_app|ratio|`--jobs 2` (speed-up)|unchanged"
    mean = frame[~frame.busy].mean(numeric_only=True)
    spent = (
        f"On the quiet machine a run takes {mean.pairs:.0f} pairs. Of its {mean.ours_s:.0f} s, "
        f"{mean.loads_s:.0f} are timed loads, {mean.turns_s:.0f} are turns, "
        f"{mean.models_s - mean.loads_s - mean.turns_s:.0f} are the rest of the pairs (starts, "
        f"first calls, warm-up and untimed loads), and {mean.ours_s - mean.models_s:.0f} are "
        "start-up and reports."
    )
    ours, its = (out_of(pd.Series(frame[key].explode() > 3)) for key in ("ours_read", "peer_read"))
    alarms = f"Read as over 3% slower: {ours} by compare-perf, and {its} by benchmark_app."
    return f"{table(f'{header}|our error, points|its error, points', rows)}\n\n{spent}\n{alarms}"


def offset(frame: pd.DataFrame) -> str:
    rows = [
        [
            *(run.runtime, run.model, f"{run.ms:.1f} ms", f"{np.median(run.offsets):+.1f}%"),
            f"{min(run.offsets):+.0f}% .. {max(run.offsets):+.0f}%",
        ]
        for run in frame.itertuples()
    ]
    return table("runtime|model|plain loop|median offset|range", rows, words=2)


def footprint(frame: pd.DataFrame) -> str:
    run = frame.iloc[-1]
    return (
        f"`--help` answers in {run.help_s:.2f} s, which is {run.help_s / run.peer_help_s:.2f} of "
        f"`benchmark_app --help`'s time; an empty Python takes {run.python_s:.2f} s. Beside a "
        f"{run.model_mib:.0f} MiB model, with a node diff, the harness's own process peaks at "
        f"{run.peak_mib:.0f} MiB."
    )


def plot(frame: pd.DataFrame, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.8), layout="constrained")
    jitter = np.random.default_rng(0)
    for axes, method in zip(figure.subplots(1, len(METHODS), sharey=True), METHODS, strict=True):
        axes.axhspan(-3, 3, color="0.92")
        axes.plot([-1, 11], [-1, 11], color="0.5", linewidth=1, label="the truth")
        for (busy, label), style in zip(CONDITIONS.items(), ("o", "x"), strict=True):
            own = frame[(frame.method == method) & (frame.busy == busy)]
            places = own.planted + jitter.uniform(-0.4, 0.4, len(own))
            colour = "#b93c00" if busy else "#0061a8"
            axes.plot(places, own.read, style, color=colour, markersize=4, label=label)
        axes.set(title=method, xticks=SIZES, xlabel="planted slowdown, %")
    figure.axes[0].set_ylabel("slowdown read, %")
    figure.axes[0].legend(frameon=False)
    figure.savefig(path, dpi=110)


TABLES = {
    **operations_figures.TABLES,
    **applications.TABLES,
    **services.TABLES,
    **traffic.TABLES,
    **generation.TABLES,
    **suites.TABLES,
    **operators.TABLES,
    "peer": peers,
    "identical": identical,
    "growth": growth,
    "fault": faults,
    "simulated": simulated.figures,
    "tools": tools.figures,
    "planted": planted,
    "one_percent": one_percent,
    "speed": speed,
    "offset": offset,
    "footprint": footprint,
}
