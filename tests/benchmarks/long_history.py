"""Times `assay changes` and `assay report` on years of nightly runs of 500 cells.

    python tests/benchmarks/long_history.py [--years 1 10] [--keep FOLDER]

The history is synthetic: timings have 3% noise and 2% spikes, memory has 0.3% noise, and each series has a 20% step
about once a year. The targets are 5 s each for one year, and linear growth.
"""

import argparse
import itertools
import json
import os
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

AXES = {
    "backend": ["portable", "xnnpack"],
    "qmode": ["int8", "8da4w", "4w", "torchao:8da3w", "torchao:fpa5w"],
    "group_size": ["32", "64", "128", "256", "row"],
    "kv": ["off", "kv", "kv8", "kv8s", "kv8d"],
    "dtype": ["fp32", "bf16"],
}
# Each metric's usual value and relative noise.
METRICS = {
    "perplexity": (20, 0),
    "kl": (0.05, 0),
    "top1": (0.7, 0),
    "prefill_tok_s": (1500, 0.03),
    "decode_tok_s": (200, 0.03),
    "ttft_ms": (300, 0.03),
    "load_ms": (80, 0.03),
    "run_peak_bytes": (2e8, 0.003),
    "run_anon_bytes": (1e8, 0.003),
    "file_bytes": (9e7, 0),
    "export_ms": (1500, 0.03),
    "export_peak_bytes": (6e7, 0.003),
}
FIRST_NIGHT = 1_500_000_000


def declare_metrics(assay: Path, database: Path) -> None:
    """Has Assay make the schema and its own metrics' rows, and condition 1."""
    rows = "".join(f"1,first,{metric},1\n" for metric in METRICS)
    command = [str(assay), "import", "/dev/stdin", "--db", str(database)]
    subprocess.run(command, input="time,commit,metric,value\n" + rows, text=True, check=True, capture_output=True)


def fill(connection: sqlite3.Connection, nights: int) -> None:
    connection.executescript("DELETE FROM readings; DELETE FROM diagnostics; DELETE FROM results; DELETE FROM runs;")
    connection.execute("DELETE FROM cells")
    settings = [dict(zip(AXES, values, strict=True)) for values in itertools.product(*AXES.values())]
    names = ["/".join(["model", *cell.values()]) for cell in settings]
    connection.executemany("INSERT INTO cells VALUES (?1, ?2, ?2)", enumerate(map(json.dumps, settings)))
    keys, metric_names = zip(*connection.execute("SELECT id, name FROM metrics ORDER BY id"), strict=True)
    usual, noise = np.array([METRICS[name] for name in metric_names]).T

    random = np.random.default_rng(1)
    shape = (len(names), len(keys))
    levels = usual * random.uniform(0.7, 1.2, shape)
    for night in range(nights):
        connection.execute(
            "INSERT INTO runs (id, uuid, kind, matrix, started, finished, commit_id, subject, commit_time, device) "
            "VALUES (?1, ?2, 'nightly', 'nightly', ?3, ?3, ?2, 'Change number ' || ?1, ?3, 'imported')",
            (night, random.bytes(20).hex(), FIRST_NIGHT + 86400 * night),
        )
        first = night * len(names)
        connection.executemany(
            "INSERT INTO results (id, run, cell, conditions, status, name) VALUES (?, ?, ?, 1, 'ok', ?)",
            ((first + cell, night, cell, name) for cell, name in enumerate(names)),
        )
        levels *= np.where(random.random(shape) < 1 / 365, np.where(levels > usual, 1 / 1.2, 1.2), 1)
        values = levels * np.exp(noise * (random.normal(size=shape) + 10 * (random.random(shape) < 0.02)))
        results = np.repeat(np.arange(first, first + len(names)), len(keys)).tolist()
        rows = zip(results, keys * len(names), values.ravel().tolist(), strict=True)
        connection.executemany("INSERT INTO readings VALUES (?, ?, ?)", rows)


def measure(command: list[str | Path]) -> str:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"{command} failed")
    wall = time.perf_counter() - start
    return f"{wall:.2f} s ({usage.ru_utime + usage.ru_stime:.2f} s of CPU, {usage.ru_maxrss / 1024:.0f} MiB)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--assay", type=Path, default=Path(__file__).parents[2] / "build/assay")
    parser.add_argument("--years", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the databases for the next time")
    arguments = parser.parse_args()
    arguments.assay = arguments.assay.resolve()

    print("| Years | Measurements | changes | report | Page |\n|---:|---:|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for years in arguments.years:
            database, page = folder / f"{years}.db", folder / f"{years}.html"
            if not database.exists():
                declare_metrics(arguments.assay, database)
            with closing(sqlite3.connect(database)) as connection, connection:
                if connection.execute("SELECT count(*) FROM runs").fetchone()[0] != 365 * years:
                    fill(connection, 365 * years)
                (count,) = connection.execute("SELECT count(*) FROM readings").fetchone()
            changes = measure([arguments.assay, "changes", "--json", "--db", database])
            report = measure([arguments.assay, "report", "--out", page, "--db", database])
            print(f"| {years} | {count:,} | {changes} | {report} | {page.stat().st_size / 2**20:.0f} MiB |", flush=True)


if __name__ == "__main__":
    main()
