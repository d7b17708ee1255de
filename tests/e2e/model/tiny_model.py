"""Writes a llama model of about 500 KB with random weights. It says nothing sensible, but a real server can
bind it to a grammar, truncate it, and get it stuck at temperature 0."""

import sys

import gguf
import numpy as np

WIDTH, HIDDEN, LAYERS, HEADS = 64, 128, 2, 4

special = [("<unk>", gguf.TokenType.UNKNOWN), ("<s>", gguf.TokenType.CONTROL), ("</s>", gguf.TokenType.CONTROL)]
raw_bytes = [(f"<0x{byte:02X}>", gguf.TokenType.BYTE) for byte in range(256)]
words = "the a ticket was charged twice again and for refund please check order help with not".split()
pieces = ["▁", *map(chr, range(33, 127)), *("▁" + word for word in words)]
tokens = special + raw_bytes + [(piece, gguf.TokenType.NORMAL) for piece in pieces]

writer = gguf.GGUFWriter(sys.argv[1], "llama")
writer.add_context_length(32768)
writer.add_embedding_length(WIDTH)
writer.add_feed_forward_length(HIDDEN)
writer.add_block_count(LAYERS)
writer.add_head_count(HEADS)
writer.add_head_count_kv(HEADS)
writer.add_layer_norm_rms_eps(1e-5)
writer.add_rope_dimension_count(WIDTH // HEADS)
writer.add_tokenizer_model("llama")
writer.add_token_list([text for text, _ in tokens])
writer.add_token_types([kind for _, kind in tokens])
writer.add_token_scores([0.0] * len(tokens))
writer.add_unk_token_id(0)
writer.add_bos_token_id(1)
writer.add_eos_token_id(2)

random = np.random.default_rng(1)


def weights(rows: int, columns: int, scale: float = 0.02) -> np.ndarray:
    return random.normal(0, scale, (rows, columns)).astype(np.float32)


# Only the printable pieces are ever likely, so the output is valid UTF-8 and never ends by itself.
output = weights(len(tokens), WIDTH, 1.0)
output[: len(special) + len(raw_bytes)] = 0
ones = np.ones(WIDTH, np.float32)
tensors = {"token_embd": weights(len(tokens), WIDTH, 1.0), "output_norm": ones, "output": output}
for layer in range(LAYERS):
    block = {name: weights(WIDTH, WIDTH) for name in ("attn_q", "attn_k", "attn_v", "attn_output")}
    block |= {"attn_norm": ones, "ffn_norm": ones, "ffn_down": weights(WIDTH, HIDDEN)}
    block |= {name: weights(HIDDEN, WIDTH) for name in ("ffn_gate", "ffn_up")}
    tensors |= {f"blk.{layer}.{name}": tensor for name, tensor in block.items()}
for name, tensor in tensors.items():
    writer.add_tensor(f"{name}.weight", tensor)

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
