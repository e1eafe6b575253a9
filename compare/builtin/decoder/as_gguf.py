"""Writes the built-in decoder for llama.cpp. It is only timed, and its outputs are not used."""

from pathlib import Path

import gguf
import numpy as np

from compare.builtin.decoder import weights

NAMES = {
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
}


def write(path: str) -> None:
    Path(path).parent.mkdir(exist_ok=True)
    writer, arrays, ones = (
        gguf.GGUFWriter(path, "llama"),
        weights.weights(),
        np.ones(weights.WIDTH, "f"),
    )
    writer.add_context_length(weights.CONTEXT)
    writer.add_vocab_size(weights.VOCABULARY)
    writer.add_block_count(weights.LAYERS)
    writer.add_embedding_length(weights.WIDTH)
    writer.add_feed_forward_length(weights.HIDDEN)
    writer.add_head_count(weights.HEADS)
    writer.add_layer_norm_rms_eps(weights.EPSILON)
    writer.add_tokenizer_model("no_vocab")
    tensors = {"token_embd": arrays["embed_tokens"], "output": arrays["lm_head"].T}
    tensors["output_norm"] = ones
    for layer in range(weights.LAYERS):
        tensors |= {f"blk.{layer}.{norm}_norm": ones for norm in ("attn", "ffn")}
        tensors |= {f"blk.{layer}.{to}": arrays[f"layers.{layer}.{n}"].T for n, to in NAMES.items()}
    for name, values in tensors.items():
        writer.add_tensor(f"{name}.weight", np.ascontiguousarray(values))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
