"""Working memory for CPU kernels."""

import math

import numpy as np

CACHE_LINE = 64
HEADROOM = 1.125


def aligned_zeros(shape: tuple[int, ...], dtype: type = np.float32) -> np.ndarray:
    """A vector that straddles two cache lines costs twice as much to load."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)


class Buffers:
    """Hands out the same memory under a name from step to step: fresh pages would fault in each time."""

    def __init__(self) -> None:
        self._memory: dict[str, np.ndarray] = {}

    def __call__(self, name: str, shape: tuple[int, ...], dtype: type = np.float32) -> np.ndarray:
        size = math.prod(shape)
        if not size:
            return np.empty(shape, dtype)
        if name not in self._memory or len(self._memory[name]) < size:
            self._memory.pop(name, None)  # first, so that the old and the new are never both held
            self._memory[name] = aligned_zeros((int(size * HEADROOM),), dtype)
        return self._memory[name][:size].reshape(shape)
