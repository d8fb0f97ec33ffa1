#!/usr/bin/env python3
"""Measures exports from a checkpoint to hybrid context binaries for SM8650, and prints their costs as JSON.

Each case is kept in --out when it finishes, and is not measured again. The exit status is 1 when a target is missed.
"""

import argparse
import json
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

from export_cost import REPOSITORY, measure

RECIPE = ["--qnn", "--soc_model", "SM8650", "--model_mode", "hybrid", "--pt2e_quantize", "qnn_16a4w_block"]
# The compiler sets the peak, so the large model is rounded and calibrated in the quickest way.
CASES = {
    "135m": ("HuggingFaceTB/SmolLM2-135M-Instruct", [], {"seconds": 180}),
    "1.7b": (
        "HuggingFaceTB/SmolLM2-1.7B-Instruct",
        ["--algorithm", "rtn", "--calibration_tokens", "128"],
        {"peak_bytes": 4 << 30},
    ),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assay", type=Path, default=REPOSITORY / "build/assay")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--out", type=Path, default=REPOSITORY / "build/qnn-export")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)

    results = {}
    for case in options.cases:
        name, flags, limits = CASES[case]
        kept = options.out / f"{case}.json"
        if not kept.exists():
            model = subprocess.check_output([options.assay, "locate", name], text=True).strip()
            program = options.out / f"{case}.assay"
            command = [options.assay, "export", "--checkpoint", model, *RECIPE, *flags, "--output_name", program]
            kept.write_text(json.dumps(asdict(measure([str(word) for word in command], program))))
        cost = json.loads(kept.read_text())
        results[case] = cost | {"limits": limits, "missed": [key for key, limit in limits.items() if cost[key] > limit]}
    print(json.dumps(results, indent=2))
    return 1 if any(result["missed"] for result in results.values()) else 0


if __name__ == "__main__":
    sys.exit(main())
