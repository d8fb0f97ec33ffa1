"""A ProxyCommand to a port on this machine. While the file given exists, it closes each link after two megabytes."""

import os
import select
import socket
import sys
from pathlib import Path

port, switch = sys.argv[1:]
with socket.create_connection(("127.0.0.1", int(port))) as server:
    sent = 0
    while sent < 2e6 or not Path(switch).exists():
        if server in select.select([sys.stdin, server], [], [])[0]:
            data = server.recv(65536)
            sys.stdout.buffer.write(data)
            sys.stdout.flush()
        else:
            data = os.read(0, 65536)
            server.sendall(data)
            sent += len(data)
        if not data:
            break
