"""Runs adbd in the current folder, on the port given.

adbd gives a shell to anyone, on every TCP address and on vsock, which a network namespace does not confine. So it
runs only in a network that has nothing but loopback, as nobody, under a filter that refuses vsock.
"""

import ctypes
import errno
import os
import socket
import sys
from pathlib import Path

NOBODY = 65534
ALLOW, ERRNO, MASKED_EQUAL = 0x7FFF0000, 0x00050000, 7


class Comparison(ctypes.Structure):
    _fields_ = [
        ("argument", ctypes.c_uint),
        ("op", ctypes.c_int),
        ("mask", ctypes.c_uint64),
        ("value", ctypes.c_uint64),
    ]


def refuse_vsock():
    """Loading the filter also sets no_new_privs, and kills a process that makes another architecture's calls."""
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))
    is_vsock = Comparison(0, MASKED_EQUAL, 0xFFFFFFFF, socket.AF_VSOCK)
    call = seccomp.seccomp_syscall_resolve_name(b"socket")
    added = seccomp.seccomp_rule_add_array(rules, ERRNO | errno.EAFNOSUPPORT, call, 1, ctypes.byref(is_vsock))
    if added != 0 or seccomp.seccomp_load(rules) != 0:
        sys.exit("cannot refuse vsock")


def main():
    if len(Path("/proc/net/route").read_text().splitlines()) > 1:
        sys.exit("this is not a network of its own")
    refuse_vsock()
    os.chroot(".")
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)
    environment = {"ADBD_PORT": sys.argv[1], "PATH": "/bin", "TMPDIR": "/data/local/tmp", "BOARD": "/data/local/tmp"}
    os.execve("/usr/lib/android-sdk/platform-tools/adbd", ["adbd"], environment)


if __name__ == "__main__":
    main()
