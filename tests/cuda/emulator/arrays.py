"""A stand-in for CuPy's array. It computes with NumPy, refuses what CuPy refuses, and keeps counts."""

from collections import Counter
from functools import partialmethod
from types import SimpleNamespace
from weakref import WeakValueDictionary

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tests.cuda.emulator.libraries import require_library

# "launches" of nsss's kernels, "operations" of CuPy's, "allocations", "uploads", and "waits" for the device.
meter = Counter()

# Only names that CuPy 14 has. Before adding one, check that it does, and whether libraries.py must list it.
FUNCTIONS = """
    abs absolute add all allclose amax amin any arccos arcsin arctan arctan2 arctanh argmax argmin
    argpartition argsort around array_equal ascontiguousarray bincount bitwise_and bitwise_or bitwise_xor
    broadcast_to cbrt ceil clip column_stack concatenate copy copysign cos count_nonzero cumprod cumsum diff
    divide divmod dot empty_like equal exp exp2 expand_dims expm1 flatnonzero flip floor floor_divide fmax
    fmin full_like greater greater_equal hstack hypot invert isclose isfinite isinf isnan left_shift less
    less_equal log log1p log2 logical_and logical_not logical_or logical_xor matmul max maximum mean median
    min minimum moveaxis multiply nan_to_num negative nonzero not_equal ones_like pad partition positive
    power prod ravel reciprocal remainder repeat reshape right_shift rint round searchsorted sign sin sort
    sqrt square squeeze stack subtract sum swapaxes take take_along_axis tanh tile transpose unique vstack
    where zeros_like
""".split()  # noqa: SIM905
METHODS = """
    all any argmax argmin argpartition argsort astype clip copy cumsum dot fill flatten max mean min nonzero
    partition prod repeat round sort sum take
""".split()  # noqa: SIM905
VIEWS = ["ravel", "reshape", "squeeze", "swapaxes", "transpose", "view"]
WAITS = {"bincount": 2, "flatnonzero": 1, "nonzero": 1, "unique": 1}  # their contents decide their size

_addressed = WeakValueDictionary()


def addressed(address):
    """The array whose address was last asked for, so that a kernel is held to that array's bounds."""
    return _addressed[address] if address else np.empty(0)


def on_device(result):
    """As in CuPy, even a single number stays on the device."""
    if isinstance(result, tuple):
        return tuple(map(on_device, result))
    return DeviceArray(np.asarray(result)) if isinstance(result, np.ndarray | np.generic) else result


def operand(value):
    if isinstance(value, np.ndarray):
        raise TypeError(f"Unsupported type {type(value)}")
    if isinstance(value, tuple | list):
        return type(value)(map(operand, value))
    return value.memory if isinstance(value, DeviceArray) else value


def call(function, *arguments, **options):
    name = function.__name__
    require_library(name)
    if isinstance(function, np.ufunc):
        if any(isinstance(value, tuple | list) for value in arguments):
            raise TypeError("Unsupported type: a sequence")
        if "where" in options:
            raise TypeError("Wrong arguments: where")
    if options.get("kind") not in (None, "stable"):
        raise ValueError("kind can only be None or 'stable'")
    if name == "repeat" and isinstance(options.get("repeats", arguments[-1]), DeviceArray):
        raise ValueError("CuPy 14.0 takes no array as `repeats`: use searchsorted on their cumsum")
    if name in ("sort", "argsort"):
        options["kind"] = "stable"
    meter["operations"] += name not in VIEWS
    meter["waits"] += WAITS.get(name, name == "where" and len(arguments) == 1)
    with np.errstate(all="ignore"):  # a GPU never warns
        result = function(*operand(arguments), **{key: operand(value) for key, value in options.items()})
    return on_device(np.int64(result) if name == "count_nonzero" else result)


def _subscript(index):
    """CuPy uploads indices that are on the host, and must count a mask's items before it can use it."""
    parts = index if isinstance(index, tuple) else (index,)
    parts = tuple(part.memory if isinstance(part, DeviceArray) else part for part in parts)
    meter["waits"] += any(isinstance(part, np.ndarray) and part.dtype == bool for part in parts)
    return parts


def _scatters(parts):
    return any(isinstance(part, np.ndarray | list) for part in parts)


class DeviceArray(NDArrayOperatorsMixin):
    def __init__(self, memory):
        self.memory = memory

    def get(self):
        meter["waits"] += 1
        return self.memory.copy()

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        if method != "__call__" or ufunc.__name__ not in FUNCTIONS:
            return NotImplemented
        return call(ufunc, *inputs, **options)

    def __array_function__(self, function, types, arguments, options):
        return call(function, *arguments, **options) if function.__name__ in FUNCTIONS else NotImplemented

    def __getitem__(self, index):
        parts = _subscript(index)
        meter["operations"] += _scatters(parts)
        return on_device(self.memory[parts])

    def __setitem__(self, index, value):
        parts = _subscript(index)
        if not isinstance(value, DeviceArray) and np.ndim(value) and not _scatters(parts):
            raise ValueError("non-scalar numpy.ndarray cannot be used for fill")
        meter["operations"] += 1
        self.memory[parts] = value.memory if isinstance(value, DeviceArray) else value

    def __len__(self):
        return len(self.memory)

    def __iter__(self):
        return map(on_device, self.memory)

    def __repr__(self):
        return f"DeviceArray({self.memory!r})"

    @property
    def data(self):
        _addressed[self.memory.ctypes.data] = self.memory
        return SimpleNamespace(ptr=self.memory.ctypes.data if self.size else 0)

    @property
    def T(self):
        return DeviceArray(self.memory.T)

    def _method(self, name, *arguments, **options):
        if name in ("sort", "partition") and not self.flags.c_contiguous:
            raise NotImplementedError("Sorting non-contiguous array is not supported.")
        return call(getattr(self.memory, name), *arguments, **options)

    def _on_copy(self, name, *arguments):
        return getattr(self.get(), name)(*arguments)


for _name in METHODS + VIEWS:
    setattr(DeviceArray, _name, partialmethod(DeviceArray._method, _name))
for _name in ("__bool__", "__float__", "__format__", "__int__", "item", "tobytes", "tolist"):
    setattr(DeviceArray, _name, partialmethod(DeviceArray._on_copy, _name))
for _name in ("dtype", "flags", "itemsize", "nbytes", "ndim", "shape", "size", "strides"):
    setattr(DeviceArray, _name, property(lambda self, name=_name: getattr(self.memory, name)))
