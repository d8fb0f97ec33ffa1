#!/usr/bin/env python3
"""Scores one float model with `assay eval` and with lm-eval, on local files, and fails unless they agree.

Needs `pip install lm_eval accelerate`. lm-eval runs its own wikitext task, pointed at the given file.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import lm_eval

REPOSITORY = Path(__file__).resolve().parents[2]
TOLERANCE = 1e-4


def articles(text: str) -> list[str]:
    return [page for page in re.split(r"\n(?= = [^=\n]* = \n)", text) if page.strip()]


def questions(text: str, count: int) -> list[dict[str, Any]]:
    """Which of four runs of words goes on from a sentence's start?"""
    draw = random.Random(1)
    words = text.split()
    made = []
    for _ in range(count):
        start, *others = draw.sample(range(len(words) - 20), 4)
        choices = [" ".join(words[at + 12 : at + 12 + draw.randint(1, 4)]) for at in (start, *others)]
        order = draw.sample(range(4), 4)
        question = " ".join(words[start : start + 12])
        made.append({"question": question, "choices": [choices[i] for i in order], "answer": order.index(0)})
    return made


def write_lines(path: Path, records: list[dict[str, Any]]) -> Path:
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def run_lm_eval(model: str, task: str, data: Path, settings: dict[str, Any]) -> dict[str, float]:
    local = {"task": "local", "dataset_path": "json", "dataset_name": None, "test_split": "test"}
    local |= {"training_split": None, "validation_split": None, "dataset_kwargs": {"data_files": {"test": str(data)}}}
    if task == "wikitext":
        local["include"] = str(Path(lm_eval.__file__).parent / "tasks/wikitext/wikitext.yaml")
    else:
        local |= {"output_type": "multiple_choice", "doc_to_text": "question", "doc_to_choice": "choices"}
        local |= {"doc_to_target": "answer", "metric_list": [{"metric": "acc"}, {"metric": "acc_norm"}]}
    folder = data.with_suffix("")
    folder.mkdir()
    (folder / "local.yaml").write_text(json.dumps(local))
    # A folder without a tokenizer_config.json names its BOS only here.
    bos = json.loads(Path(model, "config.json").read_text())["bos_token_id"]
    outcome = lm_eval.simple_evaluate(
        model="hf",
        model_args={"pretrained": model, "dtype": "float32", "prefix_token_id": bos} | settings,
        tasks=["local"],
        task_manager=lm_eval.tasks.TaskManager(include_path=str(folder), include_defaults=False),
        device="cpu",
        bootstrap_iters=0,
    )
    figures = outcome["results"]["local"].items()
    return {key.removesuffix(",none"): value for key, value in figures if key.endswith(",none") and "stderr" not in key}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wikitext", type=Path, help="wiki.test.raw")
    parser.add_argument("--model", default="bundled")
    parser.add_argument("--limit", type=int, default=2, help="articles to score")
    parser.add_argument("--window", type=int, default=256)
    parser.add_argument("--questions", type=int, default=100)
    parser.add_argument("--build", type=Path, default=REPOSITORY / "build")
    options = parser.parse_args()

    def assay(*arguments: object) -> str:
        return subprocess.check_output([options.build / "assay", *map(str, arguments)], text=True).strip()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pages = articles(options.wikitext.read_text())[: options.limit]
        documents = write_lines(folder / "pages.jsonl", [{"page": page} for page in pages])
        prose = (REPOSITORY / "bundled/evaluation.txt").read_text()
        quiz = write_lines(folder / "quiz.jsonl", questions(prose, options.questions))

        assay("export", "-c", options.model, "-n", folder / "float.assay")
        evaluate = ["eval", "-m", folder / "float.assay", "--json"]
        task = ["--tasks", "wikitext", "--text", options.wikitext, "--limit", options.limit, "--window", options.window]
        ours = json.loads(assay(*evaluate, *task)) | json.loads(assay(*evaluate, "--multiple_choice", quiz))

        model = assay("locate", options.model)
        # Otherwise a tokenizer that adds a BOS gives each document a second one, and lm-eval scores that too.
        theirs = run_lm_eval(model, "wikitext", documents, {"max_length": options.window, "add_bos_token": False})
        theirs |= run_lm_eval(model, "multiple_choice", quiz, {})

    for metric, value in theirs.items():
        print(f"{metric:16} assay {ours[metric]:<14.8g} lm-eval {value:.8g}")
    return 0 if all(abs(ours[metric] - value) <= TOLERANCE * value for metric, value in theirs.items()) else 1


if __name__ == "__main__":
    sys.exit(main())
