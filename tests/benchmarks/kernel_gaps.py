"""Where `native` falls short in kernel_benchmark's JSON: behind `xnnpack`, or slower with fewer bits."""

import argparse
import json
import re
from pathlib import Path
from statistics import geometric_mean

Times = dict[tuple[str, ...], float]


def read_linears(file: Path) -> Times:
    """By back end, qmode, group, dtype and tokens; the fastest repetition of each."""
    times: Times = {}
    for run in json.loads(file.read_text())["benchmarks"]:
        kind, *key = run["name"].partition("/iterations:")[0].split("/")
        if kind == "linear" and run["run_type"] == "iteration":
            times[tuple(key)] = min(run["real_time"], times.get(tuple(key), run["real_time"]))
    return times


def print_against_xnnpack(times: Times) -> None:
    print("| Tokens | Cells | `native` over `xnnpack`: mean | Least | In |\n|--:|--:|--:|--:|---|")
    for tokens in sorted({key[-1] for key in times}, key=int):
        speedups = {
            "/".join(recipe): time / times["native", *recipe, tokens]
            for (backend, *recipe, count), time in times.items()
            if backend == "xnnpack" and count == tokens
        }
        worst = min(speedups, key=speedups.__getitem__)
        mean = geometric_mean(speedups.values())
        print(f"| {tokens} | {len(speedups)} | {mean:.2f}× | {speedups[worst]:.2f}× | `{worst}` |")


def print_by_width(times: Times) -> None:
    rows: dict[tuple[str, str], dict[int, float]] = {}
    for (backend, qmode, group, _, tokens), time in times.items():
        if backend == "native" and tokens == "1" and (family := re.fullmatch(r"torchao:(8da|fpa)(\d)w", qmode)):
            rows.setdefault((family[1], group), {})[int(family[2])] = time
    print(f"| One token, µs, by bits | {' | '.join(map(str, range(1, 9)))} |\n|---|{'--:|' * 8}")
    for (family, group), by_bits in sorted(rows.items()):
        values = (f"{by_bits[bits]:.0f}" if bits in by_bits else "" for bits in range(1, 9))
        print(f"| `{family}`, {group} | {' | '.join(values)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="written by kernel_benchmark --benchmark_out=FILE")
    times = read_linears(parser.parse_args().file)
    print_against_xnnpack(times)
    print()
    print_by_width(times)


if __name__ == "__main__":
    main()
