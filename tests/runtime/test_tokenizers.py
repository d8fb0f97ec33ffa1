"""Token ids equal those of each format's own library."""

import json
import random
import unicodedata

import pytest
import sentencepiece
import tokenizers
from tokenizer_files import MAKERS, Reference, from_json, saved
from tokenizers import AddedToken, Regex, models, normalizers, pre_tokenizers, trainers

SPACES = [" ", "  ", "\t", "\n", "\r\n", "\r", "\v", "\f", "\x1c", "\x85", "\xa0", "\u1680", "\u180e", "\u2003"]
SPACES += ["\u200b", "\u2028", "\u202f", "\u3000", "\ufeff", "▁"]
WORDS = ["the", "The", "I'M", "we'll", "'\u017f", "(a", "3333+777", "٣٤٥", "½", "Ⅷ", "=", "...", "\0", "\x04", "\x7f"]
WORDS += [
    "e\u0301",
    "a\u0323\u0307",
    "a\u0307\u0323",
    "\u0301",
    "\u212b",
    "\ufb01",
    "\u1100\u1161\u11a8",
    "क्षि",
    "ภาษา",
]
WORDS += [
    "日本語",
    "🙂",
    "👩\u200d👩\u200d👧",
    "🇳🇴",
    "❤\ufe0f",
    "\U0001fae9",
    "\U00011f04",
    "\U0010ffff",
    "\ufffd",
    "<",
    "<|",
]


def mixture(markers=(), seed=0, parts=20000):
    return "".join(random.Random(seed).choices(SPACES + WORDS + [" "] * 10 + list(markers)[:12], k=parts))


def every_character():
    """Each beside text that splits differently for a letter, a digit, a space and anything else."""
    codes = [*range(0x3400), *range(0xA000, 0xAC00), *range(0xF900, 0x20000), *range(0xE0000, 0xE01F0)]
    codes += [*range(0x3400, 0xD800, 97), *range(0xE000, 0xF900, 97), *range(0x20000, 0x110000, 97)]
    return "".join(f" {chr(code)}'s{chr(code)}123" for code in codes)


def long_words():
    letters = "".join(random.Random(1).choices("etaoinshr", k=30000))
    return f"{letters} {'a' * 30000} {'=' * 20000}{' ' * 5000}x{'7' * 5000}{'語' * 5000}" + "\n" * 5000


def encode(assay, reference, text):
    output = assay("tokenize", "--tokenizer_path", reference.path, input=text.encode(), text=False).stdout
    return [int(word) for word in output.split()]


def check(assay, reference, text):
    ours, theirs = encode(assay, reference, text), reference.encode(text)
    # A diff of such long lists would take minutes.
    at = next((i for i, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b), min(len(ours), len(theirs)))
    assert ours[at : at + 8] == theirs[at : at + 8], ascii(reference.decode(theirs[max(at - 8, 0) : at + 8]))


@pytest.fixture(scope="module", params=MAKERS, ids=lambda maker: maker.__name__)
def reference(request, shared_data, tmp_path_factory):
    return request.param(shared_data, tmp_path_factory.mktemp("tokenizer") / "tokenizer")


@pytest.fixture(scope="module")
def wikitext(shared_data):
    return (shared_data / "wiki.test.raw").read_bytes().decode()


def test_all_of_wikitext(assay, reference, wikitext):
    check(assay, reference, wikitext)


@pytest.mark.parametrize("text", [mixture, every_character, long_words])
def test_hard_unicode(assay, reference, text):
    check(assay, reference, text())


def test_markers(assay, reference):
    check(assay, reference, mixture(reference.markers, seed=1, parts=5000))


def test_the_ends_of_a_text(assay, reference):
    for text in ["", " ", "a", " a", "  a ", "\n", "= \n Robert", *(f"{m} a{m}" for m in reference.markers[:2])]:
        check(assay, reference, text)


def test_decoding(assay, reference, wikitext):
    ids = reference.encode(wikitext[:20000] + mixture(seed=2, parts=3000))
    words = " ".join(map(str, ids)).encode()
    decoded = assay("tokenize", "--tokenizer_path", reference.path, "--decode", input=words, text=False).stdout
    assert decoded.decode().split("\n") == reference.decode(ids).split("\n")


def marked(**options):
    return [AddedToken(text, **options) for text in ("the", "we'll", "\ufb01", "<|")]


OPTIONS = {
    "nothing": {},
    **{form: {"normalizer": getattr(normalizers, form)()} for form in ("NFC", "NFD", "NFKC", "NFKD")},
    "replace": {"normalizer": normalizers.Replace(Regex(" {2,}"), "_")},
    "prefix space": {"pre_tokenizer": pre_tokenizers.ByteLevel(add_prefix_space=True)},
    "digit runs": {"pre_tokenizer": pre_tokenizers.Digits(individual_digits=False)},
    "removed": {"pre_tokenizer": pre_tokenizers.Split(" ", "removed")},
    "inverted": {"pre_tokenizer": pre_tokenizers.Split(Regex(r"\p{L}+|\d"), "removed", invert=True)},
    "line ends": {"pre_tokenizer": pre_tokenizers.Split(Regex(r"^.|\s+$"), "isolated")},
    **{
        f"metaspace {scheme}": {"pre_tokenizer": pre_tokenizers.Metaspace(prepend_scheme=scheme), "added": marked()}
        for scheme in ("always", "first", "never")
    },
    "lstrip": {"added": marked(lstrip=True, normalized=False)},
    "rstrip": {"added": marked(rstrip=True, normalized=False)},
    "normalized markers": {"normalizer": normalizers.NFKC(), "added": marked(normalized=True)},
    "unknown": {"model": {"unk_token": "<unk>"}},
    "fused unknown": {"model": {"unk_token": "<unk>", "fuse_unk": True}},
}


def small_library(model=None, added=(), **stages):
    library = tokenizers.Tokenizer(models.BPE(**(model or {})))
    for stage, value in stages.items():
        setattr(library, stage, value)
    trainer = trainers.BpeTrainer(vocab_size=400, special_tokens=["<unk>"], limit_alphabet=70, show_progress=False)
    library.train_from_iterator([mixture(seed=seed, parts=20) for seed in range(300)], trainer)
    library.add_tokens(list(added))
    return library


@pytest.mark.parametrize("name", OPTIONS)
def test_options_of_tokenizer_json(assay, tmp_path, name):
    reference = saved(small_library(**OPTIONS[name]), tmp_path / "tokenizer.json")
    check(assay, reference, mixture(seed=3, parts=5000))
    check(assay, reference, "the word")


@pytest.mark.parametrize("form", ["NFC", "NFKD"])
def test_normalization_of_every_mark(assay, tmp_path, form):
    library = tokenizers.Tokenizer(models.BPE({c: i for i, c in enumerate(pre_tokenizers.ByteLevel.alphabet())}, []))
    library.normalizer = getattr(normalizers, form)()
    library.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    characters = [chr(code) for code in range(0x20000) if not 0xD800 <= code < 0xE000]
    text = "".join(
        f"a\u0301{c}\u0323{unicodedata.normalize('NFD', c)} " for c in characters if not "\u3400" < c < "\ud000"
    )
    check(assay, saved(library, tmp_path / "tokenizer.json"), text)


def test_added_tokens_are_numbered_as_the_library_does(assay, tmp_path):
    description = json.loads(small_library(added=marked()).to_str())
    description["added_tokens"][-1]["id"] += 100
    (tmp_path / "tokenizer.json").write_text(json.dumps(description))
    check(assay, from_json(tmp_path / "tokenizer.json"), "a<|the")


@pytest.mark.parametrize(
    "options",
    [
        {"model_type": "unigram"},
        {"model_type": "bpe", "add_dummy_prefix": False},
        {"model_type": "bpe", "split_by_whitespace": False},
        {"model_type": "bpe", "treat_whitespace_as_suffix": True},
        {"model_type": "bpe", "user_defined_symbols": ["the", "<|"], "byte_fallback": True},
    ],
    ids=str,
)
def test_other_sentencepiece_models(assay, tmp_path, wikitext, options):
    path = tmp_path / "tokenizer.model"
    with path.open("wb") as file:
        lines = iter(wikitext[:60000].splitlines())
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=lines, model_writer=file, vocab_size=600, minloglevel=2, **options
        )
    library = sentencepiece.SentencePieceProcessor(model_file=str(path))
    # A unigram model's running score loses digits in a long text, and versions of the library round it differently.
    size = 1000 if options["model_type"] == "unigram" else 100000
    for text in (wikitext[:size], mixture()[:size]):
        check(assay, Reference(path, library.encode, library.decode, []), text)
