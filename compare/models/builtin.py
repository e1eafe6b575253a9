"""Models that need no download: made on first use, and cached."""

import logging
from pathlib import Path
from typing import Any

from compare.config.cache import cache_folder, make_once
from compare.models import child

log = logging.getLogger(__name__)

RECIPE = 1  # raise this when a made model's bytes change
NETWORKS = (
    "alexnet",
    "densenet121",
    "inception_v1",
    "inception_v2",
    "resnet50",
    "shufflenet",
    "squeezenet",
    "vgg19",
    "zfnet512",
)


def network(name: str) -> Path:
    return _made(name, "network", name)


def chain(length: int) -> Path:
    """`length` equal MatMuls in a row. Any two lengths give the same outputs."""
    return _made(f"chain{length}", "chain", length)


def empty() -> Path:
    """A model that does next to nothing, to time the call itself."""
    return _made("empty", "empty")


def _made(name: str, function: str, *arguments: Any) -> Path:
    path = cache_folder(f"builtin-{RECIPE}") / f"{name}.onnx"

    def make() -> None:
        log.info("Making the model %s (once)", name)
        partial = path.with_suffix(".partial")
        child.call("onnx_makers", function, str(partial), *arguments)
        partial.replace(path)

    make_once(path, path.exists, make)
    return path
