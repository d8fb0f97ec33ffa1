"""Each command that needs no peer or device, on a small input, a large one and ten times that. Run it when idle.

Export, generation and the verdicts have benchmarks of their own for large models.
"""

import argparse
import shlex
import subprocess
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

ROOT = Path(__file__).resolve().parents[2]
SCALES = (1, 100, 1000)
MATRIX = """#include <assay/matrix.h>
using namespace assay::matrix;
int main() {
  std::vector<std::string> values;
  for (int n = 0; n < CELLS; ++n) values.push_back(std::to_string(n));
  print({Table{}.axis("n", values).samples(1).command("nothing", "true")});
}
"""

# What one unit of scale is, and the command. A line that ends in ONCE changes what it reads.
ONCE = "  # once"
COMMANDS = [
    ("", "--help"),
    ("", "completion bash"),
    ("", "cache"),
    ("", "inspect model.assay"),
    ("", "generate -m model.assay --prompt Once --max_new_tokens 1"),
    ("", "run smoke --filter native/int8/kv/ --db smoke.db"),
    ("", "pick --db smoke.db"),
    ("10 kB of text", "tokenize -m model.assay <text.txt"),
    ("10 kB of text", "eval -m model.assay --text text.txt --windows 1"),
    ("10 kB of text", "export -c bundled -qmode 8da4w -n out --calibration_file text.txt --calibration_tokens 512"),
    ("10 cells", "list matrix.cpp"),
    ("1 cell", "run few.cpp --db run.db"),
    ("1,000 values", "import history.csv" + ONCE),
    ("1,000 values", "merge assay.db --db merged.db" + ONCE),
    ("1,000 values", "results"),
    ("1,000 values", "results --list"),
    ("1,000 values", "show latest cell-0"),
    ("1,000 values", "compare latest~1 latest"),
    ("1,000 values", "changes"),
    ("1,000 values", "report"),
    ("1,000 values", "alerts"),
]


def write_inputs(folder: Path, scale: int) -> None:
    (folder / "text.txt").write_text((ROOT / "bundled/evaluation.txt").read_text() * scale)
    (folder / "matrix.cpp").write_text(MATRIX.replace("CELLS", str(10 * scale)))
    (folder / "few.cpp").write_text(MATRIX.replace("CELLS", str(scale)))
    cells = min(20 * scale, 1000)
    rows = (
        f"{1_700_000_000 + night * 86400},{night:040x},cell-{cell},decode_tok_s,tok/s,{100 + (night + cell) % 3}\n"
        for night in range(1000 * scale // cells)
        for cell in range(cells)
    )
    (folder / "history.csv").write_text("time,commit,cell,metric,unit,value\n" + "".join(rows))


def milliseconds(assay: Path, command: str, folder: Path) -> float:
    """The median of as many runs as fit in half a second. A matrix is compiled beforehand."""

    def once(line: str) -> float:
        start = perf_counter()
        result = subprocess.run(f"exec {shlex.quote(str(assay))} {line}", shell=True, cwd=folder, capture_output=True)
        if result.returncode > 1:
            raise RuntimeError(f"{line}: {result.stderr.decode()}")
        return 1000 * (perf_counter() - start)

    if ".cpp" in command:
        once(f"list {command.split()[1]}")
    times = [once(command)]
    while sum(times) < 500 and not command.endswith(ONCE):
        times.append(once(command))
    return median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assay", type=Path, default=ROOT / "build/assay")
    assay = parser.parse_args().assay.resolve()
    rows: dict[tuple[str, str], list[str]] = {row: [] for row in COMMANDS}
    for scale in SCALES:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_inputs(folder, scale)
            milliseconds(assay, "export -c bundled -qmode 8da4w -n model.assay" + ONCE, folder)
            for (unit, command), times in rows.items():
                times.append(f"{milliseconds(assay, command, folder):,.0f}" if unit or not times else "")
    print(f"| Milliseconds | Unit | {' | '.join(f'× {scale:,}' for scale in SCALES)} |\n|---|---|--:|--:|--:|")
    for (unit, command), times in rows.items():
        print(f"| `{command.removesuffix(ONCE)}` | {unit} | {' | '.join(times)} |")


if __name__ == "__main__":
    main()
