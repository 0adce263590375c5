"""Refuse work that would not fit in this machine's memory, before allocating for it."""

import ctypes
import os
import sys
from functools import cache
from pathlib import Path

from youla.errors import TooLargeError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@cache
def machine_memory() -> int:
    """Bytes of physical memory, or the container's limit where that is lower."""
    if sys.platform == "win32":
        kibibytes = ctypes.c_ulonglong()
        ctypes.windll.kernel32.GetPhysicallyInstalledSystemMemory(ctypes.byref(kibibytes))
        return kibibytes.value * 1024 or sys.maxsize  # some virtual machines do not say
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for path in _CONTAINER_LIMITS:
        try:
            limits.append(int(Path(path).read_text()))
        except (OSError, ValueError):  # no such file, or "max"
            continue
    return min(limits)


def require_memory(n_bytes: float, what: str, cure: str) -> None:
    """Raise `TooLargeError` if `what` needs more memory than this machine has.

    The message reads "<what> needs about 40 GB of memory, but this machine has 16 GB. <cure>".
    """
    if n_bytes > machine_memory():
        raise TooLargeError(
            f"{what} needs about {n_bytes / 1e9:,.1f} GB of memory, "
            f"but this machine has {machine_memory() / 1e9:,.1f} GB. {cure}"
        )
