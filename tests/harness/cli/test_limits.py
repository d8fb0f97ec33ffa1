"""Input past a stated limit is refused with its cause, in a process that may hold no more than 128 MiB."""

import resource
import struct

import pytest

HUGE = 8 << 30
DEEP = b"[" * 400_000

# For each file that users bring: where it goes, and the command that reads it.
READERS = {
    "config.json": ("export", "-c", "."),
    "model.safetensors": ("export", "-c", "."),
    "tokenizer.json": ("tokenize", "--tokenizer_path", "tokenizer.json"),
    "text.txt": ("export", "-c", ".", "-qmode", "8da4w", "--calibration_file", "text.txt"),
    "text.jsonl": ("export", "-c", ".", "-qmode", "8da4w", "--calibration_file", "text.jsonl"),
    "results.json": ("import", "results.json"),
    "program.assay": ("inspect", "program.assay"),
}


def cap_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (128 << 20, 128 << 20))


@pytest.mark.parametrize(
    ("name", "start", "size", "cause"),
    [
        ("config.json", b"{", HUGE, "limit"),
        ("config.json", b'{"a":' + DEEP, None, "nested"),
        ("model.safetensors", struct.pack("<Q", 1 << 30) + b"{", HUGE, "limit"),
        ("model.safetensors", struct.pack("<Q", len(DEEP) + 5) + b'{"a":' + DEEP, None, "nested"),
        ("tokenizer.json", b"{", HUGE, "limit"),
        ("tokenizer.json", b'{"a":' + DEEP + b"]" * len(DEEP) + b"}", None, "deep"),
        ("text.txt", b"a", HUGE, "limit"),
        ("text.jsonl", DEEP, None, "line 1"),
        ("results.json", b"{", HUGE, "limit"),
        ("results.json", DEEP, None, "nest"),
        ("program.assay", b"ASSAYPRG" + struct.pack("<5Q", 1, 4 << 30, 0, 5 << 30, HUGE), HUGE, "manifest"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusal(assay, repo_root, tmp_path, name, start, size, cause):
    for file in (repo_root / "bundled/model").iterdir():
        if file.name != name:
            (tmp_path / file.name).symlink_to(file)
    with (tmp_path / name).open("wb") as file:
        file.write(start)
        file.truncate(size)
    result = assay(*READERS[name], cwd=tmp_path, input="", check=False, preexec_fn=cap_memory)
    assert result.returncode == 2 and name in result.stderr and cause in result.stderr, result.stderr
