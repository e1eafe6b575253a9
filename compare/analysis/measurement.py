"""One build's absolute figures, as a function of its records."""

import statistics
from collections.abc import Iterable

from compare.analysis.suite import merged
from compare.errors import Exit
from compare.records.metrics import METRICS
from compare.records.results import Figure, Measured, Measurement
from compare.records.samples import Record, Run


def summarise(run: Run, records: Iterable[Record]) -> Measurement:
    models = [Measured(record, _figures(record)) for record in records]
    tried = [model.record for model in models if not model.record.reason_skipped]
    is_whole = len(models) == len(run.model_ids) and not any(each.failures for each in tried)
    is_empty = not tried and run.shards == 1
    lacks_a_shard = run.is_merged and len(run.shards_held) < run.shards
    passes = is_whole and not (is_empty or lacks_a_shard or run.builds["ref"].error)
    effective = merged(model.record.effective.get("ref", {}) for model in models)
    return Measurement(run, models, effective, Exit.OK if passes else Exit.NOT_MEASURED)


def _figures(record: Record) -> dict[str, Figure]:
    readings = [] if record.failures else record.readings_of("ref")
    return {
        name: Figure(statistics.median(values), min(values), max(values))
        for name in METRICS
        if (values := [each.metrics[name] for each in readings if name in each.metrics])
    }
