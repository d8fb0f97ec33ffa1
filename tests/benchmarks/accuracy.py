"""KL against file size: Assay's calibrated recipes beside llama.cpp's formats. docs/accuracy.md gives the method.

Run it with the Python that scripts/install_peer.sh set up. Every file and score is kept in --out, so an interrupted
run goes on where it stopped. Only --decode needs an idle machine.
"""

import argparse
import csv
import json
import shlex
import subprocess
import sys
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, zip_longest
from pathlib import Path
from statistics import mean, median
from time import time

from peer_sides import ROOT, Message, Side, Worker, digest, peer_command
from peers import CONTEXT, FIRST_SCORED, MODELS, WINDOW, Bench, Workload, assignment, divergence

# The end of WikiText is calibrated on, and its start is scored.
CALIBRATION_CHARACTERS = 500_000
PASSAGE_CHARACTERS = 2_000
# No text here has more, so this many for each token is enough.
CHARACTERS_A_TOKEN = 6


def passages(text: str) -> list[str]:
    """All of a text, in an order whose every start is spread over it."""
    starts = range(0, len(text), PASSAGE_CHARACTERS)
    return [text[start : start + PASSAGE_CHARACTERS] for start in sorted(starts, key=digest)]


@dataclass(frozen=True)
class Score:
    side: Side
    file_bytes: int
    kl: dict[str, list[float]]
    """By text, in each window."""


class Accuracy(Bench):
    """Ours have export flags as their recipe. All sides calibrate on the same ids."""

    def _tokenize(self, text: str) -> list[int]:
        return list(map(int, self._assay("tokenize", "--tokenizer_path", self.checkpoint, text=text).split()))

    @cached_property
    def calibration_text(self) -> Path:
        """As much as gives --tokens. With --mix, every other passage is from those files."""
        wiki = passages(self.options.text.read_text(encoding="utf-8")[-CALIBRATION_CHARACTERS:])
        mixed = passages("".join(file.read_text(encoding="utf-8") for file in self.options.mix))
        text = "".join(chain(*zip_longest(wiki, mixed, fillvalue="")))[: CHARACTERS_A_TOKEN * self.options.tokens]
        file = self.out / f"calibration-{digest(self.identity, text)}.txt"
        if not file.exists():
            end = bisect_right(range(len(text)), self.options.tokens, key=lambda n: len(self._tokenize(text[:n])))
            file.write_text(text[: end - 1], encoding="utf-8")
        return file

    @cached_property
    def windows(self) -> dict[str, list[list[int]]]:
        def of(files: list[Path]) -> list[list[int]]:
            texts = [self._tokenize(file.read_text(encoding="utf-8")[:100_000]) for file in files]
            turns = [(texts[i % len(texts)], i // len(texts) * WINDOW) for i in range(self.options.windows)]
            if any(len(ids) < start + WINDOW for ids, start in turns):
                sys.exit(f"one of {', '.join(map(str, files))} is too short for {self.options.windows} windows")
            return [ids[start : start + WINDOW] for ids, start in turns]

        return {"WikiText": of([self.options.text]), "Unlike": of(self.options.unlike)}

    def _importance_matrix(self) -> Path:
        file = self.calibration_text.with_suffix(".importance")
        if not file.exists():
            print(f"collecting the importance matrix of {self.model}", file=sys.stderr)
            opening = {
                "settings": {"threads": str(self.options.threads)},
                "files": {"model": self.checkpoint, "calibration": file.with_suffix(".new")},
            }
            with Worker(peer_command("llama.cpp"), self.log, stage="calibrate", **opening) as worker:
                worker.measure("calibrate", tokens=self._tokenize(self.calibration_text.read_text(encoding="utf-8")))
            file.with_suffix(".new").replace(file)
        return file

    def _export(self, side: Side, file: Path) -> None:
        if side.ours:
            flags = ["--checkpoint", self.checkpoint, "--output_name", file, "--threads", str(self.options.threads)]
            flags += ["--calibration_file", self.calibration_text, "--calibration_tokens", str(self.options.tokens)]
            report = json.loads(self._assay("export", *flags, *shlex.split(side.name), "--json"))
            print(f"{report['export_ms'] / 1000:.0f} s, {report['export_peak_bytes'] >> 20} MiB", file=sys.stderr)
            return
        files = {"model": self.checkpoint, "program": file, "calibration": self._importance_matrix()}
        with self._worker(side, "export", CONTEXT, files=files) as worker:
            worker.measure("export")

    def program(self, side: Side, context: int = CONTEXT) -> Path:
        file = self.out / f"program-{digest(self.calibration_text.name, side.build, side.name)}"
        if not file.exists():
            print(f"exporting {self.model} for {side.name} to {file}", file=sys.stderr)
            self._export(side, file)
        return file

    def _window_kl(self, worker: Worker, window: list[int]) -> float:
        reference = self._reference(window)
        reply = worker.measure("score", windows=[window], asked=[[0]] * FIRST_SCORED + reference["ids"])
        pairs = zip(reference["log_probabilities"], reply["log_probabilities"][FIRST_SCORED:], strict=True)
        return mean(divergence(*pair) for pair in pairs)

    def score(self, side: Side) -> Score:
        program = self.program(side)

        def compute() -> Message:
            with self._worker(side, "accuracy", CONTEXT, files={"program": program}) as worker:
                return {text: [self._window_kl(worker, w) for w in windows] for text, windows in self.windows.items()}

        return Score(side, program.stat().st_size, self.kept([program.name, self.windows], compute))


def sides_of(options: argparse.Namespace) -> list[Side]:
    trees = {"llama.cpp": ""} | dict(options.fork)
    sides = [Side(flags, [str(options.build.resolve() / "assay-worker")], {}, ours=True) for flags in options.recipe]
    for name in options.formats:
        engine, _, file_format = name.rpartition(":")
        engine = engine or "llama.cpp"
        recipe = {"backend": "llama.cpp", "format": file_format, "own_converter": "off"}
        sides.append(Side(f"{engine}/{file_format}", peer_command("llama.cpp", trees[engine]), recipe))
    return sides


def print_table(bench: Accuracy, scores: list[Score]) -> None:
    rates = bench.rate("decode_tok_s", Workload(1, 32)) if bench.options.decode else {}
    heading = [bench.model, "File, MB", *bench.windows, *(["Decode, tok/s"] if rates else [])]
    lines = [heading, ["---"] * len(heading)]
    for score in scores:
        line = [score.side.name, f"{score.file_bytes / 1e6:.1f}", *(f"{mean(kl):.4f}" for kl in score.kl.values())]
        lines.append(line + ([f"{median(rates[score.side.name]):.1f}"] if rates else []))
    print(*(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)


def write_csv(path: Path, scores: list[Score]) -> None:
    """For `assay import`. The dashboard colours a point by the first part of its cell's name."""
    commit = subprocess.run(["git", "-C", ROOT, "rev-parse", "HEAD"], stdout=subprocess.PIPE, text=True).stdout.strip()
    now = int(time())
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["time", "commit", "cell", "metric", "unit", "value"])
        for score in scores:
            family = "Assay, --target_size" if "--target_" in score.side.name else "Assay"
            cell = f"{family}/{score.side.name}" if score.side.ours else score.side.name
            writer.writerow([now, commit, cell, "file_bytes", "B", score.file_bytes])
            writer.writerow([now, commit, cell, "kl", "nats", mean(score.kl["WikiText"])])


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--model", default="135M", help=f"{', '.join(MODELS)}, or any MODEL")
    add("--recipe", action="append", default=[], metavar="FLAGS", help="of `assay export`, as --recipe='-qmode 8da4w'")
    add("--formats", nargs="+", default=[], metavar="[FORK:]FORMAT", help="llama.cpp's, such as IQ4_NL")
    add("--fork", type=assignment, action="append", default=[], metavar="NAME=TREE", help="a built llama.cpp fork")
    add("--text", type=Path, required=True, help="WikiText-2's wiki.test.raw")
    add("--unlike", type=Path, nargs="+", required=True, metavar="FILE", help="other text to score, in turns")
    add("--mix", type=Path, nargs="+", default=[], metavar="FILE", help="other text for half of the calibration")
    add("--tokens", type=int, default=16384, help="to calibrate on")
    add("--windows", type=int, default=8, help=f"of {WINDOW} tokens to score, in WikiText and again in --unlike")
    add("--decode", action="store_true", help="also time decoding, with the sides taking turns")
    add("--rounds", type=int, default=5, help="of --decode")
    add("--threads", type=int, default=2)
    add("--build", type=Path, default=ROOT / "build")
    add("--out", type=Path, default=ROOT / "build/accuracy")
    add("--csv", type=Path, help="also write the sizes and WikiText's KL here, for `assay import`")
    options = parser.parse_args()
    options.out = options.out.resolve()
    if set(options.mix) & set(options.unlike):
        parser.error("a file that is scored must not be calibrated on")
    return options


def main() -> None:
    options = parse_options()
    options.out.mkdir(parents=True, exist_ok=True)
    bench = Accuracy(MODELS.get(options.model, options.model), sides_of(options), options)
    scores = [bench.score(side) for side in bench.sides]
    print_table(bench, scores)
    if options.csv:
        write_csv(options.csv, scores)


if __name__ == "__main__":
    main()
