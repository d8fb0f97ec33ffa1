"""What bundled/README.md promises of the texts and the model's size."""

import re

import pytest
from tokenizers import Tokenizer

TEXTS = ("calibration.txt", "evaluation.txt")


@pytest.fixture
def bundled(repo_root):
    return repo_root / "bundled"


def runs_of_eight_words(text):
    words = re.findall(r"\w+", text.lower())
    return {tuple(words[start : start + 8]) for start in range(len(words) - 7)}


def test_the_model_is_at_most_4_mb(bundled):
    assert sum(path.stat().st_size for path in (bundled / "model").iterdir()) <= 4_000_000


def test_the_texts_do_not_overlap(bundled):
    calibration, evaluation = (runs_of_eight_words((bundled / name).read_text()) for name in TEXTS)
    assert not calibration & evaluation


@pytest.mark.parametrize("name", TEXTS)
def test_the_first_1024_tokens_hold_prose_chat_and_code(bundled, name):
    tokenizer = Tokenizer.from_file(str(bundled / "model/tokenizer.json"))
    ids = tokenizer.encode((bundled / name).read_text()).ids[:1024]
    prefix = tokenizer.decode(ids, skip_special_tokens=False)
    assert re.search(r"\n\n[A-Z].{200,}\n\n", prefix)
    assert "<|im_start|>assistant\n" in prefix
    assert "\ndef " in prefix
