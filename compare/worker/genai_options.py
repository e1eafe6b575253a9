"""Sorts a build's `options` into those of genai_config.json, in the types that it reads."""

from __future__ import annotations

import difflib
from typing import Any

from .adapter import BadOption
from .messages import Setup

NUMBERS = ("intra_op_num_threads", "inter_op_num_threads", "log_severity_level")
FLAGS = ("enable_cpu_mem_arena", "enable_mem_pattern")
TEXTS = ("log_id", "custom_ops_library")
LEVEL = "graph_optimization_level"
BOOLEANS = {"true": True, "yes": True, "on": True, "1": True}
BOOLEANS.update({"false": False, "no": False, "off": False, "0": False})
LEVELS = {name: f"ORT_ENABLE_{name.upper()}" for name in ("basic", "extended", "all")}
LEVELS.update(dict.fromkeys(("disable", "disable_all", "disabled", "none"), "ORT_DISABLE_ALL"))


def split(setup: Setup) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the session's options, and the provider's. The engine itself accepts any key."""
    threads = setup.threads or len(setup.cpus or ())
    session: dict[str, Any] = {"intra_op_num_threads": threads} if threads else {}
    provider, known = {}, [*NUMBERS, *FLAGS, *TEXTS, LEVEL]
    for key, text in setup.options.items():
        as_a_number = {"true": "1", "false": "0"}.get(text.lower(), text)
        if key in known:
            session[key] = _typed(key, text)
        elif "." in key:
            session[key] = as_a_number
        elif setup.device.lower() != "cpu":
            provider[key] = as_a_number
        else:
            nearest = difflib.get_close_matches(key, known, n=1, cutoff=0)[0]
            raise BadOption(f"onnxruntime-genai has no option '{key}'; did you mean '{nearest}'?")
    return session, provider


def _typed(key: str, text: str) -> Any:
    if key in TEXTS:
        return text
    if key in NUMBERS:
        if not text.isdecimal():
            raise BadOption(f"options.{key} must be a whole number, not '{text}'")
        return int(text)
    choices: dict[str, Any] = LEVELS if key == LEVEL else BOOLEANS
    word = text.lower().removeprefix("ort_").removeprefix("enable_")
    if word not in choices:
        raise BadOption(f"options.{key} cannot be '{text}'; choose from {', '.join(choices)}")
    return choices[word]
