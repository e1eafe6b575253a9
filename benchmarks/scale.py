"""What compare-perf itself costs: its start-up, a large report and a long history."""

import json
import shutil
import statistics
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import BIN, ROOT, timed, with_peak
from benchmarks.peers import Row
from compare.store.folder import RunFolder

EXAMPLE = ROOT / "reports/example"


def trial() -> list[Row]:
    ours, peer = (
        statistics.median(timed([BIN / program, "--help"])[1] for _ in range(7))
        for program in ("compare-perf", "benchmark_app")
    )
    return [{"help_s": ours, "peer_help_s": peer} | _report() | _year()]


def _report() -> Row:
    """2,000 copies of the demo's four models, so that one in four has a node diff."""
    example = RunFolder(EXAMPLE)
    run = example.read_run()
    records = list(example.read_records(run))
    with tempfile.TemporaryDirectory() as folder:
        large, ids = RunFolder(Path(folder)), [f"m{index}" for index in range(2000)]
        for index, name in enumerate(ids):
            large.write_record(replace(records[index % len(records)], id=name, name=name), False)
        large.write_run(replace(run, model_ids=ids))
        seconds, mib = with_peak("report", folder)
    return {"report_s": seconds, "report_mib": mib}


def _year() -> Row:
    """365 runs of 200 models, each a copy of one of the demo's with noise added."""
    report, rng = json.loads((EXAMPLE / "report.json").read_text()), np.random.default_rng(0)
    models = [
        report["models"][1 + index % 3] | {"id": f"m{index}", "name": f"m{index}"}
        for index in range(200)
    ]
    with tempfile.TemporaryDirectory() as folder:
        for night in range(365):
            run = Path(folder, f"runs/{night:03}")
            (run / "samples").mkdir(parents=True)
            shutil.copy(EXAMPLE / "run.json", run)
            for model in models:
                (run / f"samples/{model['id']}.json").touch()
                model["metrics"] = {
                    k: v | {"ratio": rng.normal(1, 0.01)} for k, v in model["metrics"].items()
                }
            report["builds"]["ref"]["revision"] = f"r{night}"
            report["builds"]["target"]["revision"] = f"r{night + 1}"
            (run / "report.json").write_text(json.dumps(report | {"models": models}))
        seconds, mib = with_peak("history", f"{folder}/runs", "-o", f"{folder}/out")
    return {"history_s": seconds, "history_mib": mib}


def figures(frame: pd.DataFrame) -> str:
    run = frame.iloc[-1]
    return (
        f"`--help` answers in {run.help_s:.2f} s, which is {run.help_s / run.peer_help_s:.2f} of "
        f"`benchmark_app --help`'s time. `report` on 2,000 stored models takes "
        f"{run.report_s:.0f} s and {run.report_mib:.0f} MiB. `history` on 365 runs of 200 models "
        f"takes {run.history_s:.0f} s and {run.history_mib:.0f} MiB."
    )
