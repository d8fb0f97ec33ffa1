"""Other harnesses' rules, scored on the samples that they would take: all of the base's, then all of the head's."""

import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from scipy.stats import mannwhitneyu  # type: ignore[import-untyped]
from scratch_clone import REPOSITORY

REPETITIONS = 10  # asv's default, and over the 9 that compare.py asks for.
METRICS = ("prefill_tok_s", "decode_tok_s")
HARNESS_SETTINGS = ("model", "prompt", "generate", "depth", "windows", "window", "steps", "calibration_tokens")

Times = list[float]


def slowdown(base: Times, head: Times) -> float:
    return statistics.median(head) / statistics.median(base)


RULES: dict[str, Callable[[Times, Times], bool]] = {
    "compare.py": lambda base, head: slowdown(base, head) > 1 and bool(mannwhitneyu(base, head).pvalue < 0.05),
    "asv": lambda base, head: slowdown(base, head) > 1.1 and bool(mannwhitneyu(base, head).pvalue < 0.002),
    "fixed 5%": lambda base, head: slowdown(base, head) > 1.05,
}


class Worker:
    def __init__(self, executable: Path, **opening: Any) -> None:
        self.process = subprocess.Popen([executable], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.ask(request="hello", protocol=1)
        self.ask(request="open", **opening)

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate('{"request": "close"}\n')

    def ask(self, **request: Any) -> dict[str, Any]:
        assert self.process.stdin and self.process.stdout
        print(json.dumps(request), file=self.process.stdin, flush=True)
        reply: dict[str, Any] = json.loads(self.process.stdout.readline())
        if "error" in reply:
            raise RuntimeError(reply["error"])
        return reply


def time_cell(worker: Path, cell: dict[str, str], seconds: float, folder: Path) -> dict[str, Times]:
    """Exports a cell, and spends the rest of `seconds` on repetitions, each the mean of as many slices as fit."""
    end = time.monotonic() + seconds
    prompt, generate = int(cell["prompt"]), int(cell["generate"])
    settings = {key: value for key, value in cell.items() if key not in HARNESS_SETTINGS} | {"max_context": "32"}
    files = {"model": str(REPOSITORY / "bundled" / "model")}
    if "calibration_tokens" in cell:
        files["calibration"] = str(folder / "calibration")
        with Worker(worker, stage="calibrate", files=files) as calibrating:
            calibrating.ask(request="measure", what="calibrate", tokens=list(range(int(cell["calibration_tokens"]))))
    program = {"program": str(folder / "program")}
    with Worker(worker, stage="export", settings=settings, files=files | program) as exporting:
        exporting.ask(request="measure", what="export")

    times: dict[str, Times] = {metric: [] for metric in METRICS}
    tokens = list(range(prompt + generate))
    with Worker(worker, stage="timing", settings=settings, files=program, tokens=tokens, generate=generate) as timing:
        timing.ask(request="measure", what="sample")
        for left in range(REPETITIONS, 0, -1):
            until = time.monotonic() + (end - time.monotonic()) / left
            slices: list[dict[str, float]] = []
            while not slices or time.monotonic() < until:
                slices.append(timing.ask(request="measure", what="sample")["metrics"])
            for metric in METRICS:
                times[metric].append(statistics.mean(1 / rates[metric] for rates in slices))
    return times


def judge(base: Path, head: Path, cells: dict[str, dict[str, str]], seconds: float) -> dict[str, list[list[str]]]:
    """The cells and metrics that each rule calls worse, from samples that take `seconds` in all."""
    with tempfile.TemporaryDirectory() as folder:
        share = seconds / 2 / len(cells)
        before, after = [
            {name: time_cell(worker, cell, share, Path(folder)) for name, cell in cells.items()}
            for worker in (base, head)
        ]
    return {
        rule: [
            [name, metric]
            for name in cells
            for metric in METRICS
            if is_worse(before[name][metric], after[name][metric])
        ]
        for rule, is_worse in RULES.items()
    }
