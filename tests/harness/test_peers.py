"""llama.cpp and ExecuTorch as back ends. scripts/install_peer.sh installs them."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from safetensors.torch import load_file, save_file

INSTALLED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "assay/peers/llama.cpp"
WORKLOAD = "{.prompt = 8, .generate = 4, .depth = 16, .windows = 2, .window = 48}"
TIMINGS = {"prefill_tok_s", "decode_tok_s", "load_ms", "ttft_ms", "run_peak_bytes", "file_bytes"}


@pytest.fixture(scope="module")
def worker(repo_root, tmp_path_factory):
    """Sends requests to a peer's worker and returns the replies, or skips the test if the peer is absent."""
    environment = os.environ | {"ASSAY_CACHE": str(tmp_path_factory.mktemp("cache"))}

    def converse(backend, *requests):
        command = [sys.executable, "-B", repo_root / "harness/peers/worker", backend]
        if subprocess.run([*command, "--describe"], capture_output=True).returncode != 0:
            pytest.skip(f"run scripts/install_peer.sh {backend}")
        lines = "".join(json.dumps(request, default=str) + "\n" for request in requests)
        result = subprocess.run(command, input=lines, stdout=subprocess.PIPE, text=True, check=True, env=environment)
        return [json.loads(line) for line in result.stdout.splitlines()]

    return converse


@pytest.fixture(scope="module")
def model(repo_root, tmp_path_factory):
    """The bundled model's first layer, since ExecuTorch's exporter takes its time over each."""
    source, folder = repo_root / "bundled/model", tmp_path_factory.mktemp("one_layer")
    weights = load_file(source / "model.safetensors")
    kept = {name: weight for name, weight in weights.items() if "layers." not in name or "layers.0." in name}
    save_file(kept, folder / "model.safetensors")
    config = json.loads((source / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 1}))
    shutil.copy(source / "tokenizer.json", folder)
    return folder


@pytest.fixture
def run(assay, tmp_path):
    """Runs a matrix of the given changes to one table, and returns its cells."""

    def run_tables(*tables, **options):
        (tmp_path / "mine.cpp").write_text(f"""
            #include <assay/matrix.h>
            using namespace assay::matrix;
            int main() {{
              const Table base = Table{{}}.workloads({{{WORKLOAD}}}).threads({{1}}).samples(1);
              print({{{", ".join("base" + table for table in tables)}}});
            }}""")
        cells = json.loads(assay("run", "mine.cpp", "--json", cwd=tmp_path, **options).stdout)["cells"]
        return [
            cell | {"values": {name: metric["value"] for name, metric in cell["metrics"].items()}} for cell in cells
        ]

    return run_tables


def open_export(settings, model="", program=""):
    return {"request": "open", "stage": "export", "settings": settings, "files": {"model": model, "program": program}}


@pytest.mark.parametrize("backend", ["llama.cpp", "executorch"])
def test_a_float_cell_agrees_with_our_reference(backend, worker, run, model):
    worker(backend)
    (cell,) = run(f'.models({{"{model}"}}).backends({{{backend.replace(".", "_")}}})')
    assert cell["values"]["kl"] < 1e-4
    assert cell["values"]["top1"] > 0.97
    assert all(cell["values"][name] > 0 for name in {*TIMINGS, "export_ms", "export_peak_bytes"})


@pytest.mark.parametrize(("backend", "name"), [("llama.cpp", "m.gguf"), ("executorch", "m.pte")])
def test_an_existing_4_bit_file_is_a_model(backend, name, worker, run, model, tmp_path):
    recipe = {"qmode": "8da4w", "max_context": "48"} | ({"embedding": "8,0"} if backend == "executorch" else {})
    export = open_export(recipe, model, tmp_path / name), {"request": "measure", "what": "export"}
    size = worker(backend, *export)[1]["metrics"]["file_bytes"]
    assert size < 0.7 * (model / "model.safetensors").stat().st_size

    table = f'.models({{"{name}"}}).qmodes({{none, int8}})'
    alone, scored = run(table, table + f'.axis("checkpoint", {{"{model}"}})')
    assert alone["cell"].startswith(f"{name}/{backend}/")
    assert alone["values"].keys() >= TIMINGS
    assert not alone["values"].keys() & {"kl", "export_ms"}
    assert 1e-4 < scored["values"]["kl"] < 0.2
    assert scored["values"]["file_bytes"] == size == (tmp_path / name).stat().st_size


def test_a_calibrated_llama_cpp_cell_has_an_importance_matrix_of_its_own(worker, run, model):
    worker("llama.cpp")
    table = f'.models({{"{model}"}}).qmodes({{q8da4w}})'
    ours, plain, weighed = run(
        table + ".backends({native}).calibration_tokens({1024})",
        table + ".backends({llama_cpp}).calibration_tokens({0, 1024})",
    )
    assert ours["values"]["kl"] < weighed["values"]["kl"] < 0.9 * plain["values"]["kl"]


def test_a_copied_build_is_the_one_that_runs(worker, run, assay, tmp_path):
    worker("llama.cpp")
    copy = tmp_path / "my llama"
    (copy / "ggml").mkdir(parents=True)
    for part in ("include", "ggml/include", "convert_hf_to_gguf.py", "conversion", "gguf-py"):
        (copy / part).symlink_to(INSTALLED / part)
    shutil.copytree(INSTALLED / "build/bin", copy / "build/bin", symlinks=True)

    # A model with no tokenizer. The dynamic loader logs each library that it starts.
    table = '.models({"random:width=64,layers=1,vocabulary=512"}).backends({llama_cpp}).qmodes({int8})'
    debug = {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": str(tmp_path / "loader")}
    (cell,) = run(table + '.axis("build", {"my llama"})', env=debug)
    assert cell["values"]["kl"] < 0.01
    assert f"{copy}/build/bin/libllama" in assay("show", "latest", cell["cell"], cwd=tmp_path).stdout
    lines = [line for log in tmp_path.glob("loader.*") for line in log.read_text().splitlines()]
    started = [line for line in lines if "calling init" in line and "libggml" in line]
    assert started
    assert all(str(copy) in line for line in started)


def test_a_gate_runs_each_commits_own_build(worker, assay, model, tmp_path):
    """Its converter is a stand-in, which the second commit breaks."""
    worker("llama.cpp")
    repo = tmp_path / "repo"
    repo.mkdir()
    for part in ("include", "ggml", "build"):
        (repo / part).symlink_to(INSTALLED / part)
    git = ["git", "-C", repo, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    for change in ("import sys; open(sys.argv[5], 'w').write('GGUF')", "raise SystemExit('broken converter')"):
        (repo / "convert_hf_to_gguf.py").write_text(change)
        subprocess.run([*git, "add", "."], check=True)
        subprocess.run([*git, "commit", "-qm", "Change the converter"], check=True)

    def gate(axis):
        table = f'Table{{}}.models({{"{model}"}}).backends({{llama_cpp}}).export_only(){axis}'
        source = f"#include <assay/matrix.h>\nusing namespace assay::matrix;\nint main() {{ print({{{table}}}); }}"
        (tmp_path / "mine.cpp").write_text(source)
        arguments = "--repo", repo, "--base", "HEAD~", "--build", "true"
        return assay("gate", "mine.cpp", *arguments, cwd=tmp_path, check=False)

    own, installed = gate('.axis("build", {"."})'), gate("")
    assert own.returncode == 1
    assert "broken converter" in own.stdout
    assert installed.returncode == 2
    assert "the same build at every commit" in installed.stderr


@pytest.mark.parametrize(
    ("backend", "settings", "outcome", "words"),
    [
        ("llama.cpp", {"qmode": "8da4w", "group_size": "64"}, "skipped", "no format like"),
        ("llama.cpp", {"kv": "off"}, "skipped", "KV cache"),
        ("llama.cpp", {"format": "Q4_9"}, "error", "Q4_K_M"),
        ("llama.cpp", {"repack": "yes"}, "error", "on or off"),
        ("llama.cpp", {"build": "nowhere"}, "skipped", "no libllama.so"),
        ("executorch", {"qmode": "torchao:8da3w"}, "skipped", "Arm"),
        ("executorch", {"repack": "on"}, "error", "unknown setting 'repack'"),
    ],
)
def test_what_a_peer_cannot_do_is_named(backend, settings, outcome, words, worker):
    assert words in worker(backend, open_export(settings))[0][outcome]


def test_a_damaged_file_fails_its_cell_and_a_missing_one_is_bad_input(worker, run, assay, tmp_path):
    worker("llama.cpp")
    (tmp_path / "bad.gguf").write_text("not a model")
    (cell,) = run('.models({"bad.gguf"})', check=False)
    assert cell["status"] == "crashed"
    assert "could not load" in cell["message"]

    (tmp_path / "bad.gguf").unlink()
    result = assay("run", "mine.cpp", cwd=tmp_path, check=False)
    assert result.returncode == 2
    assert "bad.gguf" in result.stderr


def test_an_absent_peer_is_skipped_with_the_way_to_add_it(assay, tmp_path):
    nothing = {"XDG_CACHE_HOME": str(tmp_path), "PATH": str(tmp_path)}
    arguments = "run", "peers", "--model", "bundled", "--filter", "llama.cpp|executorch", "--json"
    cells = json.loads(assay(*arguments, env=nothing).stdout)["cells"]
    backends = json.loads(assay("doctor", "--json", env=nothing).stdout)["backends"]
    for name, cell in zip(("executorch", "executorch", "llama.cpp"), cells, strict=True):
        assert cell["status"] == "skipped"
        assert f"scripts/install_peer.sh {name}" in cell["message"]
        assert backends[name] == {"available": False, "reason": cell["message"]}


def test_the_benchmark_compares_every_row_and_resumes(worker, repo_root, build_dir, model, tmp_path):
    worker("llama.cpp")
    command = [sys.executable, "-B", repo_root / "tests/benchmarks/peers.py", "--models", model, "--json"]
    command += ["--text", repo_root / "bundled/calibration.txt", "--build", build_dir, "--out", tmp_path]
    command += ["--skip", "/|executorch", "--rounds", "2", "--threads", "1"]
    environment = os.environ | {"ASSAY_CACHE": str(tmp_path / "cache")}
    first, second = (subprocess.check_output(command, env=environment) for _ in range(2))
    rows = json.loads(first)["samples"][str(model)]
    assert list(rows.pop("bandwidth")) == ["native"]
    assert [list(samples) for samples in rows.values()] == [["native", "llama.cpp"]] * 7
    assert all(0 < kl < 0.2 for (kl,) in rows["kl"].values())
    assert len(rows["depth"]["llama.cpp"]) == 2
    assert first == second
