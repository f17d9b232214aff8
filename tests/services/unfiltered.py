"""Runs a command below a seccomp listener, as WSL's mirrored networking does, so that it can install none itself."""

import ctypes
import os
import platform
import struct
import subprocess
import sys

libc = ctypes.CDLL(None, use_errno=True)
SECCOMP = {"x86_64": 317, "aarch64": 277}[platform.machine()]
allow_all = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7FFF0000))
libc.prctl(38, 1, 0, 0, 0)
listener = libc.syscall(SECCOMP, 1, 8, struct.pack("HP", 1, ctypes.addressof(allow_all)))
assert listener >= 0, os.strerror(ctypes.get_errno())
# The kernel minds a listener only while it is open.
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print("started", flush=True)
sys.stdin.read()
