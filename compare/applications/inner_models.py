"""Takes a function's models out of it, each as an ordinary model on the requests that it got."""

import contextlib
import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from compare.applications.recordings import make_folders, read_recording
from compare.builds.launch import Launch
from compare.hosts.process import SideFailed
from compare.measure.runners.runner import Runner, StartOptions
from compare.measure.schedule.loading import started
from compare.measure.workloads.base import workload_class
from compare.models.digests import model_digests
from compare.models.stream import Focus, Stream
from compare.records.jobs import Build, Model, Role
from compare.records.recordings import RecordedModel

MAX_REQUESTS = 24
MAX_MS = 2000  # for the requests of one side


class InnerModel(NamedTuple):
    models: dict[Role, Model]
    builds: dict[Role, Build]


def inner_models(runners: Sequence[Runner], focus: Focus, folder: Path) -> dict[str, InnerModel]:
    """Record each side's function, and return its models by name.

    Each side has its own file and settings, and all have the first side's requests.
    """
    sides = [_recorded(runner, focus, folder / runner.role) for runner in runners]
    first = sides[0]
    names = [named_alike(first, side) for side in sides]
    found = {}
    for name, fed in first.items():
        models, builds = {}, {}
        for runner, side, own_names in zip(runners, sides, names, strict=True):
            own = side.get(own_names.get(name, ""), fed)  # a side may fail before it runs this one
            models[runner.role] = _as_a_model(own, fed.requests)
            builds[runner.role] = _running(own.runtime, runner.side.build, runner.side.launch)
        found[name] = InnerModel(models, builds)
    return found


def named_alike(known: Collection[str], others: Collection[str]) -> dict[str, str]:
    """Map known names to the others. A model's file may have another name in another process."""
    lost, new = (
        [n for n in one if n not in two] for one, two in ((known, others), (others, known))
    )
    renamed = zip(lost, new, strict=True) if len(lost) == len(new) else ()
    return {name: name for name in known if name in others} | dict(renamed)


def _recorded(runner: Runner, focus: Focus, folder: Path) -> Mapping[str, RecordedModel]:
    make_folders(folder)
    stream, spent_ms = Stream(runner.side.model), 0.0
    requests = itertools.islice(stream.from_step(1, focus), min(stream.count, MAX_REQUESTS))
    with (
        contextlib.suppress(SideFailed),
        started({runner: StartOptions(records_in=str(folder))}, "alone") as processes,
    ):
        for request in dict.fromkeys(requests):
            if spent_ms < MAX_MS:
                spent_ms += processes.workers[0].call("inference", False, request)
    models = [model for model in read_recording(folder).models if model.can_be_replayed]
    by_name = {model.name: model for model in models}  # in the order that they were loaded
    # A model that gets several sets of inputs is followed on the set that takes longest.
    return by_name | {each.name: each for each in sorted(models, key=lambda each: each.seconds)}


def _as_a_model(recorded: RecordedModel, requests: list[Path]) -> Model:
    model = Model(str(recorded.file), inputs=str(requests[0]), share=1.0, **recorded.settings)
    if len(requests) > 1:
        members = {"inputs": [path.name for path in requests]}
        model = replace(model, inputs=str(requests[0].parent), members=members)
    model = workload_class(model).with_files_checked(model)
    return replace(model, digests=model_digests(model), share=None)


def _running(runtime: str, build: Build, launch: Launch) -> Build:
    """Return the build that runs a model of `runtime`. The recorded settings include its own."""
    if runtime == build.runtime:
        return build
    # Its environment is made already, and another runtime could make `--with` give a different one.
    build = replace(build, python=launch.python, packages=[], added_packages=[])
    paths = {name: text for name, text in launch.env.items() if name.endswith("PATH")}
    if build.bin_folder:  # the folder need not hold this runtime
        build = replace(build, bin_folder=None, env=build.env | paths)
    build = replace(build, device="CPU", precision=None, options={}, provider_library=None)
    return replace(build, runtime=runtime, custom_ops=[])
