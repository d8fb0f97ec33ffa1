"""Scores `assay changes` against Apache Otava and asv, on steps injected into real noise.

    pip install apache-otava asv
    python tests/benchmarks/change_points.py --series FOLDER [--noise-db FILE] [--tuning]

FOLDER holds Mozilla Treeherder's test series as CSV. FILE is a database of at least 40 runs of the same code.
Each peer runs with its defaults and with Assay's floor of 2%, and the best of the four is the one to beat.
"""

import argparse
import json
import resource
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from asv.step_detect import detect_steps
from injected_steps import HELD_OUT_SERIES, TUNING_SERIES, Trial, assay_noise, errors, make_trial, treeherder_noise
from otava.analysis import compute_change_points

FLOOR = 0.02


def otava(values: list[float], floor: float) -> list[int]:
    return [point.index for point in compute_change_points(values, min_magnitude=floor)[0]]


def asv(values: list[float], floor: float) -> list[int]:
    """asv's steps, under the rule of its detect_regressions, but in both directions and whether or not they last."""
    return [
        begin
        for (_, _, before, _, before_error), (begin, _, after, _, after_error) in pairwise(detect_steps(values))
        if abs(after - before) > max(before_error, after_error, floor * min(before, after))
    ]


PEERS: dict[str, Callable[[list[float]], list[int]]] = {
    "Otava": partial(otava, floor=0),
    "Otava, 2%": partial(otava, floor=FLOOR),
    "asv": partial(asv, floor=0.05),
    "asv, 2%": partial(asv, floor=FLOOR),
}


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_assay(binary: Path, trials: list[Trial]) -> tuple[list[list[int]], float]:
    """Its answers, and the CPU time of the whole `changes` command, from start-up to JSON."""
    rows = [f"{i + 1},{i},{cell},{value}" for cell, trial in enumerate(trials) for i, value in enumerate(trial.values)]
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "trials.csv").write_text("\n".join(["time,commit,cell,value", *rows]))
        run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
        run([binary, "import", "trials.csv"])
        start = children_seconds()
        changes = json.loads(run([binary, "changes", "--json"]).stdout)
        seconds = children_seconds() - start
    answers: list[list[int]] = [[] for _ in trials]
    for change in changes:
        answers[int(change["cell"])].append(int(change["commit"]))
    return answers, seconds


def run_peer(detect: Callable[[list[float]], list[int]], trials: list[Trial]) -> tuple[list[list[int]], float]:
    """Its answers, and the CPU time of detection alone."""
    series = [trial.values.tolist() for trial in trials]
    start = time.process_time()
    return [detect(values) for values in series], time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--assay", type=Path, default=Path(__file__).parents[2] / "build/assay")
    parser.add_argument("--series", type=Path)
    parser.add_argument("--noise-db", type=Path)
    parser.add_argument("--tuning", action="store_true", help="score the series that the detector was tuned on")
    parser.add_argument("--trials", type=int, default=150, help="for each source of noise")
    parser.add_argument("--seed", type=int, default=2027)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", RuntimeWarning)  # Otava's t-test warns of constant series.

    names = (TUNING_SERIES if arguments.tuning else HELD_OUT_SERIES) if arguments.series else []
    sources = {name: treeherder_noise(arguments.series, name) for name in names}
    if arguments.noise_db:
        sources["Assay's runs"] = assay_noise(arguments.noise_db)
    if not sources or not all(sources.values()):
        parser.error("give --series, or a --noise-db with at least 40 runs of a timed cell")

    random = np.random.default_rng(arguments.seed)
    trials = [make_trial(stretches, random) for stretches in sources.values() for _ in range(arguments.trials)]
    answers, seconds = {}, {}
    answers["Assay"], seconds["Assay"] = run_assay(arguments.assay.resolve(), trials)
    for name, detect in PEERS.items():
        answers[name], seconds[name] = run_peer(detect, trials)

    print("Misses + false alarms\n\n| Noise | Steps |", " | ".join(answers), "|\n|---|" + "---:|" * (len(answers) + 1))
    for number, source in enumerate(sources):
        part = slice(number * arguments.trials, (number + 1) * arguments.trials)
        cells = " | ".join("{} + {}".format(*errors(trials[part], answer[part])) for answer in answers.values())
        print(f"| {source} | {sum(len(trial.steps) for trial in trials[part])} | {cells} |")
    wrong = {name: sum(errors(trials, answer)) for name, answer in answers.items()}
    print("| All errors | |", " | ".join(map(str, wrong.values())), "|")
    print("| CPU seconds | |", " | ".join(f"{value:.3f}" for value in seconds.values()), "|")
    best = min(PEERS, key=lambda name: wrong[name])
    print(f"\nErrors: {wrong['Assay']} against {wrong[best]} of {best} (target: at most half)")
    print(f"Speed: {seconds['Otava'] / seconds['Assay']:.0f} times Otava's (target: at least 20)")


if __name__ == "__main__":
    main()
