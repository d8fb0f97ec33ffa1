"""Our .pte files in ExecuTorch's own runtime. `scripts/install_peer.sh executorch-releases` installs it."""

import json
import os
import subprocess
import sys
from collections import Counter
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from test_parity import FAMILIES, TOLERANCE, random_ids, random_model, reference_logits

PEERS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "assay/peers"
RELEASES = ["1.4.1", "1.5.1", "1.6.0"]
PROMPT = "Once upon a time, there was a little girl who"
IDS = random_ids(45)
# Rounding to int8 as it runs turns the last bit of a sum into a whole step, so two engines agree no closer.
ROUNDING_NOISE = 0.04


@pytest.fixture(scope="module", params=RELEASES)
def executorch(request, repo_root):
    """Calls a function of executorch_judge.py in one release, and raises what it raised."""
    path = f"{PEERS}/executorch-{request.param}:{repo_root}/harness/peers/worker"
    command = [sys.executable, "-B", Path(__file__).with_name("executorch_judge.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": path, "OMP_NUM_THREADS": "1"}, **pipes) as judge:

        def call(*request):
            print(json.dumps(request, default=str), file=judge.stdin, flush=True)
            reply = json.loads(judge.stdout.readline() or '{"error": "ExecuTorch is absent, or has crashed"}')
            if "error" in reply:
                raise RuntimeError(reply["error"])
            return reply["result"]

        assert call("release") == request.param, "run scripts/install_peer.sh executorch-releases"
        yield call


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    """The folder of a small random model of a family, and its logits in `transformers`."""
    made = {}

    def make(name):
        if name not in made:
            model, folder = random_model(name), tmp_path_factory.mktemp("model")
            model.save_pretrained(folder)
            made[name] = folder, reference_logits(model, IDS)
        return made[name]

    return make


@pytest.fixture(scope="module")
def export(assay, tmp_path_factory):
    """Exports once for all the releases."""
    made = {}

    def make(model, flags="", *more):
        if (key := (model, flags, *more)) not in made:
            made[key] = tmp_path_factory.mktemp("program") / "model.pte"
            assay("export", "-c", model, "-X", "--threads", "1", *flags.split(), *more, "-n", made[key])
        return made[key]

    return make


@pytest.fixture
def theirs(executorch, tmp_path):
    """Feeds the ids `chunk` at a time, and gives every row of logits that comes back."""

    def run(program, chunk, ids=IDS):
        calls = [[start, ids[start : start + chunk]] for start in range(0, len(ids), chunk)]
        executorch("logits", program, calls, tmp_path / "theirs.npy")
        return np.load(tmp_path / "theirs.npy")

    return run


@pytest.fixture
def ours(assay, tmp_path):
    def run(program):
        (tmp_path / "ids").write_text(" ".join(map(str, IDS)))
        assay("logits", "--model_path", program, "--ids", tmp_path / "ids", "--out", tmp_path / "ours.npy", "-t", "1")
        return np.load(tmp_path / "ours.npy")

    return run


def largest_difference(actual, expected):
    assert actual.shape == expected.shape
    return np.abs(actual - expected).max()


def relative_error(actual, expected):
    assert actual.shape == expected.shape
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("name", FAMILIES)
def test_fp32_matches_transformers(name, family, export, theirs):
    model, expected = family(name)
    every, last = export(model, "--generate_full_logits"), export(model)
    for chunk in (45, 16, 1):
        assert largest_difference(theirs(every, chunk), expected) <= TOLERANCE
    assert largest_difference(theirs(last, 16), expected[[15, 31, 44]]) <= TOLERANCE
    assert largest_difference(theirs(last, 1), expected) <= TOLERANCE


def test_rope_scaling_at_late_positions(export, theirs, tmp_path):
    model, ids = random_model("llama3.2", num_hidden_layers=1), random_ids(4100)
    model.save_pretrained(tmp_path)
    program = export(tmp_path, "--generate_full_logits --max_context_length 4100")
    assert largest_difference(theirs(program, 1500, ids), reference_logits(model, ids)) <= TOLERANCE


@pytest.mark.parametrize(
    ("model", "flags"),
    [
        ("bundled", "-qmode int8"),
        ("bundled", "-qmode 4w -G row"),
        ("bundled", "-E 8,0"),
        ("bundled", "-E 4,0"),
        ("qwen2.5", "-qmode int8"),
        ("qwen2.5", "-qmode 4w -G row"),
        *(("qwen2.5", f"-E {bits},{group}") for bits in (2, 4, 8) for group in (0, 32)),
    ],
)
def test_float_activations_match_ours(model, flags, family, export, theirs, ours):
    program = export(family(model)[0] if model in FAMILIES else model, flags, "--generate_full_logits")
    expected = ours(program)
    for chunk in (45, 1):
        assert largest_difference(theirs(program, chunk), expected) <= TOLERANCE


@pytest.mark.parametrize(
    ("model", "flags"),
    [
        *(("bundled", f"-qmode 8da4w -G {group}") for group in (32, 64, 128, "row")),
        *(("bundled", f"-qmode 8da4w --algorithm {algorithm}") for algorithm in ("rtn", "hqq")),
        ("bundled", "-qmode 8da4w --algorithm gptq --calibration_tokens 256"),
        ("bundled", "-qmode 8da4w -E 4,32"),
        ("bundled", "-qmode 8da4w --precision down_proj=8;layers.0.mlp.up_proj=float"),
        ("bundled", "-qmode torchao:8da8w -G row"),
        ("bundled", "--quantize_kv_cache"),
        ("bundled", "-qmode 8da4w --quantize_kv_cache"),
        ("qwen2.5", "-qmode 8da4w -E 4,32"),
        ("qwen2.5", "-qmode 8da4w -G row"),
        ("qwen2.5", "-qmode torchao:8da8w -G row"),
        ("qwen3", "-qmode 8da4w"),
        *(("random:width=256,layers=1,vocabulary=512", f"-qmode 8da4w -G {group}") for group in (128, 256)),
    ],
)
def test_int8_activations_match_ours(model, flags, family, export, theirs, ours, repo_root):
    text = ["--calibration_file", repo_root / "bundled/calibration.txt"] if "gptq" in flags else []
    program = export(family(model)[0] if model in FAMILIES else model, flags, "--generate_full_logits", *text)
    expected = ours(program)
    for chunk in (45, 16, 1):
        assert relative_error(theirs(program, chunk), expected) <= ROUNDING_NOISE


def test_a_static_shape_takes_one_token(family, export, theirs):
    model, expected = family("qwen3")
    program = export(model, "--disable_dynamic_shape")
    assert largest_difference(theirs(program, 1), expected) <= TOLERANCE
    with pytest.raises(RuntimeError):
        theirs(program, 2)


@pytest.mark.parametrize(("flags", "shape"), [("", [1, 320]), ("--generate_full_logits", [1, 45, 320])])
def test_without_a_cache_the_ids_are_the_only_input(flags, shape, family, export, executorch, tmp_path):
    model, expected = family("qwen3")
    assert executorch("logits", export(model, flags, "--kv_mode=off"), [[None, IDS]], tmp_path / "out.npy") == [shape]
    actual = np.load(tmp_path / "out.npy")
    assert largest_difference(actual, expected[-len(actual) :]) <= TOLERANCE


def test_the_last_position_works_and_the_next_is_an_error(family, export, theirs):
    model, expected = family("qwen3")
    program = export(model, "--max_context_length 4")
    assert largest_difference(theirs(program, 1, IDS[:4]), expected[:4]) <= TOLERANCE
    with pytest.raises(RuntimeError):
        theirs(program, 1, IDS[:5])


@pytest.fixture
def story(executorch, repo_root):
    return lambda program: executorch("generate", program, repo_root / "bundled/model/tokenizer.json", PROMPT, 12)


@pytest.mark.parametrize(
    "flags", ["", "--max_seq_length 4", "--disable_dynamic_shape", "--kv_mode off", "--logits all"]
)
def test_their_runner_tells_the_story_that_ours_does(flags, export, story, assay):
    program = export("bundled", flags)
    options = "--temperature", "0", "--max_new_tokens", "12", "--num_bos", "0", "-t", "1"
    told = assay("generate", "--model_path", program, "--prompt", PROMPT, *options).stdout
    pieces = story(program)
    assert len(pieces) == 12
    assert told.startswith(PROMPT + "".join(pieces))


def test_their_runner_stops_at_the_ids_in_the_metadata(export, story, assay, repo_root):
    recipe = "-qmode 8da4w --quantize_kv_cache"
    pieces = story(export("bundled", recipe))
    (stop,) = assay("tokenize", "--tokenizer_path", repo_root / "bundled/model", input=pieces[3]).stdout.split()
    cut_short = story(export("bundled", recipe, "--metadata", f'{{"get_eos_ids": [{stop}]}}'))
    assert 3 <= len(cut_short) <= 4 < len(pieces)
    assert cut_short == pieces[: len(cut_short)]


def test_metadata_becomes_methods(export, executorch):
    given = {"get_bos_id": 5, "get_eos_id": 7, "ids": [3, -4], "share": 0.5, "name": "été", "chat": True}
    left_out = {"forward": 1, "nested": {"a": 1}}
    program = export("bundled", "--max_context_length 64 --max_seq_length 16", "-m", json.dumps(given | left_out))
    assert executorch("constants", program) == {
        "enable_dynamic_shape": [True],
        "use_kv_cache": [True],
        "use_sdpa_with_kv_cache": [True],
        "get_max_context_len": [64],
        "get_max_seq_len": [16],
        "get_n_layers": [4],
        "get_vocab_size": [2048],
        "get_eos_ids": [7, 1],
    } | {key: value if isinstance(value, list) else [value] for key, value in given.items()}


def test_their_schema_reads_one_delegate_call_a_layer(export, tmp_path):
    schema = metadata.distribution("executorch").locate_file("executorch/exir/_serialize/program.fbs")
    flatc = ["flatc", "--json", "--strict-json", "--defaults-json", "--raw-binary", "-o", tmp_path]
    subprocess.run([*flatc, schema, "--", export("bundled", "-qmode 8da4w")], check=True)
    program = json.loads((tmp_path / "model.json").read_text())
    calls = Counter(call["instr_args_type"] for call in program["execution_plan"][0]["chains"][0]["instructions"])
    assert calls["DelegateCall"] == 4 + 2
    offsets = [segment["offset"] for segment in program["segments"]]
    assert offsets == sorted(offsets)


def test_our_commands_open_it(export, assay, repo_root):
    program = export("bundled", "-qmode 8da4w")

    def result(*arguments):
        return json.loads(assay(*arguments, "--json").stdout)

    facts = result("inspect", program)
    assert facts["recipe"]["container"] == "pte"
    assert facts["file_bytes"] == program.stat().st_size
    assert result("bench", "--model_path", program, "-p", "8", "-n", "4", "-r", "1", "-t", "1")["decode_tok_s"] > 0
    text = repo_root / "bundled/evaluation.txt"
    assert 0 < result("eval", "--model_path", program, "--text", text, "--reference", "bundled", "-t", "1")["kl"] < 0.1


def test_another_back_end_says_that_the_file_is_our_own(assay, tmp_path):
    def notes(*flags):
        log = assay("export", "-c", "bundled", *flags, "-n", tmp_path / "model.pte").stderr
        return [line for line in log.splitlines() if line.startswith("note:")]

    (note,) = notes()
    assert "Assay's own format" in note
    assert "-X" in note
    assert (tmp_path / "model.pte").read_bytes().startswith(b"ASSAYPRG")
    assert notes("-X") == []


def test_a_matrix_takes_the_exporter_as_an_axis(assay, tmp_path):
    (tmp_path / "mine.cpp").write_text("""
        #include <assay/matrix.h>
        using namespace assay::matrix;
        int main() {
          print({Table{}.models({"bundled"}).backends({executorch}).exporters({export_llama, assay_export})
                     .qmodes({q8da4w}).workloads({{.prompt = 8, .generate = 4, .windows = 2, .window = 48}})
                     .threads({1}).samples(1)});
        }""")
    (cell,) = json.loads(assay("run", "mine.cpp", "--filter", "exporter", "--json", cwd=tmp_path).stdout)["cells"]
    assert 1e-4 < cell["metrics"]["kl"]["value"] < 0.1
    assert cell["metrics"]["decode_tok_s"]["value"] > 0
    assert "ExecuTorch 1." in assay("show", "latest", cell["cell"], cwd=tmp_path).stdout
    # The default leaves the name, and so the history, that the cell has without the axis.
    assert cell["cell"].replace("/exporter=assay", "") in assay("list", "mine.cpp", cwd=tmp_path).stdout.split()
