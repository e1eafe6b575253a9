"""What a bisection found: bisect.json."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Step:
    """Two neighbouring builds compared with each other.

    Any of `untested` may be the real culprit.
    """

    last_good: str
    first_bad: str
    untested: list[str]
    ratio: float | None
    confirmed: bool
    run: str  # the folder of that comparison, within the bisection's
    difference: float | None = None  # replaces `ratio` for a metric judged as a difference


@dataclass
class Bisection:
    ref: str
    target: str
    last_good: str | None = None
    first_bad: str | None = None
    untested: list[str] = field(default_factory=list)
    model: str | None = None
    symptom: str | None = None  # a metric, `outputs`, `failure` or `start`
    ratio: float | None = None  # between the two ends
    difference: float | None = None
    steps: list[Step] = field(default_factory=list)
    several_steps: bool = False
    # the fraction of the change in each build
    tested: dict[str, float] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)  # the reason for each skipped build
    titles: dict[str, str] = field(default_factory=dict)  # commit subjects
