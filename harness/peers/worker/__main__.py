"""The worker for outside engines. docs/peers.md describes it, and docs/worker-protocol.md what it speaks."""

import argparse
import os
import sys

from conversation import Message, Settings, Skipped, Stage, serve
from coreml_peer import CoreMl
from executorch_peer import ExecuTorch
from llama_cpp_peer import LlamaCpp
from stages import Peer, open_stage

PEERS: dict[str, type[Peer]] = {"executorch": ExecuTorch, "llama.cpp": LlamaCpp, "coreml": CoreMl}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("--threads", default=str(os.cpu_count()), help="for a cell that gives no number")
    parser.add_argument("--build", default="", help="for a cell that names none; by default, the installed one")
    parser.add_argument("--describe", action="store_true", help="only print which build this is")
    arguments = parser.parse_args()
    peer = PEERS[arguments.peer]
    defaults = {"threads": arguments.threads, "build": arguments.build}

    def start(request: Message) -> tuple[Stage, Message]:
        return open_stage(peer(Settings(defaults | request.get("settings", {}))), request)

    if not arguments.describe:
        serve(arguments.peer, start)
        return
    try:
        print(peer(Settings(defaults)).describe())
    except Skipped as reason:
        sys.exit(str(reason))


if __name__ == "__main__":
    main()
