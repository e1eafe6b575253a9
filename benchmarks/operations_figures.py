"""From the rows of the operations' trials to sentences and tables."""

from statistics import median

import pandas as pd

from benchmarks.finding import SERIES
from benchmarks.tables import out_of, table


def limits(frame: pd.DataFrame) -> str:
    rows = [[r.limit, "yes" if r.refused else "NO", f"{r.s:.1f} s"] for r in frame.itertuples()]
    return table("past the limit of|refused|in", rows)


def scale(frame: pd.DataFrame) -> str:
    run = frame.iloc[-1]
    return (
        f"`--dry-run` takes {run.dry_2000_s:.1f} s on 2,000 models, and "
        f"{run.dry_20000_s / run.dry_2000_s:.1f} times that on 20,000. `report` on 2,000 stored "
        f"models, 500 of them with a node diff, takes {run.report_s:.0f} s and "
        f"{run.report_mib:.0f} MiB. Its page is {run.page_mb:.1f} MB, and Chromium draws it in "
        f"{median(run.draws_s):.1f} s ({min(run.draws_s):.1f} to {max(run.draws_s):.1f}, in "
        f"{len(run.draws_s)} fresh browsers)."
    )


def kills(frame: pd.DataFrame) -> str:
    run = frame.iloc[-1]
    return (
        f"A run of {run.models:.0f} tiny models was killed {run.killed:.0f} times, at random "
        f"moments, by SIGINT, SIGTERM or SIGKILL, and resumed each time; {run.before_last:.0f} "
        "models finished between the kills. Finished samples lost or "
        f"changed: {run.changed:.0f}. Workers alive two seconds later: {run.survivors:.0f}. Models "
        f"marked failed for being under way at two deaths in a row: {run.failed:.0f}."
    )


def soak(frame: pd.DataFrame) -> str:
    early, late = frame.itertuples()
    return (
        f"Over 200 tiny models, the harness peaks at {early.mib:.0f} MiB and {early.files:.0f} "
        f"open files in the 20th to 50th, and at {late.mib:.0f} MiB and {late.files:.0f} in the "
        "last 30."
    )


def bisect(frame: pd.DataFrame) -> str:
    return (
        f"It named the right commit in {out_of(frame.right)} repositories, and wrongly spoke of "
        f"several steps in {int(frame.several.sum())}. On average it measured "
        f"{frame.tested.mean():.1f} commits between the ends, skipped {frame.skipped.mean():.1f}, "
        f"and took {frame.s.mean():.0f} s."
    )


def trends(frame: pd.DataFrame) -> str:
    rows = [
        [f"`{run.options}`" if run.options else "defaults", "moves" if run.moving else "stays"]
        + [f"{run.noise:.2f}%"]
        + [f"{n / SERIES:.1%}" for n in (run.placed, run.creep, run.false_steps, run.false_creeps)]
        for run in frame.itertuples()
    ]
    header = "runs made with|the ref|noise a run|5% step placed|10 x 1% reported"
    return table(f"{header}|flat: a step|flat: a creep", rows, words=2)


def year(frame: pd.DataFrame) -> str:
    run = frame.iloc[-1]
    page = f"a page of {run.page_mb:.1f} MB"
    return f"365 runs of 200 models take {run.s:.0f} s and {run.mib:.0f} MiB, for {page}."


def cluster(frame: pd.DataFrame) -> str:
    local, remote = frame.ms
    rows = [
        [
            hosts,
            *(
                f"{max(2000 * (s + remote / 1000) / hosts, 2 * remote) / 60:,.0f} min"
                for s in (3, 30)
            ),
        ]
        for hosts in (1, 10, 100)
    ]
    return (
        f"Between one model and the next, a local run spends {local:.0f} ms and a cluster on "
        f"loopback {remote:.0f} ms. From that, an **estimate** for 2,000 models, in which one "
        "client pays that cost for every model in turn:\n\n"
        + table("hosts|at 3 s a model|at 30 s a model", rows)
    )


TABLES = {
    each.__name__: each for each in (limits, scale, kills, soak, bisect, trends, year, cluster)
}
