"""The built-in decoder's sizes, weights and configs. It is a small Llama with byte tokens."""

import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

# This gives 3 MiB of weights. A size near the CPU cache's would make timings vary by process.
LAYERS, WIDTH, HEADS, HIDDEN = 4, 128, 4, 256
HEAD = WIDTH // HEADS
VOCABULARY, CONTEXT = 512, 2048
EPSILON, THETA = 1e-5, 10_000.0
# (rows, columns, gain). A high gain makes attention sharp, so that a wrong cache is noticed.
PROJECTIONS = {
    "self_attn.q_proj": (WIDTH, WIDTH, 1.5),
    "self_attn.k_proj": (WIDTH, WIDTH, 1.5),
    "self_attn.v_proj": (WIDTH, WIDTH, 1.0),
    "self_attn.o_proj": (WIDTH, WIDTH, 1.0),
    "mlp.gate_proj": (WIDTH, HIDDEN, 1.0),
    "mlp.up_proj": (WIDTH, HIDDEN, 1.0),
    "mlp.down_proj": (HIDDEN, WIDTH, 1.0),
}


def weights() -> dict[str, NDArray[np.float32]]:
    """Return the weight matrices, each of shape (inputs, outputs). The norms have no weights."""
    sizes = {f"layers.{n}.{key}": size for n in range(LAYERS) for key, size in PROJECTIONS.items()}
    sizes |= {
        "embed_tokens": (VOCABULARY, WIDTH, VOCABULARY**0.5),
        "lm_head": (WIDTH, VOCABULARY, 3),
    }
    rng = np.random.default_rng(0)
    return {
        name: rng.standard_normal((rows, columns), np.float32) * np.float32(gain / rows**0.5)
        for name, (rows, columns, gain) in sizes.items()
    }


def frequencies() -> NDArray[np.float32]:
    """Return the rotary embedding's angle per position, for each value of a head."""
    return np.tile(THETA ** (-np.arange(0, HEAD, 2) / HEAD), 2).astype(np.float32)


def write_configs(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    config = {"model_type": "llama", "vocab_size": VOCABULARY, "max_position_embeddings": CONTEXT}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": 0}))
    parts = ("normalizer", "pre_tokenizer", "post_processor", "truncation", "padding")
    vocabulary = {f"<0x{byte:02X}>": byte for byte in range(256)}
    tokenizer: dict[str, object] = {
        **dict.fromkeys(parts),
        "version": "1.0",
        "added_tokens": [],
        "decoder": {"type": "ByteFallback"},
        "model": {"type": "BPE", "byte_fallback": True, "vocab": vocabulary, "merges": []},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
