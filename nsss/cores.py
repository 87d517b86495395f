"""The processor's cores that this process may use."""

import os


def usable_cores() -> set[int]:
    """A launcher or `taskset` may allow fewer than the machine has."""
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def thread_count(most: int) -> int:
    return max(min(len(usable_cores()), most), 1)
