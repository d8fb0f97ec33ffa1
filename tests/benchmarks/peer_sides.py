"""The engines that peers.py compares, each behind the worker protocol."""

import hashlib
import json
import signal
import subprocess
import sys
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

ROOT = Path(__file__).resolve().parents[2]
FOUR_BITS = {"qmode": "8da4w", "group_size": "32"}

Message = dict[str, Any]


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]


class Worker:
    """One stage in one process. It is stopped between requests, so that its threads cannot spin."""

    def __init__(self, command: list[str], log: Path, **opening: object) -> None:
        self._log = log
        with log.open("a") as errors:
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, text=True
            )
        try:
            self.opened = self._exchange({"request": "open", **opening})
        except BaseException:
            self.__exit__()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()

    def _exchange(self, request: Message) -> Message:
        assert self._process.stdin and self._process.stdout
        self._process.send_signal(signal.SIGCONT)
        print(json.dumps(request, default=str), file=self._process.stdin, flush=True)
        reply: Message = json.loads(self._process.stdout.readline() or '{"error": "the worker died"}')
        self._process.send_signal(signal.SIGSTOP)
        if failure := reply.get("error") or reply.get("skipped"):
            raise RuntimeError(f"{failure} (see {self._log})")
        return reply

    def measure(self, what: str, **request: object) -> Message:
        return self._exchange({"request": "measure", "what": what, **request})

    def peak_bytes(self) -> int:
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024


@dataclass(frozen=True)
class Side:
    """An engine at one choice of settings."""

    name: str
    command: list[str]
    recipe: dict[str, str]
    options: dict[str, str] = field(default_factory=dict)
    """Settings that do not change the exported file."""
    ours: bool = False

    @cached_property
    def build(self) -> str:
        """Changes whenever the engine does. Empty when it is absent."""
        if self.ours:
            return f"{self.command[0]} ({hashlib.sha256(Path(self.command[0]).read_bytes()).hexdigest()[:16]})"
        return subprocess.run([*self.command, "--describe"], stdout=subprocess.PIPE, text=True).stdout.strip()

    @property
    def fixes_context(self) -> bool:
        """ExecuTorch allocates the whole cache that it was exported with, so its memory follows no workload."""
        return self.recipe["backend"] == "executorch"


def peer_command(backend: str, build: str = "") -> list[str]:
    return [sys.executable, "-B", str(ROOT / "harness/peers/worker"), backend, f"--build={build}"]


def all_sides(worker: Path, recipe: dict[str, str], forks: dict[str, str]) -> list[Side]:
    """Ours first. Which of llama.cpp's settings is best depends on the row and the machine, so each is a side."""
    recipe = FOUR_BITS | {"backend": "native"} | recipe
    sides = [Side(recipe["backend"], [str(worker)], recipe, ours=True)]
    for name, tree in ({"llama.cpp": ""} | forks).items():
        command, q4_0 = peer_command("llama.cpp", tree), FOUR_BITS | {"backend": "llama.cpp"}
        if tree:
            # ik_llama.cpp's converter fails on dense Llamas. A fork still quantizes for itself.
            q4_0["own_converter"] = "off"
        sides += [
            Side(name, command, q4_0),
            Side(f"{name}/no-flash", command, q4_0, {"flash_attention": "off"}),
            Side(f"{name}/no-repack", command, q4_0, {"repack": "off"}),
        ]
    executorch = FOUR_BITS | {"backend": "executorch", "embedding": "8,0"}
    return [*sides, Side("executorch", peer_command("executorch"), executorch)]
