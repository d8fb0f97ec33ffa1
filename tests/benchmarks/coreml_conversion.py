"""The other side of coreml_export.py: a Llama in PyTorch, traced, and converted by coremltools with its defaults.

The model is written out here, as lean as it can be, so that no time goes to importing or tracing transformers.
usage: coreml_conversion.py CHECKPOINT PACKAGE CONTEXT THREADS TORCH_PACKAGES
"""

import json
import sys
import time
from pathlib import Path

folder, package, torch_packages = Path(sys.argv[1]), sys.argv[2], sys.argv[5]
context, threads = int(sys.argv[3]), int(sys.argv[4])

# Last, so that this environment's NumPy and coremltools are the ones used. coremltools would import these others
# from there only because they are installed, which is no part of a conversion.
sys.path.append(torch_packages)
sys.modules.update(dict.fromkeys(["executorch", "sklearn", "torchao", "transformers"]))

import coremltools as ct  # noqa: E402
import numpy as np  # noqa: E402
import torch  # noqa: E402
from safetensors.torch import load_file  # noqa: E402
from torch.nn import functional  # noqa: E402

config = json.loads((folder / "config.json").read_text())
heads, kv_heads, layers = config["num_attention_heads"], config["num_key_value_heads"], config["num_hidden_layers"]
channels = config["hidden_size"] // heads
caches = [f"{part}_{layer}" for layer in range(layers) for part in ("keys", "values")]
cache_shape = 1, kv_heads, context, channels


class Llama(torch.nn.Module):
    def __init__(self):
        super().__init__()
        for name, weight in load_file(folder / "model.safetensors").items():
            self.register_parameter(name.replace(".", "_"), torch.nn.Parameter(weight.float(), requires_grad=False))
        for name in caches:
            self.register_buffer(name, torch.zeros(cache_shape))
        angles = torch.outer(torch.arange(context), config["rope_theta"] ** (-torch.arange(0, channels, 2) / channels))
        self.register_buffer("cosines", angles.cos().repeat(1, 2))
        self.register_buffer("sines", torch.cat([-angles.sin(), angles.sin()], 1))

    def norm(self, x, name):
        scale = torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + config["rms_norm_eps"])
        return x * scale * getattr(self, f"{name}_weight")

    def linear(self, x, name):
        return functional.linear(x, getattr(self, f"{name}_weight"))

    def remember(self, name, fresh, begin, end):
        cache = getattr(self, name)
        cache[:, :, begin:end] = fresh
        return cache[:, :, :end].repeat_interleave(heads // kv_heads, 1)

    def forward(self, tokens, mask):
        end = mask.shape[-1]
        begin = end - tokens.shape[-1]
        cosines, sines = self.cosines[begin:end], self.sines[begin:end]

        def turn(x):
            return x * cosines + torch.cat([x[..., channels // 2 :], x[..., : channels // 2]], -1) * sines

        x = functional.embedding(tokens, self.model_embed_tokens_weight)
        for layer in range(layers):
            name = f"model_layers_{layer}"
            h = self.norm(x, f"{name}_input_layernorm")
            q, k, v = (
                self.linear(h, f"{name}_self_attn_{part}_proj").view(1, -1, count, channels).transpose(1, 2)
                for part, count in (("q", heads), ("k", kv_heads), ("v", kv_heads))
            )
            k, v = self.remember(f"keys_{layer}", turn(k), begin, end), self.remember(f"values_{layer}", v, begin, end)
            mixed = functional.scaled_dot_product_attention(turn(q), k, v, mask)
            x = x + self.linear(mixed.transpose(1, 2).reshape(1, -1, heads * channels), f"{name}_self_attn_o_proj")
            h = self.norm(x, f"{name}_post_attention_layernorm")
            gated = functional.silu(self.linear(h, f"{name}_mlp_gate_proj")) * self.linear(h, f"{name}_mlp_up_proj")
            x = x + self.linear(gated, f"{name}_mlp_down_proj")
        return self.linear(self.norm(x, "model_norm"), "model_embed_tokens")


torch.set_num_threads(threads)
print(f"imports took {time.process_time():.1f} CPU seconds", file=sys.stderr)
with torch.no_grad():
    traced = torch.jit.trace(
        Llama().eval(), (torch.zeros(1, 2, dtype=torch.int32), torch.zeros(1, 1, 2, 5)), check_trace=False
    )
count, seen = ct.RangeDim(1, context, default=1), ct.RangeDim(1, context, default=1)
ct.convert(
    traced,
    inputs=[ct.TensorType("tokens", (1, count), np.int32), ct.TensorType("mask", (1, 1, count, seen), np.float16)],
    outputs=[ct.TensorType("logits")],
    states=[ct.StateType(ct.TensorType(shape=cache_shape, dtype=np.float16), name=name) for name in caches],
    minimum_deployment_target=ct.target.iOS18,
    skip_model_load=True,
).save(package)
