"""The seven commands of the stack, as users type them, on the bundled model."""

import json
import shlex
import shutil
import subprocess

import numpy as np
import pytest

COMMANDS = ["export", "generate", "eval", "bench", "logits", "tokenize", "inspect"]


@pytest.fixture(scope="module")
def model(repo_root):
    return repo_root / "bundled/model"


@pytest.fixture(scope="module")
def export(assay, model, tmp_path_factory):
    def run(*flags, checkpoint=model):
        path = tmp_path_factory.mktemp("program") / "model.assay"
        assay("export", "-c", checkpoint, "-n", path, *flags)
        return path

    return run


@pytest.fixture(scope="module")
def program(export):
    return export()


@pytest.fixture(scope="module")
def result(assay):
    return lambda *arguments, **options: json.loads(assay(*arguments, "--json", **options).stdout)


@pytest.fixture(scope="module")
def refusal(assay):
    def run(*arguments, **options):
        outcome = assay(*arguments, check=False, **options)
        assert (outcome.returncode, outcome.stdout) == (2, ""), outcome.stderr
        return outcome.stderr

    return run


@pytest.fixture
def logits(assay, tmp_path):
    def run(path, ids, *flags):
        (tmp_path / "ids").write_text(" ".join(map(str, ids)))
        assay("logits", "--model_path", path, "--ids", tmp_path / "ids", "--out", tmp_path / "out.npy", *flags)
        return np.load(tmp_path / "out.npy")

    return run


def test_each_command_has_an_example(assay):
    for command in COMMANDS:
        assert f"assay {command} " in assay(command, "--help").stdout.split("Example:")[1]
    assert assay("--version").stdout.startswith("assay 0.")


def test_a_failed_write_to_standard_output_is_an_error(build_dir, program, tmp_path):
    read_only = tmp_path / "output"
    read_only.touch()
    for arguments in (["--version"], ["inspect", program], ["generate", "-m", program, "--prompt", "Once"]):
        with read_only.open() as output:
            outcome = subprocess.run(
                [build_dir / "assay", *arguments], stdout=output, stderr=subprocess.PIPE, text=True
            )
        assert outcome.returncode == 3
        assert "cannot write" in outcome.stderr


def test_executorchs_commands_run_as_typed(assay, result, model, tmp_path):
    flags = """-kv --use_sdpa_with_kv_cache -X --xnnpack-extended-ops -qmode 8da4w --group_size 128 -d fp32
        --metadata '{"get_bos_id":0, "get_eos_id":7}' --embedding-quantize 4,32 --output_name=llama3.pte"""
    exported = assay("export", "--model", "llama3", "--checkpoint", model, *shlex.split(flags), cwd=tmp_path)
    assert "bits per weight" in exported.stdout
    assert (tmp_path / "llama3.pte").read_bytes()[4:8] == b"ET12"

    facts = result("inspect", tmp_path / "llama3.pte")
    expected = {"backend": "xnnpack", "qmode": "8da4w", "group_size": "128", "embedding": "4,32", "kv": "kv"}
    assert facts["recipe"].items() >= expected.items()
    assert 7 in facts["eos"]
    assert facts["file_bytes"] == (tmp_path / "llama3.pte").stat().st_size
    assert 4 < facts["bits_per_weight"] < 5
    assert facts["weights"] == sum(tensor["rows"] * tensor["columns"] for tensor in facts["tensors"])

    flags = ["--model_path=llama3.pte", f"--tokenizer_path={model}", "--prompt=Once upon a time,", "--cpu_threads=-1"]
    lines = assay("generate", *flags, "--seq_len=20", "--ignore_eos", "--warmup=true", cwd=tmp_path).stdout.splitlines()
    assert lines[0].startswith("Once upon a time,")
    observer = json.loads(lines[-1].removeprefix("PyTorchObserver "))
    assert list(observer)[:4] == ["prefill_token_per_sec", "decode_token_per_sec", "prompt_tokens", "generated_tokens"]
    assert observer["prompt_tokens"] + observer["generated_tokens"] + 1 == 20
    steps = ["model_load_start", "model_load_end", "inference_start", "prompt_eval_end", "first_token", "inference_end"]
    times = [observer[f"{step}_ms"] for step in steps]
    assert times == sorted(times)


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ("", {"qmode": "none", "kv": "kv", "dtype": "fp32", "shapes": "dynamic"}),
        ("-qmode 4w --algorithm hqq -d bf16", {"group_size": "32", "algorithm": "hqq", "dtype": "bf16"}),
        ("--kv_mode off --backend portable", {"kv": "off", "backend": "portable"}),
        ("-kv --quantize_kv_cache --disable_dynamic_shape", {"kv": "kv8", "shapes": "static"}),
        ("--max_seq_length 16 --max_context_length 64", {"max_seq_len": "16", "max_context": "64"}),
    ],
)
def test_export_flags_reach_the_program(export, result, flags, settings):
    assert result("inspect", export(*flags.split()))["recipe"].items() >= settings.items()


def test_export_says_what_it_calibrates_on(assay, result, repo_root, tmp_path):
    outcome = assay("export", "-c", "bundled", "--static_quantize_kv_cache", "--calibration_tokens", 256, cwd=tmp_path)
    assert "bundled text" in outcome.stderr
    assert "first 256 of" in outcome.stderr
    assert result("inspect", tmp_path / "bundled.assay")["recipe"]["kv"] == "kv8static"

    text = (repo_root / "bundled/calibration.txt").read_text()[:1500]
    (tmp_path / "windows.txt").write_text("\ufeff" + text, newline="\r\n")
    common = ["export", "-c", "bundled", "-qmode", "8da4w", "-o", tmp_path]
    provenance = result(*common, "--calibration_file", tmp_path / "windows.txt")["provenance"]
    in_place = result(*common, "--calibration_data", text)["provenance"]
    assert provenance == in_place | {"calibration_source": "windows.txt"}
    assert int(provenance["calibration_tokens"]) > 100


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--mlx", "--mlx is not supported"),
        ("--calibration_tasks hellaswag", "wikitext"),
        ("-lora 16", "-lora is not supported"),
        ("--model phi_4_mini", "phi_4_mini"),
        ("-qmode 8da4w-gptq", "8da4w-gptq"),
        ("-qmode 8da4w -G 48", "48"),
        ("-X --backend portable", "contradicts"),
        ("-kv --kv_mode off", "contradicts"),
        ("--quantize_kv_cache --kv_mode kv", "contradicts"),
        ("--metadata {", "not valid JSON"),
        ("--calibration_data hi", "too few"),
        ("--calibration_file missing.txt", "missing.txt"),
        ("-t missing.model", "missing.model"),
        ("-o missing", "cannot write"),
        ("--embeding-quantize 4,32", "did you mean --embedding-quantize?"),
    ],
)
def test_a_refused_export_leaves_the_old_file(refusal, model, tmp_path, flags, cause):
    (tmp_path / "out").write_text("old")
    assert cause in refusal("export", "-c", model, "-n", "out", *flags.split(), cwd=tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_no_command_writes_over_its_input(refusal, model, program, tmp_path):
    copy = shutil.copytree(model, tmp_path / "model")
    (tmp_path / "link").symlink_to(copy / "model.safetensors")
    for output in [*copy.iterdir(), tmp_path / "link"]:
        assert "would replace the input" in refusal("export", "-c", copy, "-n", output)
    (tmp_path / "ids").write_text("1")
    assert "would replace the input" in refusal("logits", "-m", program, "--ids", tmp_path / "ids", "--out", program)


def test_generate_is_greedy_or_seeded(result, logits, program):
    common = ["generate", "-m", program, "--prompt", "Once upon a time,", "--max_new_tokens", 30, "--ignore_eos"]
    greedy = result(*common, "--temperature", 0)
    predictions = logits(program, greedy["prompt_ids"] + greedy["ids"]).argmax(axis=1)
    assert predictions[-31:-1].tolist() == greedy["ids"]
    assert greedy["text"].startswith(" ")
    assert result(*common, "--top_k", 1)["ids"] == greedy["ids"]

    drawn = result(*common, "--temperature", 5)
    assert result(*common, "--temperature", 5, "--seed", drawn["seed"])["ids"] == drawn["ids"] != greedy["ids"]


def test_generate_stops_at_a_stop_id_or_the_context(export, result, refusal, program):
    common = ["--prompt", "Once upon a time,", "--temperature", 0]
    ids = result("generate", "-m", program, *common)["ids"]
    stopped = result("generate", "-m", export("-m", json.dumps({"get_eos_ids": [ids[2]]})), *common)
    assert (stopped["ids"], stopped["ending"]) == (ids[:3], "stop_id")

    short = export("--max_context_length", 10, "--quantize_kv_cache")
    full = result("generate", "-m", short, *common)
    assert (len(full["prompt_ids"] + full["ids"]), full["ending"]) == (10, "context")
    assert "context of 10" in refusal("generate", "-m", short, "--prompt", "a b " * 10)


def test_a_program_without_a_tokenizer_needs_one(export, result, refusal, model, tmp_path):
    bare = shutil.copytree(model, tmp_path / "model", ignore=shutil.ignore_patterns("tokenizer*"))
    common = ["generate", "-m", export(checkpoint=bare), "--prompt", "Once"]
    assert "--tokenizer_path" in refusal(*common)
    assert result(*common, "--tokenizer_path", model)["ids"]


def test_logits_agree_prefilled_and_stepped(logits, program):
    ids = np.random.default_rng(0).integers(2048, size=300)
    whole = logits(program, ids)
    assert (whole.shape, whole.dtype) == ((300, 2048), np.float32)
    np.testing.assert_allclose(logits(program, ids, "--step"), whole, atol=1e-3)


def log_softmax(values):
    values = values.astype(np.float64)
    return values - np.log(np.exp(values).sum(axis=-1, keepdims=True))


@pytest.mark.parametrize("kv_mode", ["kv", "off"])
def test_eval_equals_the_arithmetic_on_logits(export, result, logits, program, model, repo_root, kv_mode):
    quantized = export("-qmode", "4w", "--kv_mode", kv_mode)
    text = repo_root / "bundled/evaluation.txt"
    ids = result("tokenize", "-m", program, input=text.read_text())["ids"]
    windows = [[0, *ids[start : start + 299]] for start in (0, 299, 598)]
    ours, theirs = (np.concatenate([log_softmax(logits(p, w))[150:299] for w in windows]) for p in (quantized, program))
    following = np.concatenate([window[151:] for window in windows])

    common = ["eval", "-m", quantized, "--text", text, "--window", 300, "--windows", 3]
    scores = result(*common, "--reference", model)
    assert scores["scored_tokens"] == len(following)
    expected = {
        "perplexity": np.exp(-ours[np.arange(len(ours)), following].mean()),
        "reference_perplexity": np.exp(-theirs[np.arange(len(ours)), following].mean()),
        "kl": (np.exp(theirs) * (theirs - ours)).sum(axis=1).mean(),
        "top1": (ours.argmax(axis=1) == theirs.argmax(axis=1)).mean(),
    }
    for name, value in expected.items():
        assert scores[name] == pytest.approx(value, rel=5e-3)
        assert scores[f"{name}_interval"][0] < scores[name] < scores[f"{name}_interval"][1]
    assert result(*common)["perplexity"] == pytest.approx(scores["perplexity"], rel=1e-3)


def test_a_float_program_equals_its_reference(result, program):
    scores = result("eval", "-m", program, "--reference", "bundled", "--windows", 2)
    assert scores["window"] == 512
    assert scores["kl"] < 1e-5


def test_bench_reports_each_part(assay, result, program):
    common = ["bench", "--model_path", program, "-p", 32, "-n", 8, "-d", 16, "-t", 2, "-r", 3, "--profile"]
    times = result(*common)
    assert times["threads"] == 2
    for phase in ("prefill", "decode"):
        samples = times[f"{phase}_tok_s_samples"]
        assert len(samples) == 3
        assert times[f"{phase}_tok_s"] == pytest.approx(np.mean(samples))
        assert times[f"{phase}_tok_s_stddev"] == pytest.approx(np.std(samples, ddof=1))
        assert "attention" in times["profile_ms"][phase]
    assert min(times[key] for key in ("load_ms", "warmup_ms", "anonymous_bytes", "file_backed_bytes")) > 0
    assert times["peak_rss_bytes"] > program.stat().st_size
    assert "±" in assay(*common).stdout


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("generate -m PROGRAM", "--prompt"),
        ("generate -m missing.pte --prompt a", "missing.pte"),
        ("generate -m words --prompt a", "words"),
        ("generate -m PROGRAM --prompt a --temperature -1", "temperature"),
        ("generate -m PROGRAM --prompt a --seq_len 2", "includes the prompt"),
        ("generate -m PROGRAM --prompt a --etdump_path x", "not supported"),
        ("generate -m PROGRAM --prompt_file latin1", "latin1"),
        ("eval -m PROGRAM --text empty", "too few"),
        ("eval -m PROGRAM --text latin1", "UTF-8"),
        ("eval -m PROGRAM --text words --window 5000", "5000 tokens"),
        ("eval -m PROGRAM --text words --windows 0", "--windows"),
        ("bench -m PROGRAM -p 1000 -d 1000", "2000 tokens"),
        ("bench -m PROGRAM -p 0 -n 0", "nothing to time"),
        ("bench -m PROGRAM -t 100000", "--threads"),
        ("logits -m PROGRAM --ids words --out out.npy", "word 3"),
        ("logits -m PROGRAM --ids empty --out out.npy", "no ids"),
        ("logits -m PROGRAM --ids large --out out.npy", "99999"),
        ("tokenize", "--tokenizer_path"),
        ("tokenize --tokenizer_path words", "not a tokenizer"),
        ("inspect words", "words"),
        ("inspect", "FILE is required"),
    ],
)
def test_bad_input_is_named(refusal, program, tmp_path, command, cause):
    files = {"words": b"1 2 three", "empty": b"", "latin1": b"caf\xe9 au lait", "large": b"1 99999"}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    arguments = [program if word == "PROGRAM" else word for word in command.split()]
    assert cause in refusal(*arguments, cwd=tmp_path, input="")
    assert not (tmp_path / "out.npy").exists()
