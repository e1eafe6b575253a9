"""Turns texts into a graph's inputs, with the tokenizer.json that came with the model."""

import functools
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from compare.errors import Error
from compare.models.arrays import Arrays
from compare.models.decoders import folders
from compare.models.decoders.folders import TOKENIZER
from compare.models.digests import file_digest
from compare.models.request_lines import lines_of, value_on
from compare.records.graphs import InputSpec
from compare.records.jobs import Model, Role

CONFIG = "config.json"  # beside a tokenizer, it marks the root of a model's repository
MAX_LEVELS_UP = 3
IDS = re.compile(r"(input_?)?(word_|token_)?ids|tokens", re.IGNORECASE)
MASK = re.compile(r"(attention|input)_?mask", re.IGNORECASE)
TYPES = re.compile(r"((token|input)_type|segment)_ids", re.IGNORECASE)


def files_to_fetch(name: folders.AnyPath) -> list[folders.AnyPath]:
    return [folder / file for folder in _folders(name) for file in (TOKENIZER, CONFIG)]


def with_tokenizer(model: Model) -> Model:
    """Return the model with its lines, and with its tokenizer if one is there."""
    own = folders.find(model.path, TOKENIZER)
    roots = (f for f in _folders(Path(model.path)) if (f / CONFIG).is_file())
    file = own or next((f / TOKENIZER for f in roots if (f / TOKENIZER).is_file()), None)
    templates = {"tokenizer": model.templates["path"]} if "path" in model.templates else {}
    return replace(
        model,
        request_lines=list(lines_of(str(model.inputs))),
        tokenizer=str(file) if file else None,
        templates=model.templates | templates,
    )


def with_one_tokenizer(sides: Mapping[Role, Model]) -> dict[Role, Model]:
    """Give every side the same tokens. Raise Error if there are none, or the sides' own differ."""
    owners = list({m.digests["tokenizer"]: m for m in sides.values() if m.tokenizer}.values())
    if not owners:
        path = next(iter(sides.values())).path
        raise Error(
            f"texts need a {TOKENIZER} beside {path}; put it there, or write a function that "
            "takes the texts, and give it as FILE.py:FUNCTION"
        )
    first, *others = ([_encoded(m, n)[0] for n in m.request_lines] for m in owners)
    if any(other != first for other in others):
        raise Error(
            "the two models' tokenizers give different tokens, and both are fed alike; compare "
            "them as two functions: --ref a.py:FUNCTION --target b.py:FUNCTION"
        )
    owner, sizes = owners[0], list(map(len, first))
    return {
        role: replace(
            model,
            tokenizer=owner.tokenizer,
            digests=model.digests | {"tokenizer": owner.digests["tokenizer"]},
            templates=model.templates
            | {k: v for k, v in owner.templates.items() if k == "tokenizer"},
            request_sizes=sizes,
            size_name="tokens" if len(set(sizes)) > 1 else "",
        )
        for role, model in sides.items()
    }


def tokenised(model: Model, specs: Sequence[InputSpec]) -> Arrays:
    """Return the inputs that the model's only line gives. The others are left to be generated."""
    taker = next((spec for spec in specs if IDS.fullmatch(spec.name)), None)
    if taker is None:
        names = ", ".join(spec.name for spec in specs)
        raise Error(f"takes no input_ids for its texts, only {names}; give .npz files")
    dims = [dim if isinstance(dim, int) else None for dim in taker.shape or [None, None]]
    ids, types = _encoded(model, model.request_lines[0], dims[-1])
    padding = (dims[-1] or len(ids)) - len(ids)
    pad_id = (_settings(str(model.tokenizer)).get("padding") or {}).get("pad_id", 0)
    rows = {
        IDS: ids + [pad_id] * padding,
        MASK: [1] * len(ids) + [0] * padding,
        TYPES: types + [0] * padding,
        re.compile("position_ids"): list(range(len(ids) + padding)),
    }
    batch = [dim or 1 for dim in dims[:-1]]
    return {
        spec.name: np.tile(np.array(row, np.int64), [*batch, 1])
        for spec in specs
        for pattern, row in rows.items()
        if pattern.fullmatch(spec.name)
    }


@functools.lru_cache(maxsize=4)
def _tokenizer(file: str, max_tokens: int | None, _digest: str) -> Any:
    from tokenizers import Tokenizer

    cut = {"direction": "Right", "max_length": max_tokens, "strategy": "LongestFirst", "stride": 0}
    settings = _settings(file) | {"padding": None, "truncation": cut if max_tokens else None}
    try:
        tokenizer = Tokenizer.from_str(json.dumps(settings))
        # Releases before 1.0 have no `compile`, and transformers often pins one of them.
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    except Exception as error:  # the library has no exception class of its own
        raise Error(f"{file}: is no tokenizer ({error}); export the model again") from None


def tokenizer_in(file: str, max_tokens: int | None = None) -> Any:
    """Open a tokenizer that never pads, and cuts a text only at `max_tokens`."""
    return _tokenizer(file, max_tokens, file_digest(Path(file)))


def _encoded(model: Model, line: int, length: int | None = None) -> tuple[list[int], list[int]]:
    """Return the ids and the type ids of a text, or of a pair of texts."""
    value, file = value_on(str(model.inputs), line), str(model.tokenizer)
    texts = value if isinstance(value, list) and len(value) == 2 else [value]
    if not all(isinstance(text, str) for text in texts):
        raise Error(f"{model.inputs}, line {line}: is no text; write a string, or a list of two")
    texts = [text.encode(errors="replace").decode() for text in texts]
    tokenizer = tokenizer_in(file, length or _max_tokens(file))
    is_old = not hasattr(tokenizer, "decode_tokens")  # those take a pair as two arguments
    encoded = tokenizer.encode(*(texts if is_old or len(texts) == 1 else [texts]))
    return list(encoded.ids), list(encoded.type_ids)


def _max_tokens(file: str) -> int | None:
    own = (_settings(file).get("truncation") or {}).get("max_length")
    context = own or folders.facts_of(file).context
    return own or (context and context - context % 8)  # RoBERTa's 514 positions hold 512 tokens


def _settings(file: str) -> dict[str, Any]:
    return _read_settings(file, file_digest(Path(file)))


@functools.lru_cache(maxsize=2)
def _read_settings(file: str, _digest: str) -> dict[str, Any]:
    try:
        return dict(json.loads(Path(file).read_bytes()))
    except (ValueError, TypeError, RecursionError) as error:
        raise Error(f"{file}: is no tokenizer ({error}); export the model again") from None


def _folders(path: folders.AnyPath) -> list[folders.AnyPath]:
    return list(path.parents)[: MAX_LEVELS_UP + 1]
