"""Checks the history commands against the programs that really write and read their formats."""

import csv
import io
import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import cmarkgfm
import pytest

COMPARE_PY = Path("/usr/share/benchmark/compare.py")

BENCHMARK = r"""
#include <benchmark/benchmark.h>
void fixed(benchmark::State& state) {
  for (auto _ : state) state.SetIterationTime(0.002);
  state.counters["misses"] = 0;  // Its coefficient of variation is NaN.
}
void broken(benchmark::State& state) { state.SkipWithError("no device"); }
BENCHMARK(fixed)->UseManualTime()->Iterations(3)->Repetitions(4)->Unit(benchmark::kMillisecond);
BENCHMARK(broken);
BENCHMARK_MAIN();
"""


@pytest.fixture
def run(assay, tmp_path):
    return lambda *arguments, **options: assay(*arguments, cwd=tmp_path, **options)


def test_imports_what_google_benchmark_writes(run, tmp_path):
    (tmp_path / "bench.cpp").write_text(BENCHMARK)
    subprocess.run(["g++", "bench.cpp", "-lbenchmark", "-o", "bench"], cwd=tmp_path, check=True)
    subprocess.run(["./bench", "--benchmark_out=bench.json"], cwd=tmp_path, check=True, capture_output=True)
    run("import", "bench.json", "--commit", "abc")
    assert json.loads(run("import", "bench.json", "--commit", "abc", "--json").stdout)["added"] == 0

    fixed, broken = json.loads(run("results", "abc", "--json").stdout)["cells"]
    assert fixed["metrics"]["real_time"]["samples"] == pytest.approx([2e6] * 4)
    assert (broken["status"], broken["message"]) == ("crashed", "no device")


@pytest.mark.skipif(not COMPARE_PY.exists(), reason="libbenchmark-tools is not installed")
def test_compare_py_sees_a_slowdown_in_our_export(run, tmp_path):
    for commit, rate in [("base", 100), ("head", 80)]:
        samples = [rate * (1 + i / 1000) for i in range(9)]
        row = {"model_filename": "m.gguf", "n_prompt": 0, "n_gen": 8, "avg_ts": rate, "samples_ts": samples}
        run("import", "/dev/stdin", "--commit", commit, input=json.dumps([row]))
        (tmp_path / f"{commit}.json").write_text(run("results", commit, "--format", "gbench").stdout)
    command = [sys.executable, COMPARE_PY, "--dump_to_json", "diff.json", "benchmarks", "base.json", "head.json"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)

    decode = json.loads((tmp_path / "diff.json").read_text())[0]
    assert [each["time"] for each in decode["measurements"]] == pytest.approx([0.25] * 9)
    assert decode["utest"]["time_pvalue"] < 0.001


@pytest.mark.parametrize(
    "name",
    ["=cmd|' /C calc'!A0", "<img src=x> **b** [l](https://e.org) www.e.org `c` ~~s~~ _i_ &amp; \\| $x$", '@a,"b";c'],
)
def test_names_stay_text_in_markdown_and_csv(run, name):
    rows = io.StringIO()
    csv.writer(rows).writerows(
        [
            ["time", "commit", "subject", "cell", "metric", "value"],
            [1, "a", name, name, "kl", 1],
            [2, "b", name, name, "kl", 2],
        ]
    )
    run("import", "/dev/stdin", input=rows.getvalue())

    for command in [["results"], ["results", "--list"], ["changes"], ["compare", "latest~1", "latest"]]:
        html = cmarkgfm.github_flavored_markdown_to_html(run(*command, "--format", "markdown").stdout)
        page = ElementTree.fromstring(f"<body>{html}</body>")
        assert {tag.tag for tag in page.iter()} <= {
            "body",
            "h3",
            "p",
            "ul",
            "li",
            "table",
            "thead",
            "tbody",
            "tr",
            "th",
            "td",
        }
        assert name in [cell.text for cell in page.iter("td")]
    for command in ["results", "changes"]:
        (row,) = csv.DictReader(io.StringIO(run(command, "--format", "csv").stdout))
        assert row["cell"] == row["subject"] == ("'" + name if name[0] in "=@" else name)


def test_finds_the_large_changes_that_treeherder_does(run, shared_data):
    run("import", *(shared_data / f"series/{name}.csv" for name in ["runs1", "runs2", "runs5"]))
    found = {(change["cell"], change["time"]) for change in json.loads(run("changes", "--json").stdout)}
    assert found >= {("runs1", 1365019665), ("runs2", 1358971894), ("runs2", 1365014104)}
    assert [cell for cell, _ in found if cell != "runs2"] == ["runs1"]


def test_a_spreadsheets_csv_gives_the_same_values(run, tmp_path):
    (tmp_path / "saved.csv").write_bytes(b'\xef\xbb\xbf"Time";"Commit";"Value"\r\n2027-01-31 04:05;abc;1.5\r\n;;\r\n')
    run("import", "saved.csv")
    (row,) = csv.DictReader(io.StringIO(run("results", "--format", "csv").stdout))
    assert (row["time"], row["commit"], row["value"]) == ("2027-01-31T04:05:00Z", "abc", "1.5")


def test_bad_input_exits_with_2_and_loses_nothing(run, tmp_path):
    def refusal(*arguments):
        result = run(*arguments, check=False)
        assert result.returncode == 2
        return result.stderr

    (tmp_path / "good.csv").write_text("time,commit,value\n1,a,1\n")
    (tmp_path / "bad.csv").write_text("time,commit,value\n1,a,fast\n")
    assert "bad.csv: row 2: 'fast' is not a number" in refusal("import", "good.csv", "bad.csv")
    assert "assay.db does not exist" in refusal("changes")

    run("import", "good.csv")
    before = (tmp_path / "assay.db").read_bytes()
    assert "not a web page" in refusal("report", "--out", "assay.db")
    assert "unknown format 'xml'" in refusal("changes", "--format", "xml")
    assert "no metric 'kl'" in refusal("changes", "--metric", "kl")
    assert "not a regular expression" in refusal("report", "--filter", "(")
    assert "no run or commit 'zzz'" in refusal("compare", "latest", "zzz")
    assert (tmp_path / "assay.db").read_bytes() == before
