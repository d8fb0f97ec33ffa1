#!/usr/bin/env python3
"""The KL divergence of each static recipe, against its target. Run it again to resume.

It calibrates on the last 500 KB of wiki.test.raw, and scores the first windows.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parents[2]
TARGETS = {"16a8w": 0.01, "16a4w_block": 0.10, "8a8w": 0.06}
CALIBRATION_BYTES = 500_000


def measure(options: argparse.Namespace, flags: list[str]) -> dict[str, Any]:
    def assay(*arguments: object) -> Any:
        command = [options.build / "assay", *arguments, "--threads", options.threads, "--json"]
        return json.loads(subprocess.check_output(list(map(str, command))))

    text = options.out / "calibration.txt"
    text.write_bytes(options.wikitext.read_bytes()[-CALIBRATION_BYTES:].partition(b"\n")[2])
    program = options.out / "program.assay"
    data = ["--calibration_file", text, "--calibration_tokens", options.tokens]
    exported = assay("export", "-c", options.model, "-n", program, "--keep_inaccurate", *data, *flags)
    scored = ["--reference", options.model, "--text", options.wikitext, "--windows", options.windows]
    scores = assay("eval", "-m", program, *scored)
    program.unlink()
    return {"export": exported, "eval": scores}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other flags go to `assay export`.", allow_abbrev=False
    )
    parser.add_argument("wikitext", type=Path, help="wiki.test.raw")
    parser.add_argument("--out", type=Path, required=True, help="a folder for the results")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--qmodes", nargs="+", default=list(TARGETS))
    parser.add_argument("--tokens", type=int, default=8192, help="to calibrate on")
    parser.add_argument("--windows", type=int, default=8)
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--build", type=Path, default=REPOSITORY / "build")
    options, others = parser.parse_known_args()

    options.out.mkdir(parents=True, exist_ok=True)
    store = options.out / "results.json"
    results = json.loads(store.read_text()) if store.exists() else {}
    missed = False
    for qmode in options.qmodes:
        key = " ".join(map(str, [options.model, options.tokens, options.windows, qmode, *others]))
        if key not in results:
            results[key] = measure(options, ["-qmode", qmode, *others])
            store.with_suffix(".draft").write_text(json.dumps(results, indent=1))
            store.with_suffix(".draft").replace(store)
        exported, scores = results[key]["export"], results[key]["eval"]
        missed |= scores["kl"] > TARGETS.get(qmode, float("inf"))
        print(
            f"{qmode:12} {exported['file_bytes'] / 1e6:6.1f} MB  KL {scores['kl']:.4f} (target {TARGETS.get(qmode)})"
            f"  top-1 {scores['top1']:.1%}  in the export's check {exported['check']['kl']:.4f}",
            flush=True,
        )
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
