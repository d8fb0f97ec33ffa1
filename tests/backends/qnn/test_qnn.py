"""The qnn back end from the command line. These fail, and do not skip, in a build without it."""

import json

import pytest

EXPORT = ["export", "--checkpoint", "bundled", "--qnn", "--algorithm", "rtn", "--calibration_tokens", "256"]


@pytest.fixture(scope="module")
def program(assay, tmp_path_factory):
    path = tmp_path_factory.mktemp("qnn") / "model.assay"
    flags = "--soc_model SM8750 --pt2e_quantize qnn_16a8w --model_mode hybrid --prefill_ar_len 8 --num_sharding 2"
    assay(*EXPORT, *flags.split(), "--weight_sharing", "off", "--max_context_length", "32", "--output_name", path)
    return path


def test_generation_is_labelled_and_its_output_is_only_json(assay, program):
    words = "--prompt", "The old man said that", "--max_new_tokens", "3", "--temperature", "0", "--json"
    result = json.loads(assay("generate", "--model_path", program, *words).stdout)
    assert len(result["ids"]) == 3
    assert "HTP emulator" in result["emulator"]


def test_inspect_counts_the_compiled_weights_and_an_eight_bit_cache(assay, program):
    result = json.loads(assay("inspect", program, "--json").stdout)
    assert result["bits_per_weight"] == pytest.approx(8.2, abs=0.2)
    assert result["kv_bytes_per_token"] == 4 * 2 * 48
    assert result["recipe"]["soc_model"] == "SM8750"


def test_without_the_libraries_the_message_names_the_script(assay, program, tmp_path):
    elsewhere = {"XDG_CACHE_HOME": str(tmp_path)}
    for command in (["generate", "--model_path", program, "--prompt", "a"], [*EXPORT, "-qmode", "16a8w"]):
        result = assay(*command, env=elsewhere, check=False)
        assert result.returncode == 2
        assert "scripts/install_qnn.sh" in result.stderr
