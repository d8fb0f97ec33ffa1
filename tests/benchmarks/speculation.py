"""Speculative against plain greedy decoding, on three kinds of prompt. Fails if a drafter changes the text."""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

ROOT = Path(__file__).resolve().parents[2]

PASSAGE = (
    "The harbour authority said on Monday that the north pier will close for repairs from the first of March untill "
    "the end of June. Engineers found last autumn that eleven of the timber piles under the pier had been weakened by "
    "shipworm, and that two of them no longer carried any load. The ferry to the islands will leave from the south "
    "quay while the work goes on, and passengers are asked to arrive twenty minutes earlier then usual. The repairs "
    "will cost four million pounds, half of which will come from the national coastal fund."
)
TASKS = {
    "edit": f"Correct the spelling in this text, and give all of it back.\n\n{PASSAGE}",
    "summarize": f"Summarize this text in three sentences.\n\n{PASSAGE}",
    "open": "Explain why the sea has tides.",
}
TOKENS, THREADS = "128", "2"

# Gives tokens a second for a prompt.
Decoder = Callable[[str], float]


def run(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


class Ours:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.assay: Path = options.assay
        self.model, self.draft = scratch / "model.assay", scratch / "draft.assay"
        self.texts: dict[str, set[str]] = {}
        for checkpoint, program in ((options.model, self.model), (options.draft, self.draft)):
            run(self.assay, "export", "-c", checkpoint, "-qmode", "8da4w", "-d", "fp16", "-n", program)

    def decode(self, drafter: str, prompt: str) -> float:
        flags = ["--temperature", "0", "--max_new_tokens", TOKENS, "--cpu_threads", THREADS, "--speculate", drafter]
        result = json.loads(
            run(self.assay, "generate", "--model_path", self.model, "--prompt", prompt, "--json", *flags)
        )
        self.texts.setdefault(prompt, set()).add(result["text"])
        return float(result.get("speculative_token_per_sec") or result["decode_token_per_sec"])

    def decoders(self) -> dict[str, Decoder]:
        drafters = {"plain": "none", "lookup": "lookup", "draft program": str(self.draft)}
        return {name: partial(self.decode, drafter) for name, drafter in drafters.items()}


def llama_cpp_decoders(tools: Path, model: Path, draft: Path) -> dict[str, Decoder]:
    def decode(tool: str, flags: list[str | Path], prompt: str) -> float:
        command = [tools / tool, "-m", model, "-p", prompt, "-n", TOKENS, "-t", THREADS, "-c", "1024", "--temp", "0"]
        log = subprocess.run([*command, *flags], capture_output=True, text=True, check=True).stderr
        return float(re.findall(r"decoded .* speed: +([0-9.]+) t/s", log)[-1])

    drafting: list[str | Path] = ["--spec-type", "draft-simple", "-md", draft]
    return {
        "llama.cpp plain": partial(decode, "llama-lookup", ["--spec-draft-n-max", "0"]),
        "its lookup": partial(decode, "llama-lookup", []),
        "its draft model": partial(decode, "llama-speculative-simple", drafting),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--draft", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--assay", type=Path, default=ROOT / "build/assay")
    parser.add_argument("--llama_cpp", type=Path, nargs=3, metavar=("BIN", "MODEL.gguf", "DRAFT.gguf"))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        ours = Ours(options, Path(scratch))
        decoders = ours.decoders() | (llama_cpp_decoders(*options.llama_cpp) if options.llama_cpp else {})
        print(f"| Task, tok/s | {' | '.join(decoders)} |\n|---|{'--:|' * len(decoders)}")
        for task, request in TASKS.items():
            prompt = f"<|im_start|>user\n{request}<|im_end|>\n<|im_start|>assistant\n"
            rates: dict[str, list[float]] = {name: [] for name in decoders}
            for _ in range(options.rounds):
                for name in random.sample(list(decoders), len(decoders)):
                    rates[name].append(decoders[name](prompt))
            print(f"| {task} | {' | '.join(f'{median(values):.1f}' for values in rates.values())} |", flush=True)
            if len(ours.texts[prompt]) > 1:
                print(f"{task}: the texts differ: {ours.texts[prompt]}", file=sys.stderr)
                return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
