"""Writes the built-in decoder for llama.cpp, which is only ever timed on it."""

from pathlib import Path

import gguf
import numpy as np

from compare.models.decoders import made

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
    writer, weights, ones = gguf.GGUFWriter(path, "llama"), made.weights(), np.ones(made.WIDTH, "f")
    writer.add_context_length(made.CONTEXT)
    writer.add_vocab_size(made.VOCABULARY)
    writer.add_block_count(made.LAYERS)
    writer.add_embedding_length(made.WIDTH)
    writer.add_feed_forward_length(made.HIDDEN)
    writer.add_head_count(made.HEADS)
    writer.add_layer_norm_rms_eps(made.EPSILON)
    writer.add_tokenizer_model("no_vocab")
    tensors = {"token_embd": weights["embed_tokens"], "output": weights["lm_head"].T}
    tensors["output_norm"] = ones
    for layer in range(made.LAYERS):
        tensors |= {f"blk.{layer}.{norm}_norm": ones for norm in ("attn", "ffn")}
        tensors |= {
            f"blk.{layer}.{to}": weights[f"layers.{layer}.{n}"].T for n, to in NAMES.items()
        }
    for name, values in tensors.items():
        writer.add_tensor(f"{name}.weight", np.ascontiguousarray(values))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
