#!/usr/bin/env python3
"""Exports one model for Core ML with Assay and with coremltools, and prints what each cost as JSON.

Both write fp16 for iOS 18, with flexible calls and a stateful cache of the same size. Run it with the Python of
scripts/install_coreml.sh; PyTorch is borrowed from the environment of scripts/install_peer.sh. Each side is kept in
--out when it finishes, and is not measured again. The exit status is 1 when a target is missed.
"""

import argparse
import json
import os
import subprocess
import sys
import sysconfig
from dataclasses import asdict
from pathlib import Path

from export_cost import REPOSITORY, measure

CONTEXT = 1024
TARGETS = {"cpu_seconds": 20, "seconds": 20, "peak_bytes": 10}


def parse_options() -> argparse.Namespace:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assay", type=Path, default=REPOSITORY / "build/assay")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a tied Llama, in one file")
    parser.add_argument("--torch", type=Path, default=cache / "assay/venv", help="an environment that has PyTorch")
    parser.add_argument("--threads", default=str(os.cpu_count()))
    parser.add_argument("--out", type=Path, default=REPOSITORY / "build/coreml-export")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    model = subprocess.check_output([options.assay, "locate", options.model], text=True).strip()
    out = options.out / options.model.replace("/", "--")
    out.mkdir(parents=True, exist_ok=True)
    package = out / "model.mlpackage"
    torch = sysconfig.get_path("purelib", vars={"base": options.torch})
    converter = Path(__file__).with_name("coreml_conversion.py")
    recipe = "--coreml", "--coreml-ios", "18", "--max_context_length", CONTEXT, "--threads", options.threads
    commands = {
        "coremltools": [sys.executable, converter, model, package, CONTEXT, options.threads, torch],
        "assay": [options.assay, "export", "--checkpoint", model, *recipe, "--output_name", package],
    }

    costs = {}
    for side, command in commands.items():
        kept = out / f"{side}.json"
        if not kept.exists():
            kept.write_text(json.dumps(asdict(measure([str(word) for word in command], package))))
        costs[side] = json.loads(kept.read_text())
    ratios = {name: round(costs["coremltools"][name] / costs["assay"][name], 1) for name in TARGETS}
    missed = [name for name, least in TARGETS.items() if ratios[name] < least]
    print(json.dumps(costs | {"ratios": ratios, "targets": TARGETS, "missed": missed}, indent=2))
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
