"""The vulkan back end beside llama.cpp's, at 4 bits on one GPU. Fails if a decode target is missed.

Speed does not depend on the weights' values, so both engines get random ones, and nothing is downloaded.
"""

import argparse
import json
import os
import random
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "assay"
VOCABULARY, HEAD = 49152, 64
PHASES = ("prefill_tok_s", "decode_tok_s")

Rates = dict[str, float]


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    kv_width: int
    ffn_width: int
    target: float  # Our decode rate over llama.cpp's.


SHAPES = {"smollm2-135m": Shape(30, 576, 192, 1536, 2.0), "smollm2-1.7b": Shape(24, 2048, 2048, 8192, 1.0)}

# 4w has Q4_0's 4.5 bits a weight, and the targets are judged on it. fpa4w adds an offset to each group.
QMODES = ("4w", "torchao:fpa4w")

# llama.cpp is given the best of these for each phase: flash attention, and one of its switches.
PEER_SETTINGS = [
    ("1", None),
    ("0", None),
    ("1", "GGML_VK_DISABLE_MMVQ"),
    ("1", "GGML_VK_FORCE_MMVQ"),
    ("1", "GGML_VK_DISABLE_COOPMAT2"),
]


def write_gguf(shape: Shape, path: Path) -> None:
    """With the tensor types that `llama-quantize Q4_0` gives a tied model of this shape."""
    import gguf

    generator = np.random.default_rng(0)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(VOCABULARY)
    writer.add_context_length(8192)
    writer.add_block_count(shape.layers)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.ffn_width)
    writer.add_head_count(shape.width // HEAD)
    writer.add_head_count_kv(shape.kv_width // HEAD)
    writer.add_layer_norm_rms_eps(1e-5)

    def add_matrix(name: str, rows: int, columns: int, type_name: str = "Q4_0") -> None:
        kind = gguf.GGMLQuantizationType[type_name]
        weights, size = gguf.GGML_QUANT_SIZES[kind]
        blocks = generator.integers(256, size=(rows, columns // weights, size), dtype=np.uint8)
        # Where a block's fp16 scale lies, and the deviation of the integers that it multiplies.
        at, deviation = {"Q4_0": (0, 4.6), "Q8_0": (0, 74), "Q6_K": (size - 2, 1400)}[type_name]
        blocks[:, :, at : at + 2] = np.array([columns**-0.5 / deviation], np.float16).view(np.uint8)
        writer.add_tensor(f"{name}.weight", blocks.reshape(rows, -1), raw_dtype=kind)

    add_matrix("token_embd", VOCABULARY, shape.width, "Q6_K" if shape.width % 256 == 0 else "Q8_0")
    norms = ["output_norm"]
    for layer in range(shape.layers):
        norms += [f"blk.{layer}.attn_norm", f"blk.{layer}.ffn_norm"]
        heights = {"attn_q": shape.width, "attn_k": shape.kv_width, "attn_v": shape.kv_width}
        heights |= {"attn_output": shape.width, "ffn_gate": shape.ffn_width, "ffn_up": shape.ffn_width}
        for name, rows in heights.items():
            add_matrix(f"blk.{layer}.{name}", rows, shape.width)
        add_matrix(f"blk.{layer}.ffn_down", shape.width, shape.ffn_width)
    for name in norms:
        writer.add_tensor(f"{name}.weight", np.ones(shape.width, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def output_of(*command: object, switch: str | None = None) -> str:
    environment = os.environ | ({switch: "1"} if switch else {})
    words = [str(word) for word in command]
    return subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True, env=environment).stdout


class Comparison:
    """Files and finished rounds are kept in the work folder, so an interrupted run resumes."""

    def __init__(self, options: argparse.Namespace, name: str) -> None:
        self.options, self.name = options, name
        self.workload = ["-p", 512, "-n", 128, "-d", options.depth, "-r", options.repetitions]

    def time_ours(self, qmode: str) -> Rates:
        program = self.options.work / f"{self.name}-{qmode.removeprefix('torchao:')}.assay"
        if not program.exists():
            flags = ["--vulkan", "-qmode", qmode, "-G", 32, "-d", "fp16", "--algorithm", "rtn", "-n", program]
            output_of(self.options.assay, "export", "--checkpoint", f"random:{self.name}", *flags)
        result = json.loads(output_of(self.options.assay, "bench", "--model_path", program, *self.workload, "--json"))
        print(f"Assay ran on {result['gpu']}{', emulated' if 'emulator' in result else ''}", file=sys.stderr)
        return {phase: median(result[f"{phase}_samples"]) for phase in PHASES}

    def time_peer(self, flash_attention: str, switch: str | None) -> Rates:
        model = self.options.work / f"{self.name}.gguf"
        if not model.exists():
            write_gguf(SHAPES[self.name], model.with_suffix(".part"))
            model.with_suffix(".part").rename(model)
        flags = ["-m", model, "-ngl", 99, "-t", 1, "-fa", flash_attention, *self.workload, "-o", "json"]
        rows = json.loads(output_of(self.options.llama_bench, *flags, switch=switch))
        if not rows[0]["gpu_info"] or "Vulkan" not in rows[0]["backends"]:
            raise SystemExit(f"{self.options.llama_bench} found no Vulkan device")
        return {phase: median(row["samples_ts"]) for phase, row in zip(PHASES, rows, strict=True)}

    def run(self) -> dict[str, Rates]:
        """Each side's median over rounds in which the sides take turns, in random order."""
        sides: dict[str, Callable[[], Rates]] = {f"Assay {qmode}": partial(self.time_ours, qmode) for qmode in QMODES}
        for flash_attention, switch in PEER_SETTINGS:
            label = f"llama.cpp -fa {flash_attention} {switch or ''}".strip()
            sides[label] = partial(self.time_peer, flash_attention, switch)
        record = self.options.work / f"{self.name}-d{self.options.depth}.json"
        rounds: list[dict[str, Rates]] = json.loads(record.read_text()) if record.exists() else []
        # The first round fills the driver's shader cache, without which llama.cpp is slow for a whole launch.
        while len(rounds) <= self.options.rounds:
            rounds.append({side: sides[side]() for side in random.sample(list(sides), len(sides))})
            record.write_text(json.dumps(rounds))
        record.unlink()
        return {side: {phase: median(one[side][phase] for one in rounds[1:]) for phase in PHASES} for side in sides}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llama-bench", type=Path, required=True, help="from a build of llama.cpp with Vulkan")
    parser.add_argument("--gguf-py", type=Path, default=CACHE / "peers/llama.cpp/gguf-py")
    parser.add_argument("--assay", type=Path, default=ROOT / "build/assay")
    parser.add_argument("--work", type=Path, default=CACHE / "benchmarks/gpu")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--depth", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--repetitions", type=int, default=5)
    options = parser.parse_args()
    sys.path.append(str(options.gguf_py))
    options.work.mkdir(parents=True, exist_ok=True)

    missed = False
    for name in options.shapes:
        rates = Comparison(options, name).run()
        print(f"\n| {name}, depth {options.depth} | Prefill tok/s | Decode tok/s |\n|---|--:|--:|")
        for side, rate in rates.items():
            print(f"| {side} | {' | '.join(f'{rate[phase]:,.0f}' for phase in PHASES)} |")
        peers = [rate for side, rate in rates.items() if side.startswith("llama.cpp")]
        prefill, decode = (rates[f"Assay {QMODES[0]}"][phase] / max(peer[phase] for peer in peers) for phase in PHASES)
        print(f"| {QMODES[0]} over llama.cpp's best | {prefill:.2f} | {decode:.2f} (target {SHAPES[name].target}) |")
        missed |= decode < SHAPES[name].target
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
