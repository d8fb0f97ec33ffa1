"""These tests run in the environment that scripts/install_coreml.sh makes, and fail without the back end:

~/.cache/assay/coreml/bin/python -m pytest tests/backends/coreml
"""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[3] / "harness/peers/worker"))


@pytest.fixture
def export(assay, tmp_path):
    """Exports for Core ML, and gives the path. A name that ends in .assay gives the simulation."""

    def run(flags="", model="bundled", name="model.mlpackage", context=32):
        common = "--coreml", "--max_context_length", context, "--threads", 1
        assay("export", "--checkpoint", model, *common, *flags.split(), "--output_name", tmp_path / name)
        return tmp_path / name

    return run


@pytest.fixture
def checkpoint(tmp_path):
    """Writes a random Hugging Face checkpoint of one or two layers, after `edit` has had its weights by name."""

    def write(edit=lambda weights: None, family="llama", width=72, head=8, ffn=300, vocabulary=211, layers=2):
        block = {"input_layernorm": [width], "post_attention_layernorm": [width]}
        block |= {"self_attn.q_proj": [8 * head, width], "self_attn.o_proj": [width, 8 * head]}
        block |= {"self_attn.k_proj": [2 * head, width], "self_attn.v_proj": [2 * head, width]}
        block |= {"mlp.gate_proj": [ffn, width], "mlp.up_proj": [ffn, width], "mlp.down_proj": [width, ffn]}
        if family == "qwen3":
            block |= {"self_attn.q_norm": [head], "self_attn.k_norm": [head]}
        shapes = {"model.embed_tokens": [vocabulary, width], "model.norm": [width], "lm_head": [vocabulary, width]}
        shapes |= {f"model.layers.{layer}.{name}": shape for layer in range(layers) for name, shape in block.items()}

        random = np.random.default_rng(1)
        weights = {}
        for name, shape in shapes.items():
            is_gain = len(shape) == 1
            weights[f"{name}.weight"] = random.normal(float(is_gain), 0.2 if is_gain else shape[1] ** -0.5, shape)
            if family == "qwen2" and name.endswith(("q_proj", "k_proj", "v_proj")):
                weights[f"{name}.bias"] = random.normal(0, 0.5, shape[0])
        edit(weights)

        folder = tmp_path / "checkpoint"
        folder.mkdir()
        save_safetensors(weights, folder / "model.safetensors")
        config = {"model_type": family, "vocab_size": vocabulary, "hidden_size": width, "intermediate_size": ffn}
        config |= {"num_hidden_layers": layers, "num_attention_heads": 8, "num_key_value_heads": 2, "head_dim": head}
        config |= {"rms_norm_eps": 1e-5, "rope_theta": 500000, "max_position_embeddings": 8192}
        (folder / "config.json").write_text(json.dumps(config | {"tie_word_embeddings": False}))
        return folder

    return write


def save_safetensors(weights, path):
    header, data = {}, b""
    for name, weight in weights.items():
        stored = weight.astype(np.float32).tobytes()
        header[name] = {"dtype": "F32", "shape": weight.shape, "data_offsets": [len(data), len(data) + len(stored)]}
        data += stored
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)
