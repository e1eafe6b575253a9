"""The tokens that both sides of a generation are fed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from compare.errors import Error
from compare.models.decoders import folders
from compare.models.decoders.layout import layout_of, vocabulary_of
from compare.models.tokenising import tokenizer_in
from compare.records.jobs import Build, Generation, Model, Role
from compare.worker.registry import KINDS

MIN_VOCABULARY = 256  # every vocabulary has at least one token per byte value


def with_one_prompt(sides: Mapping[Role, Model], builds: Mapping[Role, Build]) -> dict[Role, Model]:
    """Give every side the same prompt. Raise Error if a side cannot run it."""
    rows = {role: model.generate for role, model in sides.items() if model.generate}
    if not rows:  # no side is live
        return {}
    paths, wanted = {role: sides[role].path for role in rows}, next(iter(rows.values()))
    tools = [builds[role].runtime for role in rows if KINDS[builds[role].runtime].is_tool]
    if wanted.text and tools:
        raise Error(f"{tools[0]} makes its own tokens; give `prompt_tokens` in place of a text")
    for role, path in paths.items():
        _check_fit(path, builds[role].runtime)
    known = [size for path in paths.values() if (size := vocabulary_of(path))]
    tokens = _tokenised(wanted.text, list(paths.values())) if wanted.text else []
    if known and max(tokens, default=0) >= min(known):
        raise Error("its tokenizer.json gives tokens that the model lacks; put its own beside it")
    settled = replace(
        wanted,
        prompt_tokens=len(tokens) or wanted.prompt_tokens,
        text_tokens=tokens,
        vocabulary=min(known, default=MIN_VOCABULARY),
    )
    for path in paths.values():
        context = folders.facts_of(path).context
        if context and settled.prompt_tokens + settled.new_tokens > context:
            raise Error(
                f"{settled.prompt_tokens:,} tokens and {settled.new_tokens:,} new ones are past "
                f"its context of {context:,}; shorten the prompt"
            )
    return {
        role: replace(sides[role], generate=replace(settled, files=own.files))
        for role, own in rows.items()
    }


def tokens_of(row: Generation) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the prompt, and a token for each later step.

    Random tokens avoid both ends of the vocabulary, where the special tokens are.
    """
    margin, rng = row.vocabulary // 16, np.random.default_rng(0)
    prompt, later = (
        rng.integers(margin, row.vocabulary - margin, count)
        for count in (row.prompt_tokens, row.new_tokens - 1)
    )
    return np.array(row.text_tokens or prompt, np.int64), later


def spelt(token: int, path: str) -> str:
    """Return a token's text in quotes, or its number if there is no tokenizer."""
    try:
        file = folders.find(path, folders.TOKENIZER)
        text = file and tokenizer_in(str(file)).decode([token], skip_special_tokens=False)
    except Error:
        text = None
    return repr(text) if text and "\ufffd" not in text else f"token {token}"


def _check_fit(path: str, runtime: str) -> None:
    if KINDS[runtime].is_tool:
        return
    layout = layout_of(path)
    if runtime == "onnxruntime-genai" and not Path(path).with_name(folders.GENAI_CONFIG).is_file():
        raise Error(
            f"{path}: has no {folders.GENAI_CONFIG} beside it; export it with "
            "onnxruntime_genai.models.builder, or use the runtime onnxruntime"
        )
    if runtime == "openvino-genai" and (layout.cache or Path(path).name != "openvino_model.xml"):
        raise Error(
            f"{path}: is no stateful openvino_model.xml; export it with `optimum-cli export "
            "openvino`, or use the runtime openvino"
        )


def _tokenised(text: str, paths: Sequence[str]) -> list[int]:
    files = [file for path in paths if (file := folders.find(path, folders.TOKENIZER))]
    if not files:
        raise Error(
            f"a text needs {folders.TOKENIZER} beside {paths[0]}; put it there, or give "
            "`prompt_tokens`"
        )
    if tokens := list(
        tokenizer_in(str(files[0])).encode(text.encode(errors="replace").decode()).ids
    ):
        return tokens
    raise Error("the prompt has no tokens; give a longer one")
