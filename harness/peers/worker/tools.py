"""Running an engine's own programs."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path


class ToolFailed(RuntimeError):
    """Its message ends with the last line that the tool printed."""


def run_tool(name: str, command: Sequence[str | Path], folder: Path, threads: int = 1) -> None:
    """Runs a command in `folder`, off the network, and copies what it prints to the log."""
    environment = os.environ | {"OMP_NUM_THREADS": str(threads), "HF_HUB_OFFLINE": "1"}
    tool = subprocess.run(
        command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    output = tool.stdout.decode(errors="replace").strip()
    print(output, file=sys.stderr)
    if tool.returncode != 0:
        last_line = output.rpartition("\n")[2]
        raise ToolFailed(f"{name} ended with status {tool.returncode}: {last_line}")
