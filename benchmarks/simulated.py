"""Trials that bound the rule's error rates in the simulation."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import pandas as pd

from benchmarks.peers import Row
from benchmarks.simulation import GROSS_CHANGES, NOISES, Truth, rates
from benchmarks.tables import table

PROCESSES = 2
SUITES = {1: 1000, 6: 300, 100: 20, 1000: 4}  # models, and runs of them in ordinary noise
HOSTILE_RUNS = 300


def schedule() -> Iterator[dict[str, Any]]:
    for models, runs in SUITES.items():
        yield {"noise": "ordinary", "gate": "", "models": models, "runs": runs}
    for noise in NOISES:
        if noise != "ordinary":
            yield {"noise": noise, "gate": "", "models": 1, "runs": HOSTILE_RUNS}
        for gate in GROSS_CHANGES:
            runs = HOSTILE_RUNS if gate == "latency" else 40
            yield {"noise": noise, "gate": gate, "models": 1, "runs": runs}


def trial(noise: str, gate: str, models: int, runs: int) -> list[Row]:
    """`gate` has a true change of three thresholds. Without one, the builds are identical."""
    share = partial(rates, GROSS_CHANGES.get(gate, Truth()), noise, models, runs // PROCESSES)
    with ProcessPoolExecutor(PROCESSES) as pool:
        parts = list(pool.map(share, range(PROCESSES)))
    return [{key: sum(part[key] for part in parts) for key in parts[0]}]


def figures(frame: pd.DataFrame) -> str:
    def share(own: pd.DataFrame, column: str) -> str:
        return f"{own[column].sum():,}/{own.runs.sum():,}" if len(own) else ""

    rows = []
    for (noise, models), own in frame.groupby(["noise", "models"], sort=False):
        same, others = own[own.gate == ""], own[~own.gate.isin(["", "latency"])]
        gross = (share(each, "exit_0") for each in (own[own.gate == "latency"], others))
        cells = [share(same, "exit_1"), share(same, "exit_0_by_default"), *gross]
        rows.append([noise, f"{models:,}", *cells])
    header = "noise|models|identical: exit 1|identical: exit 0|gross latency: exit 0"
    return table(f"{header}|other gross changes: exit 0", rows)
