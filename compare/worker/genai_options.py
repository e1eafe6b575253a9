"""Sorts a build's `options` into those of genai_config.json, in the types that it reads."""

from __future__ import annotations

from typing import Any

from .messages import Setup
from .option_values import BOOLEANS, as_entry, chosen, unknown, whole_number

NUMBERS = ("intra_op_num_threads", "inter_op_num_threads", "log_severity_level")
TEXTS = ("log_id", "custom_ops_library")
LEVELS = ("ORT_DISABLE_ALL", "ORT_ENABLE_BASIC", "ORT_ENABLE_EXTENDED", "ORT_ENABLE_ALL")
CHOICES: dict[str, dict[str, Any]] = {
    "enable_cpu_mem_arena": BOOLEANS,
    "enable_mem_pattern": BOOLEANS,
    "graph_optimization_level": {name: name for name in LEVELS},
}


def split(setup: Setup) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the session's options, and the provider's. The engine itself accepts any key."""
    threads = setup.threads or len(setup.cpus or ())
    session: dict[str, Any] = {"intra_op_num_threads": threads} if threads else {}
    provider = {}
    for key, text in setup.options.items():
        if key in TEXTS:
            session[key] = text
        elif key in NUMBERS:
            session[key] = whole_number(key, text)
        elif key in CHOICES:
            session[key] = chosen(key, text, CHOICES[key])
        elif "." in key:
            session[key] = as_entry(text)
        elif setup.device.lower() != "cpu":
            provider[key] = as_entry(text)
        else:
            raise unknown("onnxruntime-genai", key, [*NUMBERS, *TEXTS, *CHOICES])
    return session, provider
