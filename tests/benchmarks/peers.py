"""Assay beside llama.cpp, its forks and ExecuTorch at 4 bits. docs/peers.md gives the method.

Run it with the Python that scripts/install_peer.sh set up. Exports and finished rows are kept in --out, so an
interrupted run goes on where it stopped. The rows prefill, decode, depth and start need an idle machine.
"""

import argparse
import json
import random
import re
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np
from peer_sides import ROOT, Message, Side, Worker, all_sides, digest

MODELS = {
    "135M": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "1.7B": "HuggingFaceTB/SmolLM2-1.7B-Instruct",
    "360M": "HuggingFaceTB/SmolLM2-360M-Instruct",
    "1B": "random:llama-3.2-1b",
}
CONTEXT, DEEP_CONTEXT = 576, 4160
WINDOW, FIRST_SCORED = 512, 256
# KL is taken over this many of the float model's likeliest ids, and one lump for the rest.
TOP = 1024

Samples = dict[str, list[float]]


@dataclass(frozen=True)
class Workload:
    prompt: int
    generate: int = 0
    depth: int = 0


@dataclass(frozen=True)
class Row:
    title: str
    measure: Callable[["Bench"], Samples]
    scale: float = 1
    higher_is_better: bool = False
    timed: bool = True


def divergence(reference: list[float], scored: list[float]) -> float:
    p, q = (np.append(top, max(1 - top.sum(), 1e-7)) for top in (np.exp(reference), np.exp(scored)))
    return float((p * np.log(p / q)).sum())


class Bench:
    """Measures one model on every side."""

    def __init__(self, model: str, sides: list[Side], options: argparse.Namespace) -> None:
        self.model = model
        self.sides = sides
        self.options = options
        self.out: Path = options.out
        self.log = self.out / "workers.log"
        self.checkpoint = Path(self._assay("locate", model).strip())
        self.identity = [(file, file.stat().st_mtime_ns) for file in sorted(self.checkpoint.glob("*.safetensors"))]

    def _assay(self, *arguments: str | Path, text: str = "") -> str:
        command = [self.options.build / "assay", *arguments]
        return subprocess.run(command, input=text, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout

    def _worker(self, side: Side, stage: str, context: int, **opening: object) -> Worker:
        settings = side.recipe | side.options | {"threads": str(self.options.threads), "max_context": str(context)}
        return Worker(side.command, self.log, stage=stage, settings=settings, **opening)

    def kept(self, key: object, compute: Callable[[], Message], again: bool = False) -> Message:
        file = self.out / f"{digest(self.identity, key)}.json"
        if again or not file.exists():
            file.with_suffix(".new").write_text(json.dumps(compute()))
            file.with_suffix(".new").replace(file)
        result: Message = json.loads(file.read_text())
        return result

    @cached_property
    def ids(self) -> list[int]:
        """The start of the text; for a model with no tokenizer, random ids."""
        if not any(self.checkpoint.glob("tokenizer.*")):
            return random.Random(0).choices(range(1000), k=DEEP_CONTEXT)
        text = self.options.text.read_text(encoding="utf-8")[:100_000]
        ids = list(map(int, self._assay("tokenize", "--tokenizer_path", self.checkpoint, text=text).split()))
        if len(ids) < DEEP_CONTEXT:
            sys.exit(f"{self.options.text} has {len(ids)} tokens, and {DEEP_CONTEXT} are needed")
        return ids

    def program(self, side: Side) -> Path:
        file = self.out / f"{side.recipe['backend']}-{digest(self.identity, side.build, side.recipe, DEEP_CONTEXT)}"
        if not file.exists():
            print(f"exporting {self.model} for {side.name} to {file}", file=sys.stderr)
            with self._worker(
                side, "export", DEEP_CONTEXT, files={"model": self.checkpoint, "program": file}
            ) as worker:
                worker.measure("export")
        return file

    def size(self) -> Samples:
        return {side.name: [self.program(side).stat().st_size] for side in self.sides}

    def _reference(self, window: list[int]) -> Message:
        def compute() -> Message:
            command = [str(self.options.build / "assay-worker")]
            opening = {"settings": {"threads": str(self.options.threads)}, "files": {"model": self.checkpoint}}
            with Worker(command, self.log, stage="reference", **opening) as worker:
                reply = worker.measure("reference", windows=[window], top=TOP)
            # Each row starts with the text's next token.
            return {key: [row[1:] for row in reply[key][FIRST_SCORED:]] for key in ("ids", "log_probabilities")}

        return self.kept(["reference", window, TOP], compute)

    def _kl_by_window(self, side: Side) -> list[float]:
        means = []
        with self._worker(side, "accuracy", CONTEXT, files={"program": self.program(side)}) as worker:
            for start in range(0, self.options.windows * WINDOW, WINDOW):
                window = self.ids[start : start + WINDOW]
                reference = self._reference(window)
                reply = worker.measure("score", windows=[window], asked=[[0]] * FIRST_SCORED + reference["ids"])
                pairs = zip(reference["log_probabilities"], reply["log_probabilities"][FIRST_SCORED:], strict=True)
                means.append(float(np.mean([divergence(*pair) for pair in pairs])))
        return means

    def kl(self) -> Samples:
        def of(side: Side) -> float:
            key = ["kl", self.program(side), side.options, self.ids[: self.options.windows * WINDOW]]
            return float(np.mean(self.kept(key, lambda: {"windows": self._kl_by_window(side)})["windows"]))

        has_text = any(self.checkpoint.glob("tokenizer.*"))
        return {side.name: [of(side)] for side in self.sides if has_text and not side.options}

    def _launch(self, side: Side, work: Workload) -> Worker:
        context = DEEP_CONTEXT if work.depth else CONTEXT
        tokens = self.ids[: work.depth + work.prompt + work.generate]
        files = {"program": self.program(side)}
        return self._worker(
            side, "timing", context, files=files, tokens=tokens, depth=work.depth, generate=work.generate
        )

    def _shuffled(self) -> list[Side]:
        return random.sample(self.sides, len(self.sides))

    def _rounds(self, sample: Callable[[Side], float], warm_up: bool) -> Samples:
        samples: Samples = {side.name: [] for side in self.sides}
        for _ in range(warm_up + self.options.rounds):
            for side in self._shuffled():
                samples[side.name].append(sample(side))
        return {name: values[warm_up:] for name, values in samples.items()}

    def rate(self, metric: str, work: Workload) -> Samples:
        """All sides stay alive and take turns. Opening fills the cache and runs the prompt, but no decode step."""
        with ExitStack() as stack:
            workers = {side.name: stack.enter_context(self._launch(side, work)) for side in self._shuffled()}
            return self._rounds(lambda side: workers[side.name].measure("sample")["metrics"][metric], work.generate > 0)

    def start(self, work: Workload) -> Samples:
        def launch(side: Side) -> float:
            with self._launch(side, work) as worker:
                return float(worker.opened["metrics"]["ttft_ms"])

        return self._rounds(launch, warm_up=True)

    def memory(self, work: Workload) -> Samples:
        def peak(side: Side) -> float:
            with self._launch(side, work) as worker:
                return float(worker.measure("sample")["metrics"].get("run_peak_bytes") or worker.peak_bytes())

        return {side.name: [peak(side)] for side in self.sides if not side.fixes_context}

    def bandwidth(self) -> Samples:
        """Each round decodes, and then measures how fast the same threads can read memory."""

        def share(side: Side) -> float:
            flags = ["-p", "0", "-n", "32", "-r", "1", "-t", str(self.options.threads), "--profile", "--json"]
            result = json.loads(self._assay("bench", "--model_path", self.program(side), *flags))
            least_ms = sum(
                part * result["profile_ms"]["decode"][name] for name, part in result["share_of_limit"]["decode"].items()
            )
            return float(least_ms / 1000 / 32 * result["decode_tok_s"])

        return {side.name: [share(side) for _ in range(self.options.rounds)] for side in self.sides if side.ours}


ROWS = {
    "size": Row("File, MB", Bench.size, scale=1e6, timed=False),
    "kl": Row("KL, nats", Bench.kl, timed=False),
    "prefill": Row("Prefill 512, tok/s", lambda b: b.rate("prefill_tok_s", Workload(512)), higher_is_better=True),
    "decode": Row("Decode, tok/s", lambda b: b.rate("decode_tok_s", Workload(1, 32)), higher_is_better=True),
    "bandwidth": Row("Decode, % of read bandwidth", Bench.bandwidth, scale=0.01, higher_is_better=True),
    "depth": Row(
        "Decode at 4,096, tok/s", lambda b: b.rate("decode_tok_s", Workload(1, 16, 4096)), higher_is_better=True
    ),
    "start": Row("Load and 64-token prompt, ms", lambda b: b.start(Workload(64))),
    "memory": Row("Peak memory, MiB", lambda b: b.memory(Workload(512, 64)), scale=2**20, timed=False),
}


def measure_row(bench: Bench, name: str) -> Message:
    """A row is kept only whole, so that no ratio is between two runs."""
    row, options = ROWS[name], bench.options

    def compute() -> Message:
        for side in bench.sides:
            bench.program(side)
        start = perf_counter()
        samples = row.measure(bench)
        print(f"{bench.model}: {name} took {perf_counter() - start:.0f} s", file=sys.stderr)
        return samples

    sides = [(side.name, side.build, side.recipe) for side in bench.sides]
    return bench.kept(
        [name, sides, options.threads, options.rounds, options.windows, options.text], compute, options.again
    )


def against_best_peer(row: Row, samples: Samples, ours: str) -> str:
    """Our value over the best peer's in the same round: the median, and the range."""
    peers = [name for name in samples if name != ours]
    if ours not in samples or not peers:
        return ""
    best = (max if row.higher_is_better else min)(peers, key=lambda name: median(samples[name]))
    ratios = [a / b for a, b in zip(samples[ours], samples[best], strict=True)]
    spread = f" ({min(ratios):.2f} to {max(ratios):.2f})" if row.timed else ""
    return f"{median(ratios):.2f}×{spread} {best}"


def print_table(model: str, results: dict[str, Samples], names: list[str], ours: str) -> None:
    lines = [[model, *names, f"{ours} ÷ best peer"], ["---"] * (len(names) + 2)]
    for key, samples in results.items():
        row = ROWS[key]
        values = [f"{median(samples[name]) / row.scale:.4g}" if name in samples else "" for name in names]
        lines.append([row.title, *values, against_best_peer(row, samples, ours)])
    print(*(f"| {' | '.join(line)} |" for line in lines), sep="\n", end="\n\n", flush=True)


def assignment(text: str) -> tuple[str, str]:
    key, value = text.split("=", 1)
    return key, value


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--models", nargs="+", default=list(MODELS), help=f"{', '.join(MODELS)}, or any MODEL")
    add("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    add("--skip", metavar="REGEX", help="leave out the sides in whose name this is found")
    add("--fork", type=assignment, action="append", default=[], metavar="NAME=TREE", help="a built llama.cpp fork")
    add("--set", type=assignment, action="append", default=[], metavar="KEY=VALUE", help="change our recipe")
    add("--text", type=Path, required=True, help="such as WikiText-2's wiki.test.raw")
    add("--threads", type=int, default=2)
    add("--rounds", type=int, default=5)
    add("--windows", type=int, choices=range(1, 9), default=8, help=f"of {WINDOW} tokens to take KL on")
    add("--build", type=Path, default=ROOT / "build")
    add("--out", type=Path, default=ROOT / "build/peers")
    add("--again", action="store_true", help="measure finished rows again; exports are still kept")
    add("--json", action="store_true", help="print every sample")
    options = parser.parse_args()
    options.out = options.out.resolve()
    return options


def main() -> None:
    options = parse_options()
    options.out.mkdir(parents=True, exist_ok=True)
    offered = all_sides(options.build.resolve() / "assay-worker", dict(options.set), dict(options.fork))
    sides = [side for side in offered if not (options.skip and re.search(options.skip, side.name)) and side.build]

    results = {}
    for model in options.models:
        bench = Bench(MODELS.get(model, model), sides, options)
        results[model] = {row: measure_row(bench, row) for row in options.rows}
        if not options.json:
            print_table(model, results[model], [side.name for side in sides], offered[0].name)
    if options.json:
        print(json.dumps({"builds": {side.name: side.build for side in sides}, "samples": results}, indent=2))


if __name__ == "__main__":
    main()
