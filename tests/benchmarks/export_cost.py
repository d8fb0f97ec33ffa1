#!/usr/bin/env python3
"""Measures the wall time and peak resident memory of an export, and prints them as JSON.

By default this is the 8da4w export of SmolLM2-1.7B, which is downloaded if need be. With --llama3-8b it is
ExecuTorch's usual command on a random bf16 checkpoint of that shape, which needs PyTorch and 21 GB of disk
until the script ends. The exit status is 1 when a target is missed.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
MIB = 1 << 20
LLAMA3_RECIPE = [
    *("-kv", "--use_sdpa_with_kv_cache", "-X", "-qmode", "8da4w", "--group_size", "128", "-d", "fp32"),
    *("--metadata", '{"get_bos_id":128000, "get_eos_id":128001}', "--embedding-quantize", "4,32"),
]


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    file_bytes: int


def measure(command: list[str], output: Path) -> Cost:
    """Runs a command, and removes the file or folder that it writes.

    A child's ru_maxrss starts from its parent's, so the parent is GNU time and not this interpreter.
    """
    report = output.with_name("time.txt")
    subprocess.run(["time", "-f", "%e %U %S %M", "-o", str(report), *command], check=True, stdout=sys.stderr)
    wall, user, system, peak_kib = map(float, report.read_text().split())
    size = sum(file.stat().st_size for file in (output, *output.rglob("*")) if file.is_file())
    (shutil.rmtree if output.is_dir() else Path.unlink)(output)
    return Cost(wall, round(user + system, 2), int(peak_kib) * 1024, size)


def export(assay: Path, arguments: list[str], folder: Path) -> Cost:
    program = folder / "model.pte"
    return measure([str(assay), "export", *arguments, f"--output_name={program}"], program)


def write_llama3(folder: Path, layers: int) -> list[str]:
    """Writes a checkpoint as wide as Llama 3 8B, with a few MiB in memory, and returns the flags that name it."""
    import torch
    from torch._subclasses.fake_tensor import FakeTensorMode

    width, kv_width, ffn_width, vocabulary = 4096, 1024, 14336, 128256
    block = {
        "attention.wq": [width, width],
        "attention.wk": [kv_width, width],
        "attention.wv": [kv_width, width],
        "attention.wo": [width, width],
        "feed_forward.w1": [ffn_width, width],
        "feed_forward.w2": [width, ffn_width],
        "feed_forward.w3": [ffn_width, width],
        "attention_norm": [width],
        "ffn_norm": [width],
    }
    shapes = {"tok_embeddings": [vocabulary, width], "norm": [width], "output": [vocabulary, width]}
    shapes |= {f"layers.{layer}.{name}": shape for layer in range(layers) for name, shape in block.items()}

    # PyTorch writes the container around holes, and says where each tensor's hole is.
    checkpoint = folder / "consolidated.00.pth"
    with FakeTensorMode():
        empty = {f"{name}.weight": torch.empty(shape, dtype=torch.bfloat16) for name, shape in shapes.items()}
    with torch.serialization.skip_data(materialize_fake_tensors=True):
        torch.save(empty, checkpoint)
    with FakeTensorMode():
        storages = [tensor.untyped_storage() for tensor in torch.load(checkpoint).values()]

    # Each tensor gets its own tile, since a head equal to the embedding would be stored once.
    torch.manual_seed(0)
    with checkpoint.open("r+b") as file:
        for storage in storages:
            tile = (torch.randn(MIB // 2) / width**0.5).bfloat16().view(torch.uint8).numpy().tobytes()
            file.seek(storage._checkpoint_offset)
            for done in range(0, storage.nbytes(), MIB):
                file.write(tile[: storage.nbytes() - done])

    params = {"dim": width, "n_layers": layers, "n_heads": 32, "n_kv_heads": 8, "vocab_size": vocabulary}
    extra = {"multiple_of": 1024, "ffn_dim_multiplier": 1.3, "norm_eps": 1e-5, "rope_theta": 500000.0}
    (folder / "params.json").write_text(json.dumps(params | extra))
    return ["--checkpoint", str(checkpoint), "-p", str(folder / "params.json")]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assay", type=Path, default=REPOSITORY / "build/assay")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--repeats", type=int, default=3, help="timed runs of --model, after one to warm up")
    parser.add_argument("--llama3-8b", action="store_true", help="export a random Llama 3 8B instead, once")
    parser.add_argument("--layers", type=int, default=32, help="of the random Llama")
    parser.add_argument("--folder", type=Path, default=REPOSITORY / "build", help="on a disk, for scratch files")
    options = parser.parse_args()
    if shutil.which("time") is None:
        parser.error("GNU time is missing; on Debian, install the package `time`")
    return options


def main() -> int:
    options = parse_options()
    with tempfile.TemporaryDirectory(prefix="export-cost-", dir=options.folder) as scratch:
        folder = Path(scratch)
        if options.llama3_8b:
            arguments = write_llama3(folder, options.layers) + LLAMA3_RECIPE
            targets = {"peak_bytes": 512 * MIB}
            runs = [export(options.assay, arguments, folder)]
        else:
            arguments = ["--checkpoint", options.model, "-kv", "-X", "-qmode", "8da4w", "--group_size", "32"]
            targets = {"seconds": 8, "peak_bytes": 256 * MIB}
            runs = [export(options.assay, arguments, folder) for _ in range(1 + options.repeats)][1:]

    result = {"seconds": statistics.median(run.seconds for run in runs), "peak_bytes": max(r.peak_bytes for r in runs)}
    missed = [name for name, limit in targets.items() if result[name] > limit]
    details = {"arguments": arguments, "runs": [asdict(run) for run in runs], "targets": targets, "missed": missed}
    print(json.dumps(result | details, indent=2))
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
