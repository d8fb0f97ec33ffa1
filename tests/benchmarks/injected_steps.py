"""Makes trials for a change-point detector by injecting known steps into real noise, and scores answers."""

import csv
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]

# The rows of each Treeherder series that lie between its own changes: those that Treeherder reports, and those that
# show in a plot (model-labelled).
QUIET_ROWS = {
    "a11y": [(0, 150), (430, 775)],
    "runs1": [(0, 110)],
    "runs2": [(0, 625), (700, 895), (1140, 1365), (1375, 1550)],
    "runs4": [(0, 255), (265, 2500), (2600, 4900)],
    "runs5": [(0, 217)],
}
TUNING_SERIES = ["a11y", "runs2"]
HELD_OUT_SERIES = ["runs1", "runs4", "runs5"]

LONGEST_TRIAL = 120
SHORTEST_LEVEL = 10
TOLERANCE = 5


@dataclass
class Trial:
    values: Values
    steps: list[int]


def treeherder_noise(folder: Path, name: str) -> list[Values]:
    with (folder / f"{name}.csv").open(newline="") as file:
        values = np.array([float(row["value"]) for row in csv.DictReader(file)])
    return [values[begin:end] for begin, end in QUIET_ROWS[name]]


def assay_noise(database: Path) -> list[Values]:
    """Each cell's rates and first-token times, from runs of the same code."""
    query = """SELECT cell, metric, value FROM measurements
               WHERE metric IN ('prefill_tok_s', 'decode_tok_s', 'ttft_ms') ORDER BY time"""
    series: dict[tuple[str, str], list[float]] = {}
    with closing(sqlite3.connect(f"{database.resolve().as_uri()}?mode=ro", uri=True)) as connection:
        for cell, metric, value in connection.execute(query):
            series.setdefault((cell, metric), []).append(value)
    return [np.array(values) for values in series.values() if len(values) >= 4 * SHORTEST_LEVEL]


def deviation(values: Values) -> float:
    """The relative spread about the median; with two modes, about the nearer one."""
    logs = np.log(values)
    return float(np.quantile(np.abs(logs - np.quantile(logs, 0.5, method="lower")), 0.4)) / 0.524


def make_trial(stretches: Sequence[Values], random: np.random.Generator) -> Trial:
    """A window of noise with 0 to 2 steps up or down, each 1 to 4 times the larger of 3% and two deviations."""
    lengths = np.array([len(stretch) for stretch in stretches])
    stretch = stretches[random.choice(len(stretches), p=lengths / lengths.sum())]
    length = min(LONGEST_TRIAL, len(stretch))
    begin = random.integers(len(stretch) - length + 1)
    values = stretch[begin : begin + length].copy()
    smallest = max(0.03, 2 * deviation(values))
    count = random.integers(3)
    while True:
        steps = sorted(int(step) for step in random.integers(length, size=count))
        if np.diff([0, *steps, length]).min() >= SHORTEST_LEVEL:
            break
    for step in steps:
        values[step:] *= np.exp(smallest * random.choice([1, 1.5, 2, 4]) * random.choice([-1, 1]))
    return Trial(values, steps)


def errors(trials: Sequence[Trial], answers: Sequence[Sequence[int]]) -> tuple[int, int]:
    """Misses and false alarms. An answer within TOLERANCE of a step finds it, and a step is found once."""
    misses = false_alarms = 0
    for trial, answer in zip(trials, answers, strict=True):
        unmatched = list(answer)
        for step in trial.steps:
            near = [index for index in unmatched if abs(index - step) <= TOLERANCE]
            if near:
                unmatched.remove(near[0])
            else:
                misses += 1
        false_alarms += len(unmatched)
    return misses, false_alarms
