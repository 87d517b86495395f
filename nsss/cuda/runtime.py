"""The only module that touches the CUDA driver and CuPy.

Kernels and array operations all run in order on CuPy's current stream, so nothing here synchronises.
"""

import ctypes
import platform
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

Launch = Callable[[tuple[int, ...], tuple[int, ...], tuple[Any, ...]], None]  # grid, block, arguments

DRIVER_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
OLDEST_ARCHITECTURE = 75  # Turing, which is also the oldest that CUDA 13 compiles for
SUCCESS, OUT_OF_MEMORY, NO_DEVICE = 0, 2, 100  # CUresult


class Driver(NamedTuple):
    cuda_version: tuple[int, int]  # the newest CUDA that it supports
    status: int  # what starting it returned


def find_driver() -> Driver | None:
    """Ask the driver itself, which is quick and needs neither CuPy nor Numba."""
    try:
        library = ctypes.CDLL(DRIVER_LIBRARY)
    except OSError:
        return None
    version = ctypes.c_int(0)
    library.cuDriverGetVersion(ctypes.byref(version))
    return Driver((version.value // 1000, version.value % 1000 // 10), library.cuInit(0))


def import_cupy() -> ModuleType:
    import cupy

    return cupy


def import_nccl() -> ModuleType:
    from cupy.cuda import nccl

    return nccl


def take_turn(rank: int) -> None:
    """Before the GPU is first used: this process is that rank of those on its machine."""
    Gpu.turn = rank


class Gpu:
    """CuPy's current device. When it is full, allocating raises a subclass of MemoryError."""

    turn = 0

    def __init__(self) -> None:
        self.xp = import_cupy()
        if self.turn:  # a launcher may instead show each rank just one GPU
            self.xp.cuda.Device(self.turn % self.xp.cuda.runtime.getDeviceCount()).use()
        self._device = self.xp.cuda.Device()
        self.architecture = int(self._device.compute_capability)  # 89 for sm_89
        self.name: str = self.xp.cuda.runtime.getDeviceProperties(self._device.id)["name"].decode()

    @property
    def identity(self) -> tuple[str, str]:
        """The same in every process that has this GPU."""
        return platform.node(), self._device.pci_bus_id

    def load(self, cubin: Path, entry: str) -> Launch:
        """A launch takes CuPy arrays for pointers, and NumPy scalars of exactly the kernel's types."""
        try:
            return self.xp.RawModule(path=str(cubin)).get_function(entry)
        except self.xp.cuda.driver.CUDADriverError as error:
            if error.status == OUT_OF_MEMORY:
                raise MemoryError("the GPU has no memory left for a kernel") from error
            raise

    def free_bytes(self) -> int:
        """What the driver has left, plus what CuPy's pool holds idle."""
        return self._device.mem_info[0] + self.xp.get_default_memory_pool().free_bytes()

    def total_bytes(self) -> int:
        return self._device.mem_info[1]


@cache
def gpu() -> Gpu:
    return Gpu()
