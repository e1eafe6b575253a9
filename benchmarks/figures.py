"""From the trials' rows to the tables and the plot in docs/."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks import applications, generation, history, scale, services, simulated, tools
from benchmarks.common import SPEED_SUITE
from benchmarks.faults import FAULTS
from benchmarks.peers import METHODS, PLANTED, THRESHOLD
from benchmarks.tables import out_of, rms, table
from compare.hosts.info import this_host

DOCS = Path(__file__).parents[1] / "docs"
CONDITIONS = {False: "quiet", True: "neighbour"}
SIZES = sorted(set(PLANTED))


def publish(done: list[dict[str, Any]]) -> None:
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
    parts = {kind: TABLES[kind](frame) for kind, frame in kinds.items()}
    minutes = sum(each["seconds"] for each in done) / 60
    parts["machine"] = (
        f"They were measured on a shared virtual machine ({host.cpu}, {host.cpus} CPUs), in "
        f"{minutes:.0f} minutes."
    )
    print("\n\n".join(parts.values()))
    page = (DOCS / "benchmarks.md").read_text()
    for name, content in parts.items():
        marked = rf"(<!-- {name} -->\n).*?(<!-- end -->)"
        page = re.sub(marked, lambda m, c=content: f"{m[1]}{c}\n{m[2]}", page, flags=re.S)
    (DOCS / "benchmarks.md").write_text(page)
    if "peer" in kinds:
        plot(kinds["peer"], DOCS / "peers.png")


def peers(frame: pd.DataFrame) -> str:
    rows = [
        [
            method,
            out_of(own.at_3 == (own.planted > THRESHOLD)),
            rms(own.read - own.planted),
            f"{own.s.mean():.0f} s",
        ]
        for method, own in frame.groupby("method", sort=False)
    ]
    return table("method|right|error, points|time", rows)


def identical(frame: pd.DataFrame) -> str:
    parts = {
        **dict(iter(frame.groupby("runtime"))),
        **{CONDITIONS[busy]: own for busy, own in frame.groupby("busy")},
        "unlike twins": frame[frame.twin.notna()],
        "all": frame,
    }
    rows = [
        [
            *(name, len(own), *((own.exit_code == code).sum() for code in (0, 1, 4))),
            *(rms(own.read), f"{own.pairs.median():.0f}", f"{own.s.mean():.0f} s"),
        ]
        for name, own in parts.items()
    ]
    return table("runs of|count|exit 0|exit 1|exit 4|error, points|median pairs|time", rows)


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
        f"timed loads take {mean.loads_s:.0f}, turns {mean.turns_s:.0f}, "
        "the rest of the pairs (starts, first calls, warm-up and untimed loads) "
        f"{mean.models_s - mean.loads_s - mean.turns_s:.0f}, "
        f"and start-up and reports {mean.ours_s - mean.models_s:.0f}."
    )
    ours, its = (out_of(pd.Series(frame[key].explode() > 3)) for key in ("ours_read", "peer_read"))
    alarms = f"Read as over 3% slower: {ours} by compare-perf, and {its} by benchmark_app."
    return f"{table(f'{header}|our error, points|its error, points', rows)}\n\n{spent}\n{alarms}"


def plot(frame: pd.DataFrame, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.8), layout="constrained")
    for axes, method in zip(figure.subplots(1, len(METHODS), sharey=True), METHODS, strict=True):
        own = frame[frame.method == method]
        axes.axhspan(-THRESHOLD, THRESHOLD, color="0.92")
        axes.plot([-1, 11], [-1, 11], color="0.5", linewidth=1, label="the truth")
        axes.plot(own.planted, own.read, "o", color="#0061a8", markersize=5)
        axes.set(title=method, xticks=SIZES, xlabel="planted slowdown, %")
    figure.axes[0].set_ylabel("slowdown read, %")
    figure.axes[0].legend(frameon=False)
    figure.savefig(path, dpi=110)


TABLES = {
    **applications.TABLES,
    **services.TABLES,
    **generation.TABLES,
    "peer": peers,
    "identical": identical,
    "fault": faults,
    "simulated": simulated.figures,
    "tools": tools.figures,
    "planted": planted,
    "speed": speed,
    "trends": history.figures,
    "scale": scale.figures,
}
