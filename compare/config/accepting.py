"""The file of `--accept`: known regressions that do not fail a run."""

from datetime import date
from pathlib import Path

from compare.config import files
from compare.config.schema import Keys, size_of_change, validate
from compare.errors import Error, suggest
from compare.records.checks import LIMIT, PLACEMENT, RUNS
from compare.records.metrics import METRICS
from compare.records.rule import Acceptance


class _EntryKeys(Keys):
    model: str
    metric: str
    up_to: str | None = None
    reason: str | None = None
    expires: date | None = None


def read_acceptances(path: Path) -> tuple[Acceptance, ...]:
    data = files.read_yaml(path) or []
    if not isinstance(data, list):
        raise Error(f"{path}: expected a list, such as `- {{model: NAME, metric: latency}}`")
    entries = (_entry(item, f"{path}, entry {number}") for number, item in enumerate(data, 1))
    return tuple(dict.fromkeys(entries))


def _entry(item: object, origin: str) -> Acceptance:
    keys = validate(_EntryKeys, item, origin)
    metric, acceptable = keys.metric.lower(), [*METRICS, "outputs", RUNS, PLACEMENT]
    if metric not in acceptable and metric.removesuffix(LIMIT) not in METRICS:
        raise Error(f"{origin}: no metric '{keys.metric}'; {suggest(metric, acceptable)}")
    if keys.up_to and metric not in METRICS:
        raise Error(f"{origin}: `up_to` does nothing for {metric}; remove it")
    up_to = size_of_change(metric, keys.up_to, f"{origin}: up_to") if keys.up_to else None
    expired_on = str(keys.expires) if keys.expires and keys.expires < date.today() else None
    return Acceptance(keys.model, metric, up_to, keys.reason or "", expired_on)
