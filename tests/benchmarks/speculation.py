"""Speculative against plain greedy decoding, on three kinds of prompt. Fails if a drafter changes the text."""

import argparse
import json
import random
import subprocess
import sys
import tempfile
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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--draft", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--assay", type=Path, default=ROOT / "build/assay")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    def assay(*arguments: str | Path) -> str:
        return subprocess.run([options.assay, *arguments], stdout=subprocess.PIPE, text=True, check=True).stdout

    with tempfile.TemporaryDirectory() as scratch:
        model, draft = Path(scratch, "model.assay"), Path(scratch, "draft.assay")
        for checkpoint, program in ((options.model, model), (options.draft, draft)):
            assay("export", "--checkpoint", checkpoint, "-qmode", "8da4w", "-d", "fp16", "--output_name", program)
        drafters = {"plain": "none", "lookup": "lookup", "draft program": str(draft)}

        print(f"| Task, tok/s | {' | '.join(drafters)} |\n|---|{'--:|' * len(drafters)}")
        for task, request in TASKS.items():
            prompt = f"<|im_start|>user\n{request}<|im_end|>\n<|im_start|>assistant\n"
            command = ["generate", "--model_path", str(model), "--prompt", prompt, "--temperature", "0", "--json"]
            rates: dict[str, list[float]] = {name: [] for name in drafters}
            texts = set()
            for _ in range(options.rounds):
                for name in random.sample(list(drafters), len(drafters)):
                    result = json.loads(assay(*command, "--speculate", drafters[name]))
                    rates[name].append(result.get("speculative_token_per_sec") or result["decode_token_per_sec"])
                    texts.add(result["text"])
            print(f"| {task} | {' | '.join(f'{median(values):.1f}' for values in rates.values())} |", flush=True)
            if len(texts) > 1:
                print(f"{task}: the texts differ: {texts}", file=sys.stderr)
                return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
