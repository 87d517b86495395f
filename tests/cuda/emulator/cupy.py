"""A stand-in for the `cupy` module: as much of it as nsss uses, on an emulated GPU."""

import ctypes
import weakref
from collections import Counter
from functools import partial
from types import SimpleNamespace

import numpy as np

from nsss.cuda import cache
from tests.cuda.emulator.arrays import FUNCTIONS, DeviceArray, addressed, call, meter
from tests.cuda.emulator.libraries import require_library
from tests.cuda.emulator.program import program_of

ARCHITECTURE = 89
POISON = np.array([0x7FDEAD7F], np.int32).view(np.uint8)  # NaN as a float, and far out of bounds as an index
FROM_NUMPY = """
    bool_ dtype finfo float16 float32 float64 iinfo inf int8 int16 int32 int64 intp nan newaxis pi uint8
    uint16 uint32 uint64
""".split()  # noqa: SIM905
JOINING = {np.concatenate, np.column_stack, np.hstack, np.stack, np.vstack}

memory = SimpleNamespace(total=2**33, used=0)  # tests lower the total to run out of memory
traffic = Counter()  # for each kernel, the bytes of global memory by kind of access
ndarray = DeviceArray


class OutOfMemoryError(MemoryError):
    pass


class CUDADriverError(RuntimeError):
    def __init__(self, status):
        self.status = status


def __getattr__(name):
    require_library(name)
    if name in FUNCTIONS:
        return partial(_on_arrays, getattr(np, name))
    if name in FROM_NUMPY:
        return getattr(np, name)
    raise AttributeError(f"the stand-in for CuPy has no {name!r}: if CuPy has, add it to FUNCTIONS")


def _on_arrays(function, *arguments, **options):
    first = arguments[0][0] if function in JOINING else arguments[0]
    if not isinstance(first, DeviceArray) and not isinstance(function, np.ufunc):
        raise TypeError(f"Unsupported type {type(first)}")
    return call(function, *arguments, **options)


def _release(size):
    memory.used -= size


def empty(shape, dtype=float):
    if memory.used + np.prod(shape) * np.dtype(dtype).itemsize > memory.total:
        raise OutOfMemoryError(f"Out of memory allocating {shape}")
    array = np.empty(shape, dtype)
    meter["allocations"] += 1
    memory.used += array.nbytes
    weakref.finalize(array, _release, array.nbytes)
    if array.dtype != bool:
        array.reshape(-1).view(np.uint8)[:] = np.tile(POISON, array.nbytes // 4 + 1)[: array.nbytes]
    return DeviceArray(array)


def full(shape, value, dtype=None):
    array = empty(shape, dtype or np.asarray(value).dtype)
    array.fill(value)
    return array


def zeros(shape, dtype=float):
    return full(shape, 0, dtype)


def ones(shape, dtype=float):
    return full(shape, 1, dtype)


def arange(*bounds, dtype=None):
    return call(np.arange, *bounds, dtype=dtype)


def asarray(source, dtype=None, order=None):
    if isinstance(source, DeviceArray):
        converted = np.asarray(source.memory, dtype, order)
        return source if converted is source.memory else DeviceArray(converted)
    host = np.asarray(source, dtype)
    fortran = host.flags.fnc and order != "C"  # CuPy keeps that layout
    uploaded = empty(host.T.shape, host.dtype).T if fortran else empty(host.shape, host.dtype)
    uploaded.memory[...] = host
    meter["uploads"] += 1
    return uploaded


def array(source, dtype=None):
    return asarray(source, dtype).copy()


def asnumpy(array):
    return array.get() if isinstance(array, DeviceArray) else np.asarray(array)


def get_default_memory_pool():
    return SimpleNamespace(
        free_bytes=lambda: 0, total_bytes=lambda: memory.used, free_all_blocks=lambda: None
    )


class Module:
    """Takes machine code, and executes the PTX in the cache from which that was assembled."""

    def load(self, cubin):
        assert type(cubin) is bytes and cubin.startswith(b"\x7fELF")
        self._cubin = cubin

    def get_function(self, name):
        suffix = f".sm_{ARCHITECTURE}.cubin"
        cubins = cache.cache_folder("cuda").glob(f"{name}-*{suffix}")
        path = next(path for path in cubins if cache.read_intact(path) == self._cubin)
        ptx = cache.read_intact(path.with_name(path.name.replace(suffix, ".ptx")))
        program = program_of(ptx.decode())
        assert name == program.entry.name
        return SimpleNamespace(ptr=program)


def _launch_kernel(program, blocks, rows, layers, threads, height, depth, shared, stream, parameters, extra):
    """As the driver does, it reads each argument through a table of pointers, at the kernel's own size."""
    assert (rows, layers, height, depth, shared, stream, extra) == (1, 1, 1, 1, 0, 0, 0)
    sizes = program.entry.parameter_bits.values()
    arguments = [
        addressed(ctypes.c_uint64.from_address(pointer).value)
        if bits == 64
        else np.uint32(ctypes.c_uint32.from_address(pointer).value)
        for pointer, bits in zip((ctypes.c_void_p * len(sizes)).from_address(parameters), sizes, strict=True)
    ]
    meter["launches"] += 1
    traffic[program.entry.name] += program.launch(blocks, threads, arguments)


class Device:
    """All of a machine's GPUs are the one emulator, under different numbers."""

    count, current = 4, 0
    compute_capability = str(ARCHITECTURE)

    def __init__(self, number=None):
        self.id = Device.current if number is None else number
        assert self.id < Device.count
        self.pci_bus_id = f"0000:{self.id:02x}:00.0"

    def use(self):
        Device.current = self.id

    @property
    def mem_info(self):
        return memory.total - memory.used, memory.total

    def synchronize(self):
        meter["waits"] += 1


cuda = SimpleNamespace(
    Device=Device,
    Module=Module,
    set_allocator=lambda allocator: None,  # there is no pool to turn off
    Event=lambda: SimpleNamespace(record=lambda: None),
    get_elapsed_time=lambda start, end: np.nan,  # the emulator's speed says nothing of a GPU's
    driver=SimpleNamespace(CUDADriverError=CUDADriverError, launchKernel=_launch_kernel),
    get_current_stream=lambda: SimpleNamespace(ptr=0),
    runtime=SimpleNamespace(
        getDeviceProperties=lambda _: {"name": b"emulated GPU"},
        getDeviceCount=lambda: Device.count,
        memGetInfo=lambda: Device().mem_info,
        runtimeGetVersion=lambda: 12090,
    ),
)
