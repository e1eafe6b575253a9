"""Models that need no download: made on first use, and cached."""

from pathlib import Path
from typing import Any

from compare import redaction
from compare.config.cache import cache_folder, make_once
from compare.config.model_lists import MODEL_SUFFIXES
from compare.hosts import child

log = redaction.logger(__name__)

RECIPE = 1  # increase this when a generated model's bytes change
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
DECODER_FORMS = (".onnx", ".xml", ".gguf")
NAMES = (*NETWORKS, "ops", "decoder", *(f"decoder{suffix}" for suffix in DECODER_FORMS))


def named(name: str) -> Path:
    if name.startswith("ops/"):
        return ops_index().parent / f"{name.removeprefix('ops/')}.onnx"
    return network(name) if name in NETWORKS else decoder(Path(name).suffix or ".onnx")


def in_form_for(runtime: str, location: str) -> str:
    """Resolve `builtin:decoder` to a format that the runtime reads. Leave other locations alone."""
    forms = [suffix for suffix in DECODER_FORMS if suffix in MODEL_SUFFIXES[runtime]]
    is_other = location == "builtin:decoder" and forms and forms[0] != ".onnx"
    return location + forms[0] if is_other else location


def network(name: str) -> Path:
    return _made(f"{name}.onnx", "networks", "network", name)


def decoder(suffix: str = ".onnx") -> Path:
    """Return a small language model, in a folder laid out as an exporter would write it."""
    name = f"decoder-{suffix[1:]}/{'openvino_model' if suffix == '.xml' else 'model'}{suffix}"
    return _made(name, f"decoder.as_{suffix[1:]}", "write")


def ops_index() -> Path:
    """Return the index file of the operator cases. Their models are in the same folder."""
    return _made("ops/index.json", "ops.making", "write")


def chain(length: int) -> Path:
    """Return a model of `length` equal MatMuls. Every length gives the same outputs."""
    return _made(f"chain{length}.onnx", "networks", "chain", length)


def dense(rows: int) -> Path:
    """Return a model whose work grows with `rows`, with the same nodes, inputs and outputs."""
    return _made(f"dense{rows}.onnx", "networks", "dense", rows)


def empty() -> Path:
    """Return a model that does almost nothing, to time the overhead of a call."""
    return _made("empty.onnx", "networks", "empty")


def _made(name: str, module: str, function: str, *arguments: Any) -> Path:
    path = cache_folder(f"builtin-{RECIPE}") / name

    def make() -> None:
        log.info("Making the model %s (once)", Path(name).parts[0].removesuffix(".onnx"))
        partial = path.with_suffix(".partial")
        child.call(f"builtin.{module}", function, str(partial), *arguments)
        partial.replace(path)

    make_once(path, path.exists, make)
    return path
