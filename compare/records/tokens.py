"""How far two sides' generations are apart. Part of the stored format."""

from dataclasses import dataclass, field

from compare.records.mismatch import Mismatch


@dataclass(frozen=True)
class Tokens:
    """A comparison of two generations that were fed the same tokens.

    Step 0 is the prompt's pass.
    """

    steps: int
    changed: list[int]  # the steps at which their top tokens differ
    parting: list[str] = field(default_factory=list)  # each side's token at the first such step
    # the KL divergence at each step; empty without logits
    kl: list[float] = field(default_factory=list)
    error: float | None = None  # the largest relative L2 error of a step's logits
    cosine: float | None = None  # the minimum over the steps
    mismatch: Mismatch | None = None  # why the logits have no such numbers
    is_constant: bool = False  # the ref's logits are constant, so they prove nothing
    # For some steps, the divergence where the target takes all of their tokens as one prompt.
    kl_uncached: dict[int, float] = field(default_factory=dict)
    # The same comparison of one side with itself, on another seed and with any rounding noise.
    own: "Tokens | None" = None
    is_unexamined: bool = False  # the budget left no time for `own`

    @property
    def mean_kl(self) -> float | None:
        return sum(self.kl) / len(self.kl) if self.kl else None

    @property
    def top1(self) -> float:
        return 1 - len(self.changed) / self.steps
