"""Export, accuracy and timing, measured as Assay's own worker measures them."""

import resource
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
from conversation import Message, Settings, Skipped, Stage
from numpy.typing import NDArray

Logits = NDArray[np.float32]

# After a pause, threads are asleep and caches hold another process's data. This much work undoes both.
WAKE_SECONDS = 0.001


class Session(ABC):
    """A loaded program and its KV cache."""

    @abstractmethod
    def rewind(self, position: int) -> None: ...

    @abstractmethod
    def feed(self, ids: Sequence[int]) -> None:
        """Appends the ids, and computes the last one's logits."""

    @abstractmethod
    def logits(self, ids: Sequence[int]) -> Iterator[Logits]:
        """Appends the ids, and yields each one's logits, which are valid until the next."""


class Peer(ABC):
    """One build of an outside engine, with a cell's settings. It raises Skipped when the build is absent."""

    emulator = ""
    """What stands in for the engine on this machine, if anything does. Only accuracy is then measured."""

    def __init__(self, settings: Settings) -> None:
        settings.take("backend")
        settings.take("checkpoint")
        self.threads = settings.count("threads", 1)
        self.context = settings.count("max_context", 512)
        self.qmode = settings.take("qmode", "none")
        self.group_size = settings.take("group_size", "32")
        self.embedding = settings.take("embedding", "none")
        self.kv = settings.take("kv", "kv")
        self.dtype = settings.take("dtype", "fp32")
        self.shapes = settings.take("shapes", "dynamic")
        self.algorithm = settings.take("algorithm")
        self.calibration: Path | None = None

    def calibrate(self, model: Path, tokens: list[int], output: Path) -> None:
        """Writes the file that an export of the model then finds in `calibration`."""
        raise Skipped("this engine's worker has no calibrate stage")

    @abstractmethod
    def describe(self) -> str:
        """Names the build, in words that change whenever it does."""

    @abstractmethod
    def exporter(self) -> Callable[[Path, Path], Message]:
        """Converts a checkpoint's folder into "program" in an empty folder, and gives the settings that it chose."""

    def install(self, program: Path) -> Path:
        """Does to a program what building an application would, which is not timed. Gives what is then loaded."""
        return program

    @abstractmethod
    def loader(self) -> tuple[Callable[[Path], Session], Message]:
        """Imports the engine, which is not timed. Gives what loads a program, and the settings that it will use."""


def _only(what: str, measure: Stage) -> Stage:
    def stage(request: Message) -> Message:
        if request.get("what") != what:
            raise Skipped(f'this stage cannot measure "{request.get("what")}"')
        return measure(request)

    return stage


def _export(convert: Callable[[Path, Path], Message], model: Path, program: Path) -> Message:
    with TemporaryDirectory(dir=program.parent) as scratch:
        start = perf_counter()
        chosen = convert(model, Path(scratch))
        seconds = perf_counter() - start
        Path(scratch, "program").replace(program)
    return {"settings": chosen, "metrics": {"export_ms": 1000 * seconds, "file_bytes": program.stat().st_size}}


def _window_logits(session: Session, window: list[int], steps: int) -> Iterator[Logits]:
    # Nothing is asked about what follows the last token.
    prefill = max(len(window) - 1 - steps, 0)
    session.rewind(0)
    yield from session.logits(window[:prefill])
    for token in window[prefill:-1]:
        yield from session.logits([token])


def _score(session: Session, request: Message) -> Message:
    rows = (row for window in request["windows"] for row in _window_logits(session, window, request.get("steps", 0)))
    best, log_probabilities = [], []
    for logits, asked in zip(rows, request["asked"], strict=True):
        if not np.isfinite(logits).all():
            raise ValueError("the program gave logits that are not finite")
        if max(asked, default=0) >= len(logits):
            raise ValueError(f"id {max(asked)} is not in the program's vocabulary")
        shifted = logits.astype(np.float64) - logits.max()
        best.append(int(logits.argmax()))
        log_probabilities.append((shifted[asked] - np.log(np.exp(shifted).sum())).tolist())
    return {"best": best, "log_probabilities": log_probabilities}


def _memory_bytes(field: str) -> int:
    if sys.platform == "darwin":
        # Only the peak is to be had, and it is in bytes.
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field + ":"))


class _Timing:
    def __init__(self, load: Callable[[Path], Session], program: Path, request: Message) -> None:
        tokens = request["tokens"]
        self.depth = request.get("depth", 0)
        end = len(tokens) - request.get("generate", 0)
        self.prompt, self.generated = tokens[self.depth : end], tokens[end:]
        if end <= self.depth:
            raise ValueError("`tokens` holds no prompt")

        # An application that embeds the engine has no Python in it.
        self.interpreter_bytes = _memory_bytes("VmRSS")
        start = perf_counter()
        self.session = load(program)
        loading = perf_counter() - start
        self.session.feed(tokens[: self.depth])
        self.launch_metrics = {"load_ms": 1000 * loading, "ttft_ms": 1000 * (loading + self._prefill())}

    def _prefill(self) -> float:
        self.session.rewind(self.depth)
        start = perf_counter()
        self.session.feed(self.prompt)
        return perf_counter() - start

    def _decode(self) -> float:
        start = perf_counter()
        for token in self.generated:
            self.session.feed([token])
        return perf_counter() - start

    def _wake(self) -> None:
        start = perf_counter()
        while perf_counter() - start < WAKE_SECONDS:
            self.session.rewind(self.depth)
            self.session.feed(self.prompt[:1])

    def sample(self, _: Message) -> Message:
        self._wake()
        metrics = {"prefill_tok_s": len(self.prompt) / self._prefill()}
        if self.generated:
            metrics["decode_tok_s"] = len(self.generated) / self._decode()
        metrics["run_peak_bytes"] = _memory_bytes("VmHWM") - self.interpreter_bytes
        return {"metrics": metrics}


def open_stage(peer: Peer, request: Message) -> tuple[Stage, Message]:
    """The stage that an open request names, and the reply to it."""
    files = {role: Path(path) for role, path in request.get("files", {}).items()}
    echo = {"engine": peer.describe(), "threads": str(peer.threads)}
    if request["stage"] == "calibrate":

        def calibrate(asked: Message) -> Message:
            peer.calibrate(files["model"], asked["tokens"], files["calibration"])
            return {}

        return _only("calibrate", calibrate), {"settings": echo}
    if request["stage"] == "export":
        peer.calibration = files.get("calibration")
        convert = peer.exporter()
        if not any(files["model"].glob("*.safetensors")):
            raise Skipped("this engine's exporter is given only Hugging Face folders with safetensors")
        return _only("export", lambda _: _export(convert, files["model"], files["program"])), {"settings": echo}
    if request["stage"] not in ("accuracy", "timing"):
        raise Skipped(f"this engine's worker has no {request['stage']} stage")

    if request["stage"] == "timing" and peer.emulator:
        raise Skipped(f"{peer.emulator} only emulates the engine on this machine, so there is nothing to time")

    program = peer.install(files["program"])
    load, chosen = peer.loader()
    if request["stage"] == "accuracy":
        session = load(program)
        reply: Message = {"settings": echo | chosen}
        if peer.emulator:
            reply = {"settings": echo | chosen | {"untimed": "emulated"}, "emulator": peer.emulator}
        return _only("score", lambda asked: _score(session, asked)), reply
    timing = _Timing(load, program, request)
    return _only("sample", timing.sample), {"settings": echo | chosen, "metrics": timing.launch_metrics}
