"""Real tokenizers in every format, each with its reference library's encoder."""

import base64
import json
import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import sentencepiece
import tokenizers
from huggingface_hub import hf_hub_download
from llama_models.llama3 import tokenizer as llama3
from tokenizers import AddedToken, Regex, decoders, models, normalizers, pre_tokenizers

LLAMA3_FILE = Path(llama3.__file__).with_name("tokenizer.model")
QWEN_PATTERN = llama3.Tokenizer.pat_str.replace(r"\p{N}{1,3}", r"\p{N}")


@dataclass
class Reference:
    path: Path
    encode: Callable[[str], list[int]]
    decode: Callable[[list[int]], str]
    markers: list[str]  # Those that the library recognizes in text.


def from_json(path):
    library = tokenizers.Tokenizer.from_file(str(path))
    markers = [token.content for token in library.get_added_tokens_decoder().values()]
    return Reference(path, lambda text: library.encode(text, add_special_tokens=False).ids, library.decode, markers)


def saved(library, path):
    library.save(str(path))
    return from_json(path)


def merges_of(vocabulary, rank):
    """Every way to join two tokens into a third, as Hugging Face's converters list them."""
    return [
        pair
        for token in sorted(vocabulary, key=rank)
        for pair in sorted(
            (
                (token[:cut], token[cut:])
                for cut in range(1, len(token))
                if token[:cut] in vocabulary and token[cut:] in vocabulary
            ),
            key=lambda pair: (vocabulary[pair[0]], vocabulary[pair[1]]),
        )
    ]


def smollm2_json(_shared, _path):
    return from_json(Path(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json")))


def load_llama2(shared):
    return sentencepiece.SentencePieceProcessor(model_file=str(shared / "llama2-tokenizer.model"))


def llama2_sentencepiece(shared, _path):
    library = load_llama2(shared)
    return Reference(shared / "llama2-tokenizer.model", library.encode, library.decode, [])


def llama2_bin(shared, path, executorch=False):
    library = load_llama2(shared)
    pieces = [library.id_to_piece(id).replace("▁", " ").encode() for id in range(len(library))]
    if not executorch:
        pieces[1:3] = [b"\n<s>\n", b"\n</s>\n"]
    header = [len(pieces), library.bos_id(), library.eos_id()] if executorch else []
    header.append(max(map(len, pieces)))
    records = (struct.pack("<fI", library.get_score(id), len(piece)) + piece for id, piece in enumerate(pieces))
    path.write_bytes(struct.pack(f"<{len(header)}I", *header) + b"".join(records))
    return Reference(path, library.encode, library.decode, [])


def llama2_executorch_bin(shared, path):
    return llama2_bin(shared, path, executorch=True)


def llama2_json(shared, path, metaspace=False):
    source = load_llama2(shared)
    vocabulary = {source.id_to_piece(id): id for id in range(len(source))}
    merges = merges_of(vocabulary, lambda token: -source.get_score(vocabulary[token]))
    library = tokenizers.Tokenizer(models.BPE(vocabulary, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    if metaspace:
        library.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    else:
        library.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    library.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", left=1)]
    )
    library.add_special_tokens(["<unk>", "<s>", "</s>"])
    return saved(library, path)


def llama2_metaspace_json(shared, path):
    return llama2_json(shared, path, metaspace=True)


def llama3_tiktoken(_shared, _path):
    meta = llama3.Tokenizer(LLAMA3_FILE)
    return Reference(
        LLAMA3_FILE,
        lambda text: meta.model.encode(text, allowed_special="all"),
        meta.model.decode,
        list(meta.special_tokens),
    )


def split_then_bytes(model, pattern):
    library = tokenizers.Tokenizer(model)
    library.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(pattern), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    library.decoder = decoders.ByteLevel()
    return library


def llama3_json(_shared, path):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    spare = iter(letter for letter in alphabet if ord(letter) > 255)
    letters = [chr(byte) if chr(byte) in alphabet else next(spare) for byte in range(256)]
    lines = (line.split() for line in LLAMA3_FILE.read_text().splitlines())
    vocabulary = {"".join(letters[byte] for byte in base64.b64decode(token)): int(rank) for token, rank in lines}
    model = models.BPE(vocabulary, merges_of(vocabulary, vocabulary.get), ignore_merges=True)
    library = split_then_bytes(model, llama3.Tokenizer.pat_str)
    library.add_special_tokens(list(llama3.Tokenizer(LLAMA3_FILE).special_tokens))
    return saved(library, path)


def qwen_style_json(shared, path):
    """Qwen's pipeline around SmolLM2's vocabulary, since Qwen's own file is not to be had offline."""
    source = json.loads(smollm2_json(shared, path).path.read_text())["model"]
    merges = [tuple(merge.split(" ") if isinstance(merge, str) else merge) for merge in source["merges"]]
    model = models.BPE(source["vocab"], merges, continuing_subword_prefix="", end_of_word_suffix="")
    library = split_then_bytes(model, QWEN_PATTERN)
    library.normalizer = normalizers.NFC()
    library.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    library.add_tokens([AddedToken(text, normalized=False) for text in ("<think>", "</think>")])
    return saved(library, path)


MAKERS = [
    smollm2_json,
    llama2_sentencepiece,
    llama2_bin,
    llama2_executorch_bin,
    llama2_json,
    llama2_metaspace_json,
    llama3_tiktoken,
    llama3_json,
    qwen_style_json,
]
