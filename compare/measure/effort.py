"""How much measuring each purpose of a run calls for."""

from typing import NamedTuple

from compare.records.rule import Purpose, Rule


class Effort(NamedTuple):
    max_samples: int | None  # pairs, or processes of a lone side; None leaves it to the settings
    refines_readings: bool  # a noisy pair gets more rounds, and rising memory is followed up
    explains_speed: bool  # a change in speed is worth a profile and other evidence


EFFORTS: dict[Purpose, Effort] = {
    "performance": Effort(max_samples=None, refines_readings=True, explains_speed=True),
    # No sampled metric can fail these runs, so one reading of each will do.
    "outputs": Effort(max_samples=1, refines_readings=False, explains_speed=False),
    "counts": Effort(max_samples=1, refines_readings=False, explains_speed=False),
}


def effort_for(rule: Rule) -> Effort:
    return EFFORTS[rule.purpose]
