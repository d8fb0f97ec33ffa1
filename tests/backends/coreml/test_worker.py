"""Core ML on the command line and in a matrix. The Mac is a stand-in, so only Assay's side of it is tested."""

import json
import platform
import re
import subprocess
import sys
from pathlib import Path

import coreml_check
import pytest
from conversation import Settings, Skipped
from coreml_emulator import Emulator
from coreml_package import Package, ct
from coreml_peer import CoreMl
from stages import open_stage

TIMINGS = {"prefill_tok_s", "decode_tok_s", "load_ms", "ttft_ms", "run_peak_bytes"}
WORKLOAD = "{.windows = 2, .window = 32}"
TOKENS = list(range(1, 13))


@pytest.fixture
def mac(monkeypatch):
    """macOS 14, whose Core ML is the emulator. Gives the compute units of each model that it has loaded."""
    loaded = []

    def compile_model(package, destination):
        assert package.endswith(".mlpackage") and destination.endswith(".mlmodelc")
        return Path(package).rename(destination)

    def load(compiled, units):
        loaded.append(units)
        return Emulator(Package(Path(compiled)))

    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(platform, "mac_ver", lambda: ("14.6",))
    monkeypatch.setattr(ct.utils, "compile_model", compile_model)
    monkeypatch.setattr(ct.models, "CompiledMLModel", load)
    return loaded


@pytest.fixture
def run(assay, tmp_path):
    """Runs a matrix of the given changes to one table, and returns its cells."""

    def run_tables(*tables):
        (tmp_path / "mine.cpp").write_text(f"""
            #include <assay/matrix.h>
            using namespace assay::matrix;
            int main() {{
              const Table base = Table{{}}.backends({{coreml}}).threads({{1}}).workloads({{{WORKLOAD}}});
              print({{{", ".join("base" + table for table in tables)}}});
            }}""")
        return json.loads(assay("run", "mine.cpp", "--json", cwd=tmp_path).stdout)["cells"]

    return run_tables


def open_cell(stage, package, **settings):
    request = {"stage": stage, "files": {"program": package}, "tokens": TOKENS, "depth": 2, "generate": 3}
    return open_stage(CoreMl(Settings({"max_context": "12"} | settings)), request)


def test_a_matrix_gets_accuracy_alone_and_labelled(run, export):
    finished = export("-qmode int8", context=128)
    *cells, too_old = run(
        ".ios_targets({ios15, ios18})",
        ".qmodes({q8a8w})",
        f'.models({{"{finished}"}}).axis("checkpoint", {{"bundled"}})',
        ".qmodes({q4w}).ios_targets({ios17})",
    )
    for cell, bound in zip(cells, [1e-4, 1e-4, 0.1, 0.005], strict=True):
        assert cell["status"] == "ok"
        assert 0 < cell["metrics"]["kl"]["value"] < bound
        assert cell["metrics"]["file_bytes"]["value"] > 1e6
        assert not TIMINGS & cell["metrics"].keys()
        assert cell["emulator"].startswith("coremltools")
    assert too_old["status"] == "skipped"
    assert "4-bit weights" in too_old["message"]
    assert Package(finished).context == 128


def test_the_built_in_matrix_skips_nothing(assay):
    cells = json.loads(assay("list", "coreml", "--model", "bundled", "--json").stdout)
    assert len(cells) == 15
    assert not [cell for cell in cells if cell["skipped"]]


def test_the_emulator_is_not_timed(export):
    with pytest.raises(Skipped, match="nothing to time"):
        open_cell("timing", export())


def test_a_mac_reports_load_time_latency_and_memory(mac, export):
    package = export("--coreml-compute-units cpu_and_ne")
    program = package.rename(package.with_name("program"))
    stage, reply = open_cell("timing", program)
    assert reply["metrics"].keys() | stage({"what": "sample"})["metrics"].keys() == TIMINGS
    assert reply["settings"]["engine"].startswith("Core ML on macOS 14.6")
    assert reply["settings"]["coreml_ios"] == "15"

    _, reply = open_cell("accuracy", program, coreml_compute_units="all")
    assert "emulator" not in reply and "untimed" not in reply["settings"]
    assert mac == [ct.ComputeUnit.CPU_AND_NE, ct.ComputeUnit.ALL]


def test_a_package_that_does_not_fit_is_skipped(mac, export):
    package = export("--coreml-enable-state")
    with pytest.raises(Skipped, match="needs macOS 15, and this is 14.6"):
        open_cell("accuracy", package)
    with pytest.raises(Skipped, match="holds 32 tokens, and the workload needs 64"):
        open_cell("accuracy", package, max_context="64")


def test_the_check_on_a_mac_can_fail(mac, export, monkeypatch, capsys):
    package = Package(export())
    assert coreml_check.check(package)
    assert mac == [ct.ComputeUnit.CPU_AND_GPU]
    assert "Core ML ran it" in capsys.readouterr().out

    faulty = Emulator(package)
    name = next(name for name in faulty._constants if name.startswith("model_layers_0_self_attn_v_proj_const"))
    faulty._constants[name] = -faulty._constants[name]
    monkeypatch.setattr(ct.models, "CompiledMLModel", lambda *_: faulty)
    assert not coreml_check.check(package)


def test_the_check_says_that_it_is_not_on_a_mac(export, tmp_path):
    def check(path):
        return subprocess.run([sys.executable, "-B", coreml_check.__file__, path], capture_output=True, text=True)

    checked = check(export())
    assert checked.returncode == 0 and "Core ML did not run it" in checked.stdout
    (tmp_path / "empty").mkdir()
    refused = check(tmp_path / "empty")
    assert refused.returncode == 2 and "not an .mlpackage" in refused.stderr
    assert not any((tmp_path / "empty").iterdir())


def test_the_command_line_names_prints_and_inspects_a_package(assay, tmp_path):
    exported = assay("export", "-c", "bundled", "--coreml", "-qmode", "int8", cwd=tmp_path)
    assert "needs iOS 16 or macOS 13, the lowest with 8-bit weights" in exported.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["bundled.mlpackage"]
    assay("export", "-c", "bundled", "--coreml-enable-state", "-n", "bundled.mlpackage/", cwd=tmp_path)

    metadata = json.loads(assay("inspect", tmp_path / "bundled.mlpackage", "--json").stdout)["metadata"]
    expected = {"coreml_ios": "18", "coreml_compute_units": "cpu_and_gpu", "max_context": "1024", "eos_ids": "1"}
    assert metadata.items() >= expected.items()
    refused = assay("generate", "--model_path", tmp_path / "bundled.mlpackage", "--prompt", "Hi", check=False)
    assert refused.returncode == 2 and "only Core ML runs a package" in refused.stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--coreml --coreml-quantize b4w --coreml-ios 17", "iOS 17 is too old for 4-bit weights"),
        ("--coreml --pt2e_quantize coreml_8a_c8w --coreml-ios 16", "too old for 8-bit activations"),
        ("--coreml --coreml-enable-state --coreml-ios 17", "too old for a stateful cache"),
        ("--coreml --coreml-ios 14", "not one of auto, 15"),
        ("--coreml -n model.pte", r"must end in \.mlpackage"),
        ("-X -n model.mlpackage", "contradicts"),
    ],
)
def test_the_command_line_refuses(assay, tmp_path, flags, cause):
    refused = assay("export", "-c", "bundled", *flags.split(), cwd=tmp_path, check=False)
    assert refused.returncode == 2 and re.search(cause, refused.stderr)
    assert not any(tmp_path.iterdir())
