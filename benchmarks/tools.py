"""benchmark_app in slices, beside the same program run once a side."""

import pandas as pd

from benchmarks.common import SPEED_SUITE, chain, compare_perf, network, slowdown
from benchmarks.peers import THRESHOLD, Row, benchmark_app_once
from benchmarks.tables import out_of, rms, table

PLANTED = 5
MODELS = 3


def trial(planted: int) -> list[Row]:
    files = [network(name, "openvino") for name in SPEED_SUITE[:MODELS]]
    pairs = [(chain(0), chain(planted))] * MODELS if planted else [(file, file) for file in files]
    before = [benchmark_app_once(ref) for ref, _ in pairs]
    models, seconds = compare_perf({"runtime": "benchmark_app"}, pairs, is_identical=not planted)
    after = [benchmark_app_once(target) for _, target in pairs]
    return [
        {key: model[key] for key in ("verdict", "pairs")}
        | {"read": slowdown(model), "s": seconds / len(models)}
        | {"once_read": 100 * (target[0] / ref[0] - 1), "once_s": ref[1] + target[1]}
        for model, ref, target in zip(models, before, after, strict=True)
    ]


def figures(frame: pd.DataFrame) -> str:
    rows = [
        [
            f"+{planted}%" if planted else "nothing",
            out_of(own.verdict == ("regressed" if planted else "unchanged")),
            out_of((own.once_read > THRESHOLD) == bool(planted)),
            *(rms(own[key] - planted) for key in ("read", "once_read")),
            *(f"{own.s.mean():.0f} s", f"{own.s.sum() / own.once_s.sum():.1f}"),
        ]
        for planted, own in frame.groupby("planted")
    ]
    header = "planted|right|once a side: right|error, points|once a side: error"
    return table(f"{header}|time a model|over once a side", rows)
