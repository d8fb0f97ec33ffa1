"""Runs programs in whichever ExecuTorch this interpreter finds: a JSON request on each line, and its reply.

It is a process of its own because releases cannot share one, and a kernel aborts on what it dislikes.
"""

import json
import os
import sys
from importlib import metadata

import numpy as np
import torch
from executorch.extension.pybindings import portable_lib
from executorch_session import use_threads

# Kept, so that a program which took another's packed weights would show it.
loaded = []


def load(program):
    loaded[:] = [
        *loaded[-2:],
        portable_lib._load_for_executorch(program, program_verification=portable_lib.Verification.InternalConsistency),
    ]
    return loaded[-1]


def logits(program, calls, out):
    """Each call is [position, ids], with no position for a program without a cache. Gives the results' shapes."""
    module, results = load(program), []
    for position, ids in calls:
        inputs = [torch.tensor([ids])] + ([] if position is None else [torch.tensor([position])])
        results.append(module.forward(inputs)[0].numpy())
    np.save(out, np.concatenate([result.reshape(-1, result.shape[-1]) for result in results]))
    return [result.shape for result in results]


def constants(program):
    module = load(program)
    return {name: module.run_method(name, ()) for name in module.method_names() if name != "forward"}


def generate(program, tokenizer, prompt, tokens):
    from executorch.extension.llm.runner import GenerationConfig, TextLLMRunner

    pieces = []
    config = GenerationConfig(echo=False, max_new_tokens=tokens, temperature=0)
    TextLLMRunner(program, tokenizer).generate(prompt, config, pieces.append)
    return pieces


def release():
    return metadata.version("executorch")


def main():
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    use_threads(1)
    actions = {action.__name__: action for action in (logits, constants, generate, release)}
    for name, *arguments in map(json.loads, sys.stdin):
        try:
            reply = {"result": actions[name](*arguments)}
        except RuntimeError as error:
            reply = {"error": str(error)}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
