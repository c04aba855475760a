"""How this process gets its memory."""

import ctypes

# glibc's numbers for the settings of its allocator.
TRIM_THRESHOLD = -1
MMAP_THRESHOLD = -3


def keep_freed_memory() -> None:
    """glibc hands each large array back to the system, and page faults then cost a fifth."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(TRIM_THRESHOLD, 2**29)
        mallopt(MMAP_THRESHOLD, 2**28)
