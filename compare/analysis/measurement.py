"""One build's absolute figures, as a function of its records."""

import statistics
from collections.abc import Iterable

from compare.analysis.run_checks import part_checks
from compare.analysis.suite import merged
from compare.records.checks import RUNS, STORING_OUTPUTS, Check
from compare.records.measurement import Figure, Measured, Measurement
from compare.records.metrics import METRICS
from compare.records.samples import Record, Run


def summarise(run: Run, records: Iterable[Record]) -> Measurement:
    models = [Measured(record, _figures(record)) for record in records]
    checks = list(part_checks(run, {model.record.id for model in models}))
    tried = [model.record for model in models if not model.record.reason_skipped]
    for record in tried:
        if record.failures:
            checks.append(Check(RUNS, reason="failure", subject=record.id))
        if STORING_OUTPUTS in record.failed_passes:
            checks.append(Check("outputs", reason="outputs", subject=record.id))
    if not tried and not run.is_a_shard:
        checks.append(Check("comparison", reason="nothing compared"))
    effective = merged(model.record.effective.get("ref", {}) for model in models)
    return Measurement(run, models, effective, checks)


def _figures(record: Record) -> dict[str, Figure]:
    readings = [] if record.failures else record.readings_of("ref")
    return {
        name: Figure(statistics.median(values), min(values), max(values))
        for name in METRICS
        if (values := [each.metrics[name] for each in readings if name in each.metrics])
    }
