"""A built source tree of llama.cpp, or of a fork."""

import ctypes
import hashlib
import os
import re
import shlex
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

from conversation import Skipped
from tools import run_tool

BRIDGE = Path(__file__).with_name("llama_cpp_bridge.cc")

# What scripts install is not a cache that may be emptied, so it does not follow ASSAY_CACHE.
INSTALLED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "assay"
CACHE = Path(os.environ.get("ASSAY_CACHE") or INSTALLED).absolute()


def _digest(files: Iterable[Path], text: str = "") -> str:
    digest = hashlib.sha256(text.encode())
    for file in files:
        with file.open("rb") as content:
            digest.update(hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()[:16]


class LlamaCppBuild:
    def __init__(self, tree: str) -> None:
        self.tree = Path(tree or INSTALLED / "peers/llama.cpp").resolve()
        self.library = next(iter(sorted(self.tree.glob("build/*/libllama.so"))), self.tree / "libllama.so")
        if not tree and not (self.tree / "complete").exists():
            raise Skipped("llama.cpp is not installed")
        if not self.library.exists():
            raise Skipped(f"{self.tree} has no libllama.so; run cmake -B build && cmake --build build in it")
        # By name, each comes after those that it needs.
        self.ggml = sorted(self.tree.glob("build/**/libggml*.so"), key=lambda library: library.name)

    def describe(self) -> str:
        return f"{self.library.resolve()} (libraries {_digest([self.library, *self.ggml])})"

    def file_type(self, name: str) -> int:
        """The number of a format such as Q4_K_M. Forks have formats of their own."""
        header = (self.tree / "include/llama.h").read_text()
        types = dict(re.findall(r"^\s*LLAMA_FTYPE_(?:MOSTLY|ALL)_(\w+)\s*=\s*(\d+)", header, re.MULTILINE))
        if name not in types:
            raise ValueError(f"format '{name}' is not one of {', '.join(types)}")
        return int(types[name])

    def bridge(self) -> ctypes.CDLL:
        """Loads the build through the bridge, which is compiled on first use."""
        folders = [self.tree / "include", self.tree / "ggml/include"]
        headers = sorted(header for folder in folders for header in folder.glob("*.h"))
        compiled = CACHE / "bridges" / f"{_digest([BRIDGE, *headers], str(self.library.resolve()))}.so"
        if not compiled.exists():
            compiled.parent.mkdir(parents=True, exist_ok=True)
            compiler = shlex.split(os.environ.get("CXX") or "c++")
            flags = ["-std=c++20", "-O1", "-shared", "-fPIC", *(f"-I{folder}" for folder in folders)]
            link = [str(self.library), "-Xlinker", f"-rpath={self.library.parent}"]
            with TemporaryDirectory(dir=compiled.parent) as scratch:
                run_tool("the compiler", [*compiler, *flags, BRIDGE, *link, "-o", "bridge.so"], Path(scratch))
                Path(scratch, "bridge.so").replace(compiled)
        # libllama looks for these where it was built. If the tree is a copy, another commit's may be there by now.
        for library in self.ggml:
            ctypes.CDLL(str(library))
        return ctypes.CDLL(str(compiled))
