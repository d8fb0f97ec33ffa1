"""ExecuTorch as a back end. The build is the one in the Python environment that runs this."""

import hashlib
import json
import shlex
import sys
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

from conversation import Message, Settings, Skipped
from stages import Peer, Session
from tools import run_tool

# The exporter takes the factor of Llama 3's scaled RoPE from the model's name, and fixes the rest.
MODEL_BY_ROPE_FACTOR = {8: "llama3_1", 32: "llama3_2"}
FIXED_ROPE = {"low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 8192}


def _model_and_params(config: Message) -> tuple[str, Message]:
    """The exporter's --model and params.json for a config.json."""
    plain = config.get("hidden_act", "silu") == "silu" and not (config.get("attention_bias") or config.get("mlp_bias"))
    if config.get("model_type") != "llama" or not plain:
        raise Skipped("only plain Llama checkpoints are converted for ExecuTorch; export it, and give the .pte")
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    scaled = rope.get("rope_type", rope.get("type", "default")) != "default"
    if scaled and not (FIXED_ROPE.items() <= rope.items() and rope["factor"] in MODEL_BY_ROPE_FACTOR):
        raise Skipped("ExecuTorch's exporter scales RoPE only as Llama 3.1 and 3.2 do")

    heads = config["num_attention_heads"]
    return MODEL_BY_ROPE_FACTOR[rope["factor"]] if scaled else "llama3", {
        "dim": config["hidden_size"],
        "hidden_dim": config["intermediate_size"],
        "n_layers": config["num_hidden_layers"],
        "n_heads": heads,
        "n_kv_heads": config.get("num_key_value_heads") or heads,
        "head_dim": config.get("head_dim") or config["hidden_size"] // heads,
        "vocab_size": config["vocab_size"],
        "norm_eps": config.get("rms_norm_eps", 1e-6),
        "rope_theta": rope.get("rope_theta", config.get("rope_theta", 10000.0)),
        "use_scaled_rope": scaled,
    }


class ExecuTorch(Peer):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        # A call takes one token fewer than the exporter's max_seq_length.
        self.max_seq_length = min(settings.count("max_seq_len", 512) + 1, self.context)
        settings.take("build")
        self.exported_by = settings.take("exporter", "export_llama")
        if self.exported_by not in ("export_llama", "assay"):
            raise ValueError(f"exporter must be export_llama or assay, not '{self.exported_by}'")
        # Assay's exporter takes more settings, and refuses those that it does not know.
        if self.exported_by == "export_llama":
            settings.refuse_the_rest()
        try:
            self.package = metadata.distribution("executorch")
        except metadata.PackageNotFoundError:
            raise Skipped(f"{sys.prefix} has no ExecuTorch") from None

    def describe(self) -> str:
        # RECORD lists the hash of each installed file.
        digest = hashlib.sha256((self.package.read_text("RECORD") or "").encode()).hexdigest()[:16]
        return f"ExecuTorch {self.package.version} in {sys.prefix} (files {digest})"

    def _flags(self) -> list[str]:
        if self.qmode.startswith("torchao:"):
            raise Skipped("ExecuTorch's torchao modes need its Arm or Metal kernels")
        if self.kv not in ("kv", "kv8"):
            raise Skipped("ExecuTorch is measured with a float or a dynamic int8 KV cache")
        if self.algorithm not in ("", "hqq"):
            raise Skipped("ExecuTorch's exporter rounds with HQQ")

        flags = ["-kv", "--use_sdpa_with_kv_cache", "-X", "--xnnpack-extended-ops", "-d", self.dtype]
        flags += ["--max_seq_length", str(self.max_seq_length), "--max_context_length", str(self.context)]
        if self.qmode != "none":
            flags += ["-qmode", self.qmode, "-G", "0" if self.group_size == "row" else self.group_size]
        if self.embedding != "none":
            flags += ["-E", self.embedding]
        if self.kv == "kv8":
            flags += ["--quantize_kv_cache"]
        if self.shapes == "static":
            flags += ["--disable_dynamic_shape"]
        return flags

    def exporter(self) -> Callable[[Path, Path], Message]:
        if self.exported_by == "assay":
            raise ValueError("Assay's own worker exports this cell")
        flags = self._flags()

        def export(model: Path, folder: Path) -> Message:
            name, params = _model_and_params(json.loads((model / "config.json").read_bytes()))
            (folder / "params.json").write_text(json.dumps(params))
            rewrite = Path(__file__).with_name("executorch_checkpoint.py").resolve()
            run_tool("converting the checkpoint", [sys.executable, rewrite, model, "model.pth"], folder, self.threads)

            # The paths are relative because one with "int8" or "8da4w" in it is taken to be quantized already.
            arguments = ["--model", name, "-c", "model.pth", "-p", "params.json", "-n", "program.pte", *flags]
            exporter = [sys.executable, "-m", "executorch.examples.models.llama.export_llama"]
            run_tool("export_llama", [*exporter, *arguments], folder, self.threads)
            (folder / "program.pte").rename(folder / "program")
            return {"export_llama": shlex.join(arguments)}

        return export

    def loader(self) -> tuple[Callable[[Path], Session], Message]:
        from executorch_session import ExecuTorchSession, use_threads

        use_threads(self.threads)
        return lambda program: ExecuTorchSession(program, self.context), {}
