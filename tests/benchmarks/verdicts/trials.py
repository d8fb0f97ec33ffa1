#!/usr/bin/env python3
"""Measures how often gate and bisect are right, on real timings, beside three other harnesses' rules.

`prepare` makes up a history in a scratch clone and builds it. `run` takes trials of every kind in turn, and adds
each to trials.jsonl in --work, so it can be stopped and run again. `report` scores them. Run on a quiet machine.
"""

import argparse
import contextlib
import json
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import peer_rules
from regressions import extra_buffer, padding, slow_rope
from scratch_clone import HERE, REPOSITORY, ScratchClone

MATRIX = str(HERE / "trials_matrix.cpp")
HIT = "bf16"  # In the name of the one cell that the regressions hit.
SPAN = 64  # Commits on each side of the 5% slowdown, so that a bisection may find it anywhere.
LAYOUT_EVERY = 8  # Commits; the others change nothing that is compiled.
WANTED = {"equivalent": 100, "slow5": 20, "slow3": 10, "memory3": 10, "bisect": 20, "loaded": 30, "smollm": 10}
REGRESSED = {"slow5": "decode_tok_s", "slow3": "decode_tok_s", "memory3": "run_peak_bytes"}
PEER_TRIALS = {"equivalent": 12, "slow5": 6, "slow3": 6}

Trial = dict[str, Any]


def gate(clone: ScratchClone, base: str, head: str, *options: str) -> dict[str, Any]:
    # The last second is left for storing and printing.
    return clone.assay("gate", MATRIX, "--base", base, "--head", head, "--budget", "29s", *options)


def build(clone: ScratchClone, revision: str) -> None:
    if not clone.worker(clone.git("rev-parse", revision)):
        print("building", revision, file=sys.stderr)
        built = clone.assay("gate", MATRIX, "--base", revision, "--head", revision, "--filter", HIT, "--metric", "size")
        if built["exit"] != 0:
            raise SystemExit(f"{revision} does not build: {built}")


def prepare(clone: ScratchClone) -> None:
    if not clone.has(f"c{2 * SPAN - 1}"):
        clone.switch("start")
        sizes = random.Random(0)
        for position in range(2 * SPAN):
            moved = padding(16 * sizes.randrange(1, 256)) if position % LAYOUT_EVERY == 1 else None
            clone.commit(f"Change {position}", slow_rope(0.05) if position == SPAN else moved, tag=f"c{position}")
    for position in range(2 * SPAN):
        build(clone, f"c{position}")
    last_good = f"c{SPAN - 1}"
    if not clone.has("memory3"):
        measured = gate(clone, last_good, last_good, "--filter", HIT, "--metric", "run_peak_bytes")
        peak = next(finding["before"] for finding in measured["findings"] if finding["metric"] == "run_peak_bytes")
        for tag, edit in {"slow3": slow_rope(0.03), "memory3": extra_buffer(round(0.03 * peak))}.items():
            clone.switch(last_good)
            clone.commit(tag, edit, tag=tag)
    build(clone, "slow3")
    build(clone, "memory3")


@contextlib.contextmanager
def loaded_core() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as spinner:
        try:
            yield
        finally:
            spinner.kill()


def choose_commits(kind: str, dice: random.Random) -> tuple[str, str]:
    """The two sides always differ in their code's layout."""
    base, head = sorted(dice.sample(range(0, SPAN, LAYOUT_EVERY), 2))
    if kind == "slow5":
        return f"c{base}", f"c{dice.randrange(SPAN, 2 * SPAN)}"
    return f"c{base}", kind if kind in REGRESSED else f"c{head}"


def bisect_trial(clone: ScratchClone, dice: random.Random) -> Trial:
    good = dice.randrange(SPAN)
    ends = ("--good", f"c{good}", "--bad", f"c{good + SPAN}")
    found = clone.assay("bisect", MATRIX, *ends, "--filter", HIT, "--metric", "decode_tok_s", "--restart")
    right = found.get("culprit") == clone.git("rev-parse", f"c{SPAN}")
    probes = [probe["outcome"] for probe in found.get("probes", [])]
    return {
        "base": ends[1],
        "head": ends[3],
        "exit": found["exit"],
        "right": right,
        "probes": probes,
        "error": found.get("error"),
    }


def gate_trial(clone: ScratchClone, kind: str, base: str, head: str) -> Trial:
    options = ("--model", "HuggingFaceTB/SmolLM2-135M-Instruct", "--filter", HIT) if kind == "smollm" else ()
    with loaded_core() if kind == "loaded" else contextlib.nullcontext():
        result = gate(clone, base, head, *options)
    findings = result.get("findings", [])
    return {
        "base": base,
        "head": head,
        "exit": result["exit"],
        "worse": [[f["cell"], f["metric"]] for f in findings if f["verdict"] == "worse"],
        "findings": [f for f in findings if f["log_ratios"]],
        "error": result.get("error"),
    }


def list_cells(clone: ScratchClone) -> dict[str, dict[str, str]]:
    listing = subprocess.run([clone.executable, "list", MATRIX, "--json"], check=True, stdout=subprocess.PIPE).stdout
    return {cell["cell"]: cell["settings"] for cell in json.loads(listing)}


def take_trial(clone: ScratchClone, kind: str, number: int) -> Trial:
    dice = random.Random(f"{kind} {number}")
    started = time.monotonic()
    trial = bisect_trial(clone, dice) if kind == "bisect" else gate_trial(clone, kind, *choose_commits(kind, dice))
    trial = {"kind": kind, "number": number, "seconds": round(time.monotonic() - started, 2), **trial}
    if number < PEER_TRIALS.get(kind, 0):
        base, head = (clone.worker(clone.git("rev-parse", trial[side])) for side in ("base", "head"))
        assert base and head
        trial["peers"] = peer_rules.judge(base, head, list_cells(clone), trial["seconds"])
    return trial


def read_trials(log: Path) -> list[Trial]:
    return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def run(clone: ScratchClone, log: Path, kinds: list[str], seconds: float) -> None:
    """Always takes the kind that is furthest behind, so that each has results whenever it is stopped."""
    end = time.monotonic() + seconds
    done = {kind: sum(trial["kind"] == kind for trial in read_trials(log)) for kind in kinds}
    while time.monotonic() < end and (open_kinds := [kind for kind in kinds if done[kind] < WANTED[kind]]):
        kind = min(open_kinds, key=lambda kind: done[kind] / WANTED[kind])
        trial = take_trial(clone, kind, done[kind])
        done[kind] += 1
        with log.open("a") as lines:
            print(json.dumps(trial), file=lines)
        print(f"{kind} {done[kind]}: exit {trial['exit']} in {trial['seconds']} s", file=sys.stderr)


def is_hit(kind: str, cell: str, metric: str) -> bool:
    return HIT in cell and metric == REGRESSED.get(kind)


def is_error(kind: str, worse: list[list[str]]) -> bool:
    """A false alarm between equivalent builds, or a regression that is not named."""
    return not any(is_hit(kind, *named) for named in worse) if kind in REGRESSED else bool(worse)


def report(trials: list[Trial]) -> None:
    print("| Trials | Taken | Wrong | Inconclusive | Median s | Longest s |\n|---|---|---|---|---|---|")
    for kind in WANTED:
        if taken := [trial for trial in trials if trial["kind"] == kind]:
            wrong = sum(not t["right"] if kind == "bisect" else is_error(kind, t["worse"]) for t in taken)
            seconds = [trial["seconds"] for trial in taken]
            unsure = sum(trial["exit"] > 1 for trial in taken)
            times = f"{statistics.median(seconds):.1f} | {max(seconds):.1f}"
            print(f"| {kind} | {len(taken)} | {wrong} | {unsure} | {times} |")

    # An inconclusive gate counts against Assay here, since the other rules always answer.
    paired = {kind: [t for t in trials if t["kind"] == kind and "peers" in t] for kind in PEER_TRIALS}
    print("\n| Rule | " + " | ".join(f"Errors in {len(taken)} {kind}" for kind, taken in paired.items()) + " | All |")
    print("|---" * (len(paired) + 2) + "|")
    for rule in ("Assay", *peer_rules.RULES):
        errors = [
            sum(
                t["exit"] > 1 or is_error(kind, t["worse"]) if rule == "Assay" else is_error(kind, t["peers"][rule])
                for t in taken
            )
            for kind, taken in paired.items()
        ]
        print(f"| {rule} | " + " | ".join(map(str, errors)) + f" | {sum(errors)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["prepare", "run", "report"])
    parser.add_argument("--assay", type=Path, default=REPOSITORY / "build" / "assay")
    parser.add_argument("--work", type=Path, default=REPOSITORY / "build" / "verdicts")
    parser.add_argument("--kind", action="append", choices=list(WANTED), help="default: all")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no trial after this long")
    arguments = parser.parse_args()

    log = arguments.work / "trials.jsonl"
    if arguments.step == "report":
        report(read_trials(log))
    elif arguments.step == "prepare":
        prepare(ScratchClone(arguments.work, arguments.assay))
    else:
        run(ScratchClone(arguments.work, arguments.assay), log, arguments.kind or list(WANTED), arguments.seconds)


if __name__ == "__main__":
    main()
