"""What a report leads with, for each purpose of a run. Users' text is not escaped yet."""

from collections.abc import Sequence

from compare.records.metrics import METRICS
from compare.records.results import Comparison, MetricResult, ModelResult
from compare.records.rule import Purpose
from compare.report.wording import caveats, figures, output_lines, sentences


class PerformanceView:
    """The usual report: a table of changes, with the outputs in a line under each model."""

    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison

    def outputs_table(self, models: Sequence[ModelResult]) -> list[list[str]]:
        """Return the header and the rows of a table that replaces the changes, if there is one."""
        return []

    def geomean(self, comparison: Comparison) -> MetricResult | None:
        """Return the geomean to show of this comparison, or of another target beside it."""
        return comparison.geomean.get(self.comparison.main)

    def output_lines(self, model: ModelResult) -> list[str]:
        return output_lines.lines(model, is_in_the_table=False)

    def extra_metrics(self, model: ModelResult) -> list[str]:
        """Name the metrics that get a line under the model whatever their verdicts."""
        has_phases = model.main and METRICS[model.main].is_phase
        return [
            n for n in model.metrics if has_phases and (METRICS[n].is_phase or n == "throughput")
        ]

    def on_thresholds(self, model: ModelResult) -> list[str]:
        return [*caveats.floors(model), *caveats.own_thresholds(model, self.comparison.rule)]

    def undecided(self, model: ModelResult) -> str:
        return caveats.undecided(model)

    def calls(self) -> str:
        return sentences.calls(self.comparison)

    def opening(self) -> list[str]:
        """Return the sentences that begin the closing line."""
        return []

    def on_outputs(self) -> list[str]:
        """Return the closing line's sentences on the outputs."""
        return output_lines.by_verdict(self.comparison)

    def overview_legend(self) -> str:
        return (
            f"Each target's change in {self.comparison.main} from the ref "
            f"({figures.legend(figures.MARKS)}). The best is marked only where it is proven to "
            "beat every other target by more than the threshold."
        )


class OutputsView(PerformanceView):
    """The report of `--gate outputs`. It says little of the metrics, which were read once."""

    def outputs_table(self, models: Sequence[ModelResult]) -> list[list[str]]:
        return [output_lines.HEADER, *map(output_lines.row, models)]

    def geomean(self, comparison: Comparison) -> MetricResult | None:
        return None

    def output_lines(self, model: ModelResult) -> list[str]:
        return output_lines.lines(model, is_in_the_table=True)

    def extra_metrics(self, model: ModelResult) -> list[str]:
        return []

    def on_thresholds(self, model: ModelResult) -> list[str]:
        return []

    def undecided(self, model: ModelResult) -> str:
        return ""

    def calls(self) -> str:
        return ""

    def opening(self) -> list[str]:
        return [output_lines.closing(self.comparison.counted)]

    def on_outputs(self) -> list[str]:
        return []

    def overview_legend(self) -> str:
        return "Each target's outputs, against the ref's."


class CountsView(PerformanceView):
    """The report of exact gates alone. Its times were read once, and prove nothing."""

    def geomean(self, comparison: Comparison) -> MetricResult | None:
        return None

    def undecided(self, model: ModelResult) -> str:
        return ""

    def calls(self) -> str:
        return ""


VIEWS: dict[Purpose, type[PerformanceView]] = {
    "performance": PerformanceView,
    "outputs": OutputsView,
    "counts": CountsView,
}


def view_of(comparison: Comparison) -> PerformanceView:
    return VIEWS[comparison.rule.purpose](comparison)
