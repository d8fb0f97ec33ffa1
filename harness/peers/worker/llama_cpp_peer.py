"""llama.cpp as a back end."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from conversation import Message, Settings, Skipped
from llama_cpp_build import LlamaCppBuild
from llama_cpp_convert import convert
from llama_cpp_importance import ImportanceMatrix, use_importance
from stages import Logits, Peer, Session

FLOAT_FORMATS = {"fp32": "F32", "fp16": "F16", "bf16": "BF16"}

# All of these have groups of 32 and int8 activations.
NEAREST_FORMATS = {
    "int8": "Q8_0",
    "8da4w": "Q4_0",
    "torchao:8da4w": "Q4_0",
    "torchao:8da5w": "Q5_0",
    "torchao:8da8w": "Q8_0",
}


class LlamaCpp(Peer):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.format = settings.take("format")
        self.batch = settings.count("max_seq_len", 512)
        self.flash_attention = settings.switch("flash_attention")
        self.repack = settings.switch("repack")
        self.own_converter = settings.switch("own_converter")
        tree = settings.take("build")
        settings.refuse_the_rest()
        if self.kv not in ("kv", "kv8") or self.shapes != "dynamic":
            raise Skipped("llama.cpp has only dynamic shapes, and a KV cache of fp16 or Q8_0")
        self.build = LlamaCppBuild(tree)

    def describe(self) -> str:
        return self.build.describe()

    def _file_format(self) -> str:
        if self.embedding != "none" or self.algorithm:
            raise Skipped("llama.cpp chooses for itself how to round weights and store the embedding")
        if self.format:
            return self.format
        if self.qmode == "none":
            return FLOAT_FORMATS[self.dtype]
        if self.qmode not in NEAREST_FORMATS or self.group_size != "32":
            raise Skipped('llama.cpp has no format like this recipe; name one with axis("format", {"Q4_K_M"})')
        return NEAREST_FORMATS[self.qmode]

    def calibrate(self, model: Path, tokens: list[int], output: Path) -> None:
        # Every build's cells share the result, and a fork may fuse products, so the installed one collects it.
        build = LlamaCppBuild("")
        bridge = build.bridge()
        importance = ImportanceMatrix(bridge)
        with TemporaryDirectory(dir=output.parent) as scratch:
            converted = Path(scratch, "float.gguf")
            convert(build.tree, model, converted, "f16", self.threads)
            session = _Session(bridge, converted, self)
            for start in range(0, len(tokens), self.context):
                session.rewind(0)
                # The last layer runs only for the tokens whose logits are wanted.
                list(session.logits(tokens[start : start + self.context]))
        importance.save(output)

    def exporter(self) -> Callable[[Path, Path], Message]:
        file_format = self._file_format()
        file_type = self.build.file_type(file_format)
        is_float = file_format in FLOAT_FORMATS.values()
        bridge = self.build.bridge()
        if self.calibration:
            use_importance(bridge, self.calibration)
        converting = self.build if self.own_converter else LlamaCppBuild("")

        def export(model: Path, folder: Path) -> Message:
            program = folder / "program"
            converted = program if is_float else folder / "float.gguf"
            float_type = file_format.lower() if is_float else "f16"
            tokenizer = convert(converting.tree, model, converted, float_type, self.threads)
            if not is_float and not bridge.bridge_quantize(bytes(converted), bytes(program), file_type, self.threads):
                raise RuntimeError(f"llama.cpp could not quantize the model to {file_format}; the log says why")
            return {"format": file_format, "tokenizer": tokenizer}

        return export

    def loader(self) -> tuple[Callable[[Path], Session], Message]:
        bridge = self.build.bridge()
        chosen = {
            "flash_attention": "on" if self.flash_attention else "off",
            "repack": "on" if self.repack else "off",
            "kv": self.kv,
            "max_seq_len": str(self.batch),
        }
        return lambda program: _Session(bridge, program, self), chosen


class _Session(Session):
    def __init__(self, bridge: ctypes.CDLL, program: Path, peer: LlamaCpp) -> None:
        self._bridge = bridge
        bridge.bridge_logits.restype = ctypes.POINTER(ctypes.c_float)
        self._batch = min(peer.batch, peer.context)
        self._position = 0
        self._vocabulary = bridge.bridge_load(
            bytes(program), peer.threads, peer.context, self._batch, peer.flash_attention, peer.repack, peer.kv == "kv8"
        )
        if not self._vocabulary:
            raise RuntimeError(f"llama.cpp could not load {program.resolve()}; the log says why")

    def rewind(self, position: int) -> None:
        if not self._bridge.bridge_rewind(position):
            raise RuntimeError("llama.cpp cannot rewind this model's cache")
        self._position = position

    def _append(self, ids: Sequence[int], outputs: int) -> None:
        if not self._bridge.bridge_feed((ctypes.c_int32 * len(ids))(*ids), len(ids), self._position, outputs):
            raise RuntimeError(f"llama.cpp could not run ids up to {max(ids)} with a vocabulary of {self._vocabulary}")
        self._position += len(ids)

    def feed(self, ids: Sequence[int]) -> None:
        for start in range(0, len(ids), self._batch):
            self._append(ids[start : start + self._batch], 1)

    def logits(self, ids: Sequence[int]) -> Iterator[Logits]:
        for start in range(0, len(ids), self._batch):
            batch = ids[start : start + self._batch]
            self._append(batch, len(batch))
            for row in range(len(batch)):
                yield np.ctypeslib.as_array(self._bridge.bridge_logits(row), (self._vocabulary,))
