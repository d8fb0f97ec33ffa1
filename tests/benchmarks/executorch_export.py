"""`assay export` beside ExecuTorch's export_llama, with both programs in ExecuTorch's runtime.

docs/executorch.md gives the method. Run it with the Python that scripts/install_peer.sh set up. Exports and finished
rows are kept in --out, so an interrupted run goes on where it stopped. The row `speed` needs an idle machine. The
exit status is 1 when a target is missed.
"""

import argparse
import json
import operator
import re
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
from peer_sides import FOUR_BITS, ROOT, Message, Side, digest, peer_command
from peers import DEEP_CONTEXT, FIRST_SCORED, MODELS, WINDOW, Bench, Samples, divergence

sys.path.insert(0, str(ROOT / "harness/peers/worker"))
from executorch_session import ExecuTorchSession, use_threads  # noqa: E402

THEIRS, OURS = "export_llama", "assay"
FLAGS = ["-X", "-qmode", "8da4w", "-G", "32", "--max_seq_length", "512", "--max_context_length", str(DEEP_CONTEXT)]
STEPS = 32
# Ours over theirs.
TARGETS = {
    "Export, CPU s": (operator.le, 1 / 100),
    "Export peak, MiB": (operator.le, 1 / 20),
    "File, MB": (operator.le, 1),
    "KL, nats": (operator.le, 1 / 2),
    "Prefill, tok/s": (operator.ge, 1),
    "Decode, tok/s": (operator.ge, 1),
}


def timed(folder: Path, command: list[str], requests: str = "") -> Path:
    """Runs an export that writes the folder's program.pte, unless the folder holds a finished one."""
    if not (folder / "export.time").exists():
        print(f"exporting to {folder}", file=sys.stderr)
        folder.mkdir(parents=True, exist_ok=True)
        report = folder / "unfinished.time"
        subprocess.run(["time", "-v", "-o", report, *command], input=requests, text=True, stdout=sys.stderr, check=True)
        if not (folder / "program.pte").exists():
            sys.exit(f"the export to {folder} failed")
        report.replace(folder / "export.time")
    return folder


def cost(folder: Path) -> tuple[float, float]:
    """CPU seconds and peak MiB, from the report of GNU time."""
    fields = dict(re.findall(r"\t(.+): (.+)", (folder / "export.time").read_text()))
    seconds = float(fields["User time (seconds)"]) + float(fields["System time (seconds)"])
    return seconds, int(fields["Maximum resident set size (kbytes)"]) / 1024


class Comparison(Bench):
    def __init__(self, name: str, options: argparse.Namespace) -> None:
        super().__init__(MODELS.get(name, name), [Side(side, [], {}) for side in (THEIRS, OURS)], options)
        self.existing: Path | None = options.theirs / name if options.theirs else None

    def theirs(self) -> Path:
        if self.existing:
            return self.existing
        folder = self.out / f"{THEIRS}-{digest(self.identity)}"
        settings = FOUR_BITS | {"embedding": "8,0", "max_context": str(DEEP_CONTEXT), "threads": "1"}
        files = {"model": str(self.checkpoint), "program": str(folder / "program.pte")}
        opening = {"request": "open", "stage": "export", "settings": settings, "files": files}
        requests = "\n".join(map(json.dumps, [opening, {"request": "measure", "what": "export"}]))
        return timed(folder, peer_command("executorch"), requests)

    def ours(self, *flags: str) -> Path:
        flags = (*FLAGS, "-E", self.options.embedding, "--threads", "1", *flags)
        folder = self.out / f"{OURS}-{digest(self.identity, flags)}"
        export = [str(self.options.build / "assay"), "export", "-c", str(self.checkpoint)]
        return timed(folder, [*export, *flags, "-n", str(folder / "program.pte")])

    def calibrated(self) -> Path:
        """On the text's end; its start is scored."""
        text = self.options.text.read_text(encoding="utf-8")
        end = text[max(len(text) // 2, len(text) - 500_000) :]
        file = self.out / f"calibration-{digest(end)}.txt"
        file.write_text(end, encoding="utf-8")
        return self.ours("--calibration_file", str(file), *self.options.calibration.split())

    def export(self) -> dict[str, Samples]:
        costs = {THEIRS: cost(self.theirs()), OURS: cost(self.ours())}
        titles = "Export, CPU s", "Export peak, MiB"
        return {title: {side: [pair[i]] for side, pair in costs.items()} for i, title in enumerate(titles)}

    def _kl_of_window(self, program: Path, window: list[int]) -> Message:
        session, reference = ExecuTorchSession(program, WINDOW), self._reference(window)
        session.feed(window[:FIRST_SCORED])
        rows = zip(session.logits(window[FIRST_SCORED:-1]), *reference.values(), strict=True)
        scores = []
        for logits, ids, expected in rows:
            shifted = logits.astype(np.float64) - logits.max()
            scores.append(divergence(expected, list(shifted[ids] - np.log(np.exp(shifted).sum()))))
        return {"kl": float(np.mean(scores))}

    def _kl(self, program: Path) -> float:
        def of(window: list[int]) -> float:
            key = ["kl", program, program.stat().st_mtime_ns, window]
            return float(self.kept(key, lambda: self._kl_of_window(program, window))["kl"])

        return float(np.mean([of(self.ids[i * WINDOW : (i + 1) * WINDOW]) for i in range(self.options.windows)]))

    def accuracy(self) -> dict[str, Samples]:
        programs = {THEIRS: self.theirs() / "program.pte", OURS: self.calibrated() / "program.pte"}
        return {
            "File, MB": {side: [program.stat().st_size / 1e6] for side, program in programs.items()},
            "KL, nats": {side: [self._kl(program)] for side, program in programs.items()},
        }

    def _rates(self, programs: dict[str, Path]) -> dict[str, Samples]:
        sessions = {side: ExecuTorchSession(program, WINDOW) for side, program in programs.items()}

        def rate(side: Side, calls: list[list[int]]) -> float:
            session = sessions[side.name]
            session.rewind(0)
            start = perf_counter()
            for ids in calls:
                session.feed(ids)
            return sum(map(len, calls)) / (perf_counter() - start)

        prompt, steps = [self.ids[: self.options.prompt]], [[token] for token in self.ids[:STEPS]]
        return {
            "Prefill, tok/s": self._rounds(lambda side: rate(side, prompt), warm_up=True),
            "Decode, tok/s": self._rounds(lambda side: rate(side, steps), warm_up=True),
        }

    def speed(self) -> dict[str, Samples]:
        programs = {THEIRS: self.theirs() / "program.pte", OURS: self.ours() / "program.pte"}
        files = [(program, program.stat().st_mtime_ns) for program in programs.values()]
        key = ["speed", files, self.options.threads, self.options.rounds, self.options.prompt]
        return self.kept(key, lambda: self._rates(programs), self.options.again)


def check_large_file(assay: Path, out: Path) -> bool:
    """Whether both runtimes give the same logits from a float program of over 4 GiB."""
    ids = [5, 128_000, 77]
    with TemporaryDirectory(dir=out) as scratch:
        folder = Path(scratch)
        (folder / "ids").write_text(" ".join(map(str, ids)))
        export = "export -c random:llama-3.2-1b -X --max_context_length 8 -n large.pte"
        for arguments in (export, "logits --model_path large.pte --ids ids --out ours.npy"):
            subprocess.run([assay, *arguments.split()], cwd=folder, stdout=sys.stderr, check=True)
        size, session = (folder / "large.pte").stat().st_size, ExecuTorchSession(folder / "large.pte", len(ids))
        pairs = zip(session.logits(ids), np.load(folder / "ours.npy"), strict=True)
        difference = np.max([np.abs(theirs - ours).max() for theirs, ours in pairs])
    print(f"In a program of {size / 1e9:.2f} GB, the two runtimes' logits differ by at most {difference:.1e}")
    return bool(size > 2**32 and difference <= 2e-3)


def print_table(model: str, results: dict[str, Samples]) -> bool:
    """Returns whether every target was met."""
    print(f"| {model} | {THEIRS} | {OURS} | Ratio | Target |\n|---|--:|--:|--:|---|")
    verdicts = []
    for title, samples in results.items():
        ratios = [ours / theirs for ours, theirs in zip(samples[OURS], samples[THEIRS], strict=True)]
        spread = f" ({min(ratios):.2f} to {max(ratios):.2f})" if len(ratios) > 1 else ""
        passes, target = TARGETS[title]
        verdicts.append(passes(median(ratios), target))
        values = " | ".join(f"{median(samples[side]):.4g}" for side in (THEIRS, OURS))
        print(
            f"| {title} | {values} | {median(ratios):.3g}{spread} | {target:g}, {'met' if verdicts[-1] else 'missed'} |"
        )
    print(flush=True)
    return all(verdicts)


ROWS = {"export": Comparison.export, "accuracy": Comparison.accuracy, "speed": Comparison.speed}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--models", nargs="*", default=["135M", "1.7B"], help=f"{', '.join(MODELS)}, or any MODEL")
    add("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    add("--text", type=Path, required=True, help="such as WikiText-2's wiki.test.raw")
    add("--theirs", type=Path, help="existing exports: MODEL/program.pte, and MODEL/export.time from `time -v`")
    add("--embedding", default="8,0", help="our -E")
    add("--calibration", default="", metavar="FLAGS", help="more flags for our calibrated export")
    add("--windows", type=int, default=8, choices=range(1, 9), help="of 512 tokens, for KL")
    add("--prompt", type=int, default=512, help="tokens to prefill")
    add("--large", action="store_true", help="also check a file of over 4 GiB, which needs 13 GB of disk")
    add("--threads", type=int, default=2)
    add("--rounds", type=int, default=5)
    add("--build", type=lambda path: Path(path).resolve(), default=ROOT / "build")
    add("--out", type=lambda path: Path(path).resolve(), default=ROOT / "build/executorch")
    add("--again", action="store_true", help="time finished rows again; exports are still kept")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    options.out.mkdir(parents=True, exist_ok=True)
    use_threads(options.threads)
    met = []
    for model in options.models:
        comparison = Comparison(model, options)
        results = {title: samples for row in options.rows for title, samples in ROWS[row](comparison).items()}
        met.append(print_table(model, results))
    if options.large:
        met.append(check_large_file(options.build / "assay", options.out))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
