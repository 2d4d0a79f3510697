"""Tunes malloc, so that the sidecar gives memory back after a burst of WAL."""

import ctypes

_M_MMAP_THRESHOLD = -3
_LARGE = 512 << 10


def return_large_blocks() -> None:
    """glibc would learn to keep each thread's compression buffers, which adds up to tens of MiB."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, _LARGE)
