#!/usr/bin/env python3
"""Replays four real regressions among 64 commits of a scratch clone, some of which do not build.

For each, the gate must fail its commit, and a bisection of all 64 must name it; both must give the right cause.
The exit status is 1 otherwise. Builds and probes are kept in --work, so running it again goes on.
"""

import argparse
import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from regressions import CAST_TO_FP32, ONE_DUMMY_TOKEN, ROPE_EXPONENT, SYNTAX_ERROR, Edit, slow_rope
from scratch_clone import HERE, REPOSITORY, ScratchClone

MATRIX = str(HERE / "replay_matrix.cpp")
COMMITS = 64
BROKEN = {7, 8, 16, 31, 32, 47, 48}


@dataclass(frozen=True)
class Case:
    name: str
    position: int
    subject: str
    edit: Edit
    cells: tuple[str, ...]  # The gate must fail each of these; the first is bisected.
    metric: str
    cause: str


CASES = [
    Case("oom", 11, "Load every tensor before quantizing", CAST_TO_FP32, ("random",), "status", "export"),
    Case("calibration", 26, "Calibrate faster", ONE_DUMMY_TOKEN, ("kv8static",), "kl", "calibration ranges moved"),
    Case(
        "rope",
        40,
        "Simplify RoPE's frequencies",
        ROPE_EXPONENT,
        ("/none/", "8da4w.*bf16"),
        "kl",
        r"first grew in \D*0,",
    ),
    Case("slow", 55, "Wait in RoPE", slow_rope(0.05), ("8da4w.*bf16",), "decode_tok_s", "grew in decode/rope"),
]


def make_history(clone: ScratchClone) -> None:
    clone.switch("start")
    cases = {case.position: case for case in CASES}
    for position in range(1, COMMITS + 1):
        if position in cases:
            clone.commit(cases[position].subject, cases[position].edit, tag=cases[position].name)
        elif position in BROKEN and position - 1 not in BROKEN:
            clone.commit("Use a new header", SYNTAX_ERROR)
        elif position - 1 in BROKEN and position not in BROKEN:
            SYNTAX_ERROR.undo(clone.root)
            clone.commit("Mend the build")
        else:
            clone.commit(f"Write note {position}")
    clone.git("tag", "end")


def gate_catches(clone: ScratchClone, case: Case) -> bool:
    gate = clone.assay("gate", MATRIX, "--base", f"{case.name}~", "--head", case.name)
    worse = [finding for finding in gate.get("findings", []) if finding["verdict"] == "worse"]
    caught = gate["exit"] == 1
    for cell in case.cells:
        named = [f for f in worse if re.search(cell, f["cell"]) and f["metric"] == case.metric]
        caught = caught and any(re.search(case.cause, finding["why"]) for finding in named)
        print(json.dumps({"case": case.name, "gate": named or gate}), flush=True)
    return caught


def bisect_names(clone: ScratchClone, case: Case) -> bool:
    ends = ("--good", "start", "--bad", "end")
    found = clone.assay("bisect", MATRIX, *ends, "--filter", case.cells[0], "--metric", case.metric)
    print(json.dumps({"case": case.name, "bisect": found}), flush=True)
    right: bool = found.get("culprit") == clone.git("rev-parse", case.name)
    return right and re.search(case.cause, found["evidence"]["why"]) is not None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assay", type=Path, default=REPOSITORY / "build" / "assay")
    parser.add_argument("--work", type=Path, default=REPOSITORY / "build" / "verdicts")
    parser.add_argument("--case", action="append", choices=[case.name for case in CASES], help="default: all")
    arguments = parser.parse_args()

    clone = ScratchClone(arguments.work, arguments.assay)
    if not clone.has("end"):
        make_history(clone)
    passed = True
    for case in CASES:
        if case.name in (arguments.case or [case.name]):
            gate, bisect = gate_catches(clone, case), bisect_names(clone, case)
            print(
                f"{case.name}: gate {'ok' if gate else 'WRONG'}, bisect {'ok' if bisect else 'WRONG'}", file=sys.stderr
            )
            passed = passed and gate and bisect
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
