"""Reads the config files that exporters write beside a decoder."""

import json
import re
from pathlib import Path, PurePath
from typing import Any, NamedTuple, TypeVar

from compare.config.files import MAX_LIST_MIB, read_text
from compare.errors import Error

GENAI_CONFIG, TOKENIZER = "genai_config.json", "tokenizer.json"
CONFIGS = ("config.json", "generation_config.json", GENAI_CONFIG)
OPENVINO_TOKENIZERS = ("openvino_tokenizer", "openvino_detokenizer")
MERGED, HALVES = "decoder_model_merged", ("decoder_model", "decoder_with_past_model")
PLAIN_STEMS = ("model", "openvino_model", MERGED)
DECODER_SUFFIXES = (".onnx", ".xml", ".gguf")
# Where exporters put a decoder within its folder.
USUAL_FILES = (
    *(f"{folder}{stem}.onnx" for folder in ("", "onnx/") for stem in ("model", MERGED)),
    "openvino_model.xml",
)
CONTEXT_KEYS = ("max_position_embeddings", "n_positions", "max_seq_len", "n_ctx")
GGUF_CONTEXT = re.compile(rb"\.context_length\x04\0\0\0(....)", re.DOTALL)  # a key, then a uint32

AnyPath = TypeVar("AnyPath", bound=PurePath)


class Facts(NamedTuple):
    """Facts from a decoder's config files. A fact that they lack is None."""

    context: int | None
    vocabulary: int | None
    head_size: int | None
    names: dict[str, str]  # input and output names from genai_config.json
    shares_buffers: bool
    window: int = 0  # of sliding-window attention


def name_of(path: PurePath) -> str:
    """Name a decoder by its file's stem, or by its folder if the stem is generic."""
    if path.suffix.lower() not in DECODER_SUFFIXES:  # a folder on the hub
        return _folders(path / "model")[-1].name
    folder = _folders(path)[-1].name
    return folder if folder and path.stem in PLAIN_STEMS else path.stem


def is_whole_decoder(path: Path) -> bool:
    """Whether a file is a complete decoder, and not a tokenizer or a part of a decoder."""
    is_half = path.stem in HALVES and path.with_stem(MERGED).exists()
    is_later_part = re.search(r"-(?!00001)\d{5}-of-\d{5}\.gguf$", path.name, re.IGNORECASE)
    return not (is_half or is_later_part or path.stem in OPENVINO_TOKENIZERS)


def files_beside(path: Path) -> list[str]:
    """List the config files beside the decoder that an engine also reads."""
    return [name for name in _names_beside(path) if path.with_name(name).is_file()]


def files_to_fetch(path: AnyPath) -> list[AnyPath]:
    names = [*_names_beside(path), TOKENIZER]
    return [folder / name for folder in _folders(path) for name in names]


def find(path: str, name: str) -> Path | None:
    return next((f / name for f in _folders(Path(path)) if (f / name).is_file()), None)


def facts_of(path: str) -> Facts:
    if path.lower().endswith(".gguf"):
        with open(path, "rb") as file:
            match = GGUF_CONTEXT.search(file.read(2**20))
        return Facts(int.from_bytes(match[1], "little") if match else None, None, None, {}, False)
    config, genai = _read(path, "config.json"), _read(path, GENAI_CONFIG)
    model = _map(genai, "model")
    decoder = _map(model, "decoder")
    names = _map(decoder, "inputs") | _map(decoder, "outputs")
    return Facts(
        context=_count(model, "context_length") or _count(config, *CONTEXT_KEYS),
        vocabulary=_count(model, "vocab_size") or _count(config, "vocab_size"),
        head_size=_count(decoder, "head_size") or _count(config, "head_dim"),
        names={key: name for key, name in names.items() if isinstance(name, str)},
        shares_buffers=_map(genai, "search").get("past_present_share_buffer") is True,
        window=_count(_map(decoder, "sliding_window"), "window_size") or 0,
    )


def _folders(path: AnyPath) -> list[AnyPath]:
    """List the folders to search. Hub repositories keep configs one level above onnx/."""
    return [path.parent, path.parent.parent] if path.parent.name == "onnx" else [path.parent]


def _names_beside(path: PurePath) -> list[str]:
    return [] if path.suffix.lower() == ".gguf" else [*CONFIGS]


def _read(path: str, name: str) -> dict[str, Any]:
    if (file := find(path, name)) is None:
        return {}
    try:
        data = json.loads(read_text(file, MAX_LIST_MIB))
    except (ValueError, RecursionError) as error:
        raise Error(f"{file}: is not JSON ({error}); export the model again") from None
    return data if isinstance(data, dict) else {}


def _map(data: dict[str, Any], key: str) -> dict[str, Any]:
    return data[key] if isinstance(data.get(key), dict) else {}


def _count(data: dict[str, Any], *keys: str) -> int | None:
    return next((data[key] for key in keys if isinstance(data.get(key), int)), None)
