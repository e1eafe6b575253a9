"""The settings that may cure a fault in ONNX Runtime."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from typing import Any, Callable

from .registry import DISABLED

TRANSFORMER = re.compile(r"GraphTransformer (\S+) modified: (\d)")
HOLDS_RULES = "_RuleBasedTransformer"
# Each rule can be disabled by name, but the log only names the transformers that hold them.
REWRITE_RULES = [
    "EliminateIdentity",
    "EliminateSlice",
    "UnsqueezeElimination",
    "EliminateDropout",
    "ExpandElimination",
    "CastElimination",
    "CastChainElimination",
    "PreShapeNodeElimination",
    "NoopElimination",
    "DivMulFusion",
    "FuseReluClip",
    "GemmSumFusion",
    "GemmTransposeFusion",
    "NotWhereFusion",
    "ConvAddFusion",
    "ConvMulFusion",
    "ConvBNFusion",
    "Pad_Fusion",
    "MatMul_BatchNormalization_Fusion",
    "LabelEncoderFusion",
    "ClipQuantRewrite",
    "ReluQuantRewrite",
]
SESSION_OPTIONS = [
    ("session.disable_prepacking", "1"),
    ("enable_mem_pattern", "false"),
    ("enable_mem_reuse", "false"),
    ("enable_cpu_mem_arena", "false"),
    ("session.x64quantprecision", "1"),
    ("session.qdqisint8allowed", "1"),
    ("session.disable_quant_qdq", "1"),
    ("session.set_denormal_as_zero", "1"),
    ("session.intra_op.allow_spinning", "0"),
]
LEVELS = ("extended", "basic", "disable_all")

LoadVerbosely = Callable[[Any], None]


def candidates(load: LoadVerbosely, path: str | None, empty_model: bytes) -> list[dict[str, Any]]:
    """List changes in order: disable one optimiser, several, set an option, lower the level."""
    every = _transformers(load, empty_model)
    busy = [name for name, acted in _transformers(load, path).items() if acted] if path else []
    groups = [[name] for name in reversed(busy) if HOLDS_RULES not in name]
    if any(HOLDS_RULES in name for name in busy):
        groups.append(REWRITE_RULES)
    # Try all of them too, since a failed load does not log the transformer that broke it.
    groups.append([*REWRITE_RULES, *(name for name in every if HOLDS_RULES not in name)])
    groups += [[name] for name in busy if HOLDS_RULES in name]  # for rules not listed above
    options: list[tuple[str, Any]] = [(DISABLED, group) for group in groups]
    options += [*SESSION_OPTIONS, *(("graph_optimization_level", level) for level in LEVELS)]
    return [{"options": {key: value}} for key, value in options]


def _transformers(load: LoadVerbosely, model: str | bytes) -> dict[str, bool]:
    """Map each transformer that a load runs to whether it changed the graph."""
    with tempfile.TemporaryFile() as log:
        stderr = os.dup(2)
        os.dup2(log.fileno(), 2)
        with contextlib.suppress(Exception):  # a failing load may be the fault under study
            load(model)
        os.dup2(stderr, 2)
        os.close(stderr)
        log.seek(0)
        text = log.read().replace(b"\0", b"").decode(errors="replace")  # Windows writes UTF-16
    acted: dict[str, bool] = {}
    for name, modified in TRANSFORMER.findall(text):
        acted[name] = acted.get(name, False) or modified == "1"
    return acted
