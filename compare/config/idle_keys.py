"""Refuses a config key that a runtime would ignore, and names the key to use in its place."""

from collections.abc import Mapping
from typing import Any

from compare.config.commands import split_command
from compare.errors import Error
from compare.worker.registry import KINDS

_SHAPES, _NODES, _MODE = "`shapes` in the model's entry", "--nodes all", "--latency or --tput"
# By runtime: its benchmark program, and what stands for each of that program's flags.
FLAGS = {
    "openvino": (
        "benchmark_app",
        {
            "infer_precision": "`precision: {}`",
            "nthreads": "`threads: {}`",
            "nstreams": "`streams: {}`",
            "d": "`device: {}`",
            "pin": "`options: {{ENABLE_CPU_PINNING: {}}}`",
            "cache_dir": "`options: {{CACHE_DIR: {}}}`",
            "load_config": "`options`",
            "i": "`inputs` in the model's entry",
            "t": "--time {}",
            "niter": "--iterations {}",
            "pc": _NODES,
            **dict.fromkeys(("hint", "api"), _MODE),
            **dict.fromkeys(("shape", "data_shape", "b"), _SHAPES),
        },
    ),
    "onnxruntime": (
        "onnxruntime_perf_test",
        {
            "x": "`threads: {}`",
            "c": "`streams: {}`",
            "e": "`device: {}`",
            "y": "`options: {{inter_op_num_threads: {}}}`",
            "o": "`options: {{graph_optimization_level: LEVEL}}`",
            "f": _SHAPES,
            "t": "--time {}",
            "r": "--iterations {}",
            "p": _NODES,
            **dict.fromkeys(("C", "i"), "`options`"),
        },
    ),
    "iree": (
        "iree-benchmark-module",
        {
            "task_topology_group_count": "`threads: {}`",
            "device": "`device: {}`",
            "function": "`function: {}` in the model's entry",
        },
    ),
}


def idle_keys(runtime: str, keys: Mapping[str, Any]) -> list[str]:
    """List the keys that are set, and that only other runtimes follow."""
    return [key for key in keys if _users(key) and runtime not in _users(key)]


def refuse_idle_keys(runtime: str, keys: Mapping[str, Any], origin: str) -> None:
    for key in idle_keys(runtime, keys):
        step = f"remove it (it is for {', '.join(_users(key))})"
        if key == "extra_options" and runtime in FLAGS:
            step = _in_place_of(keys[key] or "", runtime)
        raise Error(f"{origin}: `{key}` would do nothing for {runtime}; {step}")


def _users(key: str) -> list[str]:
    return [name for name, kind in KINDS.items() if key in kind.keys.split()]


def _in_place_of(extra_options: str, runtime: str) -> str:
    (program, known), words, steps = FLAGS[runtime], split_command(extra_options), []
    for word, following in zip(words, [*words[1:], ""], strict=False):
        flag, equals, value = word.partition("=")
        if flag.startswith("-") and (key := known.get(flag.lstrip("-"))):
            steps.append(f"for {flag}, use {key.format(value if equals else following)}")
    steps = steps or ["put the runtime's own settings in `options`"]
    return f"{'; '.join(steps)}; or pass the flags on with `runtime: {program}`"
