"""What `assay export` calibrates on and checks, and `assay eval`'s tasks, on the bundled model."""

import http.server
import io
import json
import shutil
import threading
import zipfile

import pytest
import torch
from safetensors.torch import load_file, save_file

ARCHIVE = "/datasets/ggml-org/ci/resolve/main/wikitext-2-raw-v1.zip"
QUICK = ["-c", "bundled", "-n", "model.assay", "--threads", 1]


def article(title, words):
    sentence = f"The {words} ( built in 1 @,@ 204 ) is the town 's best @-@ known sight . "
    return f" = {title} = \n \n {sentence * 3}\n \n = = History = = \n \n {sentence}\n \n"


TRAIN = " \n" + article("Bridge", "stone bridge") + article("Mill", "water mill") + article("Tower", "old tower")
TEST = " \n" + article("Well", "deep well") + article("Gate", "north gate")


@pytest.fixture
def export(assay, tmp_path):
    def run(*flags, **options):
        return json.loads(assay("export", *QUICK, *flags, "--json", cwd=tmp_path, **options).stdout)

    return run


@pytest.fixture
def refusal(assay, tmp_path):
    def run(*arguments, **options):
        outcome = assay(*arguments, check=False, cwd=tmp_path, **options)
        assert (outcome.returncode, outcome.stdout) == (2, ""), outcome.stderr
        return outcome.stderr

    return run


@pytest.fixture(scope="module")
def text(repo_root):
    return (repo_root / "bundled/calibration.txt").read_text()[:1200]


@pytest.fixture(scope="module")
def program(assay, tmp_path_factory):
    path = tmp_path_factory.mktemp("program") / "float.assay"
    assay("export", "-c", "bundled", "-n", path)
    return path


@pytest.fixture
def hub(tmp_path):
    """A Hub on the loopback interface. `files` is what it serves, and `env` points Assay at it."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            self.send_response(200 if self.path in server.files else 404)
            self.end_headers()
            self.wfile.write(server.files.get(self.path, b""))

    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as members:
        members.writestr("wikitext-2-raw/wiki.train.raw", TRAIN)
        members.writestr("wikitext-2-raw/wiki.test.raw", TEST)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files = {ARCHIVE: archive.getvalue()}
        server.asked = []
        server.env = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "no_proxy": "127.0.0.1"}
        server.env |= {"ASSAY_CACHE": str(tmp_path / "cache"), "HF_TOKEN": "", "HF_HUB_OFFLINE": ""}
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(("qmode", "kl"), [("16a8w", 0.001), ("8a8w", 0.015), ("16a4w_block", 0.04)])
def test_a_static_recipe_takes_the_bundled_text_and_is_checked(export, qmode, kl):
    result = export("-qmode", qmode, "--calibration_tokens", 1024)
    assert result["recipe"]["algorithm"] == "gptq"
    assert result["provenance"]["calibration_source"] == "bundled"
    check = result["check"]
    assert check["tokens"] == 256
    assert 0 < check["kl"] < kl
    assert check["top1"] > 0.75
    assert 0 < check["clipped"] < 1e-3
    assert len(check["worst_layers"]) == 3


def test_data_chooses_gptq_and_a_static_cache_alone_does_not(export, text):
    assert export("-qmode", "8da4w", "--calibration_data", text)["recipe"]["algorithm"] == "gptq"
    assert export("-qmode", "8da4w", "--calibration_data", text, "--algorithm", "hqq")["recipe"]["algorithm"] == "hqq"
    cache = export("-qmode", "8da4w", "--kv_mode", "kv8static", "--calibration_tokens", 64)
    assert cache["recipe"]["algorithm"] == "search"
    assert "check" in cache
    assert "check" not in export("-qmode", "8da4w")
    assert "check" not in export("--calibration_data", text, "--check_tokens", 0)


def test_a_ruined_program_is_refused_unless_it_is_asked_for(assay, export, refusal, repo_root, text, tmp_path):
    """The copy is the same model, with one channel of layer 2's values 1,000 times the rest."""
    model = shutil.copytree(repo_root / "bundled/model", tmp_path / "spiky")
    weights = {name: tensor.float() for name, tensor in load_file(model / "model.safetensors").items()}
    for layer in (0, 2):
        weights[f"model.layers.{layer}.self_attn.v_proj.weight"][3] *= 1000
        weights[f"model.layers.{layer}.self_attn.o_proj.weight"][:, torch.arange(4) * 24 + 3] /= 1000
    save_file(weights, model / "model.safetensors")
    flags = ["-c", model, "-qmode", "8a8w", "--calibration_data", text]
    plain = [*flags, "--transforms", "none", "--observer", "minmax", "--algorithm", "rtn"]

    (tmp_path / "model.assay").write_text("old")
    message = refusal("export", *QUICK, *plain)
    assert "grows most in layer 0" in message
    assert (tmp_path / "model.assay").read_text() == "old"
    kept = assay("export", *QUICK, *plain, "--keep_inaccurate", cwd=tmp_path)
    assert "failed its check" in kept.stderr
    assert "Most error added  layer 0" in kept.stdout
    assert export(*flags)["check"]["kl"] < 0.03


def test_the_check_never_runs_on_the_calibration_text(export, repo_root):
    flags = ["--kv_mode", "kv8static", "--observer", "minmax", "--calibration_tokens", 256]
    assert export(*flags, "--calibration_file", repo_root / "bundled/evaluation.txt")["check"]["clipped"] > 0


def test_json_lines_give_their_text(export, text, tmp_path):
    plain = export("--calibration_data", text)["provenance"]
    records = [json.dumps({"id": 1, "text": text}), "", json.dumps("A second record, which is a bare string.")]
    (tmp_path / "data.JSONL").write_text("\ufeff" + "\n".join(records), newline="\r\n")
    first = export("--calibration_file", tmp_path / "data.JSONL", "--calibration_limit", 1)["provenance"]
    assert first == plain | {"calibration_source": "data.JSONL"}
    both = export("--calibration_file", "data.JSONL")["provenance"]
    assert int(both["calibration_tokens"]) > int(plain["calibration_tokens"]) + 8


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("empty.txt", " \n", "empty.txt: there is no text"),
        ("empty.jsonl", '{"text": ""}\n', "empty.jsonl: there is no text"),
        ("cut.jsonl", '"fine"\n{"text": "cut', "cut.jsonl: line 2 is not JSON"),
        ("chat.jsonl", '{"messages": []}', 'line 1 is neither a string nor an object with a "text"'),
        ("deep.jsonl", "[" * 100_000, "line 1 nests more than 64 deep"),
    ],
    ids=lambda value: value[:12],
)
def test_bad_data_is_refused(refusal, tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    assert cause in refusal("export", *QUICK, "--calibration_file", name)


def test_wikitext_is_downloaded_once_or_read_from_a_file(assay, export, hub, program, tmp_path):
    def calibrated(*flags):
        return export("--calibration_tasks", "wikitext", *flags, env=hub.env)["provenance"]

    two = calibrated("--calibration_limit", 2)
    assert two["calibration_source"] == "wikitext"
    (tmp_path / "wiki.train.raw").write_text(TRAIN)
    from_file = calibrated("--calibration_limit", 2, "--calibration_file", "wiki.train.raw")
    assert from_file["calibration_hash"] == two["calibration_hash"]
    as_executorch = [
        "--calibration_limit",
        1,
        "--calibration_seq_length",
        128,
        "--calibration_data",
        "Once upon a time",
    ]
    assert int(calibrated(*as_executorch)["calibration_tokens"]) < 0.6 * int(two["calibration_tokens"])

    scores = json.loads(assay("eval", "-m", program, "--tasks", "wikitext", "--json", env=hub.env).stdout)
    assert (scores["documents"], scores["bytes"]) == (2, len(TEST) - len(" \n") - len("\n"))
    assert hub.asked == [ARCHIVE]


def test_a_failed_download_names_the_way_out_and_is_not_kept(export, hub, refusal):
    command = ["export", *QUICK, "--calibration_tasks", "wikitext"]
    assert "HF_HUB_OFFLINE" in refusal(*command, env=hub.env | {"HF_HUB_OFFLINE": "1"})
    assert not hub.asked
    whole = hub.files.pop(ARCHIVE)
    assert "answered 404" in refusal(*command, env=hub.env)
    hub.files[ARCHIVE] = whole[:-30]
    assert "--calibration_file takes your own copy" in refusal(*command, env=hub.env)
    hub.files[ARCHIVE] = whole
    export("--calibration_tasks", "wikitext", env=hub.env)


def test_wikitext_gives_lm_evals_figures(assay, program, shared_data):
    """The expected ones are lm-eval 0.4.13's, as tests/benchmarks/lm_eval_agreement.py prints them."""
    flags = ["--tasks", "wikitext", "--text", shared_data / "wiki.test.raw", "--limit", 2, "--window", 256]
    scores = json.loads(assay("eval", "-m", program, *flags, "--json").stdout)
    assert scores["word_perplexity"] == pytest.approx(13159.55, rel=1e-4)
    assert scores["bits_per_byte"] == pytest.approx(2.6550768, rel=1e-5)


def test_multiple_choice_takes_the_likeliest_choice(assay, program, tmp_path):
    questions = [
        {"question": "Once upon a", "choices": ["zebra", "time"], "answer": 1},
        {"question": "Once upon a", "choices": ["zebra", "time"], "answer": 0},
        {
            "question": "Once upon a",
            "choices": ["q", "time, a small teacher lived in a house by the village"],
            "answer": 1,
        },
        {"question": "", "choices": ["xq zj", "Once"], "answer": 1},
    ]
    (tmp_path / "questions.jsonl").write_text("\n".join(map(json.dumps, questions)))
    outcome = assay("eval", "-m", program, "--multiple_choice", tmp_path / "questions.jsonl", "--json")
    assert json.loads(outcome.stdout) == {"questions": 4, "acc": 0.5, "acc_norm": 0.75}


@pytest.mark.parametrize(
    ("change", "flags", "cause"),
    [
        ({"answer": 2}, "", 'line 1 needs an "answer"'),
        ({"answer": "A"}, "", 'line 1 needs an "answer"'),
        ({"choices": ["a", ""]}, "", 'line 1 needs "choices"'),
        ({"question": None}, "", 'line 1 needs a "question"'),
        ({"question": "a " * 2000}, "", "line 1: 2002 tokens do not fit"),
        ({}, "--reference bundled", "--reference"),
        ({}, "--tasks wikitext", "only one of"),
        ({}, "--limit 0", "--limit"),
    ],
)
def test_bad_questions_are_refused(refusal, program, tmp_path, change, flags, cause):
    (tmp_path / "q.jsonl").write_text(json.dumps({"question": "?", "choices": ["a", "b"], "answer": 0} | change))
    assert cause in refusal("eval", "-m", program, "--multiple_choice", "q.jsonl", *flags.split())
