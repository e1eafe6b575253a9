"""Stores made-up nightly runs."""

from dataclasses import replace
from pathlib import Path

from helpers import record_of, run_of
from outcomes import outputs

from compare.records.samples import Failure
from compare.store.folder import RunFolder
from compare.store.ownership import COMPARISON
from compare.workflows.report import conclude


def store(night, ref, ratios, more=(), rule=None, **fields):
    records = [*(record_of(name, ratio, **fields) for name, ratio in ratios.items()), *more]
    run = run_of(records, rule)
    builds = {
        role: replace(run.builds[role], config=replace(run.builds[role].config, revision=revision))
        for role, revision in (("ref", ref), ("target", f"r{night}"))
    }
    with RunFolder.claimed(Path(f"runs/{99 - night}"), COMPARISON) as folder:
        folder.write_run(
            replace(run, builds=builds, started=f"2026-01-{night + 1:02}T00:00:00+00:00")
        )
        for record in records:
            folder.write_record(record)
    return folder


def eventful_nights():
    for night in range(12):
        ratios = {"flat": 1, "stepped": 1.2 if night >= 5 else 1, "always": 1.3}
        ratios |= {"last_night": 1.5 if night == 11 else 1, "gained": 0.8 if night >= 3 else 1}
        ratios |= {} if night in (2, 3) else {"patchy": 1}
        failures = [Failure("target", "load", "no kernel")] if night >= 6 else []
        broken = record_of("broken", count=0 if failures else 6, failures=failures)
        wrong = record_of("wrong", outputs=outputs(0.5 if night == 8 else 0))
        conclude(store(night, "base", ratios, [broken, wrong]))
