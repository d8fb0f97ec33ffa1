"""Gates a real Google Benchmark binary. Its times are set by hand, so the machine's noise plays no part."""

import json
import subprocess

SOURCE = """
#include <benchmark/benchmark.h>
#include <cstdio>

template <class T>
void Sort(benchmark::State& state) {
  std::puts("noise on standard output");
  for (auto _ : state) state.SetIterationTime(state.range(0) == 8 ? SECONDS : 0.01);
}
BENCHMARK(Sort<int*>)->Arg(8)->Arg(80)->UseManualTime();
BENCHMARK_MAIN();
"""


def test_gate_names_the_one_benchmark_that_slowed(assay, tmp_path):
    (tmp_path / "bench.cpp").write_text(SOURCE.replace("SECONDS", "0.010"))
    identity = ["-c", "user.name=Ada", "-c", "user.email=ada@localhost", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], ["commit", "--message", "Start"]):
        subprocess.run(["git", *identity, *step], cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "bench.cpp").write_text(SOURCE.replace("SECONDS", "0.011"))

    project = ["--build", "c++ bench.cpp -lbenchmark -o bench", "--google-benchmark", "./bench"]
    gate = assay("gate", "--base", "HEAD", *project, "--metric", "real_time", "--json", cwd=tmp_path, check=False)

    assert gate.returncode == 1, gate.stderr
    times = {f["cell"]: f for f in json.loads(gate.stdout)["findings"] if f["metric"] == "real_time"}
    assert {cell: f["verdict"] for cell, f in times.items()} == {
        "Sort<int*>/8/manual_time": "worse",
        "Sort<int*>/80/manual_time": "same",
    }
    assert round(times["Sort<int*>/8/manual_time"]["change"]["estimate"], 3) == 0.1
