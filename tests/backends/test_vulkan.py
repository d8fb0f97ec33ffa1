"""The vulkan back end as users reach it, its weights against torchao's, and its shaders as Metal."""

import json
import os
import shlex
import sqlite3
import subprocess
import sys
from pathlib import Path

import llama_models
import numpy as np
import pytest
from huggingface_hub import snapshot_download
from torchao.experimental.quant_api import UIntxWeightOnlyQuantizedLinear

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "exporters"))
from test_parity import meta, random_model  # noqa: E402

SHADERS = sorted(path.stem for path in (Path(__file__).resolve().parents[2] / "backends/vulkan/shaders").glob("*.comp"))
NO_DRIVER = {"VK_DRIVER_FILES": "/no/such/driver.json", "VK_ICD_FILENAMES": "/no/such/driver.json"}


@pytest.fixture(scope="module")
def program(assay, tmp_path_factory):
    """Exported with no driver in sight."""
    path = tmp_path_factory.mktemp("vulkan") / "bundled.assay"
    assay("export", "-c", "bundled", "-V", "-qmode", "torchao:fpa4w", "-n", path, env=NO_DRIVER)
    return path


@pytest.fixture(scope="module")
def gpu(assay, program):
    """A short benchmark's report. Skips where there is no GPU, unless validation was asked for, as CI does."""
    run = assay("bench", "--model_path", program, "-p", 16, "-n", 2, "-r", 1, "--profile", "--json", check=False)
    if "cannot run on vulkan" in run.stderr and not os.environ.get("ASSAY_VULKAN_VALIDATE"):
        pytest.skip(run.stderr)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


def stored_weights(assay, path, name, bits, group):
    """Reads a matrix of panels with fp32 scales and offsets, from docs/program-format.md alone."""
    data = path.read_bytes()
    start = int.from_bytes(data[32:40], "little")
    for tensor in json.loads(assay("inspect", path, "--json").stdout)["tensors"]:
        if tensor["name"] == name:
            break
        start += tensor["bytes"]
    panels = tensor["rows"] // 16
    groups = np.frombuffer(data, np.uint8, tensor["bytes"], start).reshape(panels, tensor["columns"] // group, -1)
    scales, offsets = (groups[..., at : at + 64].copy().view(np.float32)[:, :, None, :, None] for at in (0, 64))
    lines = groups[..., 128:].reshape(*groups.shape[:2], group // 32, bits, 16, 4)
    codes, used = np.zeros((*lines.shape[:3], 8, 16, 4), np.uint8), 0
    for width in (width for width in (4, 2, 1) if bits & width):
        for quad in range(8):
            codes[:, :, :, quad] |= (
                lines[:, :, :, used + quad * width // 8] >> quad * width % 8 & 2**width - 1
            ) << used
        used += width
    weights = codes.reshape(*groups.shape[:2], -1, 16, 4) * scales + offsets
    return weights.transpose(0, 3, 1, 2, 4).reshape(tensor["rows"], -1)


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    """Its weights are bf16, as real ones are, so many of them lie halfway between two codes."""
    folder = tmp_path_factory.mktemp("checkpoint")
    model = random_model("llama3", hidden_size=256, intermediate_size=768, num_hidden_layers=1)
    model.save_pretrained(folder)
    return folder, model


@pytest.mark.parametrize("group", [32, 64, 128, 256])
@pytest.mark.parametrize("bits", range(1, 8))
def test_plain_rounding_equals_torchaos(assay, checkpoint, tmp_path, bits, group):
    folder, model = checkpoint
    flags = ["-V", "-qmode", f"torchao:fpa{bits}w", "-G", group, "--algorithm", "rtn", "--threads", 1]
    assay("export", "-c", folder, *flags, "-n", tmp_path / "out.assay")

    name = "model.layers.0.mlp.down_proj.weight"
    theirs = UIntxWeightOnlyQuantizedLinear(pack_weight_op=lambda codes: codes, linear_op=None)
    theirs.quantize_and_pack_weights(model.state_dict()[name], bits, group)
    scales, zeros = (part.repeat_interleave(group, dim=1) for part in (theirs.weight_scales, theirs.weight_zeros))
    expected = (theirs.packed_weights * scales + zeros).numpy()
    np.testing.assert_array_equal(stored_weights(assay, tmp_path / "out.assay", name, bits, group), expected)


@pytest.fixture(scope="module")
def llama3(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama3")
    meta(random_model("llama3", vocab_size=128256, hidden_size=64, intermediate_size=192, num_hidden_layers=1), folder)
    (folder / "tokenizer.model").symlink_to(Path(llama_models.__path__[0]) / "llama3/tokenizer.model")
    return folder


@pytest.mark.parametrize(("flag", "backend"), [("", "native"), ("--mps", "vulkan"), ("-V", "vulkan")])
def test_executorchs_command_runs_as_typed(assay, llama3, request, flag, backend):
    if flag:
        request.getfixturevalue("gpu")
    export = (
        "export --checkpoint consolidated.00.pth --params params.json -kv --use_sdpa_with_kv_cache "
        """--disable_dynamic_shape --metadata '{"get_bos_id":128000, "get_eos_ids":[128009, 128001]}' """
        f'-qmode "torchao:fpa4w" --group_size 32 --output_name out.pte {flag}'
    )
    assay(*shlex.split(export), cwd=llama3)
    assert json.loads(assay("inspect", "out.pte", "--json", cwd=llama3).stdout)["recipe"]["backend"] == backend
    generated = assay("generate", "--model_path", "out.pte", "--prompt", "Once", "--max_new_tokens", 4, cwd=llama3)
    assert json.loads(generated.stdout.rpartition("PyTorchObserver")[2])["generated_tokens"] > 0


@pytest.mark.usefixtures("gpu")
def test_smollm2_135m_matches_portable(assay, repo_root, tmp_path, record_property):
    folder = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "model.safetensors"])
    text = (repo_root / "bundled/evaluation.txt").read_text()[:200]
    ids = assay("tokenize", "--tokenizer_path", Path(folder, "tokenizer.json"), input=text).stdout.split()
    for backend in ("portable", "vulkan"):
        # With plain rounding, the two store the same weights.
        flags = ["--backend", backend, "-qmode", "torchao:fpa4w", "--algorithm", "rtn"]
        assay("export", "-c", folder, *flags, "-n", tmp_path / backend)

    def logits(backend, count, *flags):
        (tmp_path / "ids").write_text(" ".join(ids[:count]))
        assay("logits", "--model_path", backend, "--ids", "ids", "--out", "out.npy", *flags, cwd=tmp_path)
        return np.load(tmp_path / "out.npy")

    expected = logits("portable", 24)
    prefilled = np.abs(logits("vulkan", 24) - expected).max()
    stepped = np.abs(logits("vulkan", 4, "--step") - expected[:4]).max()
    record_property("largest_differences", (float(prefilled), float(stepped)))
    assert max(prefilled, stepped) <= 2e-3


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("shader", SHADERS)
def test_shaders_translate_to_metal(build_dir, tmp_path, shader):
    words = (build_dir / f"backends/shaders/{shader}.spv.inc").read_text().replace(",", " ").split()
    code = np.array([int(word, 16) for word in words], "<u4").tobytes()
    if shader == "matmul_fp16":
        # It is loaded only on a device with this extension, which MoltenVK lacks.
        assert b"SPV_NV_cooperative_matrix" in code
        return
    (tmp_path / "shader.spv").write_bytes(code)
    metal = subprocess.run(
        ["spirv-cross", "--msl", tmp_path / "shader.spv"], capture_output=True, text=True, check=True
    )
    assert "kernel void" in metal.stdout


def test_bench_names_the_gpu_and_its_memory(gpu, program):
    assert ("emulator" in gpu) == ("llvmpipe" in gpu["gpu"])
    assert gpu["device_peak_bytes"] > program.stat().st_size / 2
    assert gpu["profile_ms"]["decode"]["linear"] > 0
    assert "share_of_limit" not in gpu  # Those limits are the CPU's.


def test_a_cell_is_stored_with_its_gpu_and_driver(assay, gpu, tmp_path):
    run = assay("run", "lowbit", "--filter", "fpa4w/g32", "--db", tmp_path / "assay.db", "--json")
    methods = {cell["cell"].split("/")[1]: cell["method"] for cell in json.loads(run.stdout)["cells"]}
    assert f"on {gpu['gpu']} with driver {gpu['driver']}" in methods["vulkan"]
    assert "driver" not in methods["native"]


@pytest.mark.usefixtures("gpu")
def test_the_pipeline_cache_is_kept_and_a_damaged_one_replaced(assay, program, tmp_path):
    def run():
        assay("bench", "--model_path", program, "-p", 0, "-n", 1, "-r", 1, env={"ASSAY_CACHE": str(tmp_path)})

    run()
    (file,) = (tmp_path / "vulkan").iterdir()
    written = file.stat().st_ino
    run()
    assert file.stat().st_ino == written
    damaged = file.read_bytes()[:-4] + b"junk"
    file.write_bytes(damaged)
    run()
    assert file.read_bytes() != damaged


@pytest.mark.usefixtures("gpu")
def test_a_device_that_is_not_there_is_refused_with_those_that_are(assay, program, gpu):
    run = assay("bench", "--model_path", program, env={"ASSAY_VULKAN_DEVICE": "no such GPU"}, check=False)
    assert run.returncode == 2
    assert gpu["gpu"] in run.stderr


@pytest.mark.skipif(not os.environ.get("ASSAY_VULKAN_VALIDATE"), reason="needs the validation layers")
def test_a_word_from_the_validation_layers_is_an_error(assay, program):
    """Their advice on best practices stands in for a fault: it objects to small allocations."""
    advice = {"VK_LAYER_ENABLES": "VK_VALIDATION_FEATURE_ENABLE_BEST_PRACTICES_EXT"}
    run = assay("bench", "--model_path", program, env=advice, check=False)
    assert run.returncode == 3
    assert "validation failed" in run.stderr


def test_without_a_driver_only_the_gpus_cells_are_skipped(assay, program, tmp_path):
    refused = assay("generate", "--model_path", program, "--prompt", "Once", env=NO_DRIVER, check=False)
    assert refused.returncode == 2
    assert "install_vulkan.sh" in refused.stderr

    database = tmp_path / "assay.db"
    run = assay("run", "lowbit", "--filter", "fpa4w/g32", "--db", database, env=NO_DRIVER)
    assert "install_vulkan.sh" in run.stdout
    measured = (
        sqlite3.connect(database).execute("SELECT DISTINCT cell FROM measurements WHERE status = 'ok'").fetchall()
    )
    assert [cell.split("/")[1] for (cell,) in measured] == ["native"]


def test_nothing_links_the_loader(build_dir):
    for name in ("assay", "assay-worker"):
        assert (
            "libvulkan"
            not in subprocess.run(["ldd", build_dir / name], capture_output=True, text=True, check=True).stdout
        )
