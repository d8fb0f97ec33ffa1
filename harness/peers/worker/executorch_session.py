"""A .pte program in ExecuTorch's runtime. Importing this takes seconds."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

# Attention calls PyTorch's BLAS from each of ExecuTorch's threads, and a pool inside each would fight for the cores.
os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")

import torch
from conversation import Skipped
from executorch.extension.pybindings import portable_lib
from stages import Logits, Session

# These register kernels with the runtime. The modules that wrap them import much more.
for folder in ("extension/llm/custom_ops", "kernels/quantized"):
    (library,) = Path(portable_lib.__file__).parents[2].glob(f"{folder}/*_ops_aot_lib.*")
    torch.ops.load_library(library)  # type: ignore[no-untyped-call]


def use_threads(threads: int) -> None:
    portable_lib._unsafe_reset_threadpool(threads)


class ExecuTorchSession(Session):
    def __init__(self, program: Path, context: int) -> None:
        self._module = portable_lib._load_for_executorch(str(program))
        self._position = 0
        if not self._metadata("use_kv_cache", False):
            raise Skipped("only a program with a KV cache can be measured; export it with -kv")
        held = self._metadata("get_max_context_len", self._metadata("get_max_seq_len", 2))
        if held < context:
            raise Skipped(f"the program holds {held} tokens, and the workload needs {context}")
        # The metadata will not do: export_llama's programs take one token fewer than it says.
        self._batch: int = self._module.method_meta("forward").input_tensor_meta(0).sizes()[1]

    def _metadata(self, name: str, absent: int) -> int:
        return int(self._module.run_method(name, ())[0]) if name in self._module.method_names() else absent

    def _forward(self, ids: Sequence[int]) -> Any:
        inputs = torch.tensor([ids], dtype=torch.int64), torch.tensor([self._position], dtype=torch.int64)
        self._position += len(ids)
        return self._module.forward(inputs, clone_outputs=False)[0]

    def rewind(self, position: int) -> None:
        self._position = position

    def feed(self, ids: Sequence[int]) -> None:
        for start in range(0, len(ids), self._batch):
            self._forward(ids[start : start + self._batch])

    def logits(self, ids: Sequence[int]) -> Iterator[Logits]:
        # A program gives only its last token's logits, unless it is exported a second time to give them all.
        for token in ids:
            yield self._forward([token]).flatten().float().numpy()
