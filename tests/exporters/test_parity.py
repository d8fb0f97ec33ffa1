"""fp32 logits against `transformers`, for every family, checkpoint layout and back end."""

import json
import shlex
from pathlib import Path

import llama_models
import numpy as np
import pytest
import torch
from huggingface_hub import snapshot_download
from torch._subclasses.fake_tensor import FakeTensorMode
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

TOLERANCE = 2e-3
SIZES = {
    "vocab_size": 320,
    "hidden_size": 96,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "max_position_embeddings": 16384,
    "rms_norm_eps": 1e-5,
    "bos_token_id": 1,
    "eos_token_id": 2,
}


def rope(theta, factor=None):
    if factor is None:
        return {"rope_parameters": {"rope_type": "default", "rope_theta": theta}}
    scaling = {"low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 8192}
    return {"rope_parameters": {"rope_type": "llama3", "rope_theta": theta, "factor": factor, **scaling}}


FAMILIES = {
    "llama2": ("llama", {"num_key_value_heads": 8}),
    "llama3": ("llama", rope(5e5)),
    "llama3.1": ("llama", rope(5e5, 8.0)),
    "llama3.2": ("llama", {**rope(5e5, 32.0), "tie_word_embeddings": True}),
    "llama-biased": ("llama", {"attention_bias": True, "mlp_bias": True, "head_dim": 8}),
    "smollm2": ("llama", {**rope(1e5), "tie_word_embeddings": True}),
    "qwen2.5": ("qwen2", {**rope(1e6), "rms_norm_eps": 1e-6}),
    "qwen3": ("qwen3", {**rope(1e6), "head_dim": 16, "tie_word_embeddings": True}),
}


def random_model(family, **changes):
    """Its weights are exact in bf16 and fp16, and large enough that attention is far from uniform."""
    model_type, settings = FAMILIES[family]
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(model_type, **(SIZES | settings | changes)))
    for name, weight in model.named_parameters():
        deviation = 1.5 * weight.shape[1] ** -0.5 if weight.ndim == 2 else 0.3
        values = torch.randn_like(weight) * deviation + ("norm" in name)
        weight.data = values.bfloat16().half().float()
    return model.eval()


def random_ids(count):
    return np.random.default_rng(0).integers(SIZES["vocab_size"], size=count).tolist()


def reference_logits(model, ids):
    with torch.no_grad():
        return model(torch.tensor([ids])).logits[0].numpy()


def meta_tensors(model, interleave=True):
    """The model under Meta's names. Meta's row 2i of a head is row i of q or k, and row 2i+1 is i + half."""
    parts = {
        "self_attn.q_proj": "attention.wq",
        "self_attn.k_proj": "attention.wk",
        "self_attn.v_proj": "attention.wv",
        "self_attn.o_proj": "attention.wo",
        "self_attn.q_norm": "attention.q_norm_fn",
        "self_attn.k_norm": "attention.k_norm_fn",
        "mlp.gate_proj": "feed_forward.w1",
        "mlp.down_proj": "feed_forward.w2",
        "mlp.up_proj": "feed_forward.w3",
        "input_layernorm": "attention_norm",
        "post_attention_layernorm": "ffn_norm",
    }
    modules = {"model.embed_tokens": "tok_embeddings", "model.norm": "norm", "lm_head": "output"}
    for layer in range(model.config.num_hidden_layers):
        modules |= {f"model.layers.{layer}.{old}": f"layers.{layer}.{new}" for old, new in parts.items()}
    half = model.model.layers[0].self_attn.head_dim // 2
    tensors = {}
    for name, tensor in model.state_dict().items():
        module, kind = name.rsplit(".", 1)
        if interleave and module.endswith(("q_proj", "k_proj", "q_norm", "k_norm")):
            tensor = tensor.unflatten(0, (-1, 2, half)).transpose(1, 2).flatten(0, 2).contiguous()
        tensors[f"{modules[module]}.{kind}"] = tensor
    return tensors


def meta_params(config):
    params = {
        "dim": config.hidden_size,
        "n_layers": config.num_hidden_layers,
        "n_heads": config.num_attention_heads,
        "n_kv_heads": config.num_key_value_heads,
        "vocab_size": config.vocab_size,
        "multiple_of": 32,
        "norm_eps": config.rms_norm_eps,
        "rope_theta": config.rope_parameters["rope_theta"],
    }
    if factor := config.rope_parameters.get("factor"):
        params |= {"use_scaled_rope": True, "rope_scale_factor": factor}
    return params


def write_json(path, value):
    path.write_text(json.dumps(value, indent=2))


# Each layout saves a model into a folder, and returns what to give as --checkpoint.


def safetensors(model, folder):
    model.save_pretrained(folder)
    return folder


def sharded_bf16(model, folder):
    model.bfloat16().save_pretrained(folder, max_shard_size="100KB")
    return next(folder.glob("model-00002-of-*.safetensors"))


def old_spelling_fp16(model, folder):
    model.half().save_pretrained(folder)
    config = json.loads((folder / "config.json").read_text())
    scaling = config.pop("rope_parameters")
    config |= {"rope_theta": scaling.pop("rope_theta"), "rope_scaling": scaling, "torch_dtype": config.pop("dtype")}
    write_json(folder / "config.json", config)
    return folder


def pytorch_bin(model, folder):
    model.config.save_pretrained(folder)
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    return folder


def meta(model, folder):
    torch.save({name: t.bfloat16() for name, t in meta_tensors(model).items()}, folder / "consolidated.00.pth")
    write_json(folder / "params.json", meta_params(model.config))
    return folder / "consolidated.00.pth"


def meta_shards(model, folder):
    """Llama 2 splits its embedding by columns and states no vocabulary. The slices stay views."""
    is_llama2 = model.config.num_key_value_heads == model.config.num_attention_heads
    by_columns = ("wo.weight", "w2.weight", *(["tok_embeddings.weight"] if is_llama2 else []))
    for shard in range(2):
        tensors = {
            name: tensor.chunk(2, dim=int(name.endswith(by_columns)))[shard] if tensor.ndim == 2 else tensor
            for name, tensor in meta_tensors(model).items()
        }
        torch.save(tensors | {"rope.freqs": torch.ones(6)}, folder / f"consolidated.{shard:02}.pth")
    write_json(folder / "params.json", meta_params(model.config) | ({"vocab_size": -1} if is_llama2 else {}))
    return folder


def meta_past_4_gib(model, folder):
    """The weights need zip64 offsets, because a sparse hole of 4 GiB comes first."""
    checkpoint, tensors = meta(model, folder), meta_tensors(model)
    with torch.serialization.skip_data():
        torch.save({"rope.freqs": torch.empty(2**15, 2**15)} | tensors, checkpoint)
    with FakeTensorMode():
        offsets = {name: t.untyped_storage()._checkpoint_offset for name, t in torch.load(checkpoint).items()}
    with checkpoint.open("r+b") as file:
        for name, tensor in tensors.items():
            assert file.seek(offsets[name]) > 2**32
            file.write(tensor.numpy().tobytes())
    return checkpoint


def executorch(model, folder):
    """A Qwen as ExecuTorch's converters leave it."""
    is_qwen3 = model.config.model_type == "qwen3"
    tensors = {name: torch.nn.Parameter(t) for name, t in meta_tensors(model, interleave=False).items()}
    torch.save(tensors, folder / "converted.pth", pickle_protocol=4)
    extra = {
        "hidden_dim": model.config.intermediate_size,
        "head_dim": model.model.layers[0].self_attn.head_dim,
        "use_hf_rope": True,
        "attention_qkv_bias": not is_qwen3,
        "use_qk_norm": is_qwen3,
        "qk_norm_before_rope": is_qwen3,
    }
    write_json(folder / "params.json", meta_params(model.config) | extra)
    return folder / "converted.pth"


def llama2c(model, folder):
    checkpoint = {
        "model": {f"_orig_mod.{name}": tensor for name, tensor in meta_tensors(model).items()},
        "optimizer": torch.optim.AdamW(model.parameters()).state_dict(),
        "model_args": meta_params(model.config) | {"max_seq_len": 256, "dropout": 0.0},
        "iter_num": 1000,
        "best_val_loss": torch.tensor(1.5),
        "config": {"out_dir": "out", "compile": True},
    }
    torch.save(checkpoint, folder / "stories.pt")
    return folder / "stories.pt"


CASES = [
    *((family, safetensors) for family in FAMILIES),
    ("qwen2.5", sharded_bf16),
    ("llama3.1", old_spelling_fp16),
    ("smollm2", pytorch_bin),
    ("llama3", meta),
    ("llama3.2", meta),
    ("llama3", meta_past_4_gib),
    ("llama2", meta_shards),
    ("llama3.1", meta_shards),
    ("qwen2.5", executorch),
    ("qwen3", executorch),
    ("smollm2", llama2c),
]


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """Threads only spin on models this small."""
    torch.set_num_threads(1)


@pytest.fixture(scope="module", params=["portable", "xnnpack"])
def backend(request, assay, tmp_path_factory):
    program = tmp_path_factory.mktemp("probe") / "model.pte"
    result = assay("export", "--checkpoint=bundled", "--backend", request.param, "--output_name", program, check=False)
    if "this build has no" in result.stderr:
        pytest.skip(result.stderr)
    return request.param


@pytest.fixture
def largest_difference(assay, backend, tmp_path, record_property):
    """Exports a checkpoint, and compares its logits, prefilled and stepped, with the expected ones."""

    def measure(checkpoint, ids, expected):
        program, ids_file, out = tmp_path / "model.pte", tmp_path / "ids.txt", tmp_path / "logits.npy"
        recipe = ["--backend", backend, "-kv", "-d", "fp32", "--max_seq_length", len(ids)]
        assay("export", "--checkpoint", checkpoint, *recipe, "--output_name", program)
        ids_file.write_text(" ".join(map(str, ids)))
        differences = []
        for mode in ([], ["--step"]):
            assay("logits", "--model_path", program, "--ids", ids_file, "--out", out, *mode)
            logits = np.load(out)
            assert logits.shape == expected.shape
            differences.append(np.abs(logits - expected).max())
        program.unlink()
        largest = float(np.max(differences))
        record_property("largest_difference", largest)
        return largest

    return measure


@pytest.mark.parametrize(("family", "layout"), CASES)
def test_small_random_models(family, layout, largest_difference, tmp_path):
    model, ids = random_model(family), random_ids(45)
    expected = reference_logits(model, ids)
    assert largest_difference(layout(model, tmp_path), ids, expected) <= TOLERANCE


@pytest.mark.parametrize(("family", "layout"), [("llama3.1", safetensors), ("llama3.2", meta)])
def test_rope_scaling_at_late_positions(family, layout, largest_difference, tmp_path):
    model, ids = random_model(family, num_hidden_layers=1), random_ids(4100)
    expected = reference_logits(model, ids)
    other_factor = reference_logits(random_model(family, num_hidden_layers=1, **rope(5e5, 16.0)), ids)
    assert np.abs(other_factor - expected).max() > 10 * TOLERANCE, "a wrong factor would go unnoticed"
    assert largest_difference(layout(model, tmp_path), ids, expected) <= TOLERANCE


@pytest.fixture(scope="module")
def smollm2(repo_root):
    folder = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "model.safetensors"])
    ids = AutoTokenizer.from_pretrained(folder).encode((repo_root / "bundled/evaluation.txt").read_text()[:2000])[:64]
    return folder, ids, reference_logits(AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32), ids)


def test_smollm2_135m(smollm2, largest_difference):
    assert largest_difference(*smollm2) <= TOLERANCE


@pytest.mark.parametrize("backend", ["xnnpack"], indirect=True)
def test_executorch_commands_run_as_typed(assay, backend, tmp_path):
    model = random_model("llama3", vocab_size=128256, hidden_size=128, intermediate_size=352, num_hidden_layers=1)
    meta(model, tmp_path)
    (tmp_path / "tokenizer.model").symlink_to(Path(llama_models.__path__[0]) / "llama3/tokenizer.model")
    export = (
        "export --checkpoint consolidated.00.pth -p params.json -kv --use_sdpa_with_kv_cache -X -qmode 8da4w "
        """--group_size 128 -d fp32 --metadata '{"get_bos_id":128000, "get_eos_id":128001}' """
        "--embedding-quantize 4,32 --output_name=llama3.pte"
    )
    generate = 'generate --model_path=llama3.pte --tokenizer_path=tokenizer.model --prompt="Once upon a time,"'

    assay(*shlex.split(export), cwd=tmp_path)
    assert (tmp_path / "llama3.pte").read_bytes()[4:8] == b"ET12"
    assert (tmp_path / "llama3.pte").stat().st_size < 0.4 * (tmp_path / "consolidated.00.pth").stat().st_size
    generated = assay(*shlex.split(generate), cwd=tmp_path)
    observed = json.loads(generated.stdout.rpartition("PyTorchObserver")[2])
    assert observed["prompt_tokens"] == 6  # BOS, then "Once", " upon", " a", " time" and ",".
    assert observed["generated_tokens"] > 0
