"""One build's absolute figures: for the terminal, as JSON and as a table."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from colorama import Fore

from compare.records.measurement import Measured, Measurement
from compare.records.metrics import METRICS
from compare.report.formats import tables
from compare.report.formats.json_report import FORMAT, build_fields, number
from compare.report.formats.screen import INDENT, Cell, Screen, wrapped
from compare.report.wording import sentences, text, tokens

COLUMNS = (
    "latency",
    "first_token",
    "next_token",
    "latency_avg",
    "latency_p95",
    "throughput",
    "load",
    "compile",
    "rss",
)


def render_all(measurement: Measurement) -> Iterator[tuple[str, str]]:
    yield "report.json", json.dumps(to_dict(measurement), indent=1) + "\n"
    yield "report.csv", tables.to_csv(rows(measurement))


def to_dict(measurement: Measurement) -> dict[str, Any]:
    run, started = measurement.run, measurement.run.builds["ref"]
    return {
        "format": FORMAT,
        "exit_code": int(measurement.exit_code),
        "started": run.started,
        "host": asdict(run.host),
        "mode": run.settings.mode,
        "build": build_fields(started, measurement.effective),
        "models": [_model(model) for model in measurement.models],
    }


def _model(model: Measured) -> dict[str, Any]:
    record = model.record
    return {
        "id": record.id,
        "name": record.name,
        "source": record.source,
        "error": next(({"stage": f.stage, "message": f.message} for f in record.failures), None),
        "skipped": sentences.skip_reason(record) or None,
        "processes": record.count,
        "inputs": [asdict(each) for each in record.inputs],
        **tokens.model_fields(record),
        "metrics": {
            name: {"unit": METRICS[name].unit} | {k: number(v) for k, v in asdict(figure).items()}
            for name, figure in model.figures.items()
        },
        "notes": record.notes,
    }


def rows(measurement: Measurement) -> list[tables.TableRow]:
    return [
        {"id": model.record.id, "name": model.record.name, "error": _failure(model) or None}
        | {name: figure.value for name, figure in model.figures.items()}
        for model in measurement.models
    ]


def render(measurement: Measurement, folder: str, colour: bool) -> str:
    screen, run = Screen(colour), measurement.run
    started, host = run.builds["ref"], run.host
    build = sentences.described(started, measurement.effective, run.settings.mode)
    lines = wrapped(f"{started.config.name}  {build}", "build   ")
    lines += wrapped(f"{host.name}  {host.cpu}, {host.cpus} CPUs, {host.system}", "host    ")
    if started.error:
        lines += wrapped(f"does not start: {text.one_line(started.error)}", " " * 8, 12)
    for term in run.unmatched_filters:
        lines += wrapped(f"no model matches {term!r}", "error   ")
    if measurement.models:
        lines += ["", *_table(measurement.models, screen)]
    lines += ["", f"Stored in {text.printable(folder)}, which --ref and --target accept"]
    return "\n".join(lines) + "\n"


def _table(models: list[Measured], screen: Screen) -> list[str]:
    columns = [name for name in COLUMNS if any(name in model.figures for model in models)]
    cells = []
    for model in models:
        figures = [
            text.amount(model.figures[name].value, METRICS[name].unit)
            if name in model.figures
            else "-"
            for name in columns
        ]
        cells.append([Cell(model.record.name), *map(Cell, figures)])
    header, *body = screen.table(["model", *columns], cells, left=(0,))
    lines = [header]
    for line, model in zip(body, models, strict=True):
        lines += [line, *screen.paragraph(_failure(model), INDENT, Fore.RED)]
        lines += [
            each
            for note in [sentences.skip_reason(model.record), *model.record.notes]
            for each in wrapped(note, INDENT)
        ]
    return lines


def _failure(model: Measured) -> str:
    failures = [] if model.record.reason_skipped else model.record.failures
    return (
        f"failed at {failures[0].stage}: {text.one_line(failures[0].message)}" if failures else ""
    )
