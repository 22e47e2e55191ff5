"""How the `ppdm` process manages memory. A program that imports us keeps its own settings."""

import atexit
import ctypes
import gc
import os
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # From glibc's malloc.h.


def tune() -> None:
    """Call it before pyarrow is imported."""
    # Searching the libraries' objects for cycles, while importing and at exit, costs 0.4 seconds.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # Giving each block's memory back to the system, only to ask for it again, costs a tenth of a
    # run. So Arrow's allocator waits a second, and NumPy's keeps some in each of a few heaps.
    os.environ.setdefault("MIMALLOC_PURGE_DELAY", "1000")
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 2**25)
        mallopt(M_TRIM_THRESHOLD, 2**26)
        mallopt(M_ARENA_MAX, os.cpu_count() or 1)
