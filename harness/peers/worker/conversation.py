"""A worker's side of the protocol."""

import errno
import json
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

PROTOCOL = 1

Message = dict[str, Any]
Stage = Callable[[Message], Message]
"""Answers the measure requests that follow an open."""


class Skipped(Exception):
    """The engine is absent or does not support the cell."""


class Settings:
    """A cell's settings. Each is taken once, so that those left over can be refused."""

    def __init__(self, given: dict[str, str]) -> None:
        self._left = dict(given)

    def take(self, key: str, default: str = "") -> str:
        return self._left.pop(key, default)

    def count(self, key: str, default: int) -> int:
        value = self.take(key, str(default))
        if not value.isdecimal() or int(value) < 1:
            raise ValueError(f"{key} must be a positive whole number, not '{value}'")
        return int(value)

    def switch(self, key: str) -> bool:
        value = self.take(key, "on")
        if value not in ("on", "off"):
            raise ValueError(f"{key} must be on or off, not '{value}'")
        return value == "on"

    def refuse_the_rest(self) -> None:
        if self._left:
            raise ValueError(f"unknown setting '{min(self._left)}'")


def _failure(error: Exception) -> Message:
    if isinstance(error, Skipped):
        return {"skipped": str(error)}
    traceback.print_exception(error)
    reply = {"error": str(error) or type(error).__name__}
    if isinstance(error, MemoryError):
        reply["cause"] = "memory"
    elif isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EIO):
        reply["cause"] = "machine"
    return reply


def serve(name: str, start: Callable[[Message], tuple[Stage, Message]]) -> None:
    """Holds the conversation. Whatever the engine or its tools print meanwhile goes to the log."""
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    stage = None
    for request in map(json.loads, sys.stdin):
        kind = request.get("request")
        if kind == "close":
            return
        try:
            if kind == "hello":
                reply: Message = {"protocol": PROTOCOL, "worker": name}
            elif kind == "open" and stage is None:
                stage, reply = start(request)
            elif kind == "measure" and stage is not None:
                reply = stage(request)
            else:
                raise ValueError(f'unexpected request "{kind}"')
        except Exception as error:
            reply = _failure(error)
        print(json.dumps(reply), file=replies, flush=True)
