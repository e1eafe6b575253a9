"""Reads what the recorder's processes wrote, and merges it. See worker/watch/recorder.py."""

import bisect
import itertools
import json
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from compare.records.recordings import RecordedModel, Recording

MAX_REQUESTS = 32


class _Request(NamedTuple):
    size: int
    path: Path
    calls: float  # how many of the program's calls it stands for


def make_folders(folder: Path) -> None:
    for name in ("files", "samples", "missed"):
        (folder / name).mkdir(parents=True)


def read_recording(folder: Path) -> Recording:
    samples = [
        (json.loads(path.read_bytes()), path.parent) for path in folder.glob("samples/*/about.json")
    ]
    groups: dict[str, list[tuple[dict[str, Any], Path]]] = defaultdict(list)
    for about, place in sorted(samples, key=lambda sample: sample[0]["loaded_at"]):
        key = [about["file"] or about["name"], about.get("settings"), about["ranks"]]
        groups[json.dumps(key, sort_keys=True)].append((about, place))
    models = list(map(_merged, groups.values()))
    # Each load leaves an empty sample, which matters only if the model never ran.
    run = {model.file or model.name for model in models if model.calls}
    idle = {m.file or m.name: m for m in models if (m.file or m.name) not in run}
    models = [model for model in models if model.calls or any(model is m for m in idle.values())]
    lines = (path.read_text(encoding="utf-8").splitlines() for path in folder.glob("missed/*"))
    return Recording(models, sorted({line for each in lines for line in each}))


def _merged(samples: list[tuple[dict[str, Any], Path]]) -> RecordedModel:
    first = samples[0][0]
    settings = {key: value for key, value in first.get("settings", {}).items() if value}
    model = RecordedModel(
        first["name"], first["runtime"], first["file"] and Path(first["file"]), settings
    )
    requests = []
    for about, place in samples:
        model.calls, model.seconds = model.calls + about["calls"], model.seconds + about["seconds"]
        files = list(place.glob("*.npz"))
        each = max(1, about["calls"]) / (len(files) or 1)
        requests += [_Request(int(file.name.partition("-")[0]), file, each) for file in files]
    model.requests = [request.path for request in _spanning(sorted(requests))]
    return model


def _spanning(requests: list[_Request]) -> list[_Request]:
    """Choose both ends, and between them requests that are evenly spaced over the calls."""
    if len(requests) <= MAX_REQUESTS:
        return requests
    reached = list(itertools.accumulate(request.calls for request in requests))
    steps = (reached[-1] * (at + 0.5) / (MAX_REQUESTS - 2) for at in range(MAX_REQUESTS - 2))
    places = {0, *(bisect.bisect(reached, step) for step in steps), len(requests) - 1}
    return [requests[place] for place in sorted(places)]
