"""The only module that touches the CUDA driver and CuPy.

Kernels and array operations all run in order on CuPy's current stream, so nothing here synchronises.
"""

import ctypes
import platform
import struct
import sys
import threading
from collections.abc import Sequence
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple

DRIVER_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
OLDEST_ARCHITECTURE = 75  # Turing, which is also the oldest that CUDA 13 compiles for
SUCCESS, OUT_OF_MEMORY, NO_DEVICE = 0, 2, 100  # CUresult


class ToolkitError(RuntimeError):
    """NVIDIA's compilers are missing or do not fit together. The driver is not at fault."""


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


class Launcher(threading.local):
    """Queues one kernel. `layout` has a `struct` code for each of its parameters.

    CuPy's own call makes an object of every argument. This packs them into one buffer, which the driver
    copies before it returns. Each thread runs `__init__` for itself, and so has a buffer of its own.
    """

    def __init__(self, cuda: ModuleType, function: Any, threads: int, layout: str) -> None:
        cuda.runtime.memGetInfo()  # gives this thread the context that the driver needs
        self._function, self._threads = function, threads
        self._launch, self._stream = cuda.driver.launchKernel, cuda.get_current_stream
        self._pack = struct.Struct(layout).pack_into
        self._values = ctypes.create_string_buffer(struct.calcsize(layout))
        offsets = [struct.calcsize(f"{layout[:place]}0{code}") for place, code in enumerate(layout)]
        start = ctypes.addressof(self._values)
        self._pointers = (ctypes.c_void_p * len(layout))(*(start + offset for offset in offsets))
        self._address = ctypes.addressof(self._pointers)

    def launch(self, blocks: int, values: Sequence[float]) -> None:
        self._pack(self._values, 0, *values)
        stream = self._stream().ptr
        self._launch(self._function.ptr, blocks, 1, 1, self._threads, 1, 1, 0, stream, self._address, 0)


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

    def load(self, cubin: bytes, entry: str, threads: int, layout: str) -> Launcher:
        try:
            module = self.xp.cuda.Module()
            module.load(cubin)
            return Launcher(self.xp.cuda, module.get_function(entry), threads, layout)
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
