"""The settings that `--sweep auto` tries. None of them lowers the precision of a result."""

from compare.records.jobs import Build
from compare.records.metrics import Mode
from compare.worker.registry import KINDS

Settings = tuple[str, ...]  # each as KEY=VALUE
Choice = list[Settings]  # alternatives, of which one can apply

MAX_HALVINGS = 3
# By runtime: options that often matter on a CPU, each with the values to try beside the default.
CPU_OPTIONS: dict[str, dict[str, tuple[str, ...]]] = {
    "onnxruntime": {
        "graph_optimization_level": ("extended",),  # the level `all` adds a layout that can hurt
        "session.intra_op.allow_spinning": ("0",),
        "session.dynamic_block_base": ("4",),
    },
    "openvino": {"ENABLE_CPU_PINNING": ("YES", "NO"), "ENABLE_HYPER_THREADING": ("YES", "NO")},
}
POOL_IS_SHARED = ("openvino", "benchmark_app", "iree")  # `threads` covers all of the streams


def usual_choices(build: Build, mode: Mode, cpus: int) -> list[Choice]:
    """List the choices, the weightiest first. Each is tried on the winner of those before it."""
    keys = KINDS[build.runtime].keys.split()
    counts = sorted({1, *(max(1, cpus >> n) for n in range(MAX_HALVINGS + 1))}, reverse=True)
    choices: list[Choice] = []
    if mode == "throughput" and "streams" in keys:
        choices.append(_streams(build, counts if build.is_on_the_cpu else [1, 2, 4], cpus))
    elif build.is_on_the_cpu and "threads" in keys:
        choices.append([(f"threads={count}",) for count in counts if count != build.threads])
    given = {key.lower() for key in build.options}
    for key, values in CPU_OPTIONS.get(build.runtime, {}).items() if build.is_on_the_cpu else ():
        # An empty value takes the user's own away, and so gives the default.
        tried = ("",) if key.lower() in given else values
        key = next((own for own in build.options if own.lower() == key.lower()), key)
        choices.append([(f"options.{key}={value}",) for value in tried])
    return list(filter(None, choices))


def _streams(build: Build, counts: list[int], cpus: int) -> Choice:
    if build.runtime in POOL_IS_SHARED or not build.is_on_the_cpu:
        return [(f"streams={count}",) for count in counts if count != build.streams]
    splits = [(count, max(1, cpus // count)) for count in counts]
    own = build.streams, build.threads
    return [(f"streams={s}", f"threads={t}") for s, t in splits if (s, t) != own]
