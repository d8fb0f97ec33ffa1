"""tests/benchmarks/accuracy.py on the bundled model. test_peers.py covers llama.cpp's side of it."""

import csv
import os
import subprocess
import sys


def test_it_scores_a_recipe_and_a_second_run_resumes(repo_root, build_dir, assay, tmp_path):
    bundled, flags = repo_root / "bundled", "-qmode 8da4w -d fp16"
    command = [sys.executable, "-B", repo_root / "tests/benchmarks/accuracy.py", "--model", "bundled", "--threads", "1"]
    command += ["--text", bundled / "calibration.txt", "--unlike", bundled / "evaluation.txt", "--windows", "1"]
    command += ["--tokens", "512", f"--recipe={flags}", "--build", build_dir]
    command += ["--out", tmp_path, "--csv", tmp_path / "scores.csv"]
    environment = os.environ | {"ASSAY_CACHE": str(tmp_path / "cache")}
    first, second = (subprocess.run(command, env=environment, capture_output=True, text=True) for _ in range(2))
    assert first.returncode == 0, first.stderr
    assert (second.stdout, second.stderr) == (first.stdout, "")

    with (tmp_path / "scores.csv").open(newline="") as file:
        values = {(row["cell"], row["metric"]): float(row["value"]) for row in csv.DictReader(file)}
    assert 0 < values[f"Assay/{flags}", "kl"] < 0.1
    assay("import", "scores.csv", cwd=tmp_path)
