"""Every file that a comparison is rendered to."""

from collections.abc import Iterator

from compare.records.measurement import Measurement
from compare.records.overview import Overview
from compare.records.results import Comparison
from compare.report.commands import measurement, overview
from compare.report.formats import html, json_report, junit, markdown, nodes, tables, terminal


def render_terminal(
    result: Comparison | Measurement | Overview, folder: str, colour: bool, verbose: bool = False
) -> str:
    if isinstance(result, Overview):
        return overview.render_terminal(result, folder, colour)
    if isinstance(result, Measurement):
        return measurement.render(result, folder, colour)
    return terminal.render(result, folder, colour, verbose)


def render_all(comparison: Comparison | Measurement) -> Iterator[tuple[str, str]]:
    """Yield each file's name within the run's folder, and its content."""
    if isinstance(comparison, Measurement):
        yield from measurement.render_all(comparison)
        return
    yield "report.json", json_report.render(comparison)
    yield "report.md", markdown.render(comparison)
    yield "report.csv", tables.to_csv(tables.model_rows(comparison))
    yield "report.html", html.render(comparison)
    yield "junit.xml", junit.render(comparison)
    yield "nodes.txt", nodes.render_text(comparison)
    for model in comparison.models:
        if model.nodes:
            yield nodes.nodes_file(model), nodes.render_markdown(comparison, model, model.nodes)
            yield nodes.nodes_file(model, "csv"), nodes.render_csv(model.nodes)
