"""From a Hugging Face folder to a float GGUF file, with llama.cpp's converter."""

import json
import sys
from pathlib import Path

from tools import ToolFailed, run_tool


def _write_placeholder_tokenizer(path: Path) -> None:
    """The least SentencePiece model that llama.cpp loads. The converter pads it to the model's vocabulary."""
    from sentencepiece import SentencePieceTrainer

    with path.open("wb") as model:
        SentencePieceTrainer.train(
            sentence_iterator=iter(["a"]), model_writer=model, model_type="bpe", byte_fallback=True, vocab_size=261
        )


def _link(source: Path, folder: Path, *patterns: str) -> None:
    folder.mkdir()
    for file in (file for pattern in patterns for file in source.glob(pattern)):
        (folder / file.name).symlink_to(file.resolve())


def convert(tree: Path, model: Path, output: Path, float_type: str, threads: int) -> str:
    """Returns which tokenizer the file carries.

    The converter insists on a tokenizer that it knows. A model with another, or with none, gets a placeholder, since
    the harness gives the ids anyway.
    """

    def run(folder: Path) -> None:
        arguments = [str(folder), "--outtype", float_type, "--outfile", str(output), "--model-name", model.name]
        run_tool("the converter", [sys.executable, tree / "convert_hf_to_gguf.py", *arguments], folder, threads)

    if any(model.glob("tokenizer.*")):
        folder = output.with_name("own")
        _link(model, folder, "*")
        if not (folder / "tokenizer_config.json").exists():
            # Assay does not download this file, and without it transformers would guess from the architecture.
            (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "PreTrainedTokenizerFast"}))
        try:
            run(folder)
            return "the model's"
        except ToolFailed as failure:
            if "pre-tokenizer was not recognized" not in str(failure):
                raise

    folder = output.with_name("placeholder")
    _link(model, folder, "config.json", "*.safetensors*")
    _write_placeholder_tokenizer(folder / "tokenizer.model")
    run(folder)
    return "placeholder"
