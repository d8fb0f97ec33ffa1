"""llama.cpp's importance matrix: the mean square of each input of each layer's weights."""

import ctypes
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

FloatPointer = ctypes.POINTER(ctypes.c_float)
Observer = ctypes.CFUNCTYPE(None, ctypes.c_char_p, FloatPointer, ctypes.c_int, ctypes.c_int)


class ImportanceMatrix:
    """Collects it from the session that the bridge loads next."""

    def __init__(self, bridge: ctypes.CDLL) -> None:
        self._squares: dict[str, NDArray[np.float64]] = {}
        self._tokens: dict[str, int] = {}
        self._observer = Observer(self._see)
        bridge.bridge_observe(self._observer)

    def _see(self, weight: bytes, data: Any, tokens: int, columns: int) -> None:
        name, inputs = weight.decode(), np.ctypeslib.as_array(data, (tokens, columns))
        self._squares[name] = self._squares.get(name, np.zeros(columns)) + np.einsum("tc,tc->c", inputs, inputs)
        self._tokens[name] = self._tokens.get(name, 0) + tokens

    def save(self, path: Path) -> None:
        if not self._squares:
            raise RuntimeError("llama.cpp showed none of its layers' inputs")
        means: dict[str, Any] = {name: total / self._tokens[name] for name, total in self._squares.items()}
        with path.open("wb") as file:
            np.savez(file, **means)


def use_importance(bridge: ctypes.CDLL, path: Path) -> None:
    """Has the bridge quantize with a saved matrix."""
    with np.load(path) as saved:
        for name in saved:
            means = saved[name].astype(np.float32)
            bridge.bridge_weigh(name.encode(), means.ctypes.data_as(FloatPointer), len(means))
