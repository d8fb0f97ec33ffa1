"""What the device layer costs, on the real daemons of tests/harness/devices. It takes root, and an idle machine.

usage: devices.py [ssh] [parallel] [slurm]    (default: all three). It exits with 1 when a target is missed.
"""

import os
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests/harness/devices"))

from outcomes import statuses  # noqa: E402
from rig import Board, Cluster, Rig, unavailable  # noqa: E402

MATRIX = r"""
#include <assay/matrix.h>
using namespace assay::matrix;

std::vector<std::string> numbers(int count) {
  std::vector<std::string> all;
  for (int n = 0; n < count; ++n) all.push_back(std::to_string(n));
  return all;
}

int main() {
  std::vector<Device> eight;
  for (const std::string& n : numbers(8)) eight.push_back(Device::ssh("b" + n, "b" + n));
  const Table waiting = Table{}.samples(1).axis("n", numbers(8)).axis("s", {"4", "8"}).command("wait", "sleep {s}");
  print({
      Table{}.models({"random:vocabulary=64,width=8,heads=1,layers=1"}).backends({portable}).threads({1})
          .workloads({{.name = "tiny", .prompt = 4, .generate = 1, .windows = 1, .window = 8}})
          .qmodes({none, int8}).kv_modes({kv::off, kv::cache, kv::int8}).dtypes({fp32, fp16, bf16}),
      waiting.devices(eight).except([](const Cell& cell) { return cell.device.name != "b" + cell.settings.at("n"); }),
      Table{}.axis("n", numbers(1000)).command("many", "true"),
  });
}
"""


def timed(rig, name, *flags):
    """Seconds, and the number of cells."""
    database = rig.folder / f"{name}.db"
    start = time.perf_counter()
    rig.assay("run", "bench.cpp", *flags, "--db", database)
    seconds = time.perf_counter() - start
    stored = statuses(database)
    assert {status for _, status in stored} == {"ok"}
    return seconds, len(stored)


def ssh(rig):
    """Each cell is exported, scored and timed, on a model too small to take any time. Connecting is included."""
    flags = ("--filter", "tiny", "--device", Board(rig, "board").address)
    timed(rig, "pushing", *flags)
    seconds, cells = timed(rig, "pushed", *flags)
    print(f"ssh: {seconds / cells:.3f} s a cell over {cells} cells; the target is under 0.3 s")
    return seconds / cells < 0.3


def parallel(rig):
    """Eight cells that only wait: all on one device, and then one on each of eight."""
    for number in range(8):
        rig.assay("devices", "--device", Board(rig, f"b{number}").address)
    ratios = []
    for seconds in (4, 8):
        waiting = ("--filter", f"wait/.*s={seconds}")
        one, cells = timed(rig, f"one-{seconds}", *waiting, "--device", "ssh://b0")
        eight, same_cells = timed(rig, f"eight-{seconds}", *waiting)
        assert cells == same_cells == 8
        ratios.append(one / eight)
        print(f"parallel, {seconds} s a cell: {one:.1f} s on one device, {eight:.1f} s on eight: {ratios[-1]:.2f} of 7")
    return min(ratios) >= 7


def slurm(rig):
    """Counts the calls of Slurm's commands for 1,000 cells of three samples each."""
    Cluster(rig)
    for command in ("sbatch", "squeue", "scancel"):
        script = f'#!/bin/sh\necho {command} >>{rig.folder}/calls\nexec {rig.tools}/bin/{command} "$@"\n'
        rig.write(f"counting/{command}", script).chmod(0o755)
    rig.environment["PATH"] = f"{rig.folder}/counting:{rig.environment['PATH']}"
    seconds, cells = timed(rig, "slurm", "--filter", "many", "--executor", "slurm")
    calls = (rig.folder / "calls").read_text().split()
    jobs, polls = calls.count("sbatch"), calls.count("squeue")
    print(f"slurm: {cells} cells in {seconds:.0f} s, with {jobs} jobs and {polls} calls of squeue")
    return cells == 1000 and jobs <= 50 and polls <= 5 + seconds / 30


def main():
    benchmarks = {each.__name__: each for each in (ssh, parallel, slurm)}
    if reason := unavailable():
        sys.exit(reason)
    with Rig(Path(os.environ.get("ASSAY_BUILD") or ROOT / "build").resolve()) as rig:
        rig.write("bench.cpp", MATRIX)
        rig.assay("list", "bench.cpp")
        met = [benchmarks[name](rig) for name in sys.argv[1:] or benchmarks]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
