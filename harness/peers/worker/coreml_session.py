"""Feeds tokens to a package, in Core ML or in the emulator."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from coreml_emulator import Emulator
from coreml_package import Package, ct, sizes_of, zeros_like
from stages import Logits, Session

CACHE_OUTPUT = "next_"

COMPUTE_UNITS = {
    "cpu_only": ct.ComputeUnit.CPU_ONLY,
    "cpu_and_gpu": ct.ComputeUnit.CPU_AND_GPU,
    "cpu_and_ne": ct.ComputeUnit.CPU_AND_NE,
    "all": ct.ComputeUnit.ALL,
}


class CoreMlSession(Session):
    def __init__(self, package: Package, model: Any) -> None:
        self._model = model
        self._inputs = package.inputs
        self._context = package.context
        self._sizes = sizes_of(package.inputs["tokens"])[0]
        self._state = model.make_state() if package.states else None
        carried = [each.name.removeprefix(CACHE_OUTPUT) for each in package.spec.description.output]
        self._cache = {name: zeros_like(package.inputs[name]) for name in carried if name in package.inputs}
        self._ids: list[int] = []

    def _call(self, ids: Sequence[int], wanted: int) -> Any:
        """Appends the ids, and gives the logits of the last `wanted`."""
        if len(self._ids) + len(ids) > self._context:
            raise ValueError(f"{len(self._ids) + len(ids)} tokens do not fit the package's context of {self._context}")
        first = len(self._ids) if "position" in self._inputs else 0
        self._ids += ids
        tokens = self._ids[first:]
        rows = range(len(tokens) - wanted, len(tokens))
        numbers = {"tokens": tokens + [0] * (self._sizes[0] - len(tokens)), "position": [first], "logit_rows": [*rows]}
        inputs = {name: np.array(value, np.int32) for name, value in numbers.items() if name in self._inputs}

        outputs = self._model.predict(inputs | self._cache, self._state)
        self._cache = {name: outputs[CACHE_OUTPUT + name] for name in self._cache}
        return outputs["logits"] if "logit_rows" in inputs else outputs["logits"][rows.start : rows.stop]

    def _calls(self, ids: Sequence[int]) -> list[Sequence[int]]:
        longest = self._sizes[-1]
        return [ids[start : start + longest] for start in range(0, len(ids), longest)]

    def rewind(self, position: int) -> None:
        del self._ids[position:]

    def feed(self, ids: Sequence[int]) -> None:
        for some in self._calls(ids):
            self._call(some, 1)

    def logits(self, ids: Sequence[int]) -> Iterator[Logits]:
        for some in self._calls(ids):
            yield from self._call(some, len(some))


def open_emulated(package: Package) -> Session:
    return CoreMlSession(package, Emulator(package))


def open_compiled(package: Package, compiled: Path, compute_units: str) -> Session:
    return CoreMlSession(package, ct.models.CompiledMLModel(str(compiled), COMPUTE_UNITS[compute_units]))
