"""Files that exist only in memory. The Pythons of uv and conda are built without `os.memfd_create`."""

import ctypes
import fcntl
import os
from typing import IO

_CLOSE_ON_EXEC_AND_ALLOW_SEALING = 1 | 2
_ADD_SEALS, _NO_SHRINKING_GROWING_OR_WRITING = 1033, 2 | 4 | 8


def memory_file() -> IO[bytes]:
    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(
        b"secondkey", _CLOSE_ON_EXEC_AND_ALLOW_SEALING
    )
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return os.fdopen(descriptor, "r+b", buffering=0)


def seal(file: IO[bytes]) -> None:
    fcntl.fcntl(file, _ADD_SEALS, _NO_SHRINKING_GROWING_OR_WRITING)
