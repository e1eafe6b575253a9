"""Which models `--only-changed` leaves out."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from compare import redaction
from compare.identity import has_same_sides, side_differences
from compare.measure.model import new_record
from compare.records.jobs import Job, Role
from compare.records.samples import Record, StartedBuild

log = redaction.logger(__name__)


def same_on_both_sides(
    jobs: Sequence[Job], builds: Mapping[Role, StartedBuild]
) -> dict[str, Record]:
    """Return a skipped record, by id, for each model that is identical on both sides."""
    if keys := side_differences(builds["ref"], builds["target"]):
        log.info("The builds differ in %s, so every model counts as changed", ", ".join(keys))
        return {}
    return {
        job.id: replace(new_record(job), skipped="same")
        for job in jobs
        if has_same_sides(job.models)
    }
