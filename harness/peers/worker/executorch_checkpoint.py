"""Rewrites a Hugging Face Llama in Meta's layout, which ExecuTorch's exporter reads.

usage: executorch_checkpoint.py FOLDER PTH. It is a process of its own so that its memory is freed before the export.
"""

import json
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file

NAMES = {
    "model.embed_tokens": "tok_embeddings",
    "lm_head": "output",
    "model.": "",
    "self_attn.q_proj": "attention.wq",
    "self_attn.k_proj": "attention.wk",
    "self_attn.v_proj": "attention.wv",
    "self_attn.o_proj": "attention.wo",
    "mlp.gate_proj": "feed_forward.w1",
    "mlp.down_proj": "feed_forward.w2",
    "mlp.up_proj": "feed_forward.w3",
    "input_layernorm": "attention_norm",
    "post_attention_layernorm": "ffn_norm",
}


def meta_name(name: str) -> str:
    for theirs, ours in NAMES.items():
        name = name.replace(theirs, ours)
    return name


def interleave_halves(weight: torch.Tensor, heads: int) -> torch.Tensor:
    """Meta rotates neighbouring rows of a head, where Hugging Face rotates its two halves."""
    return weight.reshape(heads, 2, -1, weight.shape[1]).transpose(1, 2).reshape(weight.shape)


def main(folder: Path, output: Path) -> None:
    params = json.loads(output.with_name("params.json").read_text())
    heads = {"wq.weight": params["n_heads"], "wk.weight": params["n_kv_heads"]}
    weights = {}
    for file in sorted(folder.glob("*.safetensors")):
        for name, tensor in load_file(file).items():
            rotated_heads = heads.get(meta_name(name).rpartition("attention.")[2])
            weights[meta_name(name)] = interleave_halves(tensor, rotated_heads) if rotated_heads else tensor
    weights.setdefault("output.weight", weights["tok_embeddings.weight"])
    torch.save(weights, output)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
