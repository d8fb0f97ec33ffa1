#!/usr/bin/env python3
"""Train bundled/model, the small Llama that the smoke matrix and the tests run.

Takes under ten minutes on one core. Needs Debian 12's apt sources for the corpus, and the
packages in .ci/requirements.txt.
"""

import argparse
import json
import math
import time
from collections.abc import Iterator
from pathlib import Path

import torch
from bundled_corpus import Corpus, unpack_packages
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import LlamaConfig, LlamaForCausalLM

BOS, EOS = "<|begin_of_text|>", "<|end_of_text|>"
SPECIAL_TOKENS = [BOS, EOS, "<|im_start|>", "<|im_end|>"]
VOCABULARY_SIZE = 2048
CONTEXT = 1024

# Neither width is a multiple of 128, so the larger group sizes meet a partial last group.
CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "vocab_size": VOCABULARY_SIZE,
    "hidden_size": 192,
    "intermediate_size": 448,
    "num_hidden_layers": 4,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "head_dim": 24,
    "hidden_act": "silu",
    "max_position_embeddings": CONTEXT,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000.0,
    "tie_word_embeddings": True,
    "bos_token_id": SPECIAL_TOKENS.index(BOS),
    "eos_token_id": SPECIAL_TOKENS.index(EOS),
}

TOKENS_PER_STEP = 2048
SHORT_SEQUENCE = 256
# Attention over the whole context is slow, so only the last steps learn the far positions.
FULL_CONTEXT_SHARE = 0.15
WARMUP_STEPS = 15
DECAY_SHARE = 0.6
MUON_RATE, MUON_MOMENTUM = 0.015, 0.9
ADAM_RATE = 0.008


def train_tokenizer(corpus: Corpus) -> Tokenizer:
    """Learn a byte-level BPE vocabulary whose post-processor adds BOS."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY_SIZE,
        special_tokens=SPECIAL_TOKENS,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator((corpus.document() for _ in range(5000)), trainer)
    tokenizer.post_processor = processors.TemplateProcessing(
        single=f"{BOS} $A", special_tokens=[(BOS, SPECIAL_TOKENS.index(BOS))]
    )
    return tokenizer


def sequences(corpus: Corpus, tokenizer: Tokenizer, length: int) -> Iterator[list[int]]:
    """Yield sequences that start at BOS and hold one document after another."""
    while True:
        ids: list[int] = []
        while len(ids) < length:
            ids += tokenizer.encode(corpus.document() + "\n\n" + corpus.document()).ids
            ids.append(SPECIAL_TOKENS.index(EOS))
        yield ids[:length]


def orthogonalize(matrix: torch.Tensor) -> torch.Tensor:
    """Push every singular value towards 1 with Muon's Newton-Schulz iteration.

    torch.optim.Muon does this in bfloat16, which is very slow on a CPU without it.
    """
    tall = matrix.shape[0] > matrix.shape[1]
    x: torch.Tensor = matrix.T if tall else matrix
    x = x / (x.norm() + 1e-7)
    for _ in range(4):
        gram = x @ x.T
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.7750 * gram) @ x
    return x.T * math.sqrt(matrix.shape[0] / matrix.shape[1]) if tall else x


def train(model: torch.nn.Module, corpus: Corpus, tokenizer: Tokenizer, steps: int) -> None:
    """Train the blocks' matrices with Muon, and the embedding and norms with Adam."""
    momenta = {
        weight: torch.zeros_like(weight) for name, weight in model.named_parameters() if name.endswith("_proj.weight")
    }
    others = [weight for weight in model.parameters() if weight not in momenta]
    adam = torch.optim.Adam(others, betas=(0.8, 0.95))

    for step in range(steps):
        length = CONTEXT if step >= steps * (1 - FULL_CONTEXT_SHARE) else SHORT_SEQUENCE
        source = sequences(corpus, tokenizer, length)
        batch = torch.tensor([next(source) for _ in range(TOKENS_PER_STEP // length)])
        model.zero_grad()
        loss = model(input_ids=batch, labels=batch, use_cache=False).loss
        loss.backward()

        schedule = min((step + 1) / WARMUP_STEPS, 1.0, (steps - step) / (steps * DECAY_SHARE))
        adam.param_groups[0]["lr"] = ADAM_RATE * schedule
        adam.step()
        for weight, momentum in momenta.items():
            assert weight.grad is not None
            momentum.lerp_(weight.grad, 1 - MUON_MOMENTUM)
            update = orthogonalize(weight.grad.lerp(momentum, MUON_MOMENTUM))
            weight.data.sub_(update, alpha=MUON_RATE * schedule)

        if step % 20 == 0 or step == steps - 1:
            print(f"step {step}: loss {loss.item():.3f}, {time.process_time():.0f} s", flush=True)


def save(model: torch.nn.Module, tokenizer: Tokenizer, folder: Path) -> None:
    """Write a Hugging Face folder. The tied output matrix is stored once."""
    folder.mkdir(parents=True, exist_ok=True)
    weights = {name: weight.detach().bfloat16() for name, weight in model.named_parameters()}
    save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})
    config = CONFIG | {"torch_dtype": "bfloat16"}
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)


def main() -> None:
    """Build the corpus, train and save."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "bundled/model")
    parser.add_argument("--corpus", type=Path, default=Path.home() / ".cache/assay/corpus")
    parser.add_argument("--steps", type=int, default=700)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(arguments.seed)
    corpus = Corpus(unpack_packages(arguments.corpus), arguments.seed)
    tokenizer = train_tokenizer(corpus)
    model = LlamaForCausalLM(LlamaConfig.from_dict(dict(CONFIG)))
    train(model, corpus, tokenizer, arguments.steps)
    save(model, tokenizer, arguments.out)


if __name__ == "__main__":
    main()
