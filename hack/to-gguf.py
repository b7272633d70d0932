"""Converts SmolLM2 from the Hub's format to llama.cpp's, with 8-bit weights: to-gguf.py FOLDER FILE

llama.cpp's own converter needs PyTorch, which is many times the size of this model.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np


def read_tensors(path):
    content = np.memmap(path, mode="r")
    header_end = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(bytes(content[8:header_end]))
    header.pop("__metadata__", None)
    for name, entry in header.items():
        if entry["dtype"] != "BF16":
            sys.exit(f"{path}: tensor {name} is {entry['dtype']}, and only BF16 is supported")
        start, end = entry["data_offsets"]
        values = gguf.dequantize(np.asarray(content[header_end + start : header_end + end]), gguf.GGMLQuantizationType.BF16)
        yield name, values.reshape(entry["shape"])


def interleave(rows, heads):
    """Transformers rotates the two halves of a head against each other, and llama.cpp rotates neighbours."""
    return rows.reshape(heads, 2, -1, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)


def add_shape(writer, config):
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_tokenizer(writer, folder):
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def add_weights(writer, folder, config):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, values in read_tensors(folder / "model.safetensors"):
        if name.endswith("q_proj.weight"):
            values = interleave(values, config["num_attention_heads"])
        elif name.endswith("k_proj.weight"):
            values = interleave(values, config["num_key_value_heads"])
        kind = gguf.GGMLQuantizationType.Q8_0 if values.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), gguf.quantize(values, kind), raw_dtype=kind)


def convert(folder, target):
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target, "llama")
    add_shape(writer, config)
    add_tokenizer(writer, folder)
    add_weights(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(Path(sys.argv[1]), Path(sys.argv[2]))
