"""Fuzzes Assay's parsers under ASan and UBSan, starting from small sound files of each kind.

scripts/test_sanitized.sh builds the fuzzer. What it finds, and its corpora, stay in --out for the next run.
"""

import argparse
import base64
import io
import json
import os
import struct
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import sentencepiece
import tokenizers
import torch
from safetensors.torch import save

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("ASSAY_BUILD") or ROOT / "build")
TEXT = (ROOT / "bundled/calibration.txt").read_text().splitlines()[:40]
TINY = "random:width=32,layers=1,vocabulary=16,heads=2,kv_heads=1,ffn_width=32"


def tensors():
    return {"a.weight": torch.ones(2, 8, dtype=torch.bfloat16), "norm.weight": torch.ones(8)}


def safetensors_seeds(_assay, _folder):
    yield save(tensors(), metadata={"format": "pt"})


def pickle_seeds(_assay, _folder):
    for protocol, state in ((2, tensors()), (4, {"model": tensors(), "model_args": {"dim": 8, "dropout": 0.5}})):
        torch.save(state, saved := io.BytesIO(), pickle_protocol=protocol)
        yield zipfile.ZipFile(saved).read("archive/data.pkl")


def settings_seeds(_assay, folder):
    shapes = {f"attention.w{part}": (8, 8) for part in "qkvo"} | {"attention_norm": 8, "ffn_norm": 8}
    shapes |= {"feed_forward.w1": (32, 8), "feed_forward.w2": (8, 32), "feed_forward.w3": (32, 8)}
    shapes = {f"layers.0.{name}": shape for name, shape in shapes.items()}
    shapes |= {"tok_embeddings": (16, 8), "output": (16, 8), "norm": 8}
    torch.save({f"{name}.weight": torch.ones(shape) for name, shape in shapes.items()}, folder / "meta.pth")
    meta = {"dim": 8, "n_layers": 1, "n_heads": 2, "vocab_size": -1, "multiple_of": 32, "norm_eps": 1e-5}
    yield json.dumps(meta | {"ffn_dim_multiplier": 1.3, "use_scaled_rope": True, "rope_scale_factor": 8}).encode()
    config = json.loads((ROOT / "bundled/model/config.json").read_text())
    scaling = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
    yield json.dumps(config | {"rope_scaling": scaling | {"original_max_position_embeddings": 64}}).encode()
    yield json.dumps(config | {"model_type": "qwen3", "eos_token_id": [1, 2]}).encode()


def program_seeds(assay, folder):
    for flags in (
        "-qmode 8da4nl --kv_mode kv8 -E 3,32",
        "-qmode torchao:fpa3w -d bf16 --kv_mode off",
        "--backend portable -qmode int8 --disable_dynamic_shape",
        "-X -qmode 8da4w --container pte",
    ):
        command = [assay, "export", "-c", TINY, "--max_context_length", "8", "-n", folder / "seed", *flags.split()]
        subprocess.run(command, check=True, capture_output=True, env=os.environ | {"ASSAY_CACHE": str(folder)})
        file = (folder / "seed").read_bytes()
        start = file.index(b"ASSAYPRG")
        yield file
        yield file[start + 48 :][: struct.unpack_from("<Q", file, start + 16)[0]]


def tokenizer_seeds(_assay, _folder):
    for library in (tokenizers.ByteLevelBPETokenizer(), tokenizers.SentencePieceBPETokenizer()):
        library.train_from_iterator(TEXT, vocab_size=280, special_tokens=["<unk>", "<s>"], show_progress=False)
        yield library.to_str().encode()
    options = {"vocab_size": 90, "model_type": "bpe", "normalization_rule_name": "identity", "minloglevel": 2}
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(TEXT), model_writer=model, **options)
    yield model.getvalue()
    pieces = [bytes([33 + byte & 255]) for byte in range(256)] + [b"ab", b" c", b" ca", b"at"]
    yield b"".join(b"%s %d\n" % (base64.b64encode(piece), rank) for rank, piece in enumerate(pieces))
    pieces = [b"<unk>", b"\n<s>\n", b"\n</s>\n", *(b"<0x%02X>" % byte for byte in range(256)), b" ", b"a", b"b", b"ab"]
    yield struct.pack("<I", 6) + b"".join(struct.pack("<fI", -len(piece), len(piece)) + piece for piece in pieces)


def worker_seeds(_assay, _folder):
    settings = {"qmode": "torchao:8da3w", "embedding": "4,32", "kv": "kv8", "max_context": "64"}
    declared = [{"name": "ms", "unit": "ms", "better": "lower", "deterministic": False}]
    for message in (
        {"request": "open", "stage": "timing", "settings": settings, "tokens": [1, 2], "windows": [[3]], "depth": 1},
        {"protocol": 1, "worker": "w", "declare": declared, "one_sample": True, "settings": settings},
        {"metrics": {"ms": 1.5}, "ids": [[1]], "log_probabilities": [[-0.5, None]], "best": [1], "error": "e"},
        {"sketches": [{"name": "layer 0", "values": [1e-3]}], "ranges": {"x": 2}, "profile": {"linear": 0.1}},
    ):
        yield json.dumps(message).encode()


def import_seeds(_assay, _folder):
    yield b'time,commit,cell,metric,unit,value\n2027-01-31T04:05:06+01:00,abc,"a,""b""",kl,nats,0.5\n'
    yield b"time;commit;value;device\r\n1800000000;abc;1e3;pi\r\n"
    row = {"name": "BM/8", "run_name": "BM/8", "run_type": "iteration", "real_time": 2.5, "cpu_time": 2}
    context = {"date": "2027-01-31T04:05:06+00:00", "host_name": "host"}
    yield json.dumps({"context": context, "benchmarks": [row | {"time_unit": "us", "items_per_second": 3}]}).encode()
    test = {"build_commit": "abc", "model_filename": "m.gguf", "n_prompt": 8, "n_gen": 0, "n_threads": 2, "n_depth": 0}
    yield json.dumps([test | {"test_time": "2027-01-31T04:05:06Z", "avg_ts": 9.5, "samples_ts": [9, 10]}]).encode()


SEEDS = {name.removesuffix("_seeds"): seeds for name, seeds in list(globals().items()) if name.endswith("_seeds")}


def fuzz(parser, options):
    """Whether the parser came through without a fault."""
    folder = options.out.resolve() / parser
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[parser](options.assay.resolve(), folder)):
        (folder / "corpus" / f"seed-{number}").write_bytes(seed)
    limits = [f"-max_total_time={options.seconds}", f"-runs={options.runs}", "-timeout=60", "-malloc_limit_mb=512"]
    command = [options.fuzzer.resolve(), "corpus", "-seed=1", "-print_final_stats=1", *limits]
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, stderr=log, env=os.environ | {"ASSAY_PARSER": parser})
    _, fault, usage = os.wait4(process.pid, 0)
    log = (folder / "log").read_text(errors="replace")
    outcome = log[-6000:] if fault else next(line for line in log.splitlines() if "Done" in line)
    print(f"{parser}, {usage.ru_utime + usage.ru_stime:.0f} CPU seconds: {outcome}", flush=True)
    return not fault


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("parsers", nargs="*", default=list(SEEDS), help=f"of {', '.join(SEEDS)}")
    arguments.add_argument("--seconds", type=int, default=600, help="for each parser, which has a core to itself")
    arguments.add_argument("--runs", type=int, default=-1, help="stop after this many inputs")
    arguments.add_argument("--assay", type=Path, default=BUILD / "assay")
    arguments.add_argument("--fuzzer", type=Path, default=BUILD / "sanitized/fuzzer")
    arguments.add_argument("--out", type=Path, default=BUILD / "fuzz")
    options = arguments.parse_args()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        sound = list(pool.map(lambda parser: fuzz(parser, options), options.parsers))
    sys.exit(not all(sound))


if __name__ == "__main__":
    main()
