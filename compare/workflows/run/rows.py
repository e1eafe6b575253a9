"""Which jobs are rows of one decoder, and so can share its loads."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from compare.records.jobs import ROLES, Job


def rows_by_first(jobs: Sequence[Job]) -> dict[str, list[Job]]:
    """Each decoder's rows, by the id of the first. The shortest leads, since a peak never falls."""
    alike = defaultdict(list)
    for job in jobs:
        is_paired = len(job.models) == len(ROLES) and all(m.generate for m in job.models.values())
        if is_paired and not job.settings.max_time_s:  # that budget is for each row
            alike[repr([replace(job.models[role], generate=None) for role in ROLES])].append(job)
    return {rows[0].id: sorted(rows, key=_lengths) for rows in alike.values() if len(rows) > 1}


def _lengths(job: Job) -> tuple[int, int]:
    row = job.models["ref"].generate
    assert row
    return row.prompt_tokens, row.new_tokens
